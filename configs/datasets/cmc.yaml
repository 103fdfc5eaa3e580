# Curtin Multi-Camera, with 3D boxes. A method's path is a directory or zip with <sequence>.txt.
CMC:
  task: tracking
  format: cmc
  path: data/gt/cmc
