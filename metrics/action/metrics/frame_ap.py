"""Per-frame AP and calibrated AP (De Geest et al. 2016), overall and by stage of the action.

Tied scores form one threshold, so the precision at a positive frame follows from counting the
frames that score at least as high. That needs sorted scores, but no argsort of all frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
lazy from scipy.sparse import csr_array

from ....utils.array_types import AnyArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import ScoreArrays
from ....utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics, Table, compute_group_means
from ...core.arrays import divide_or_default, factorize_labels, split_by_group
from ...core.ragged import compute_offsets, concatenate_ranges
from ..batch import ActionBatch

type _Ranges = tuple[IntArray, IntArray]  # Starts and lengths.

_STAGE_COUNT = 10
_DRAWS_PER_CHUNK = 200
_MIN_DENOMINATOR = np.finfo(float).tiny


class FrameAP(Metric[ActionBatch], frozen=True):
    required_inputs = frozenset({"scores"})
    statistics_name = "frame_scores"
    keys: ClassVar[tuple[str, str]] = ("Frame_mAP", "Frame_mcAP")
    curve_shape: ClassVar[tuple[int, ...]] = ()

    def declare_outputs(self, dataset: DatasetInfo) -> Sequence[ValueSpec | CurveSpec]:
        return [declare_percent(key, headline=True) for key in self.keys]

    def iter_positives(self, starts: IntArray, ends: IntArray) -> Iterator[_Ranges]:
        """Yield, for each curve point, its part of each positive run."""
        yield starts, ends - starts + 1

    def compute_statistics(self, batch: ActionBatch) -> Statistics:
        matrix, offsets = batch.scores.matrix, batch.scores.offsets
        sample_indices = np.repeat(np.arange(batch.sample_count), batch.scores.sequence_lengths)
        runs, ignored_class = batch.instances, batch.ground_truth.ignored_class
        if (is_ignored := runs.class_index == ignored_class).any():
            ignored_runs, runs = runs[is_ignored], runs[~is_ignored]
            ignored_starts = offsets[ignored_runs.sample_index] + ignored_runs.start
            is_kept = np.ones(len(matrix), bool)
            is_kept[concatenate_ranges(ignored_starts, ignored_runs.frame_count)] = False
            matrix, sample_indices = matrix.T.compress(is_kept, axis=1).T, sample_indices[is_kept]
            new_rows, first_rows = compute_offsets(is_kept), offsets[runs.sample_index]
            runs = replace(
                runs,
                start=new_rows[first_rows + runs.start] - new_rows[first_rows],
                end=new_rows[first_rows + runs.end + 1] - new_rows[first_rows] - 1,
            )
        runs = runs.merge_overlapping()
        # A class may have positives in another batch, so the scores of every class are kept.
        class_ids = (index for index in range(1, matrix.shape[1]) if index != ignored_class)
        columns = {str(class_id): matrix[:, class_id] for class_id in class_ids}
        return {
            "frames": {SAMPLE_INDEX: sample_indices, **columns},
            "runs": runs.build_table(score_column=runs.class_index, start=runs.start, end=runs.end),
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        groups, class_count = statistics["runs"][CLASS_INDEX], len(dataset.classes)
        if len(sample_weights) == 1 and (sample_weights == 1).all():
            ap = self._compute_group_ap(statistics, groups, class_count)
        else:
            split_indices = range(_DRAWS_PER_CHUNK, len(sample_weights), _DRAWS_PER_CHUNK)
            chunks = np.split(sample_weights, split_indices)
            parts = [self._compute_group_ap(statistics, groups, class_count, c) for c in chunks]
            ap = np.concatenate(parts, axis=1)
        return ScoreArrays.from_class_values(dict(zip(self.keys, ap, strict=True)), dataset.classes)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        runs, class_count = statistics["runs"], max(len(dataset.classes), 1)
        sample_indices = runs[SAMPLE_INDEX].astype(np.int64)
        groups, group_keys = factorize_labels(sample_indices * class_count + runs[CLASS_INDEX])
        ap = self._compute_group_ap(statistics, groups, len(group_keys), is_per_sample=True)
        return {
            key: compute_group_means(group_keys // class_count, values, len(dataset.samples))
            for key, values in zip(self.keys, ap[:, 0], strict=True)
        }

    def _compute_group_ap(
        self,
        statistics: Statistics,
        groups: IntArray,
        group_count: int,
        weights: FloatArray | None = None,
        is_per_sample: bool = False,
    ) -> FloatArray:
        """Return AP and calibrated AP, of shape (2, draw_count, group_count, *curve_shape).

        ``groups`` has an index for each run: its class, or its sample and class.
        """
        frames, runs = statistics["frames"], statistics["runs"]
        sample_indices = frames[SAMPLE_INDEX]
        first_rows = np.searchsorted(sample_indices, runs[SAMPLE_INDEX])
        stop_rows = np.searchsorted(sample_indices, runs[SAMPLE_INDEX], "right")
        starts, ends = first_rows + runs["start"], first_rows + runs["end"]
        positive_rows = _list_group_rows(groups, group_count, (starts, ends - starts + 1))
        points = self.iter_positives(starts, ends)
        rows_by_point = [_list_group_rows(groups, group_count, ranges) for ranges in points]
        shape = 2, 1 if weights is None else len(weights), group_count
        ap = np.full((*shape, len(rows_by_point)), np.nan)
        for group, (run, *_) in split_by_group(groups):
            scope = slice(first_rows[run], stop_rows[run]) if is_per_sample else slice(0, None)
            scores = frames[str(runs["score_column"][run])]
            is_negative = np.ones(len(scores[scope]), bool)
            is_negative[positive_rows[group] - scope.start] = False
            negatives = _FrameSet(scores[scope], sample_indices[scope], is_negative, weights)
            for point, rows_by_group in enumerate(rows_by_point):
                rows = rows_by_group[group]
                positives = _FrameSet(scores, sample_indices, rows[scores[rows].argsort()], weights)
                ap[:, :, group, point] = _compute_ap(positives, negatives)
        return ap.reshape(*shape, *self.curve_shape)


class StageAP(FrameAP, frozen=True):
    keys = ("Stage_mAP", "Stage_mcAP")
    curve_shape = (_STAGE_COUNT,)

    def declare_outputs(self, dataset: DatasetInfo) -> list[CurveSpec]:
        x_label = "Tenth of the action"
        return [
            CurveSpec(key, y_label=key.removeprefix("Stage_"), x_label=x_label, x=(0.1, 1.0))
            for key in self.keys
        ]

    def iter_positives(self, starts: IntArray, ends: IntArray) -> Iterator[_Ranges]:
        for stage in range(_STAGE_COUNT):
            # LSTR truncates products of floats, so that 90 × 0.7 gives 62.
            first = ((ends - starts) * (stage / _STAGE_COUNT)).astype(int)
            stop = ((ends - starts) * ((stage + 1) / _STAGE_COUNT)).astype(int)
            yield starts + first, np.maximum(stop - first, 1)


@dataclass
class _FrameSet:
    """The frames that ``rows`` selects from one class's scores, weighted by their samples."""

    scores: AnyArray
    sample_indices: IntArray
    rows: AnyArray
    weights: FloatArray | None

    @cached_property
    def sorted_scores(self) -> AnyArray:
        scores: AnyArray = self.scores[self.rows]
        scores.sort()
        return scores

    def count_at_least(self, thresholds: AnyArray) -> tuple[AnyArray, Any]:
        """Return the number of frames at or above each ascending threshold, and of all frames."""
        if self.weights is None:
            frame_count = len(self.sorted_scores)
            return frame_count - self.sorted_scores.searchsorted(thresholds), frame_count
        bins = thresholds.searchsorted(self.scores[self.rows], "right")
        shape = len(thresholds) + 1, self.weights.shape[1]
        histogram = csr_array((np.ones(len(bins)), (bins, self.sample_indices[self.rows])), shape)
        counts = (histogram @ self.weights.T)[::-1].cumsum(axis=0)[::-1].T
        return counts[:, 1:], counts[:, :1]


def _list_group_rows(groups: IntArray, group_count: int, ranges: _Ranges) -> list[IntArray]:
    """Return, for each group, the concatenation of its ranges."""
    order = np.argsort(groups, kind="stable")
    first_ranges = np.searchsorted(groups[order], np.arange(1, group_count))
    starts, lengths = (column[order] for column in ranges)
    return np.split(concatenate_ranges(starts, lengths), compute_offsets(lengths)[first_ranges])


def _compute_ap(positives: _FrameSet, negatives: _FrameSet) -> FloatArray:
    """Return shape (2, draw_count). ``positives.rows`` must be in ascending order of score."""
    tp, positive_count = positives.count_at_least(positives.sorted_scores)
    fp, negative_count = negatives.count_at_least(positives.sorted_scores)
    calibrated_fp = fp * positive_count / np.maximum(negative_count, _MIN_DENOMINATOR)
    precisions = tp / np.maximum(tp + np.array([fp, calibrated_fp]), _MIN_DENOMINATOR)
    if positives.weights is not None:
        precisions *= positives.weights[:, positives.sample_indices[positives.rows]]
    return divide_or_default(precisions.sum(axis=-1, keepdims=True), positive_count).reshape(2, -1)
