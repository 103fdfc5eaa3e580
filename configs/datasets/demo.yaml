# Small synthetic datasets, written by examples/make_demo. Paths are relative to this file.
Salient:
  mask: {path: ../../examples/data/sod/masks/Salient, suffix: .png}
Camouflaged:
  mask: {path: ../../examples/data/sod/masks/Camouflaged, suffix: .png}
Traffic:
  task: detection
  format: coco
  path: ../../examples/data/detection/instances.json
Streets:
  task: amodal
  path: ../../examples/data/amodal/truth
  labels: ../../examples/data/amodal/labels.json
Pedestrians:
  task: tracking
  path: ../../examples/data/tracking/truth
Gestures:
  task: action
  path: ../../examples/data/action/Label
  class_names: ../../examples/data/action/Actions.csv
  known_scores: ../../examples/data/action/known_scores.yaml
