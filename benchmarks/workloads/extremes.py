#!/usr/bin/env python3
"""Write a workload that is large in one dimension, such as the image size or the class count."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import action
import cv2
import numpy as np
import sod
import tracking
from common import ConfigEntries, create_parser, scale_count, write_configs, write_text
from numpy.random import Generator

MAX_TEMPLATE_COUNT = 200


def write_masks(
    directory: Path,
    rng: Generator,
    scale: float,
    image_count: int,
    size: tuple[int, int],
    method_count: int,
) -> ConfigEntries:
    """Write rotated copies of a few templates, which is faster than generating each mask."""
    methods = [f"method{index}" for index in range(method_count)]
    for name in ("masks", *methods):
        (directory / name).mkdir(parents=True)
    masks = [sod.generate_mask(rng) for _ in range(min(image_count, MAX_TEMPLATE_COUNT))]
    templates = [(mask, sod.generate_prediction(rng, mask, 2.5, 2.2)) for mask in masks]
    for index in range(scale_count(image_count, scale)):
        copy_index, template_index = divmod(index, len(templates))
        rotation = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), copy_index * 0.7, 1)
        mask, prediction = (
            cv2.warpAffine(cv2.resize(image, size), rotation, size)
            for image in templates[template_index]
        )
        cv2.imwrite(f"{directory}/masks/{index:06}.png", (mask > 127).astype(np.uint8) * 255)
        for shift, method in enumerate(methods):
            cv2.imwrite(f"{directory}/{method}/{index:06}.png", np.roll(prediction, shift, axis=1))
    return {"mask": {"path": "masks"}}, {method: method for method in methods}


def write_boxes(
    directory: Path,
    rng: Generator,
    scale: float,
    image_count: int,
    boxes_per_image: int,
    class_count: int,
) -> ConfigEntries:
    """Write two detections and one false positive per annotation."""
    image_ids = range(1, scale_count(image_count, scale) + 1)
    box_count = len(image_ids) * boxes_per_image
    class_weights = 1 / np.arange(5, class_count + 5)
    class_ids = rng.choice(class_count, box_count, p=class_weights / class_weights.sum()) + 1
    gt_boxes = np.c_[rng.uniform(0, 1800, (box_count, 2)), rng.uniform(15, 140, (box_count, 2))]
    id_columns = np.repeat(image_ids, boxes_per_image).tolist(), class_ids.tolist()
    gt_rows = zip(*id_columns, gt_boxes.round(2).tolist(), strict=True)
    ground_truth = {
        "info": {},
        "images": [{"id": image_id, "width": 2000, "height": 2000} for image_id in image_ids],
        "categories": [{"id": n, "name": f"class{n}"} for n in range(1, class_count + 1)],
        "annotations": [
            {"id": annotation_id, "image_id": image_id, "category_id": class_id}
            | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for annotation_id, (image_id, class_id, box) in enumerate(gt_rows, 1)
        ],
    }
    detections = []
    for noise_level, max_confidence in ((0.05, 1), (0.2, 0.6), (2, 0.4)):
        noise = rng.normal(0, noise_level, gt_boxes.shape) * gt_boxes[:, [2, 3, 2, 3]]
        pred_boxes = abs(gt_boxes + noise).round(2)
        confidences = rng.uniform(0, max_confidence, box_count).round(5)
        pred_rows = zip(*id_columns, pred_boxes.tolist(), confidences.tolist(), strict=True)
        detections += [
            {"image_id": image_id, "category_id": class_id, "bbox": box, "score": confidence}
            for image_id, class_id, box, confidence in pred_rows
        ]
    detections.sort(key=lambda detection: detection["image_id"])
    write_text(directory / "instances.json", json.dumps(ground_truth))
    write_text(directory / "results.json", json.dumps(detections))
    entry = {"task": "detection", "format": "coco", "path": "instances.json"}
    return entry, {"method": "results.json"}


def write_tracks(
    directory: Path,
    rng: Generator,
    scale: float,
    frame_count: int,
    pedestrians_per_frame: int,
    unique_ids: bool = False,
) -> ConfigEntries:
    """Write one sequence. With `unique_ids`, every predicted box has a different track id."""
    frame_count = scale_count(frame_count, scale, min_count=2)
    gt_rows, pred_rows = tracking.generate_sequence(
        rng, tracking.PROFILES["mot17"], frame_count, pedestrians_per_frame
    )
    if unique_ids:
        pred_rows[:, 1] = np.arange(len(pred_rows)) + 1
    write_text(directory / "gt/one/seqinfo.ini", f"[Sequence]\nseqLength={frame_count}\n")
    tracking.write_rows(directory / "gt/one/gt/gt.txt", gt_rows, tracking.GT_ROW_FORMAT)
    tracking.write_rows(directory / "pred/one.txt", pred_rows, tracking.PRED_ROW_FORMAT)
    entry = {"task": "tracking", "format": "motchallenge", "path": "gt", "benchmark": "MOT17"}
    return entry, {"tracker": "pred"}


def write_long_video(
    directory: Path, rng: Generator, scale: float, min_frame_count: int
) -> ConfigEntries:
    clips, frame_count = [], 0
    while frame_count < min_frame_count * scale:
        clip_instances, clip_length = action.generate_instances(rng)
        clip_instances[:, 1:] += frame_count
        clips.append(clip_instances)
        frame_count += clip_length
    instances = np.concatenate(clips)
    for name in ("Label", "run/Scores"):
        (directory / name).mkdir(parents=True)
    np.savetxt(directory / "Label/one.txt", instances, "%d", ",")
    confidences = action.generate_confidences(rng, instances, frame_count)
    np.save(directory / "run/Scores/one.npy", confidences)
    return {"task": "action", "path": "Label", "num_classes": action.CLASS_COUNT}, {"model": "run"}


WRITERS: dict[str, Callable[[Path, Generator, float], ConfigEntries]] = {
    "masks-4k": partial(write_masks, image_count=20, size=(3840, 2160), method_count=1),
    "methods-30": partial(write_masks, image_count=100, size=(400, 300), method_count=30),
    "masks-100k": partial(write_masks, image_count=100_000, size=(48, 32), method_count=1),
    "classes-1200": partial(write_boxes, image_count=3000, boxes_per_image=15, class_count=1200),
    "images-100k": partial(write_boxes, image_count=100_000, boxes_per_image=3, class_count=80),
    "boxes-1000": partial(write_boxes, image_count=200, boxes_per_image=1000, class_count=1),
    "frames-100k": partial(write_tracks, frame_count=100_000, pedestrians_per_frame=5),
    "crowd-1000": partial(write_tracks, frame_count=100, pedestrians_per_frame=600),
    "new-ids": partial(write_tracks, frame_count=600, pedestrians_per_frame=12, unique_ids=True),
    "video-100k": partial(write_long_video, min_frame_count=100_000),
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("name", choices=WRITERS)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    entries = WRITERS[args.name](args.output_directory, rng, args.scale)
    write_configs(args.output_directory, args.name, entries)


if __name__ == "__main__":
    main()
