# Each method's predictions for the datasets of configs/datasets/demo.yaml.
Baseline:
  Salient: {path: ../../examples/data/sod/Baseline/Salient, suffix: .png}
  Camouflaged: {path: ../../examples/data/sod/Baseline/Camouflaged, suffix: .png}
  Streets: {path: ../../examples/data/amodal/Baseline}
  Gestures: {path: ../../examples/data/action/experiments/Baseline}
  Traffic: {path: ../../examples/data/detection/Baseline.json}
  Pedestrians: {path: ../../examples/data/tracking/Baseline}
Strong:
  Salient: {path: ../../examples/data/sod/Strong/Salient, suffix: .png}
  Camouflaged: {path: ../../examples/data/sod/Strong/Camouflaged, suffix: .png}
  Streets: {path: ../../examples/data/amodal/Strong}
  Gestures: {path: ../../examples/data/action/experiments/Strong}
  Traffic: {path: ../../examples/data/detection/Strong.json}
  Pedestrians: {path: ../../examples/data/tracking/Strong}
Ours:
  Salient: {path: ../../examples/data/sod/Ours/Salient, suffix: .png}
  Camouflaged: {path: ../../examples/data/sod/Ours/Camouflaged, suffix: .png}
  Streets: {path: ../../examples/data/amodal/Ours}
  Gestures: {path: ../../examples/data/action/experiments/Ours}
  Traffic: {path: ../../examples/data/detection/Ours.json}
  Pedestrians: {path: ../../examples/data/tracking/Ours}
