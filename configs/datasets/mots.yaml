# MOTS Challenge and KITTI MOTS. A method's path is a directory or zip with <sequence>.txt.
MOTS:
  task: tracking
  format: mots
  path: data/MOTS/train
KITTI-MOTS:
  task: tracking
  format: kitti_mots
  path: data/kitti_mots  # contains instances_txt/ or label_02/, and evaluate_mots.seqmap.val
  split: val
