# KITTI object detection. A method's path is a directory with a text file for each frame.
KITTI-object:
  task: detection
  format: kitti
  path: data/kitti/training/label_2
  image_set: data/kitti/ImageSets/val.txt
  # min_overlap: {Car: 0.5, Pedestrian: 0.25, Cyclist: 0.25}  # the common lower thresholds
