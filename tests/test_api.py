"""The library: evaluate and Evaluator."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import ROOT

from visionscore import Evaluator, InputError, evaluate

DEMO_DIRECTORY = ROOT / "examples" / "data" / "sod"
DEMO_CONFIGS = [ROOT / "configs" / kind / "demo.yaml" for kind in ("datasets", "methods")]
LEFT_HALF = np.array([[1, 1, 0, 0]] * 2)


def read_demo_samples():
    for mask_path in sorted((DEMO_DIRECTORY / "masks" / "Salient").iterdir()):
        image_paths = DEMO_DIRECTORY / "Ours" / "Salient" / mask_path.name, mask_path
        yield mask_path.stem, *(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in image_paths)


def test_evaluate_returns_command_line_records_and_prints_nothing(run_demo, capsys):
    scores = evaluate(*DEMO_CONFIGS)

    assert capsys.readouterr() == ("", "")
    assert scores == run_demo().results["scores"]


def test_evaluate_accepts_dict_configs_and_raises_first_error(masks):
    datasets, methods = {"A": {"path": Path("gt/A")}}, {"M": {"A": {"path": Path("poor/A")}}}

    assert evaluate(datasets, methods, ["mae"]).overall() == pytest.approx({"mae": 0.3})
    os.remove("poor/A/1.png")
    with pytest.raises(InputError, match="poor/A: M is missing 1 prediction: 1"):
        evaluate(datasets, methods)
    assert "1 missing prediction skipped" in evaluate(datasets, methods, missing="skip").notices[0]


def test_evaluate_changes_no_global_setting():
    program = """
import json, logging, os, signal, sys, warnings
import cv2, numpy, pyarrow, scipy.optimize, scipy.sparse.csgraph, PIL.Image
def get_settings():
    return repr([dict(os.environ), cv2.getNumThreads(), numpy.geterr(), warnings.filters,
        signal.getsignal(signal.SIGINT), logging.root.handlers, sys.path, pyarrow.cpu_count(),
        PIL.Image.MAX_IMAGE_PIXELS, numpy.random.get_state()[1].sum(), sys.getswitchinterval()])
before = get_settings()
import visionscore
visionscore.evaluate(*sys.argv[1:], intervals=True)
print(json.dumps([before, get_settings()]))
"""
    command = [sys.executable, "-c", program, *DEMO_CONFIGS]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)

    before, after = json.loads(process.stdout)
    assert (after, process.stderr) == (before, b"")


def test_merged_padded_shards_match_scores_of_files():
    samples = list(read_demo_samples())
    ranks = [Evaluator("sod", expected_ids=[name for name, *_ in samples]) for _ in range(5)]
    for index, (name, prediction, mask) in enumerate([*samples[::-1], *samples[:3]]):
        ranks[index % 5].update(name, (prediction / 255)[None].tolist(), mask > 128)

    merged = ranks[0].merge(*pickle.loads(pickle.dumps(ranks[1:])))

    datasets = {"D": {"path": DEMO_DIRECTORY / "masks" / "Salient"}}
    file_scores = evaluate(datasets, {"M": {"D": {"path": DEMO_DIRECTORY / "Ours" / "Salient"}}})
    assert len(merged) == len(samples)
    assert merged.compute().overall() == file_scores.overall()


def test_update_copies_arrays_and_may_follow_compute():
    evaluator, buffer = Evaluator("sod", "mae"), LEFT_HALF.astype(np.float32)
    evaluator.update(np.int64(0), buffer, LEFT_HALF)
    buffer[:] = 1 - LEFT_HALF
    assert evaluator.compute().overall() == {"mae": 0}

    evaluator.update(1, buffer, LEFT_HALF)

    assert evaluator.compute().overall() == {"mae": 0.5}


@pytest.mark.parametrize(
    ("call_evaluator", "message"),
    [
        (
            lambda evaluator: evaluator.update("a", 1.0 - LEFT_HALF, LEFT_HALF),
            "'a'.*twice",
        ),
        (
            lambda evaluator: evaluator.update("c", LEFT_HALF, LEFT_HALF),
            "'c'.*expected_ids",
        ),
        (
            lambda evaluator: evaluator.update("b", LEFT_HALF * 7.5, LEFT_HALF),
            "'b'.*apply the sigmoid",
        ),
        (lambda evaluator: evaluator.update("b", LEFT_HALF * np.nan, LEFT_HALF), "'b'.*nan"),
        (
            lambda evaluator: evaluator.update("b", np.ones((2, 4, 3)), LEFT_HALF),
            r"'b'.*shape \(2, 4, 3\)",
        ),
        (lambda evaluator: evaluator.compute(), "1 expected sample: b"),
        (
            lambda evaluator: evaluator.merge(Evaluator("sod", "sm")),
            "task, metrics or options differ",
        ),
    ],
)
def test_invalid_evaluator_call_raises_input_error(call_evaluator, message):
    evaluator = Evaluator("sod", "mae", expected_ids="ab")
    evaluator.update("a", LEFT_HALF * 1.0, LEFT_HALF)

    with pytest.raises(InputError, match=message):
        call_evaluator(evaluator)
