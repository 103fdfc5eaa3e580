# YouTube-VIS, or another dataset in its format, such as OVIS. A method's path is its JSON file.
YouTube-VIS:
  task: tracking
  format: youtube_vis
  path: data/youtube_vis/instances.json
