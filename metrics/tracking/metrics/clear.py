"""CLEAR MOT (Bernardin and Stiefelhagen, EURASIP JIVP 2008), as MOTChallenge computes it."""

from itertools import pairwise

import numpy as np

from ....utils.additive_metric import AdditiveMetric
from ....utils.array_types import BoolArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Statistics, Table
from ...core import assignment
from ...core.arrays import EPS, argsort_stable, mark_run_starts
from ...core.assignment import BipartiteGraph, Edge, is_unassigned
from ..batch import TrackingBatch
from .conventions import Threshold, compute_ratio

_AT_MOST_ONE = (None, 1)
_CONTINUATION_BONUS = 1000


class Clear(AdditiveMetric[TrackingBatch], frozen=True):
    """``threshold`` is the minimum similarity of a match."""

    threshold: Threshold = 0.5

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [
            declare_percent("MOTA", value_range=_AT_MOST_ONE, headline=True),
            declare_percent("MOTP"),
            declare_percent("MODA", value_range=_AT_MOST_ONE),
            *map(declare_percent, ("CLR_Re", "CLR_Pr", "MTR", "PTR")),
            declare_percent("MLR", better="lower"),
            declare_percent("sMOTA", value_range=_AT_MOST_ONE),
            declare_percent("CLR_F1"),
            ValueSpec("FP_per_frame", better="lower", value_range=(0, None)),
            declare_percent("MOTAL", value_range=_AT_MOST_ONE),
            ValueSpec("MOTP_sum", value_range=(0, None)),
            declare_count("CLR_TP"),
            *(declare_count(key, better="lower") for key in ("CLR_FN", "CLR_FP")),
            declare_count("IDSW", better="lower", headline=True),
            *map(declare_count, ("MT", "PT")),
            *(declare_count(key, better="lower") for key in ("ML", "Frag")),
            declare_count("CLR_Frames"),
        ]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        matches, is_switch = match_targets(batch, self.threshold)
        tracks, gt_rows = batch.gt_tracks, batch.pairs.gt_rows[matches]
        matched_tracks = tracks.index_by_row[gt_rows]
        units = tracks.unit_indices[matched_tracks]
        time_steps = _compute_time_steps(batch)[batch.gt_index.frame_indices[gt_rows]]
        is_resumed = ~mark_run_starts(matched_tracks) & (np.diff(time_steps, prepend=0) > 1)
        recalls = tracks.count_rows(gt_rows) / tracks.lengths
        true_positives = batch.sum_by_unit(units)
        has_both_inputs = (batch.gt_counts > 0) & (batch.pred_counts > 0)
        return batch.build_table(
            CLR_TP=true_positives,
            CLR_FN=batch.gt_counts - true_positives,
            CLR_FP=batch.pred_counts - true_positives,
            IDSW=batch.sum_by_unit(units[is_switch]),
            MT=batch.sum_by_unit(tracks.unit_indices[recalls > 0.8]),
            PT=batch.sum_by_unit(tracks.unit_indices[(recalls >= 0.2) & (recalls <= 0.8)]),
            ML=batch.sum_by_unit(tracks.unit_indices[recalls < 0.2]),
            Frag=batch.sum_by_unit(units[is_resumed]),
            CLR_Frames=np.where(has_both_inputs, batch.unit_frame_counts, 0.0),
            MOTP_sum=batch.sum_by_unit(units, batch.pairs.similarities[matches]),
        )

    def compute_values(self, sums: Values) -> Values:
        tp, fn, fp, switches = (sums[key] for key in ("CLR_TP", "CLR_FN", "CLR_FP", "IDSW"))
        gt_count, track_count = tp + fn, sums["MT"] + sums["PT"] + sums["ML"]
        return {
            "MOTA": compute_ratio(tp - fp - switches, gt_count),
            "MOTP": compute_ratio(sums["MOTP_sum"], tp),
            "MODA": compute_ratio(tp - fp, gt_count),
            "CLR_Re": compute_ratio(tp, gt_count),
            "CLR_Pr": compute_ratio(tp, tp + fp),
            "MTR": compute_ratio(sums["MT"], track_count),
            "PTR": compute_ratio(sums["PT"], track_count),
            "MLR": compute_ratio(sums["ML"], track_count),
            "sMOTA": compute_ratio(sums["MOTP_sum"] - fp - switches, gt_count),
            "CLR_F1": compute_ratio(tp, tp + fn / 2 + fp / 2),
            "FP_per_frame": compute_ratio(fp, sums["CLR_Frames"]),
            "MOTAL": compute_ratio(tp - fp - np.log10(np.maximum(switches, 1)), gt_count),
            **sums,
        }

    def compute_sample_class_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        """TrackEval reports constants for a sequence in which one input is empty."""
        scores = super().compute_sample_class_scores(statistics, dataset)
        has_empty_input = scores["CLR_Frames"] == 0
        for key in ("MOTA", "MODA", "sMOTA", "MOTAL", "FP_per_frame", "MLR"):
            scores[key] = np.where(has_empty_input, float(key == "MLR"), scores[key])
        return scores


def match_targets(batch: TrackingBatch, threshold: float) -> tuple[IntArray, BoolArray]:
    """Return the indices of the matched pairs, by target and then time, and flag the switches."""
    matches = _match_frames(batch, threshold)
    tracks = batch.gt_tracks.index_by_row[batch.pairs.gt_rows[matches]]
    order = argsort_stable(tracks)
    matches = matches[order]
    is_new_link = mark_run_starts(batch.links.index_by_pair[matches])
    return matches, ~mark_run_starts(tracks[order]) & is_new_link


def _compute_time_steps(batch: TrackingBatch) -> IntArray:
    """Number the frames in which both inputs have a row: no other frame interrupts a match."""
    return np.cumsum(np.sign(batch.gt_index.row_counts * batch.pred_index.row_counts))


def _match_frames(batch: TrackingBatch, threshold: float) -> IntArray:
    """Return the indices of the matched pairs.

    A *run* is a link's candidate pairs in consecutive time steps. A match continues whenever it
    can, so only the frame from which each run is matched has to be found.
    """
    time_steps = _compute_time_steps(batch)
    candidates = np.flatnonzero(batch.pairs.similarities >= threshold - EPS)
    graph = batch.build_frame_graph(batch.pairs.take_rows(candidates))
    frames = batch.gt_index.frame_indices[graph.rows]
    runs = _number_runs(batch.links.index_by_pair[candidates], time_steps[frames])
    start_frames = np.full(runs.max(initial=0) + 1, len(time_steps))

    contested = _match_uncontested_pairs(graph, frames, runs, start_frames)
    edges, edge_runs = graph.select_edges(contested).list_edges(), runs[contested].tolist()
    frame_starts = np.flatnonzero(mark_run_starts(frames[contested])).tolist()
    for start, stop in pairwise([*frame_starts, len(contested)]):
        frame = int(frames[contested[start]])
        new_runs = _find_new_runs(edges[start:stop], edge_runs[start:stop], start_frames, frame)
        if new_runs is None:
            rows = slice(*np.searchsorted(frames, [frame, frame + 1]))
            block = graph.select_edges(rows)
            weights = block.weights + _CONTINUATION_BONUS * (start_frames[runs[rows]] < frame)
            matches = assignment.solve_dense_block(block._replace(weights=weights), frame)
            new_runs = runs[rows][matches].tolist()
        for run in new_runs:
            start_frames[run] = min(start_frames[run], frame)
    return np.asarray(candidates[start_frames[runs] <= frames])


def _number_runs(links: IntArray, time_steps: IntArray) -> IntArray:
    order = argsort_stable(links)
    starts_run = mark_run_starts(links[order])
    starts_run |= mark_run_starts(time_steps[order] - np.arange(len(order)))
    runs = np.empty_like(order)
    runs[order] = np.cumsum(starts_run) - 1
    return runs


def _match_uncontested_pairs(
    graph: BipartiteGraph, frames: IntArray, runs: IntArray, start_frames: IntArray
) -> IntArray:
    """Match each pair without a competitor, and thereby the rest of its run, and repeat.

    Updates ``start_frames``, and returns the indices of the pairs that remain contested.
    """
    rows, columns, contested = graph.rows, graph.columns, np.arange(len(frames))
    while True:
        is_isolated = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
        np.minimum.at(start_frames, runs[is_isolated], frames[is_isolated])
        matches = np.flatnonzero(is_isolated | (start_frames[runs] < frames))
        remaining = np.flatnonzero(is_unassigned(rows, matches) & is_unassigned(columns, matches))
        if len(remaining) >= 0.9 * len(contested):
            return contested[remaining]
        arrays = (contested, rows, columns, frames, runs)
        contested, rows, columns, frames, runs = (array[remaining] for array in arrays)


def _find_new_runs(
    edges: list[Edge], runs: list[int], start_frames: IntArray, frame: int
) -> list[int] | None:
    """Return the runs whose match starts in ``frame``, or None if that needs the dense solver."""
    continued = [edge for edge, run in zip(edges, runs, strict=True) if start_frames[run] < frame]
    rows, columns = {edge[0] for edge in continued}, {edge[1] for edge in continued}
    free_indices = [
        index for index, edge in enumerate(edges) if edge[0] not in rows and edge[1] not in columns
    ]
    if len(free_indices) > assignment.MAX_SPARSE_PAIRS:
        return None
    free_edges = [edges[index] for index in free_indices]
    matches = assignment.solve_unless_tied(free_edges) if free_edges else []
    return None if matches is None else [runs[free_indices[index]] for index in matches]
