"""The sparse assignment solver, compared with SciPy on dense matrices."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from visionscore.metrics.core.assignment import BipartiteGraph, solve_assignment


@pytest.mark.parametrize("has_ties", [False, True], ids=["distinct weights", "ties"])
@pytest.mark.parametrize(
    ("shape", "density"),
    [((6, 9), 0.5), ((40, 30), 0.9), ((1600, 900), 0.004), ((900, 1600), 0.004)],
)
def test_solve_assignment_matches_scipy(shape, density, has_ties):
    rng = np.random.default_rng(0)
    weights = rng.integers(2, 4, shape) if has_ties else 1 + rng.random(shape)
    weights = weights * (rng.random(shape) < density) * 1.0
    rows, columns = weights.nonzero()
    graph = BipartiteGraph(
        rows, columns, weights[rows, columns], *(np.array([0, side]) for side in shape)
    )

    matches = solve_assignment(graph, resolve_ties=True)
    any_matches = solve_assignment(graph, resolve_ties=False)

    expected = {
        pair for pair in zip(*linear_sum_assignment(-weights), strict=True) if weights[pair]
    }
    assert set(zip(rows[matches], columns[matches], strict=True)) == expected
    assert len(set(rows[any_matches])) == len(set(columns[any_matches])) == len(any_matches)
    assert graph.weights[any_matches].sum() == pytest.approx(graph.weights[matches].sum())
