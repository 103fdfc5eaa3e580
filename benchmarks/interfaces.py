#!/usr/bin/env python3
"""Time the library API in one process, on one thread, and print a Markdown table.

For each task, time ``evaluate`` on files, and ``Evaluator`` on the same samples, passed one at a
time as arrays that are already in memory.
"""

import json
import os
import sys
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from run import BENCHMARK_DIRECTORY, generate_workload

sys.path.insert(0, str(BENCHMARK_DIRECTORY.parent))

import visionscore

type Samples = Iterator[tuple[object, Any, Any]]
"""The arguments of `Evaluator.update`: sample id, prediction and ground truth."""


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_bytes())


def read_sod_samples() -> Samples:
    for name in os.listdir("masks"):
        prediction = cv2.imread(f"Sharp/{name}", cv2.IMREAD_GRAYSCALE)
        yield name, prediction, cv2.imread(f"masks/{name}", cv2.IMREAD_GRAYSCALE)


def read_detection_samples() -> Samples:
    def to_arrays(records: list[dict[str, Any]], **extra_keys: str) -> dict[str, Any]:
        keys = {"labels": "category_id", "boxes": "bbox", **extra_keys}
        return {name: np.array([record[key] for record in records]) for name, key in keys.items()}

    detections, annotations = defaultdict(list), defaultdict(list)
    for record in read_json("method0.json"):
        detections[record["image_id"]].append(record)
    for record in read_json("instances.json")["annotations"]:
        annotations[record["image_id"]].append(record)
    for image_id in detections | annotations:
        prediction = to_arrays(detections[image_id], scores="score")
        yield image_id, prediction, to_arrays(annotations[image_id], iscrowd="iscrowd", area="area")


def read_amodal_samples() -> Samples:
    def read_frame(path: Path) -> Any:
        return cv2.imread(str(path), cv2.IMREAD_UNCHANGED), read_json(path.with_suffix(".json"))

    for path in Path("gt").rglob("*.png"):
        yield str(path), read_frame(Path("pred", *path.parts[1:])), read_frame(path)


def read_tracking_samples() -> Samples:
    for directory in Path("gt/MOT17-train").iterdir():
        paths = f"trackers/MOT17-train/Tracker/data/{directory.name}.txt", directory / "gt/gt.txt"
        yield directory.name, *(np.loadtxt(path, delimiter=",") for path in paths)


def read_action_samples() -> Samples:
    for name in os.listdir("targets"):
        yield name, np.load(f"scores/{name}"), np.load(f"targets/{name}")


class TaskInputs(NamedTuple):
    workload: str
    dataset_name: str
    read_samples: Callable[[], Samples]
    evaluator_options: frozendict[str, Any] = frozendict()


TASKS = frozendict(
    sod=TaskInputs("sod.py", "Synthetic", read_sod_samples),
    detection=TaskInputs(
        "detection.py", "coco", read_detection_samples, frozendict(box_format="xywh")
    ),
    amodal=TaskInputs("amodal.py", "streets", read_amodal_samples),
    tracking=TaskInputs("tracking.py", "MOT17", read_tracking_samples),
    action=TaskInputs("action.py", "perframe", read_action_samples, frozendict(format="perframe")),
)


def measure_min_seconds(function: Callable[[], object]) -> float:
    # timeit disables garbage collection by default, which a user's program does not.
    return min(timeit.repeat(function, "gc.enable()", repeat=3, number=1))


def time_task(task: str) -> tuple[float, float, int]:
    """Return the seconds of `evaluate`, the seconds of `Evaluator`, and the sample count."""
    inputs = TASKS[task]
    os.chdir(generate_workload(inputs.workload))
    datasets = {inputs.dataset_name: read_json("datasets.json")[inputs.dataset_name]}
    methods = {"first": next(iter(read_json("methods.json").values()))}
    samples = list(inputs.read_samples())

    def score_files() -> None:
        visionscore.evaluate(datasets, methods, num_workers=1, cache=False)

    def score_arrays() -> None:
        evaluator = visionscore.Evaluator(task, **inputs.evaluator_options)
        for sample in samples:
            evaluator.update(*sample)
        evaluator.compute()

    return measure_min_seconds(score_files), measure_min_seconds(score_arrays), len(samples)


def time_detection_eval(criterion: str, thresholds: dict[str, float]) -> float:
    """Return the seconds of `DetectionEval` on the KITTI workload, with a filter per class."""
    os.chdir(generate_workload("detection.py --format kitti"))

    def read_frame(path: Path, has_confidence: bool) -> Any:
        rows = [line.split() for line in path.read_text().splitlines()]
        rows = [row for row in rows if row[0] in thresholds]
        # Columns: height, width, length, x, y, z, rotation_y and, in a prediction, confidence.
        values = np.array([row[8:] for row in rows], float).reshape(-1, 8 if has_confidence else 7)
        labels, cuboids = [row[0] for row in rows], values[:, [3, 5, 4, 2, 1, 0, 6]]
        return (labels, values[:, 7], cuboids) if has_confidence else (labels, cuboids)

    ground_truth = [read_frame(path, False) for path in sorted(Path("label_2").iterdir())]
    prediction = [read_frame(path, True) for path in sorted(Path("method0").iterdir())]
    filters = visionscore.build_class_filters(list(thresholds), list(thresholds))
    evaluator = visionscore.DetectionEval(thresholds, criterion, filters=filters)
    return measure_min_seconds(lambda: evaluator(ground_truth, prediction))


def main() -> None:
    cv2.setNumThreads(1)
    print("| task | samples | `evaluate` | `Evaluator` | ratio |\n|---|--:|--:|--:|--:|")
    for task in TASKS:
        file_seconds, array_seconds, sample_count = time_task(task)
        times = f"{file_seconds:.2f} s | {array_seconds:.2f} s | {array_seconds / file_seconds:.2f}"
        print(f"| {task} | {sample_count} | {times} |", flush=True)
    for criterion, values in (("iou_3d", (0.7, 0.5, 0.5)), ("euclidean", (2, 1, 1))):
        thresholds = dict(zip(("Car", "Pedestrian", "Cyclist"), values, strict=True))
        print(f"DetectionEval, {criterion}: {time_detection_eval(criterion, thresholds):.2f} s")


if __name__ == "__main__":
    main()
