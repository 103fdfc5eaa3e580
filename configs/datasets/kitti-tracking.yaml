# KITTI tracking. The dataset's path is the directory that contains label_02.
# A method's path is a directory or zip with <sequence>.txt.
KITTI-tracking:
  task: tracking
  format: kitti
  path: data/kitti_tracking/training
