# MOTChallenge, as downloaded. A method's path is a directory or zip with <sequence>.txt.
MOT17:
  task: tracking
  format: motchallenge
  path: data/MOT17/train
MOT20:
  task: tracking
  format: motchallenge
  path: data/MOT20/train
MOT15:
  task: tracking
  format: motchallenge
  path: data/MOT15/train
  benchmark: MOT15
