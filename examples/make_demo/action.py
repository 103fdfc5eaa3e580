"""Gesture sequences, and three online detectors that were each trained on three folds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

CLASS_NAMES = ("wave", "point", "clap", "bow", "kick")
FOLD_COUNT, SEQUENCES_PER_FOLD, GESTURES_PER_SEQUENCE = 3, 3, 9

type Row = tuple[int, ...]
"""Class id, start frame, end frame and, in the ground truth, the action point."""


class ErrorModel(NamedTuple):
    mean_delay: float
    """The mean fraction of a gesture that elapses before it is detected."""
    error_rate: float
    """The probability of each error: a false negative, a wrong class and a false positive."""


METHODS = frozendict(
    Baseline=ErrorModel(0.45, 0.2), Strong=ErrorModel(0.3, 0.12), Ours=ErrorModel(0.16, 0.06)
)

PROTOCOL = """\
{
"pathLabel" : "C:\\data\\Gestures\\Label\\\\",  # no such folder, so it is found beside this file
"pathToEval" : "C:\\data\\Gestures\\experiments\\\\",
"pathExistingResults" : "C:\\data\\Gestures\\known_scores.yaml",
"class_names" : "C:\\data\\Gestures\\Actions.csv",
"nbClass" : 5,
"doExportVisual": True,
}
"""
KNOWN_SCORES = """\
# Invented numbers, in the place of a paper's.
Earlier work:
  BOD_F1@0: 0.71
  BOD_F1@0.4: 0.66
  BOD_F1@0.8: 0.41
  NTtoD@0: 0.39
  Latency_F1: 0.62
  Point_F1: {x: [-20, -15, -10, -5, 0], y: [0.05, 0.15, 0.3, 0.5, 0.68]}
"""


def write_dataset(output_directory: Path) -> None:
    rng = default_rng(7)
    class_table = "".join(
        f"{class_id};{name}\n" for class_id, name in enumerate(("nothing", *CLASS_NAMES))
    )
    _write_text(output_directory / "Actions.csv", class_table)
    _write_text(output_directory / "protocol.txt", PROTOCOL)
    _write_text(output_directory / "known_scores.yaml", KNOWN_SCORES)
    for index in range(FOLD_COUNT * SEQUENCES_PER_FOLD):
        name, instances = f"take{index + 1}.txt", _generate_instances(rng)
        fold_name = f"fold{index // SEQUENCES_PER_FOLD + 1}"
        _write_text(output_directory / "Label" / name, _format_rows(instances))
        for method, error_model in METHODS.items():
            fold_directory = output_directory / "experiments" / method / fold_name
            detections = _generate_detections(rng, instances, error_model)
            labels = np.zeros(instances[-1][2] + 20, int)
            for class_id, start, end in detections:
                labels[start : end + 1] = class_id
            _write_text(fold_directory / "Bounds" / name, _format_rows(detections))
            _write_text(fold_directory / "Frames" / name, " ".join(map(str, labels)) + "\n")


def _generate_instances(rng: Generator) -> list[Row]:
    rows: list[Row] = []
    end = 0
    for _ in range(GESTURES_PER_SEQUENCE):
        start = end + int(rng.integers(20, 45))
        end = start + int(rng.integers(30, 60))
        action_point = start + int((end - start) * rng.uniform(0.45, 0.7))
        rows.append((_generate_class_id(rng), start, end, action_point))
    return rows


def _generate_detections(
    rng: Generator, instances: list[Row], error_model: ErrorModel
) -> list[Row]:
    rows: list[Row] = []
    for class_id, start, end, _ in instances:
        has_false_positive, is_missed, is_confused = rng.random(3) < error_model.error_rate
        if has_false_positive:
            rows.append((_generate_class_id(rng), start - 11, start - int(rng.integers(3, 8))))
        if not is_missed:
            delay = min(rng.gamma(3, error_model.mean_delay / 3), 0.9)
            pred_start = start + int((end - start) * delay)
            pred_end = end + int(np.clip(rng.normal(-2, 22 * error_model.mean_delay), -20, 8))
            pred_class_id = _generate_class_id(rng) if is_confused else class_id
            rows.append((pred_class_id, pred_start, max(pred_start + 2, pred_end)))
    return rows


def _generate_class_id(rng: Generator) -> int:
    return int(rng.integers(len(CLASS_NAMES))) + 1


def _format_rows(rows: list[Row]) -> str:
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="\n")
