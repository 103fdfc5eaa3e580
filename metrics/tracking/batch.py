"""The preprocessing of all benchmarks, and the tables that several metrics share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...utils.interfaces import Batch, NoticeCounts
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Table, sum_by_group, take_rows
from ..core.arrays import EPS, factorize_labels, find_group_offsets, mark_run_starts
from ..core.assignment import BipartiteGraph, solve_assignment
from ..core.ragged import compute_offsets, concatenate_ranges, reduce_rows, split_chunks
from ..core.shapes import MaskShapes
from .structures import FrameIndex, GroundTruth, Pairs, Prediction, index_by_frame

_RUNS_PER_CHUNK = 1_000_000


class Tracks(NamedTuple):
    """The tracks of one input, numbered by unit and then by ascending id."""

    index_by_row: IntArray
    unit_indices: IntArray
    lengths: IntArray

    def count_rows(self, rows: IntArray | BoolArray) -> IntArray:
        """Count the selected rows of each track."""
        return np.bincount(self.index_by_row[rows], minlength=len(self.lengths))


class Links(NamedTuple):
    """The pairs of tracks that are similar in some frame, by ascending ground-truth track."""

    index_by_pair: IntArray
    gt_tracks: IntArray
    pred_tracks: IntArray

    def sum_pairs(self, values: AnyArray) -> FloatArray:
        """Sum one value or flag per pair over each link."""
        return sum_by_group(self.index_by_pair, values, len(self.gt_tracks))


@dataclass(frozen=True)
class TrackingBatch(Batch):
    """Sequences after preprocessing.

    A *unit* is one class of one sequence that had a detection in either input before
    preprocessing. Each frame and track belongs to one unit, so one pass scores all units.

    Attributes:
        ground_truth: As read, before preprocessing.
        prediction: Likewise.
        gt_index: The scored ground-truth rows.
        pred_index: The predictions that preprocessing keeps.
        pairs: The rows of those two with a positive similarity.
    """

    ground_truth: GroundTruth
    prediction: Prediction
    gt_index: FrameIndex
    pred_index: FrameIndex
    pairs: Pairs
    unit_by_frame: IntArray
    sample_by_unit: IntArray
    class_by_unit: IntArray

    @property
    def sample_count(self) -> int:
        return len(self.ground_truth.samples)

    @property
    def unit_count(self) -> int:
        return len(self.sample_by_unit)

    def sum_by_unit(self, unit_indices: IntArray, values: AnyArray | None = None) -> FloatArray:
        """Sum ``values`` by unit, or without them count ``unit_indices``."""
        return np.bincount(unit_indices, values, self.unit_count).astype(np.float64, copy=False)

    def build_table(self, **terms: AnyArray) -> Table:
        """Turn terms of shape (unit_count, ...) into a row for each sequence and class that gets
        a record. A class without detections in the sequence gets zeros."""
        class_count = self.ground_truth.dense_class_count
        if not class_count:
            table = {SAMPLE_INDEX: self.sample_by_unit, CLASS_INDEX: self.class_by_unit, **terms}
            return take_rows(table, self.gt_counts + self.pred_counts > 0)
        row_count = self.sample_count * class_count
        sample_indices, class_indices = np.divmod(np.arange(row_count), class_count)
        table = {SAMPLE_INDEX: sample_indices, CLASS_INDEX: class_indices}
        for name, values in terms.items():
            table[name] = np.zeros((row_count, *values.shape[1:]))
            table[name][self.sample_by_unit * class_count + self.class_by_unit] = values
        return table

    @cached_property
    def gt_counts(self) -> FloatArray:
        """The number of targets in each unit."""
        return self.sum_by_unit(self.unit_by_frame, self.gt_index.row_counts)

    @cached_property
    def pred_counts(self) -> FloatArray:
        return self.sum_by_unit(self.unit_by_frame, self.pred_index.row_counts)

    @cached_property
    def sample_frame_counts(self) -> IntArray:
        """The number of frames of each sequence, including empty ones."""
        stated_counts = self.ground_truth.frame_counts
        if stated_counts.all():
            return stated_counts
        counts = np.ones_like(stated_counts)
        for source in (self.ground_truth, self.prediction):
            np.maximum.at(counts, source.detections.sample_indices, source.detections.frames + 1)
            if source.file_frame_counts is not None:
                counts = np.maximum(counts, source.file_frame_counts)
        return np.where(stated_counts > 0, stated_counts, counts)

    @cached_property
    def unit_frame_counts(self) -> IntArray:
        return self.sample_frame_counts[self.sample_by_unit]

    @cached_property
    def gt_tracks(self) -> Tracks:
        return self._build_tracks(self.gt_index)

    @cached_property
    def pred_tracks(self) -> Tracks:
        return self._build_tracks(self.pred_index)

    @cached_property
    def links(self) -> Links:
        pred_track_count = max(len(self.pred_tracks.lengths), 1)
        keys = (self.gt_tracks.index_by_row * pred_track_count)[self.pairs.gt_rows]
        keys += self.pred_tracks.index_by_row[self.pairs.pred_rows]
        index_by_pair, unique_keys = factorize_labels(keys)
        return Links(index_by_pair, *np.divmod(unique_keys, pred_track_count))

    @cached_property
    def frame_similarity_sums(self) -> FloatArray:
        """The total similarity of each frame's optimal assignment."""
        graph = self.build_frame_graph(self.pairs)
        matches = self.pairs.take_rows(solve_assignment(graph, resolve_ties=False))
        frames = self.gt_index.frame_indices[matches.gt_rows]
        return sum_by_group(frames, matches.similarities, len(self.unit_by_frame))

    def build_frame_graph(self, pairs: Pairs) -> BipartiteGraph:
        return BipartiteGraph(*pairs, self.gt_index.offsets, self.pred_index.offsets)

    def sum_optimal_assignment(self, link_weights: FloatArray) -> FloatArray:
        """Return the total weight of the optimal assignment of tracks in each unit."""
        graph = BipartiteGraph(
            self.links.gt_tracks,
            self.links.pred_tracks,
            link_weights,
            find_group_offsets(self.gt_tracks.unit_indices, self.unit_count),
            find_group_offsets(self.pred_tracks.unit_indices, self.unit_count),
        ).select_edges(np.flatnonzero(link_weights > 0))
        matches = graph.select_edges(solve_assignment(graph, resolve_ties=False))
        return self.sum_by_unit(self.gt_tracks.unit_indices[matches.rows], matches.weights)

    @cached_property
    def link_union_lengths(self) -> IntArray:
        """For each link, the number of frames in which either track has a detection."""
        gt_runs = _TrackRuns(self.gt_index, self.gt_tracks)
        pred_runs = _TrackRuns(self.pred_index, self.pred_tracks)
        _, gt_tracks, pred_tracks = self.links
        lengths = self.gt_tracks.lengths[gt_tracks] + self.pred_tracks.lengths[pred_tracks]
        # Iterate over the runs of the track that has fewer.
        links = gt_runs.run_counts[gt_tracks] <= pred_runs.run_counts[pred_tracks]
        lengths[links] -= gt_runs.count_common(gt_tracks[links], pred_runs, pred_tracks[links])
        links = ~links
        lengths[links] -= pred_runs.count_common(pred_tracks[links], gt_runs, gt_tracks[links])
        return lengths

    def count_notices(self) -> Iterator[NoticeCounts]:
        for source in (self.ground_truth, self.prediction):
            for template, counts in source.notices.items():
                is_ground_truth = source is self.ground_truth
                yield NoticeCounts(f"{template} (in {{samples}})", counts, is_ground_truth)

    def get_sample_arrays(self, sample_index: int) -> tuple[AnyArray, AnyArray]:
        """Return one sequence after preprocessing: MOT rows for boxes, label videos for masks."""
        pred_rows, gt_rows = (
            index.source_rows[index.detections.sample_indices[index.source_rows] == sample_index]
            for index in (self.pred_index, self.gt_index)
        )
        predictions = self.prediction.detections.take_rows(pred_rows)
        targets = self.ground_truth.detections.take_rows(gt_rows)
        if not isinstance(targets.shapes, MaskShapes):
            return predictions.to_mot_rows(), targets.to_mot_rows()
        annotations = self.ground_truth.box_annotations
        if annotations and annotations.is_box_sequence[sample_index]:
            pred_boxes = predictions.shapes.compute_bounding_boxes()
            gt_boxes = annotations.boxes.take_rows(gt_rows)
            return predictions.to_mot_rows(pred_boxes), targets.to_mot_rows(gt_boxes)

        sizes = [*targets.shapes.sizes[:1], *predictions.shapes.sizes[:1], (0, 0)]
        if self.ground_truth.image_sizes is not None:
            sizes.append(self.ground_truth.image_sizes[sample_index])
        shape = (self.sample_frame_counts[sample_index], *np.max(sizes, axis=0))
        if (void := self.ground_truth.void_masks) is not None:
            void = void.filter_rows(void.sample_indices == sample_index)
            targets = targets.append_rows(void)
        return predictions.to_label_video(shape), targets.to_label_video(shape)

    def _build_tracks(self, index: FrameIndex) -> Tracks:
        index_by_row, ids = factorize_labels(index.detections.track_ids[index.source_rows])
        unit_indices = np.zeros(len(ids), np.int64)
        if self.unit_count > 1 and len(ids):
            keys = self.unit_by_frame[index.frame_indices] * len(ids) + index_by_row
            index_by_row, unique_keys = factorize_labels(keys)
            unit_indices = unique_keys // len(ids)
        return Tracks(index_by_row, unit_indices, np.bincount(index_by_row))


def build_batch(ground_truth: GroundTruth, prediction: Prediction) -> TrackingBatch:
    """Keep the targets, and remove each prediction that is matched to an absorbing row or is
    unmatched and excused. A benchmark's rules only set these flags."""
    gt_index, pred_index = index_by_frame(ground_truth.detections, prediction.detections)
    pairs = ground_truth.similarity(gt_index, pred_index)
    is_absorbing = _take_flags(ground_truth.absorbs, gt_index)
    is_excused = _take_flags(prediction.excused, pred_index)

    is_removed = is_excused.copy()
    if is_absorbing.any() or is_excused.any():
        min_similarity = ground_truth.preprocessing_threshold - EPS
        candidates = pairs.take_rows(np.flatnonzero(pairs.similarities >= min_similarity))
        is_relevant = is_absorbing[candidates.gt_rows] | is_excused[candidates.pred_rows]
        matches = _match_relevant_frames(gt_index, pred_index, candidates, is_relevant)
        is_removed[matches.pred_rows] = is_absorbing[matches.gt_rows]
    is_kept = ~(is_removed | _take_flags(prediction.is_ignored, pred_index))
    is_target = _take_flags(ground_truth.target, gt_index, default=True)

    sample_by_frame, class_by_frame = _find_frame_owners(gt_index, pred_index)
    starts_unit = mark_run_starts(sample_by_frame) | mark_run_starts(class_by_frame)
    batch = TrackingBatch(
        ground_truth,
        prediction,
        gt_index.take_rows(np.flatnonzero(is_target)),
        pred_index.take_rows(np.flatnonzero(is_kept)),
        _filter_pairs(pairs, is_target, is_kept),
        unit_by_frame=np.cumsum(starts_unit) - 1,
        sample_by_unit=sample_by_frame[starts_unit],
        class_by_unit=class_by_frame[starts_unit],
    )
    if ground_truth.needs_id_check:
        batch.gt_index.check_unique_ids(batch.gt_tracks.index_by_row)
        batch.pred_index.check_unique_ids(batch.pred_tracks.index_by_row)
    return batch


def _take_flags(flags: BoolArray | None, index: FrameIndex, default: bool = False) -> BoolArray:
    return np.full(len(index), default) if flags is None else flags[index.source_rows]


def _match_relevant_frames(
    gt_index: FrameIndex, pred_index: FrameIndex, candidates: Pairs, is_relevant: BoolArray
) -> Pairs:
    """Return the matches among the relevant candidates, and possibly other matches."""
    frames = gt_index.frame_indices[candidates.gt_rows]
    is_relevant_frame = np.zeros(gt_index.frame_count, bool)
    is_relevant_frame[frames[is_relevant]] = True
    rows = np.flatnonzero(is_relevant_frame[frames])
    graph = BipartiteGraph(*candidates.take_rows(rows), gt_index.offsets, pred_index.offsets)
    return candidates.take_rows(rows[solve_assignment(graph, is_required=is_relevant[rows])])


def _find_frame_owners(*indexes: FrameIndex) -> tuple[IntArray, IntArray]:
    """Return the sample index and the class index of each frame."""
    sample_indices, class_indices = np.zeros((2, indexes[0].frame_count), np.int64)
    for index in indexes:
        frames = np.flatnonzero(index.row_counts)
        first_rows = index.source_rows[index.offsets[frames]]
        sample_indices[frames] = index.detections.sample_indices[first_rows]
        class_indices[frames] = index.detections.class_indices[first_rows]
    return sample_indices, class_indices


def _filter_pairs(pairs: Pairs, is_target: BoolArray, is_kept: BoolArray) -> Pairs:
    if is_target.all() and is_kept.all():
        return pairs
    rows = np.flatnonzero(is_target[pairs.gt_rows] & is_kept[pairs.pred_rows])
    gt_rows = (np.cumsum(is_target) - 1)[pairs.gt_rows[rows]]
    pred_rows = (np.cumsum(is_kept) - 1)[pairs.pred_rows[rows]]
    return Pairs(gt_rows, pred_rows, pairs.similarities[rows])


class _TrackRuns:
    """Tracks as runs of consecutive frames. A key is track × 2^32 + frame."""

    def __init__(self, index: FrameIndex, tracks: Tracks) -> None:
        keys = np.sort((tracks.index_by_row << 32) + index.frame_indices)
        starts = np.flatnonzero(mark_run_starts(keys - np.arange(len(keys))))
        self.start_keys, self.run_lengths = keys[starts], np.diff(starts, append=len(keys))
        self.run_counts = np.bincount(self.start_keys >> 32)  # per track

    def count_common(self, tracks: IntArray, other: _TrackRuns, other_tracks: IntArray) -> IntArray:
        """Count the frames in both ``tracks[i]`` and ``other_tracks[i]``, run by run."""
        common_counts = np.zeros(len(tracks), np.int64)
        first_runs, counts = compute_offsets(self.run_counts)[tracks], self.run_counts[tracks]
        for chunk in split_chunks(counts, _RUNS_PER_CHUNK):
            runs = concatenate_ranges(first_runs[chunk], counts[chunk])
            key_shifts = (other_tracks - tracks)[chunk] << 32
            keys = self.start_keys[runs] + np.repeat(key_shifts, counts[chunk])
            overlaps = other.count_below(keys + self.run_lengths[runs]) - other.count_below(keys)
            common_counts[chunk] = reduce_rows(np.add, overlaps, compute_offsets(counts[chunk]))
        return common_counts

    def count_below(self, keys: IntArray) -> IntArray:
        """Count the detections with smaller keys."""
        runs = np.maximum(np.searchsorted(self.start_keys, keys, side="right") - 1, 0)
        within_run = np.clip(keys - self.start_keys[runs], 0, self.run_lengths[runs])
        return np.asarray(compute_offsets(self.run_lengths)[runs] + within_run)
