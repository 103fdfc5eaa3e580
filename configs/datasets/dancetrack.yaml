# DanceTrack. A method's path is a directory or zip with <sequence>.txt.
DanceTrack:
  task: tracking
  format: motchallenge
  path: data/dancetrack/val
