"""A reduced run of benchmarks/calibration.py: two equivalent methods on 25 test sets."""

import copy

import pytest
from calibration import SIGNIFICANCE_LEVEL, SIMULATIONS, estimate_rates
from scipy.stats import binom

TRIAL_COUNT = 25


@pytest.mark.parametrize(
    ("task", "sample_count"), [("sod", 30), ("detection", 300), ("tracking", 8)]
)
def test_equivalent_methods_give_nominal_false_positive_rate_and_coverage(task, sample_count):
    simulation = copy.replace(SIMULATIONS[task], sample_count=sample_count)

    false_positive_rate, coverage = estimate_rates(
        simulation, TRIAL_COUNT, resample_count=100, population_factor=50
    )

    max_error_rate = binom.ppf(0.999, TRIAL_COUNT, SIGNIFICANCE_LEVEL) / TRIAL_COUNT
    assert false_positive_rate <= max_error_rate
    assert coverage >= 1 - max_error_rate
