"""Traffic scenes in COCO's format, and detectors that make every type of error."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from visionscore.utils.array_types import FloatArray

WIDTH, HEIGHT = 640, 480
IMAGE_IDS = range(1, 61)
NOISE_LEVELS = frozendict(Baseline=1.0, Strong=0.65, Ours=0.4)
CLASS_NAMES = ("person", "cyclist", "car", "truck")
CLASS_PROBABILITIES = (0.35, 0.15, 0.35, 0.15)
RELATIVE_SIZES = np.array([[0.6, 1.5], [0.8, 1.3], [1.3, 0.8], [1.7, 1.2]])
SIMILAR_CLASS_INDICES = (1, 0, 3, 2)

type Record = dict[str, Any]


def write_dataset(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    objects = [
        (image_id, *_generate_object(rng))
        for image_id in IMAGE_IDS
        for _ in range(1 + rng.poisson(4))
    ]
    ground_truth = {
        "images": [
            {"id": image_id, "file_name": f"{image_id:04}.jpg", "width": WIDTH, "height": HEIGHT}
            for image_id in IMAGE_IDS
        ],
        "categories": [
            {"id": class_id, "name": name} for class_id, name in enumerate(CLASS_NAMES, 1)
        ],
        "annotations": [
            _build_record(image_id, class_index, box)
            | {"id": annotation_id, "area": round(box[2:].prod()), "iscrowd": 0}
            for annotation_id, (image_id, class_index, box) in enumerate(objects, 1)
        ],
    }
    _write_json(output_directory / "instances.json", ground_truth)
    for method, noise_level in NOISE_LEVELS.items():
        detections = [*_generate_detections(rng, *gt_object, noise_level) for gt_object in objects]
        for image_id in IMAGE_IDS:
            for _ in range(1 + rng.poisson(2 * noise_level)):
                false_positive = _build_record(image_id, *_generate_object(rng))
                false_positive["score"] = round(rng.beta(1.2, 6 - 3 * noise_level), 3)
                detections.append(false_positive)
        _write_json(output_directory / f"{method}.json", detections)


def _generate_object(rng: Generator) -> tuple[int, FloatArray]:
    """Return a class index and an xywh box."""
    class_index = int(rng.choice(len(CLASS_NAMES), p=CLASS_PROBABILITIES))
    size = RELATIVE_SIZES[class_index] * np.clip(rng.lognormal(4, 0.7), 12, 220)
    return class_index, np.append(rng.random(2) * ((WIDTH, HEIGHT) - size), size)


def _generate_detections(
    rng: Generator, image_id: int, class_index: int, box: FloatArray, noise_level: float
) -> list[Record]:
    """Return 0, 1 or 2 detections of one object. A smaller `box` gives more errors."""
    difficulty = noise_level * (0.7 + 20 / box[2:].mean())
    is_detected = rng.random() > 0.12 * difficulty
    detection_count = 2 if rng.random() < 0.2 * noise_level else 1
    if not is_detected:
        return []
    detections = []
    for _ in range(detection_count):
        noise = 0.09 * difficulty * rng.normal(size=4)
        pred_box = np.append(box[:2] + noise[:2] * box[2:], box[2:] * np.exp(noise[2:]))
        is_confused = rng.random() < 0.12 * difficulty
        pred_class_index = SIMILAR_CLASS_INDICES[class_index] if is_confused else class_index
        detection = _build_record(image_id, pred_class_index, pred_box)
        detection["score"] = round(rng.beta(2.5 if is_confused else 5, 1 + difficulty), 3)
        detections.append(detection)
    return detections


def _build_record(image_id: int, class_index: int, box: FloatArray) -> Record:
    return {"image_id": image_id, "category_id": class_index + 1, "bbox": box.round(1).tolist()}


def _write_json(path: Path, document: object) -> None:
    """Write compact JSON with one record per line."""
    text = json.dumps(document, separators=(",", ":")).replace("},{", "},\n{")
    path.write_text(text + "\n", newline="\n")
