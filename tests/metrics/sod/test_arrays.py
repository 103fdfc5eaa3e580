"""The arrays that Evaluator takes, and those that a registered function receives."""

from pathlib import Path

import numpy as np
import pytest

import visionscore
from visionscore import Evaluator, InputError
from visionscore.metrics.sod import METRICS

LEFT_HALF = np.array([[1, 1, 0, 0]] * 2)


@pytest.fixture
def received_arrays():
    """Register the metric max_error, and return the arguments of its calls."""
    calls = []

    def compute_max_error(prediction, ground_truth):
        calls.append((prediction, ground_truth))
        return float(abs(prediction - ground_truth).max())

    visionscore.register_metric("sod", "max_error", compute_max_error, better="lower")
    yield calls
    del METRICS["max_error"]


@pytest.mark.parametrize(("format_name", "name"), [("image", "a.png"), ("video", "clip/a.png")])
def test_function_receives_unnormalized_map_and_boolean_mask(
    received_arrays, write_image, score, format_name, name
):
    write_image(f"gt/{name}", LEFT_HALF * 255)
    write_image(f"pred/{name}", (255 - np.where(LEFT_HALF, 204, 102)).T)
    method = {"path": "pred", "pred_invert": True, "pred_transpose": True}
    flags = "--metric-names", "max_error", "--record-html", "report.html"

    outcome = score({"path": "gt", "format": format_name}, method, *flags)

    prediction, ground_truth = received_arrays[0]
    assert (prediction.dtype, ground_truth.dtype) == (np.float64, bool)
    assert prediction == pytest.approx(np.where(LEFT_HALF, 0.8, 0.4))
    assert (ground_truth == LEFT_HALF).all()
    assert outcome.values() == pytest.approx({"max_error": 0.4})
    assert "max_error" in Path("report.html").read_text()


def test_function_receives_map_at_size_of_mask(received_arrays):
    evaluator = Evaluator("sod", "max_error")
    evaluator.update(0, np.full((4, 8), 0.2), LEFT_HALF)

    assert evaluator.compute().overall() == pytest.approx({"max_error": 0.8})
    assert received_arrays[0][0].shape == LEFT_HALF.shape


@pytest.mark.parametrize(
    "mask",
    [LEFT_HALF, LEFT_HALF > 0, LEFT_HALF * 255, LEFT_HALF * 0.9, LEFT_HALF[None, ..., None]],
    ids=["0 and 1", "bool", "levels", "float", "extra axes"],
)
def test_mask_encodings_give_same_score(mask):
    evaluator = Evaluator("sod", "mae")
    evaluator.update(0, [[255, 0, 0, 0]] * 2, mask)

    assert evaluator.compute().overall() == {"mae": 0.25}


def test_mask_threshold_applies_to_integer_masks():
    evaluator = Evaluator("sod", "mae", mask_threshold=1)
    evaluator.update(0, LEFT_HALF * 255, LEFT_HALF + 1)

    assert evaluator.compute().overall() == {"mae": 0}


@pytest.mark.parametrize(
    ("prediction", "mask", "pattern"),
    [
        (LEFT_HALF, LEFT_HALF * 7, "7 of 255.*mask_threshold"),
        (LEFT_HALF * 300, LEFT_HALF, "the map.*300"),
        (LEFT_HALF, [[1]], "1x1"),
        (LEFT_HALF, np.zeros((0, 4)), r"the mask.*\(0, 4\)"),
        (LEFT_HALF.astype(str), LEFT_HALF, "the map.*dtype"),
    ],
)
def test_invalid_arrays_raise_error_with_sample_id(prediction, mask, pattern):
    with pytest.raises(InputError, match=f"sample 'a'.*{pattern}"):
        Evaluator("sod", "mae").update("a", prediction, mask)


def test_video_ids_are_grouped_by_prefix():
    evaluator = Evaluator("sod", "mae", format="video")
    for sample_id in ("long/1", "long/2", "long/10"):
        evaluator.update(sample_id, LEFT_HALF * 255, LEFT_HALF)
    evaluator.update("short/1", 1.0 - LEFT_HALF, LEFT_HALF)

    assert evaluator.compute().overall() == {"mae": 0.5}
