"""Greedy matching, against a sequential implementation."""

import numpy as np
import pytest

from visionscore.metrics.core import matching
from visionscore.metrics.core.matching import (
    iter_group_pairs,
    match_greedily,
    pack_bits,
    unpack_bits,
)


@pytest.mark.parametrize("ties", ["first", "last"])
@pytest.mark.parametrize("seed", range(10))
def test_match_greedily_equals_sequential_matching(seed, ties, monkeypatch):
    monkeypatch.setattr(matching, "_MAX_PENDING_PAIRS", 16)
    rng = np.random.default_rng(seed)
    pred_indices, gt_indices = np.divmod(rng.permutation(20 * 12)[: seed * 15], 12)
    similarities = rng.integers(3, size=len(pred_indices))
    allowed, is_fallback = rng.random((2, 5, len(pred_indices))) < 0.5
    reusable = gt_indices < 2

    match_bits = match_greedily(
        *(pred_indices, gt_indices, similarities, pack_bits(allowed)),
        ties=ties,
        is_fallback=pack_bits(is_fallback),
        reusable=reusable,
    )

    expected = np.zeros_like(allowed)
    for variant in range(5):
        matched_gt_indices = set()
        for pred_index in range(20):
            candidates = [
                (
                    not is_fallback[variant, p],
                    similarities[p],
                    gt_indices[p] * (1 if ties == "last" else -1),
                    p,
                )
                for p in np.flatnonzero((pred_indices == pred_index) & allowed[variant])
                if reusable[p] or gt_indices[p] not in matched_gt_indices
            ]
            if candidates:
                expected[variant, max(candidates)[-1]] = True
                matched_gt_indices.add(gt_indices[max(candidates)[-1]])
    assert (unpack_bits(match_bits, 5) == expected).all()


def test_iter_group_pairs_covers_each_group_across_blocks(monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_PER_BLOCK", 7)
    first_groups, second_groups = np.random.default_rng(0).integers(6, size=(2, 30))

    pairs = np.concatenate(
        [np.stack(block) for block in iter_group_pairs(first_groups, second_groups)], axis=1
    )

    assert (pairs == np.nonzero(first_groups[:, None] == second_groups)).all()
