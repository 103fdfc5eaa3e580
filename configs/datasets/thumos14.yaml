# THUMOS14, for online detection (per-frame scores) and for localisation (segments).
THUMOS14-online:
  task: action
  format: perframe
  path: data/THUMOS/target_perframe
  sequences: data/THUMOS/test.txt  # the directory also contains the training videos
  ignore_class: 21  # Ambiguous
  fps: 4  # frame rate of the matrices; required by startap
THUMOS14:
  task: action
  format: activitynet
  path: data/THUMOS/thumos_gt.json
  subset: test  # the subset's name in the JSON file
  ignore_class: Ambiguous
  tiou_thresholds: [0.3, 0.4, 0.5, 0.6, 0.7]
