#!/usr/bin/env python3
"""Estimate the false positive rate of the paired tests and the coverage of the intervals.

Each trial draws a new test set, and two methods' predictions from one noise model. The value that
an interval should cover is that model's score on a test set 200 times as large.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import visionscore

METHODS = ("A", "B")
SIGNIFICANCE_LEVEL = 0.05


def write_masks(directory: Path, rng: Generator, image_count: int) -> dict[str, Any]:
    y, x = np.mgrid[:16, :16]
    for name in ("gt", *METHODS):
        (directory / name).mkdir()
    for index in range(image_count):
        radius = rng.uniform(3, 6)
        signed_distance = radius - np.hypot(x - rng.uniform(5, 11), y - rng.uniform(5, 11))
        difficulty = rng.gamma(2, 0.6)
        cv2.imwrite(f"{directory}/gt/{index}.png", (signed_distance > 0).astype(np.uint8) * 255)
        for method in METHODS:
            logits = signed_distance + difficulty * (rng.normal() + rng.normal(size=x.shape))
            cv2.imwrite(f"{directory}/{method}/{index}.png", np.uint8(255 / (1 + np.exp(-logits))))
    return {"path": directory / "gt"}


def write_boxes(directory: Path, rng: Generator, image_count: int) -> dict[str, Any]:
    image_ids = np.repeat(np.arange(image_count), rng.poisson(4, image_count))
    box_count = len(image_ids)
    class_ids = rng.integers(1, 3, box_count)
    gt_boxes = np.c_[rng.uniform(0, 500, (box_count, 2)), rng.lognormal(4, 0.7, (box_count, 2))]
    difficulty = rng.gamma(4, 0.015, image_count)[image_ids, None]

    def build_records(boxes: Any) -> list[dict[str, Any]]:
        rows = zip(image_ids.tolist(), class_ids.tolist(), boxes.tolist(), strict=True)
        return [dict(zip(("image_id", "category_id", "bbox"), row, strict=True)) for row in rows]

    ground_truth = {
        "images": [{"id": image_id} for image_id in range(image_count)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": build_records(gt_boxes),
    }
    (directory / "gt").write_text(json.dumps(ground_truth))
    for method in METHODS:
        detections = []
        # Each object gets an accurate, confident detection and an inaccurate one.
        for noise_scale, beta_shape in ((1, 4), (6, 1)):
            noise = noise_scale * difficulty * rng.normal(size=gt_boxes.shape)
            records = build_records(abs(gt_boxes + noise * gt_boxes[:, [2, 3, 2, 3]]))
            confidences = rng.beta(beta_shape, 2, box_count).tolist()
            for record, confidence in zip(records, confidences, strict=True):
                detections.append(record | {"score": confidence})
        (directory / method).write_text(json.dumps(detections))
    return {"task": "detection", "format": "coco", "path": directory / "gt"}


def write_tracks(directory: Path, rng: Generator, sequence_count: int) -> dict[str, Any]:
    for method in METHODS:
        (directory / method).mkdir()
    for index in range(sequence_count):
        track_count, frame_count = rng.integers(2, 7), rng.integers(10, 30)
        row_count = track_count * frame_count
        gt_ids, frames = np.divmod(np.arange(row_count), frame_count)
        boxes = np.c_[100 * gt_ids + frames, frames, np.full((row_count, 2), (40, 90))]
        difficulty = rng.uniform(0.5, 2)
        (directory / f"gt/{index}/gt").mkdir(parents=True)
        (directory / f"gt/{index}/seqinfo.ini").write_text(f"[Sequence]\nseqLength={frame_count}\n")
        np.savetxt(directory / f"gt/{index}/gt/gt.txt", np.c_[frames + 1, gt_ids, boxes], "%d", ",")
        for method in METHODS:
            noise_level = difficulty * rng.uniform(0.7, 1.3)
            pred_ids = gt_ids + np.cumsum(rng.random(row_count) < 0.03 * noise_level)
            rows = np.c_[frames + 1, pred_ids, boxes + rng.normal(0, 3 * noise_level, boxes.shape)]
            is_detected = rng.random(row_count) > 0.08 * noise_level
            np.savetxt(directory / f"{method}/{index}.txt", rows[is_detected], "%g", ",")
    return {"task": "tracking", "format": "motchallenge", "path": directory / "gt"}


class Simulation(NamedTuple):
    write_dataset: Callable[[Path, Generator, int], dict[str, Any]]
    """Writes the ground truth and both predictions, and returns the dataset's config entry."""
    sample_count: int
    metric: str
    key: str


SIMULATIONS = frozendict(
    {
        "sod": Simulation(write_masks, 100, "fmeasure", "maxfmeasure"),
        "detection": Simulation(write_boxes, 500, "coco", "AP"),
        "small-detection": Simulation(write_boxes, 100, "coco", "AP"),
        "tracking": Simulation(write_tracks, 12, "hota", "HOTA"),
    }
)


def run_trial(simulation: Simulation, rng: Generator, sample_count: int, **options: Any) -> Any:
    """Score a new test set of `sample_count` samples, and return method B's overall record."""
    with tempfile.TemporaryDirectory() as directory:
        datasets = {"D": simulation.write_dataset(Path(directory), rng, sample_count)}
        methods = {method: {"D": {"path": Path(directory, method)}} for method in METHODS}
        records = visionscore.evaluate(
            datasets, methods, simulation.metric, cache=False, num_workers=1, **options
        )
    return [record for record in records if record["class"] == record["sequence"] == "all"][-1]


def estimate_rates(
    simulation: Simulation, trial_count: int, resample_count: int, population_factor: int = 200
) -> tuple[float, float]:
    """Return the false positive rate over all headline keys, and the coverage of `key`."""
    rng = np.random.default_rng(0)
    population_record = run_trial(simulation, rng, simulation.sample_count * population_factor)
    population_value = population_record["values"][simulation.key]
    options = {"intervals": True, "compare_to": "A", "resamples": resample_count}
    significant_count = covered_count = 0
    for seed in range(trial_count):
        record = run_trial(simulation, rng, simulation.sample_count, seed=seed, **options)
        lower_bound, upper_bound = record["intervals"][simulation.key]
        significant_count += min(record["p_values"].values()) < SIGNIFICANCE_LEVEL
        covered_count += lower_bound <= population_value <= upper_bound
    return significant_count / trial_count, covered_count / trial_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=SIMULATIONS, default=list(SIMULATIONS))
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--resamples", type=int, default=300)
    args = parser.parse_args()
    print("| task | test set | key | false positives | coverage |\n|---|--:|---|--:|--:|")
    for name in args.tasks:
        simulation = SIMULATIONS[name]
        false_positive_rate, coverage = estimate_rates(simulation, args.trials, args.resamples)
        rates = f"{false_positive_rate:.1%} | {coverage:.1%}"
        print(f"| {name} | {simulation.sample_count} | {simulation.key} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
