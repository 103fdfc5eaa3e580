"""Score 3D boxes by class and by distance, and then inspect individual boxes.

With visionscore installed: python examples/library/detection_eval.py
"""

from typing import Any

import numpy as np

from visionscore import BoxList, DetectionEval, RangeFilter, build_class_filters

CAR, PEDESTRIAN = 0, 1
SIZES = np.array([[4.0, 1.7, 1.5], [0.8, 0.7, 1.8]])
THRESHOLDS = {CAR: 0.7, PEDESTRIAN: 0.5}

rng = np.random.default_rng(0)
gts, preds = [], []
for _ in range(200):
    labels = rng.integers(2, size=6)
    # x, y, z of the bottom face, dx, dy, dz, angle
    positions = rng.uniform((-40, -40, 0), (40, 40, 0.2), (6, 3))
    boxes = np.column_stack([positions, SIZES[labels], rng.uniform(-np.pi, np.pi, 6)])
    noise_scales = 0.002 * np.hypot(positions[:, :1], positions[:, 1:2])  # grows with the distance
    gts.append((labels, boxes))
    preds.append((labels, rng.random(6), boxes + noise_scales * rng.normal(size=boxes.shape)))


def compute_distances(gt: Any) -> Any:
    return np.hypot(gt[1][:, 0], gt[1][:, 1])


filters = [
    *build_class_filters(["car", "pedestrian"], [CAR, PEDESTRIAN]),
    RangeFilter("meters", (0, 30), gt_processor=compute_distances),
    RangeFilter("meters", (30, 60), gt_processor=compute_distances),
]
evaluator = DetectionEval(THRESHOLDS, "iou_3d", filters=filters, metrics=["ap", "prob_fn"])
for key, value in evaluator(gts, preds).items():
    print(f"{key:22} {value:.3f}")


def store_distances(index: int, gt: Any, pred: Any, objects: BoxList, detections: BoxList) -> None:
    objects.data = compute_distances(gt)


objects, detections = DetectionEval.evaluate_all_samples(
    gts, preds, THRESHOLDS, "iou_3d", callback=store_distances
)
mislocalized = objects[objects.mislocalized & ~objects.bg]
print(f"\n{len(mislocalized)} of {len(objects)} objects are mislocalized:")
median_iou, median_distance = np.median(mislocalized.loc_scores), np.median(mislocalized.data)
print(f"median IoU {median_iou:.2f}, median distance {median_distance:.0f} m")
