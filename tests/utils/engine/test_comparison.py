"""--intervals and --compare-to. MAE is a mean over images, so SciPy can give its figures."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import stats

WIDTH = 100


@pytest.fixture
def compare(run_eval):
    def score_errors(errors, *flags, options=None):
        """Each method has a list of its images' errors, in hundredths."""
        images = len(next(iter(errors.values())))
        for role, widths in {"gt": [0] * images, **errors}.items():
            os.makedirs(role, exist_ok=True)
            for index, error in enumerate(widths):
                if error is not None:
                    image = np.tile(np.arange(WIDTH) < 20 + error, (2, 1)).astype(np.uint8) * 255
                    cv2.imwrite(f"{role}/{index:03}.png", image)
        Path("d.json").write_text(json.dumps({"D": {"path": "gt", **(options or {})}}))
        Path("m.json").write_text(json.dumps({name: {"D": {"path": name}} for name in errors}))
        return run_eval(
            "--dataset-json=d.json", "--method-json=m.json", "--metric-names=mae", *flags
        )

    return score_errors


def compute_t_interval(errors):
    values = np.array(errors) / WIDTH
    return stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))


def compute_exact_p_value(one, other):
    return stats.permutation_test(
        (one, other), lambda a, b: np.mean(a) - np.mean(b), permutation_type="samples"
    ).pvalue


def test_jackknife_of_mean_equals_student_interval(compare):
    errors = [10, 14, 22, 9, 31, 17]

    record = compare({"M": errors}, "--intervals").record()

    assert record["intervals"]["mae"] == pytest.approx(compute_t_interval(errors))


def test_sample_groups_are_resampled_as_units(compare):
    errors = [10, 22, 31]

    outcome = compare(
        {"M": np.repeat(errors, 10).tolist()}, "--intervals", options={"sample_groups": r"^\d\d"}
    )

    assert outcome.record()["intervals"]["mae"] == pytest.approx(
        np.clip(compute_t_interval(errors), 0, 1)
    )
    assert "3 units" in outcome.err


def test_bootstrap_is_seeded_and_shares_draws_among_methods(compare):
    errors = np.random.default_rng(0).integers(5, 50, 60).tolist()
    methods = {"M": errors, "N": [error + 10 for error in errors]}

    first, again, other = (
        compare(methods, "--intervals", *flags) for flags in ([], ["--num-workers=3"], ["--seed=1"])
    )

    interval, shifted = (np.array(first.record(method=m)["intervals"]["mae"]) for m in "MN")
    assert interval == pytest.approx(compute_t_interval(errors), abs=0.005)
    assert shifted == pytest.approx(interval + 0.1)
    assert first.results == again.results
    assert first.results["scores"] != other.results["scores"]


def test_p_values_are_exact_for_few_samples_and_corrected_by_holm(compare):
    base = [20, 25, 31, 18, 40, 22, 27, 35]
    better, similar = [15, 24, 25, 11, 38, 19, 28, 30], [22, 21, 33, 17, 37, 25, 27, 31]

    outcome = compare({"base": base, "better": better, "similar": similar}, "--compare-to=base")

    assert "p_values" not in outcome.record(method="base")
    assert outcome.record(method="better")["p_values"]["mae"] == pytest.approx(
        2 * compute_exact_p_value(better, base)
    )
    assert outcome.record(method="similar")["p_values"]["mae"] == pytest.approx(
        compute_exact_p_value(similar, base)
    )


def test_permutation_test_uses_only_common_samples(compare):
    base, other = [70, 25, 31, 18, 40, None], [None, 24, 25, 11, 41, 0]

    outcome = compare({"base": base, "other": other}, "--compare-to=base", "--missing=skip")

    p = outcome.record(method="other")["p_values"]["mae"]
    assert p == pytest.approx(compute_exact_p_value(other[1:5], base[1:5]))
    assert "too few samples for any difference to be significant: with 4 units" in outcome.err


def test_intervals_contain_headline_values_for_all_tasks(run_demo):
    outcome = run_demo("--intervals", "--compare-to", "Baseline", "--resamples", 100)

    for name in (name for name in outcome.results["datasets"] if "/" not in name):
        record = outcome.record(dataset=name, method="Ours")
        assert record["intervals"].keys() == record["p_values"].keys() != set(), name
        for key, (low, high) in record["intervals"].items():
            assert low - 1e-9 <= record["values"][key] <= high + 1e-9, (name, key)
