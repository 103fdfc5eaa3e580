"""Ranking and precision-recall curves, against their definitions."""

import numpy as np
import pytest

from visionscore.metrics.core.average_precision import Ranking, argsort_by_confidence
from visionscore.metrics.core.matching import pack_bits

LEVELS = np.linspace(0, 1, 101)


@pytest.mark.parametrize("step", [0.25, 1e-16])
def test_argsort_by_confidence_is_stable_and_exact(step):
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=500)
    confidences = (0.5 + step * rng.integers(-4, 4, 500)) * rng.choice([-1, 1], 500)

    assert (argsort_by_confidence(groups, confidences) == np.lexsort((-confidences, groups))).all()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_weighted_curves_equal_definition_on_repeated_detections(seed, is_weighted):
    rng = np.random.default_rng(seed)
    groups, sample_indices = np.sort(rng.integers(4, size=seed * 9)), rng.integers(5, size=seed * 9)
    outcomes = rng.choice(3, (3, len(groups)), p=[0.6, 0.3, 0.1])
    weights = rng.integers(3, size=5) if is_weighted else np.ones(5, int)
    gt_counts = np.bincount(groups, weights[sample_indices], 5) + (np.arange(5) < 4)

    ranking = Ranking(
        groups,
        pack_bits(outcomes == 1),
        group_count=5,
        variant_count=3,
        ignored=pack_bits(outcomes == 2),
        sample_indices=sample_indices,
    )
    curves = ranking.compute_curves(gt_counts, weights.astype(float) if is_weighted else None)

    assert np.isnan(curves.compute_average_precision()[:, 4]).all()
    for index in np.ndindex(3, 4):
        is_counted = (groups == index[1]) & (outcomes[index[0]] != 2)
        tp_counts = np.cumsum(
            np.repeat(outcomes[index[0], is_counted], weights[sample_indices[is_counted]])
        )
        gt_count = gt_counts[index[1]]
        precision, recall = tp_counts / np.arange(1, len(tp_counts) + 1), tp_counts / gt_count
        level_precisions, object_precisions = (
            [precision[recall >= level].max(initial=0) for level in levels]
            for levels in (LEVELS, np.arange(1, gt_count + 1) / gt_count)
        )
        assert curves.interpolate_precision(LEVELS)[index].tolist() == level_precisions
        assert curves.compute_average_precision(LEVELS)[index] == pytest.approx(
            np.mean(level_precisions)
        )
        assert curves.compute_average_precision()[index] == pytest.approx(
            np.mean(object_precisions)
        )
        assert curves.compute_max_recall()[index] == recall.max(initial=0)
