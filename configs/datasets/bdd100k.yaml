# BDD100K box tracking.
# A method's path is a directory or zip with <sequence>.json, or one JSON file.
BDD100K:
  task: tracking
  format: bdd100k
  path: data/bdd100k/labels/box_track_20/val
