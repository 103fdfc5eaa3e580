"""The regression gate: --baseline-json and --max-drop."""

import os
import shutil

import pytest


@pytest.fixture
def run_gate(masks, run_eval):
    """Run the gate against a record in which `good` has an MAE of 0.1."""
    baseline_path = run_eval(*masks.flags).path

    def run_with_limits(limits, *flags):
        return run_eval(
            *masks.flags, "--baseline-json", baseline_path, "--max-drop", *limits.split(), *flags
        )

    return run_with_limits


def test_drop_above_limit_exits_1_and_names_samples(run_gate):
    shutil.copy("poor/A/1.png", "good/A/1.png")  # Raises its MAE by 0.2 and the mean by 0.067.

    failed, passed = run_gate("mae=0.06"), run_gate("mae=0.07")

    assert (failed.status, passed.status) == (1, 0)
    assert "good on A: mae went from 0.1 to 0.166667" in failed.err
    assert "mae: 1 (0.1 to 0.3)" in failed.err
    assert run_gate("sm=1%").status == 1


def test_improvement_exits_0(run_gate):
    shutil.copy("gt/A/1.png", "good/A/1.png")

    assert run_gate("mae=0 sm=0").status == 0


def test_missing_score_exits_1_unless_method_is_excluded(run_gate, masks):
    assert "sm has no value now" in run_gate("sm=1", "--metric-names", "mae").err
    assert run_gate("mae=0", "--exclude-methods", "poor").status == 0
    masks.write(["A", "B"], {"good": 1})
    outcome = run_gate("mae=0")
    assert outcome.status == 1
    assert "poor on A: has no scores now" in outcome.err


def test_lower_coverage_exits_1(run_gate):
    os.remove("good/A/2.png")

    outcome = run_gate("mae=1", "--missing", "skip")

    assert outcome.status == 1
    assert "coverage fell from 3/3 to 2/3; missing 2" in outcome.err


def test_changed_ground_truth_exits_1(run_gate):
    shutil.copy("good/A/1.png", "gt/A/1.png")

    outcome = run_gate("mae=1")

    assert outcome.status == 1
    assert "its ground truth differs" in outcome.err


@pytest.mark.parametrize(
    ("limit", "message"),
    [("mea=0.1", "did you mean 'mae'?"), ("mae", "KEY=AMOUNT"), ("mae=-1", "0 or more")],
)
def test_invalid_limit_exits_2(run_gate, limit, message):
    outcome = run_gate(limit)

    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
