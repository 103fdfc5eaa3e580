"""Metric definitions on inputs that can be scored by hand."""

import sys

import numpy as np
import pytest

from visionscore import Evaluator
from visionscore.metrics.sod import METRICS


def compute_values(metric_names, *pairs):
    evaluator = Evaluator("sod", metric_names)
    for sample_id, (prediction, mask) in enumerate(pairs):
        evaluator.update(sample_id, prediction, mask)
    return evaluator.compute().overall()


def build_squares(*left_edges):
    """Return a 10×60 mask with a 10×10 square at each column index."""
    mask = np.zeros((10, 60), bool)
    for left in left_edges:
        mask[:, left : left + 10] = True
    return mask


def test_pooled_ratio_weights_pixels_and_sample_ratio_weights_images():
    exact, one_of_three = (build_squares(0),) * 2, (build_squares(0), build_squares(0, 20, 40))

    values = compute_values(["birecall", "sample_birecall"], exact, one_of_three)

    assert values == pytest.approx({"birecall": 2 / 4, "sample_birecall": (1 + 1 / 3) / 2})


def test_size_invariant_ratios_weight_targets_or_images():
    exact, one_of_three = (build_squares(0),) * 2, (build_squares(0), build_squares(0, 20, 40))
    names = ["si_birecall", "si_sample_birecall", "si_recall", "si_overall_recall"]

    values = compute_values(names, exact, one_of_three)

    # A false-negative target has recall 1 at threshold 0, and 0 at the other 255.
    mean_recall = (1 + 2 / 256) / 3
    assert values["si_birecall"] == pytest.approx(2 / 4)
    assert values["si_sample_birecall"] == pytest.approx((1 + 1 / 3) / 2)
    assert values["si_avgrecall"] == pytest.approx((1 + mean_recall) / 2)
    assert values["si_overall_avgrecall"] == pytest.approx((2 + 2 / 256) / 4)


def test_curve_maximum_is_taken_after_averaging_images():
    mask = np.array([[0, 0, 1, 1]])
    # IoU is 1 only for p in (0.2, 0.4] in the first image, and (0.6, 0.8] in the second.
    pairs = [(np.array([[0, low, low + 0.2, 1]]), mask) for low in (0.2, 0.6)]

    assert compute_values("iou", *pairs)["maxiou"] == pytest.approx((1 + 2 / 3) / 2)


def test_each_metric_scores_the_same_alone_and_with_all_others():
    rng = np.random.default_rng(0)
    masks = build_squares(0, 30), build_squares(20), build_squares()
    pairs = [(0.4 * mask + 0.6 * rng.random(mask.shape), mask) for mask in masks]

    combined_values = compute_values(list(METRICS), *pairs)

    separate_values = {**compute_values(name, *pairs) for name in METRICS}
    assert combined_values == separate_values


def test_default_metrics_have_no_precision_and_recall_headlines(masks, run_eval):
    def list_headlines(*flags):
        specs = run_eval(*masks.flags, *flags).results["datasets"]["A"]["columns"]["values"]
        return [spec["key"] for spec in specs if spec["headline"]]

    assert list_headlines() == ["sm", "wfm", "mae", "maxfmeasure", "maxem", "msiou"]
    assert list_headlines("--metric-names", "precision") == ["maxprecision"]


def test_hce_without_scikit_image_exits_2_before_scoring(masks, run_eval, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)

    outcome = run_eval(*masks.flags, "--metric-names", "mae", "hce", "--include-datasets", "A")

    assert (outcome.status, outcome.out) == (2, "")
    (message,) = outcome.err.splitlines()
    assert "pip install scikit-image" in message
