"""Amodal frames as arrays: into Evaluator, and out to a plugin's function."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from reference.amodal_frames import DATASET, THINGS, generate_frame, write_frame

from visionscore import Evaluator, register_metric
from visionscore.metrics.amodal import METRICS


def test_merged_evaluators_in_reverse_order_equal_files(score):
    rng = np.random.default_rng(0)
    evaluators = [Evaluator("amodal", labels=DATASET["labels"]) for _ in range(2)]
    for index in reversed(range(15)):
        boxes = [(rng.choice(THINGS), rng.integers(0, 9, 4)) for _ in range(9)]
        ground_truth, prediction = (generate_frame(rng, (12, 14), boxes) for _ in range(2))
        evaluators[index % 2].update(index, prediction, ground_truth)
        write_frame(Path("gt", f"{index:02d}"), *ground_truth)
        write_frame(Path("pred", f"{index:02d}"), *prediction)

    records = evaluators[0].merge(pickle.loads(pickle.dumps(evaluators[1]))).compute()

    expected = score(DATASET, {"path": "pred"}).results["scores"]
    assert [record["values"] for record in records] == [record["values"] for record in expected]


def test_update_takes_bare_mask_as_amodal_mask():
    image, evaluator = np.array([[26001, 7, 7]]), Evaluator("amodal")

    evaluator.update(0, (image, {26001: [[1, 1, 0]]}), (image, {np.int64(26001): [[1, 1, 1]]}))

    assert evaluator.compute().overall()["APQ_occluded"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("prediction", "pattern"),
    [
        (np.array([[7, 7]]), "pair"),
        (([[7.0, 7.0]], {}), "float64"),
        (([[7, -1]], {}), "-1 to 7"),
        (([[7], [7]], {}), "1x2.*2x1"),
        (([[7, 26001]], {}), "instance 26001.*no entry"),
        (([[7, 26001]], {26001: [[0.2, 0.9]]}), "26001.*threshold"),
        (([[7, 26001]], {26001: [0, 1]}), r"26001.*\(2,\)"),
        ((np.arange(30000, 35001)[None], {}), "5,001 instances"),
    ],
)
def test_update_raises_for_invalid_prediction(prediction, pattern):
    with pytest.raises(ValueError, match=f"prediction.*{pattern}"):
        Evaluator("amodal").update(0, prediction, ([[7, 7]], {}))


@pytest.fixture
def received_arrays():
    """The (prediction, ground truth) pairs that the plugin metric `mismatch` is called with."""
    calls = []

    def compute_mismatch(prediction, ground_truth):
        calls.append((prediction, ground_truth))
        return float(np.mean(prediction[0] != ground_truth[0]))

    register_metric("amodal", "mismatch", compute_mismatch, better="lower")
    yield calls
    del METRICS["mismatch"]


def test_plugin_function_receives_label_images_and_completed_entries(received_arrays, score):
    entries = {26001: {"amodal_mask": np.array([[1, 1, 0, 0]])}}
    write_frame(Path("gt/a"), np.array([[26001, 7, 7002, 4]]), entries)
    write_frame(Path("pred/a"), np.array([[26001, 26001, 7, 4]]), entries)

    outcome = score(DATASET, {"path": "pred"}, "--metric-names", "mismatch")

    assert outcome.values() == {"mismatch": 0.25}
    (((pred_image, pred_entries), (gt_image, gt_entries)),) = received_arrays
    assert gt_image.tolist() == [[26001, 7, 7, 4]]
    assert pred_image.tolist() == [[26001, 26001, 7, 4]]
    assert gt_entries[26001]["amodal_mask"].tolist() == [[True, True, False, False]]
    assert gt_entries[26001]["occlusion_mask"].tolist() == [[False, True, False, False]]
    assert (gt_entries[26001]["occluded"], pred_entries[26001]["occluded"]) == (True, False)


def test_plugin_function_receives_missing_prediction_as_unlabeled(received_arrays, score):
    write_frame(Path("gt/a"), np.array([[0, 7]]), {})
    Path("pred").mkdir()

    score(DATASET, {"path": "pred"}, "--metric-names", "mismatch", "--missing", "empty")

    evaluator = Evaluator("amodal", labels=DATASET["labels"])
    evaluator.update(0, *received_arrays[0])
    assert evaluator.compute().overall()["APQ"] == 0
