"""The shared array helpers, compared with the direct NumPy expressions."""

import numpy as np
import pytest

from visionscore.metrics.core.arrays import (
    argsort_stable,
    divide_or_default,
    factorize_labels,
    find_indices,
)
from visionscore.metrics.core.missing_runs import find_improbable_missing_run


@pytest.mark.filterwarnings("error")
def test_divide_or_default_broadcasts_and_fills_undefined_quotients():
    numerator, denominator = np.array([[0.0], [3.0]]), np.array([0, 2])

    assert divide_or_default(numerator, denominator, -1).tolist() == [[-1, 0], [-1, 1.5]]
    assert divide_or_default(numerator, 2, -1, where=numerator > 0).tolist() == [[-1], [1.5]]


@pytest.mark.parametrize("max_label", [20, 10**15], ids=["lookup table", "sort"])
@pytest.mark.parametrize("label_count", [0, 100])
def test_factorize_labels_matches_numpy_unique(max_label, label_count):
    labels = np.random.default_rng(0).integers(-max_label, max_label, label_count)

    indices, unique_labels = factorize_labels(labels)

    assert unique_labels.tolist() == np.unique(labels).tolist()
    assert unique_labels[indices].tolist() == labels.tolist()


def test_find_indices_accepts_labels_of_mixed_types():
    known_labels = np.array(["a", 2**70], object)

    assert find_indices(known_labels, np.array([2**70, 5, "a"], object)).tolist() == [1, -1, 0]


def test_argsort_stable_matches_numpy_up_to_max_key():
    keys = np.random.default_rng(0).choice([0, 1, 7, 2**31 - 1], 1000)

    assert argsort_stable(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize("flags", [[], [True, True], [False, False]])
def test_find_improbable_missing_run_is_empty_for_uniform_samples(flags):
    assert not find_improbable_missing_run(np.array(flags, bool))


def test_find_improbable_missing_run_returns_first_longest_run():
    has_prediction = np.ones(1000, bool)
    has_prediction[:10] = has_prediction[100:150] = has_prediction[950:] = False

    assert find_improbable_missing_run(has_prediction) == range(100, 150)


def test_find_improbable_missing_run_reports_shard_but_not_random_misses():
    has_prediction = np.random.default_rng(0).random(1000) < 0.5
    assert not find_improbable_missing_run(has_prediction)

    has_prediction[299:401] = True
    has_prediction[300:400] = False
    assert find_improbable_missing_run(has_prediction) == range(300, 400)
