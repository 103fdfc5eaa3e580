import json
from pathlib import Path

import numpy as np
import pytest

from visionscore.metrics.action import METRICS

CLASS_NAMES = np.array(["background", "a", "b", "c", "d"])


@pytest.fixture
def write_files():
    """Write files by path: text, bytes, an array as .npy, a dict as JSON, or rows as lines."""

    def write(files):
        for name, content in files.items():
            path = Path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, np.ndarray):
                np.save(path, content)
                continue
            if isinstance(content, dict):
                content = json.dumps(content)
            elif isinstance(content, list):
                content = "".join(",".join(map(str, row)) + "\n" for row in content)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def score_action(score, write_files):
    """Write files, and score the output `run` against the ground truth `gt`."""

    def score_files(files, *flags, method="run", **options):
        write_files(files)
        return score({"task": "action", "path": "gt", **options}, {"path": method}, *flags)

    return score_files


@pytest.fixture
def remove_plugins():
    """Unregister the metrics that a test adds."""
    names = set(METRICS)
    yield
    for name in set(METRICS) - names:
        del METRICS[name]


def generate_sample(format_name, seed, random_classes):
    """Return the prediction and ground truth of five instances, with many tied scores."""
    rng = np.random.default_rng(seed)
    starts = np.arange(5) * 40 + rng.integers(8, 14, 5)
    gt_rows = np.stack([rng.integers(1, 5, 5), starts, starts + rng.integers(8, 15, 5), starts], 1)
    pred_rows = gt_rows[:, :3] + rng.integers(-1, 2, (5, 3)) * [0, 2, 2]
    is_random = random_classes or rng.random(5) < 0.15
    pred_rows[:, 0] = np.where(is_random, rng.integers(1, 5, 5), gt_rows[:, 0])
    gt_labels, pred_labels = np.zeros((2, 200), int)
    for labels, rows in ((gt_labels, gt_rows), (pred_labels, pred_rows)):
        for class_id, start, end in rows[:, :3]:
            labels[start : end + 1] = class_id
    scores = np.eye(5)[pred_labels] + rng.integers(4, size=(200, 5)) / 8
    prediction, ground_truth = (
        {"segments": rows[:, 1:3], "labels": CLASS_NAMES[rows[:, 0]]}
        for rows in (pred_rows, gt_rows)
    )
    return {
        "oad": ({"bounds": pred_rows, "frames": pred_labels, "scores": scores}, gt_rows),
        "framewise": (CLASS_NAMES[pred_labels], CLASS_NAMES[gt_labels]),
        "perframe": (scores, np.eye(5)[gt_labels]),
        "activitynet": (prediction | {"scores": rng.integers(3, size=5) / 2}, ground_truth),
    }[format_name]


@pytest.fixture
def generate_samples():
    """Generate twelve sequences by name, in the form that `Evaluator.update` takes."""
    return lambda format_name, random_classes=False: {
        f"s{seed:02d}": generate_sample(format_name, seed, random_classes) for seed in range(12)
    }


def list_annotations(columns):
    keys = [key.removesuffix("s") for key in columns]
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(keys, row, strict=True)) for row in rows]


@pytest.fixture
def write_samples(write_files):
    """Write samples as files, and return the flags that score them, ending with --pred."""

    def write(format_name, samples):
        if format_name == "activitynet":
            videos, results = {}, {}
            for name, (prediction, ground_truth) in samples.items():
                annotations = list_annotations(ground_truth)
                videos[name] = {"subset": "validation", "annotations": annotations}
                results[name] = list_annotations(prediction)
            write_files({"gt.json": {"database": videos}, "run.json": {"results": results}})
            return "--task", "action", "--gt", "gt.json", "--pred", "run.json"
        for name, (prediction, ground_truth) in samples.items():
            if format_name == "oad":
                files = {
                    f"gt/{name}.txt": ground_truth.tolist(),
                    f"run/Bounds/{name}.txt": prediction["bounds"].tolist(),
                    f"run/Frames/{name}.npy": prediction["frames"],
                    f"run/Scores/{name}.npy": prediction["scores"],
                }
            elif format_name == "framewise":
                files = {
                    f"gt/{name}.txt": "\n".join(ground_truth),
                    f"run/{name}": " ".join(prediction),
                }
            else:
                files = {f"gt/{name}.npy": ground_truth, f"run/{name}.npy": prediction}
            write_files(files)
        return "--task", "action", "--gt", "gt", "--pred", "run"

    return write
