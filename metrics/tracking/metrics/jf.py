"""J&F of DAVIS (Perazzi et al., CVPR 2016; Caelles et al., arXiv:1905.00737): the region
similarity J and the boundary measure F of each ground-truth track and its predicted track.

Both are 1 in a frame where both tracks are empty, so only the other frames are computed.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from ....utils.additive_metric import AdditiveMetric
from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import ClassGroup, DatasetInfo
from ....utils.errors import InputError
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table, sum_by_group
from ...core.arrays import EPS, divide_or_default, find_group_offsets
from ...core.assignment import MAX_SPARSE_PAIRS, solve_unless_tied
from ...core.boundaries import compute_boundary_f
from ...core.matching import iter_group_pairs
from ...core.ragged import compute_offsets
from ...core.shapes import MaskShapes
from ..batch import TrackingBatch
from ..structures import Detections, FrameIndex, Pairs, index_by_frame
from .box_similarity import PairScorer
from .conventions import DENSE_MASKS
from .mask_similarity import compute_mask_intersections, compute_mask_iou

MAX_TRACK_PAIRS = 25_000_000
"""Per sequence. The matrix is dense: tracks that never overlap still score in empty frames."""
_MEAN_KEYS = [f"{measure}-{name}" for measure in "JF" for name in ("Mean", "Recall", "Decay")]


class JAndF(AdditiveMetric[TrackingBatch], frozen=True):
    """``jf_matching`` selects the measures whose mean the assignment of tracks maximizes."""

    jf_matching: Literal["j", "jf"] = "j"

    required_inputs = frozenset({DENSE_MASKS})

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        means = []
        for measure in "JF":
            means += [declare_percent(f"{measure}-Mean"), declare_percent(f"{measure}-Recall")]
            means += [declare_percent(f"{measure}-Decay", better="lower", value_range=(-1, 1))]
        return [*means, declare_percent("J&F", headline=True), declare_count("num_gt_tracks")]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        region, boundary = _create_measures(batch)
        matrices = _TrackMatrices(batch)
        weights = matrices.compute_means(region)
        if self.jf_matching == "jf":
            weights += matrices.compute_means(boundary)
        matched_tracks = matrices.match_tracks(weights)
        units = batch.gt_tracks.unit_indices
        scores = [*_score_tracks(batch, measure, matched_tracks) for measure in (region, boundary)]
        sums = [batch.sum_by_unit(units, track_scores) for track_scores in scores]
        terms = dict(zip(_MEAN_KEYS, sums, strict=True))
        return batch.build_table(**terms, track_count=batch.sum_by_unit(units))

    def compute_values(self, sums: Values) -> Values:
        means = {key: divide_or_default(sums[key], sums["track_count"]) for key in _MEAN_KEYS}
        overall_mean = (means["J-Mean"] + means["F-Mean"]) / 2
        return means | {"J&F": overall_mean, "num_gt_tracks": sums["track_count"]}

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        """TrackEval macro-averages J&F even where it pools the other metrics."""
        return super().combine_classes(sums, by_class, group._replace(average="macro"), dataset)


class _Measure(NamedTuple):
    """J or F. Only the listed rows are non-empty; one of them scores 0 against any other row."""

    gt_rows: IntArray
    pred_rows: IntArray
    score_pairs: PairScorer


def _create_measures(batch: TrackingBatch) -> tuple[_Measure, _Measure]:
    pred_index, pairs = batch.pred_index, batch.pairs
    if batch.ground_truth.void_masks is not None:
        pred_index = _subtract_void(pred_index, batch.ground_truth.void_masks)
        pairs = compute_mask_iou(batch.gt_index, pred_index)
    gt_masks, pred_masks = batch.gt_index.get_shapes(), pred_index.get_shapes()

    def score_boundaries(gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        return compute_boundary_f(gt_masks.take_rows(gt_rows), pred_masks.take_rows(pred_rows))

    nonempty_rows = np.flatnonzero(gt_masks.areas), np.flatnonzero(pred_masks.areas)
    return (
        _Measure(*nonempty_rows, _create_similarity_lookup(pairs)),
        _Measure(_find_partial_masks(gt_masks), _find_partial_masks(pred_masks), score_boundaries),
    )


def _subtract_void(index: FrameIndex, void: Detections) -> FrameIndex:
    shapes = index.detections.shapes
    mask_index, void_index = index_by_frame(index.detections, void)
    rows, void_rows, _ = compute_mask_intersections(mask_index, void_index)
    rows, void_rows = mask_index.source_rows[rows], void_index.source_rows[void_rows]
    remainders = shapes.to_masks(rows).subtract_masks(void.shapes.to_masks(void_rows))
    return index.with_shapes(shapes.replace_rows(rows, remainders))


def _find_partial_masks(masks: MaskShapes) -> IntArray:
    """Return the rows that have a boundary, being neither empty nor full."""
    return np.flatnonzero((masks.areas > 0) & (masks.areas < masks.sizes.prod(axis=1)))


def _create_similarity_lookup(pairs: Pairs) -> PairScorer:
    keys = (pairs.gt_rows << 32) + pairs.pred_rows
    order = np.argsort(keys, kind="stable")
    keys, values = np.append(keys[order], 2**63 - 1), np.append(pairs.similarities[order], 0)

    def get_similarities(gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        query_keys = (gt_rows << 32) + pred_rows
        indices = np.searchsorted(keys, query_keys)
        return np.asarray(np.where(keys[indices] == query_keys, values[indices], 0))

    return get_similarities


class _TrackMatrices:
    """One matrix per unit, of predicted by ground-truth tracks, all stored in one flat array.
    Empty predicted tracks pad each matrix to at least as many rows as columns."""

    def __init__(self, batch: TrackingBatch) -> None:
        self._batch = batch
        self._gt_offsets = find_group_offsets(batch.gt_tracks.unit_indices, batch.unit_count)
        self._pred_offsets = find_group_offsets(batch.pred_tracks.unit_indices, batch.unit_count)
        self._widths = np.diff(self._gt_offsets)
        self._heights = np.maximum(np.diff(self._pred_offsets), self._widths)
        self._cell_offsets = compute_offsets(self._heights * self._widths)
        if (is_too_large := np.diff(self._cell_offsets) > MAX_TRACK_PAIRS).any():
            raise self._create_size_error(int(is_too_large.argmax()))

    def compute_means(self, measure: _Measure) -> FloatArray:
        """Return the mean over all frames for each pair of tracks."""
        batch = self._batch
        gt_lengths = batch.gt_tracks.count_rows(measure.gt_rows)
        pred_lengths = batch.pred_tracks.count_rows(measure.pred_rows)
        negated_unions, score_sums = np.zeros((2, self._cell_offsets[-1]))
        frame_counts = np.repeat(batch.unit_frame_counts, np.diff(self._cell_offsets))
        for unit, matrix in self._iter_matrices(negated_unions):
            row_lengths = pred_lengths[slice(*self._pred_offsets[unit : unit + 2])]
            matrix[: len(row_lengths)] -= row_lengths[:, None]
            matrix -= gt_lengths[slice(*self._gt_offsets[unit : unit + 2])]
        gt_frames = batch.gt_index.frame_indices[measure.gt_rows]
        pred_frames = batch.pred_index.frame_indices[measure.pred_rows]
        for gt_indices, pred_indices in iter_group_pairs(gt_frames, pred_frames):
            gt_rows, pred_rows = measure.gt_rows[gt_indices], measure.pred_rows[pred_indices]
            cells = self._find_cells(gt_rows, pred_rows)
            np.add.at(negated_unions, cells, 1.0)  # This frame was subtracted twice.
            np.add.at(score_sums, cells, measure.score_pairs(gt_rows, pred_rows))
        return np.asarray((frame_counts + negated_unions + score_sums) / frame_counts)

    def match_tracks(self, weights: FloatArray) -> IntArray:
        """Return the predicted track of each ground-truth track, or -1 for a padding row."""
        matched_tracks = np.full(self._gt_offsets[-1], -1)
        for unit, matrix in self._iter_matrices(weights):
            rows, columns = _assign_all_columns(matrix)
            rows = rows + self._pred_offsets[unit]
            is_track = rows < self._pred_offsets[unit + 1]
            matched_tracks[self._gt_offsets[unit] + columns[is_track]] = rows[is_track]
        return matched_tracks

    def _create_size_error(self, unit: int) -> InputError:
        batch, height, width = self._batch, self._heights[unit], self._widths[unit]
        index = batch.pred_index if height > width else batch.gt_index
        row = index.source_rows[np.argmax(batch.unit_by_frame[index.frame_indices] == unit)]
        message = (
            f"jf compares every ground-truth track with every predicted track, and {width:,} × "
            f"{height:,} exceeds {MAX_TRACK_PAIRS:,}; remove jf from --metric-names"
        )
        return InputError(index.detections.locate_row(row).source, "", message)

    def _find_cells(self, gt_rows: IntArray, pred_rows: IntArray) -> IntArray:
        gt_tracks = self._batch.gt_tracks.index_by_row[gt_rows]
        units = self._batch.gt_tracks.unit_indices[gt_tracks]
        rows = self._batch.pred_tracks.index_by_row[pred_rows] - self._pred_offsets[units]
        columns = gt_tracks - self._gt_offsets[units]
        return np.asarray(self._cell_offsets[units] + rows * self._widths[units] + columns)

    def _iter_matrices(self, values: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        for unit in np.flatnonzero(self._widths).tolist():
            cells = slice(*self._cell_offsets[unit : unit + 2])
            yield unit, values[cells].reshape(-1, self._widths[unit])


def _assign_all_columns(weights: FloatArray) -> tuple[IntArray, IntArray]:
    if weights.size <= MAX_SPARSE_PAIRS:  # This usually avoids the import of SciPy.
        edges = [(row, column, 1 + weight) for (row, column), weight in np.ndenumerate(weights)]
        if matches := solve_unless_tied(edges):
            rows, columns = np.divmod(matches, weights.shape[1])
            return rows, columns
    rows, columns = linear_sum_assignment(-weights)
    return rows, columns


def _score_tracks(batch: TrackingBatch, measure: _Measure, matches: IntArray) -> list[FloatArray]:
    """Return the mean, recall and decay of each ground-truth track against its match."""
    tracks, frames, scores = _score_frames(batch, measure, matches)
    lengths = batch.unit_frame_counts[batch.gt_tracks.unit_indices]
    first_bin_end, last_bin_start = ((quarter * (lengths - 1) + 2) // 4 for quarter in (1, 3))

    def sum_frames(values: FloatArray | BoolArray) -> FloatArray:
        return sum_by_group(tracks, values, len(matches))

    losses = 1 - scores
    early_loss = sum_frames(losses * (frames <= first_bin_end[tracks])) / (first_bin_end + 1)
    late_loss = sum_frames(losses * (frames >= last_bin_start[tracks])) / (lengths - last_bin_start)
    recalls = 1 - sum_frames(scores <= 0.5 + EPS) / lengths
    return [1 - sum_frames(losses) / lengths, recalls, late_loss - early_loss]


def _score_frames(
    batch: TrackingBatch, measure: _Measure, matched_tracks: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the ground-truth track, frame and score wherever it or its match is non-empty."""
    gt_track_by_pred_track = np.full(len(batch.pred_tracks.lengths) + 1, -1)
    gt_track_by_pred_track[matched_tracks] = np.arange(len(matched_tracks))
    gt_track_by_pred_row = gt_track_by_pred_track[batch.pred_tracks.index_by_row]
    gt_rows = measure.gt_rows
    pred_rows = measure.pred_rows[gt_track_by_pred_row[measure.pred_rows] >= 0]
    gt_keys = (batch.gt_tracks.index_by_row[gt_rows] << 32) + batch.gt_index.get_frames()[gt_rows]
    pred_keys = (gt_track_by_pred_row[pred_rows] << 32) + batch.pred_index.get_frames()[pred_rows]

    _, gt_indices, pred_indices = np.intersect1d(
        gt_keys, pred_keys, assume_unique=True, return_indices=True
    )
    keys = np.concatenate([gt_keys, np.delete(pred_keys, pred_indices)])
    scores = np.zeros(len(keys))
    scores[gt_indices] = measure.score_pairs(gt_rows[gt_indices], pred_rows[pred_indices])
    return keys >> 32, keys & 0xFFFFFFFF, scores
