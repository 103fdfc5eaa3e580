# RobMOTS. A method's path is a directory or zip with <benchmark>/<sequence>.txt.
RobMOTS:
  task: tracking
  format: robmots
  path: data/gt/rob_mots/train
  # benchmarks: [mots_challenge, kitti_mots]  # default: all that exist under path
