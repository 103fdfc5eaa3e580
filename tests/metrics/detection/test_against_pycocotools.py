"""Scores of random boxes and masks, with crowds, ties and limits, against pycocotools."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR3", "AR100", "ARs", "ARm", "ARl"]
HEIGHT, WIDTH = 180, 240


def create_polygon(rng, box):
    angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return box[:2] + box[2:] * (0.5 + 0.7 * circle)


def encode_rle(points):
    (rle,) = coco_mask.frPyObjects([points.ravel().tolist()], HEIGHT, WIDTH)
    return rle | {"counts": rle["counts"].decode()}


def write_files(seed, has_boxes):
    rng = np.random.default_rng(seed)
    image_ids, annotations, results = rng.permutation(50)[:12].tolist(), [], []
    for image_id in rng.choice(image_ids[1:], 70).tolist():
        # A coarse grid gives tied IoUs, IoUs at a threshold and areas at a range's bound.
        box = 8.0 * np.append(rng.integers(8, size=2), rng.choice([2, 4, 4, 6, 12, 14], 2))
        ids = {"image_id": image_id, "category_id": int(rng.choice([3, 7, 8]))}
        points, is_crowd = create_polygon(rng, box), int(rng.random() < 0.12)
        segmentation = encode_rle(points) if is_crowd else [points.round(2).ravel().tolist()]
        area = box[2:].prod() * rng.choice([1, 0.7])
        geometry = {"area": area, "segmentation": segmentation, "bbox": box.tolist()}
        annotations.append(ids | geometry | {"id": len(annotations) + 1, "iscrowd": is_crowd})
        for _ in range(rng.integers(4)):
            shift = rng.choice([0, 0, 0, 4, -4, 1.3], 4)
            result = ids | {"score": rng.integers(1, 9) / 8}
            result |= {"segmentation": encode_rle(points + shift[:2] + rng.normal(size=(9, 2)))}
            result |= {"bbox": (box + shift).tolist()} if has_boxes else {}
            if rng.random() < 0.2:  # Move it to the image or the class without annotations.
                result |= {"image_id": image_ids[0]} if rng.random() < 0.5 else {"category_id": 11}
            results.append(result)
    ground_truth = {
        "info": {},
        "images": [{"id": key, "height": HEIGHT, "width": WIDTH} for key in image_ids],
        "categories": [{"id": key, "name": f"c{key}"} for key in (8, 3, 11, 7)],
        "annotations": annotations,
    }
    Path("gt.json").write_text(json.dumps(ground_truth))
    shuffled_results = [results[index] for index in rng.permutation(len(results))]
    Path("results.json").write_text(json.dumps(shuffled_results))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(6))
def test_coco_scores_and_curves_equal_pycocotools(seed, iou_type, score):
    write_files(seed, has_boxes=seed % 3 > 0)
    ground_truth = COCO("gt.json")
    reference = COCOeval(ground_truth, ground_truth.loadRes("results.json"), iou_type)
    reference.params.maxDets = [1, 3, 100]
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    dataset = {"task": "detection", "format": "coco", "path": "gt.json", "iou_type": iou_type}
    outcome = score(dataset | {"max_dets": [1, 3, 100]}, {"path": "results.json"})

    assert reference.stats[0] > 0.05
    assert [outcome.values()[key] for key in KEYS] == pytest.approx(reference.stats, abs=1e-12)
    for index, name in enumerate(["c3", "c7", "c8"]):
        precision, record = reference.eval["precision"][:, :, index, 0, -1], outcome.record(name)
        assert record["values"]["AP"] == pytest.approx(precision.mean(), abs=1e-12)
        assert record["curves"]["PR75"] == pytest.approx(precision[5], abs=1e-12)
    assert outcome.values(class_name="c11")["AP"] is None
