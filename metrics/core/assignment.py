"""Maximum-weight bipartite matching on a sparse edge list.

Most edges are decided by a vectorized comparison with their adjacent edges, for a whole video at
once. A solver gets only the remaining ones.
"""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from ...utils.array_types import BoolArray, FloatArray, IntArray
from .arrays import mark_run_starts
from .ragged import find_row_index, split_chunks

type Edge = tuple[int, int, float]
"""Row, column and weight."""

MAX_SPARSE_PAIRS = 400
"""The edge count of a block up to which the sparse solver runs, which avoids importing SciPy."""
_MAX_SPARSE_PAIRS_UNDER_LOAD = 30
"""The same limit when so many edges are undecided that SciPy's import time is amortized."""
_MAX_DENSE_CELLS_PER_EDGE = 200
_EDGES_PER_CHUNK = 100_000
_TIE_DISCOUNT = 1 - 1e-10
"""A matching that stays optimal with its weights multiplied by this is unique beyond round-off."""


class BipartiteGraph(NamedTuple):
    """Edges of positive weight, sorted by row, in independent blocks such as frames."""

    rows: IntArray  # Shape (edge_count,), as are columns and weights.
    columns: IntArray
    weights: FloatArray
    row_starts: IntArray  # Shape (block_count + 1,): the offsets of each block's rows.
    column_starts: IntArray

    def select_edges(self, indices: IntArray | slice) -> BipartiteGraph:
        edges = self.rows[indices], self.columns[indices], self.weights[indices]
        return BipartiteGraph(*edges, self.row_starts, self.column_starts)

    def list_edges(self) -> list[Edge]:
        edges = zip(self.rows.tolist(), self.columns.tolist(), self.weights.tolist(), strict=True)
        return list(edges)

    def get_block_shape(self, block: int) -> tuple[int, int]:
        row_count = self.row_starts[block + 1] - self.row_starts[block]
        return row_count, self.column_starts[block + 1] - self.column_starts[block]


def solve_assignment(
    graph: BipartiteGraph, *, resolve_ties: bool = True, is_required: BoolArray | None = None
) -> IntArray:
    """Return the ascending edge indices of a maximum-weight matching.

    Args:
        graph: The candidate pairs.
        resolve_ties: Whether a block with several optimal matchings must get the one from
            ``solve_dense_block``. Not needed if only the total weight is used.
        is_required: Shape (edge_count,). If given, matches among the other edges may be omitted.

    >>> rows, columns, starts = np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([0, 2])
    >>> graph = BipartiteGraph(rows, columns, np.array([3.0, 2, 2]), starts, starts)
    >>> solve_assignment(graph).tolist()
    [1, 2]
    """
    is_matched = np.zeros(len(graph.rows), bool)
    edge_offsets = np.searchsorted(graph.rows, graph.row_starts)
    for chunk in split_chunks(np.diff(edge_offsets), _EDGES_PER_CHUNK):
        edges = slice(edge_offsets[chunk.start], edge_offsets[chunk.stop])
        subgraph = graph.select_edges(edges)
        undecided = edges.start + _match_dominant_edges(subgraph, is_matched[edges], resolve_ties)
        if is_required is not None and len(undecided):
            is_reachable = _mark_reachable(graph.select_edges(undecided), is_required[undecided])
            undecided = undecided[is_reachable]
        is_under_load = len(undecided) >= _EDGES_PER_CHUNK // 4
        max_edges = _MAX_SPARSE_PAIRS_UNDER_LOAD if is_under_load else MAX_SPARSE_PAIRS
        blocks = find_row_index(undecided, edge_offsets)
        for start, stop in pairwise([*np.flatnonzero(mark_run_starts(blocks)), len(blocks)]):
            block, remaining = blocks[start], undecided[start:stop]
            subgraph = graph.select_edges(remaining)
            matches = _solve_if_sparse(subgraph, block, resolve_ties, max_edges)
            if matches is None:
                block_edges = slice(*edge_offsets[block : block + 2])
                is_matched[block_edges] = solve_dense_block(graph.select_edges(block_edges), block)
            else:
                is_matched[remaining[matches]] = True
    return np.flatnonzero(is_matched)


def solve_dense_block(graph: BipartiteGraph, block: int) -> BoolArray:
    """Return, for each edge of ``graph``, all in ``block``, whether SciPy matches it.

    The matrix includes empty rows and columns: they affect SciPy's tie-breaking, on which
    published scores depend.
    """
    rows, columns = graph.rows - graph.row_starts[block], graph.columns - graph.column_starts[block]
    weights = np.zeros(graph.get_block_shape(block))
    weights[rows, columns] = graph.weights
    matched_rows, matched_columns = linear_sum_assignment(-weights)
    column_by_row = np.full(len(weights), -1)
    column_by_row[matched_rows] = matched_columns
    is_matched: BoolArray = column_by_row[rows] == columns
    return is_matched


def solve_unless_tied(edges: Sequence[Edge]) -> list[int] | None:
    """Return the edge indices of the optimal matching, or None if it is not unique."""
    matches = _solve_sparse(edges)
    discounted_edges = list(edges)
    for index in matches:
        row, column, weight = edges[index]
        discounted_edges[index] = row, column, weight * _TIE_DISCOUNT
    return matches if _solve_sparse(discounted_edges) == matches else None


def is_unassigned(vertices: IntArray, matched_edges: IntArray) -> BoolArray:
    """Return, for each edge's row (or column) in ``vertices``, whether no matched edge has it."""
    is_free = np.ones(vertices.max(initial=0) + 1, bool)
    is_free[vertices[matched_edges]] = False
    return is_free[vertices]


def _solve_if_sparse(
    graph: BipartiteGraph, block: int, resolve_ties: bool, max_edges: int
) -> list[int] | None:
    """Return the matched edges, or None if the dense solver is faster or must break a tie."""
    if len(graph.rows) > max_edges:
        row_count, column_count = graph.get_block_shape(block)
        if row_count * column_count <= _MAX_DENSE_CELLS_PER_EDGE * len(graph.rows):
            return None
        if len(np.unique(graph.rows)) > len(np.unique(graph.columns)):
            # Each row that stays unmatched costs a long search, so make rows the smaller side.
            graph = graph._replace(rows=graph.columns, columns=graph.rows)
    edges = graph.list_edges()
    return solve_unless_tied(edges) if resolve_ties else _solve_sparse(edges)


def _match_dominant_edges(
    graph: BipartiteGraph, is_matched: BoolArray, resolve_ties: bool
) -> IntArray:
    """Set ``is_matched`` for dominant edges, and return the indices of the undecided edges.

    An edge whose weight exceeds the maximum competing weight in its row plus that in its column
    is in every optimal matching; with equality, it is in at least one. Removing its adjacent
    edges can make further edges dominant.
    """
    rows, columns, weights = graph.rows, graph.columns, graph.weights
    undecided = np.arange(len(rows))
    while len(undecided):
        rows, columns = rows - rows[0], columns - columns.min()
        bounds = _find_competing_weights(rows, weights) + _find_competing_weights(columns, weights)
        if resolve_ties:
            dominant = np.flatnonzero(weights * _TIE_DISCOUNT > bounds)
        else:
            dominant = _keep_one_per_vertex(rows, np.flatnonzero(weights >= bounds))
            dominant = _keep_one_per_vertex(columns, dominant)
        is_matched[undecided[dominant]] = True
        remaining = np.flatnonzero(is_unassigned(rows, dominant) & is_unassigned(columns, dominant))
        has_converged = len(remaining) > 0.95 * len(undecided)
        undecided, weights = undecided[remaining], weights[remaining]
        rows, columns = rows[remaining], columns[remaining]
        if has_converged:
            break
    return undecided


def _mark_reachable(graph: BipartiteGraph, is_reached: BoolArray) -> BoolArray:
    """Extend ``is_reached`` to all edges in the same connected components."""
    rows, columns = graph.rows - graph.rows[0], graph.columns - graph.columns.min()
    while True:
        seeds = np.flatnonzero(is_reached)
        is_reached = ~(is_unassigned(rows, seeds) & is_unassigned(columns, seeds))
        if np.count_nonzero(is_reached) == len(seeds):
            return is_reached


def _find_competing_weights(vertices: IntArray, weights: FloatArray) -> FloatArray:
    """Return, for each edge, the maximum weight of the other edges at its row (or column)."""
    max_weights, second_weights = np.zeros((2, vertices.max() + 1))
    np.maximum.at(max_weights, vertices, weights)
    competing_weights: FloatArray = max_weights[vertices]
    best_edges = _keep_one_per_vertex(vertices, np.flatnonzero(weights == competing_weights))
    other_weights = weights.copy()
    other_weights[best_edges] = 0
    np.maximum.at(second_weights, vertices, other_weights)
    competing_weights[best_edges] = second_weights[vertices[best_edges]]
    return competing_weights


def _keep_one_per_vertex(vertices: IntArray, edge_indices: IntArray) -> IntArray:
    """Return a subset of ``edge_indices`` with one edge for each of their rows (or columns)."""
    edge_vertices = vertices[edge_indices]
    edge_by_vertex = np.empty(edge_vertices.max(initial=0) + 1, np.int64)
    edge_by_vertex[edge_vertices] = edge_indices
    kept_indices: IntArray = edge_indices[edge_by_vertex[edge_vertices] == edge_indices]
    return kept_indices


def _solve_sparse(edges: Sequence[Edge]) -> list[int]:
    """Run the Hungarian method on an edge list, and return the indices of the matched edges.

    Each row is added along the shortest augmenting path (Dijkstra) that ends at a free column or
    leaves a row unmatched. Column potentials keep the reduced costs non-negative.
    """
    edges_by_row: dict[int, list[int]] = {}
    for index, edge in enumerate(edges):
        edges_by_row.setdefault(edge[0], []).append(index)
    potentials: dict[int, float] = {}
    match_by_column: dict[int, int] = {}
    match_by_row: dict[int, int] = {}
    get_weight = [edge[2] for edge in edges].__getitem__
    # Initialize greedily: assign each row its maximum-weight column if that is unassigned.
    for row, row_edges in edges_by_row.items():
        index = max(row_edges, key=get_weight)
        if (column := edges[index][1]) not in potentials:
            match_by_row[row], match_by_column[column], potentials[column] = index, index, 0
    for row in [row for row in edges_by_row if row not in match_by_row]:
        # Entries are (distance, column is assigned, edge index). ~row stands for no edge.
        queue: list[tuple[float, bool, int]] = []
        visited: dict[int, tuple[float, int]] = {}
        distance = 0.0
        while True:
            heappush(queue, (distance, False, ~row))
            for index in edges_by_row[row]:
                _, column, weight = edges[index]
                if column not in visited:
                    column_distance = distance - weight + potentials.get(column, 0)
                    heappush(queue, (column_distance, column in potentials, index))
            distance, _, index = heappop(queue)
            while index >= 0 and edges[index][1] in visited:
                distance, _, index = heappop(queue)
            if index < 0:
                break
            column = edges[index][1]
            visited[column] = distance, index
            if column not in match_by_column:
                break
            row, _, weight = edges[match_by_column[column]]
            distance += weight - potentials[column]
        for column, (column_distance, _) in visited.items():
            potentials[column] = potentials.get(column, 0) + distance - column_distance
        # Augment backward from the path's end: each freed column goes to the row that reached it.
        freed_edge = index if index >= 0 else match_by_row.pop(~index, None)
        while freed_edge is not None:
            index = visited[edges[freed_edge][1]][1]
            row, column, _ = edges[index]
            freed_edge = match_by_row.get(row)
            match_by_row[row] = match_by_column[column] = index
    return sorted(match_by_row.values())
