# A custom dataset in YOLO's layout. A method's path is a directory of files with
# lines of `class cx cy w h score`.
MyDataset:
  task: detection
  format: yolo
  path: data/my-dataset/labels/val
  classes: [person, car]
  # image_set: data/my-dataset/val.txt  # required if some images have no label file
  # image_size: [640, 480]              # required for APs, APm and APl
