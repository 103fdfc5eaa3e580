# Head Tracking 21 (CroHD). A method's path is a directory or zip with <sequence>.txt.
HT21:
  task: tracking
  format: headtracking
  path: data/HT21/train
