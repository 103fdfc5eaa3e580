"""For the report: a timeline of the predicted id that is matched to each target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...utils import visualizations
from ...utils.array_types import IntArray
from ...utils.datasets import Sample
from ...utils.errors import format_count
from ...utils.interfaces import DatasetReader
from ...utils.visualizations import Interval, Timeline, TimelineRow, Visualization
from ..core.arrays import mark_run_starts
from .batch import TrackingBatch
from .metrics.clear import Clear, match_targets

_MAIN_ID_COLOR = visualizations.TRUE_POSITIVE_COLOR
_OTHER_ID_COLOR = "#b8860b"
_LEGEND = {
    "matched to its main id": _MAIN_ID_COLOR,
    "matched to another id": _OTHER_ID_COLOR,
    "false negative": visualizations.FALSE_NEGATIVE_COLOR,
    "false positives": visualizations.FALSE_POSITIVE_COLOR,
}
_MAX_TARGET_COUNT, _MAX_STEP_COUNT = 12, 400


def visualize_samples(
    batch: TrackingBatch, samples: Sequence[Sample], reader: DatasetReader[Any, Any]
) -> list[Visualization]:
    """Show the targets with the most switches, then false negatives, under CLEAR's matching."""
    builder = _TimelineBuilder(batch, reader)
    return [builder.build_timeline(index) for index in range(len(samples))]


class _TimelineBuilder:
    def __init__(self, batch: TrackingBatch, reader: DatasetReader[Any, Any]) -> None:
        self._batch, self._class_names = batch, reader.dataset.classes.names
        # A plugin's reader need not define first_frame or the option threshold.
        self._first_frame: int = getattr(reader, "first_frame", 0)
        threshold = reader.dataset.options.get("threshold", Clear().threshold)
        self._frames = batch.gt_index.get_frames() + self._first_frame
        matches, is_switch = match_targets(batch, threshold)
        gt_rows, pred_rows, _ = batch.pairs.take_rows(matches)
        self._switch_rows = gt_rows[is_switch]
        self._false_positive_rows = np.delete(batch.pred_index.source_rows, pred_rows)
        self._matched_tracks = np.full(len(batch.gt_index), -1)
        self._matched_tracks[gt_rows] = batch.pred_tracks.index_by_row[pred_rows]
        self._row_by_pred_track = np.zeros(len(batch.pred_tracks.lengths), np.int64)
        self._row_by_pred_track[batch.pred_tracks.index_by_row] = batch.pred_index.source_rows

    def build_timeline(self, sample_index: int) -> Timeline:
        batch, tracks = self._batch, self._batch.gt_tracks
        frame_count = int(batch.sample_frame_counts[sample_index])
        step = -(-frame_count // _MAX_STEP_COUNT)
        targets = np.flatnonzero(batch.sample_by_unit[tracks.unit_indices] == sample_index)
        switch_counts = tracks.count_rows(self._switch_rows)[targets]
        miss_counts = tracks.count_rows(self._matched_tracks < 0)[targets]
        worst_targets = targets[np.lexsort((-miss_counts, -switch_counts))[:_MAX_TARGET_COUNT]]
        # Sort by id, so that the rows of two methods are aligned.
        rows = [self._build_target_row(track, step) for track in sorted(worst_targets.tolist())]

        unmatched = batch.prediction.detections.take_rows(self._false_positive_rows)
        frames = np.sort(unmatched.frames[unmatched.sample_indices == sample_index])
        runs = _find_runs(frames + self._first_frame, np.zeros_like(frames), step)
        intervals = [Interval(start, stop, _LEGEND["false positives"]) for start, stop, _ in runs]
        rows.append(TimelineRow("false positives", intervals))

        caption = format_count(len(targets), "target")
        if len(targets) > _MAX_TARGET_COUNT:
            caption += f", the worst {_MAX_TARGET_COUNT} shown"
        caption += f". Switches: {switch_counts.sum()}, false negatives: {miss_counts.sum()}"
        caption += f", false positives: {len(frames)}"
        span = self._first_frame, self._first_frame + frame_count
        return Timeline(rows, span, "frame", _LEGEND, "identity switch", caption)

    def _build_target_row(self, track: int, step: int) -> TimelineRow:
        targets, predictions = self._batch.gt_index, self._batch.prediction.detections
        is_track_row = self._batch.gt_tracks.index_by_row == track
        matched_tracks = self._matched_tracks[is_track_row]
        main_track = np.bincount(matched_tracks[matched_tracks >= 0], minlength=1).argmax()
        intervals = []
        for start, stop, pred_track in _find_runs(self._frames[is_track_row], matched_tracks, step):
            if pred_track < 0:
                intervals.append(Interval(start, stop, visualizations.FALSE_NEGATIVE_COLOR))
                continue
            color = _MAIN_ID_COLOR if pred_track == main_track else _OTHER_ID_COLOR
            pred_id = predictions.locate_row(self._row_by_pred_track.item(pred_track)).track_id
            intervals.append(Interval(start, stop, color, f"id {pred_id}"))
        row = targets.source_rows[is_track_row.argmax()]
        label = "target"
        if len(self._class_names) > 1:
            label = self._class_names[targets.detections.class_indices[row]]
        marks = self._frames[self._switch_rows[is_track_row[self._switch_rows]]].tolist()
        gt_id = targets.detections.locate_row(row).track_id
        return TimelineRow(f"{label} {gt_id}", intervals, marks)


def _find_runs(frames: IntArray, values: IntArray, step: int) -> list[tuple[int, int, int]]:
    """Return the start, stop and value of each run, sampling once every ``step`` frames."""
    is_sampled = mark_run_starts(frames // step)
    frames, values = frames[is_sampled], values[is_sampled]
    is_discontinuous = mark_run_starts(frames // step - np.arange(len(frames)))
    starts = np.flatnonzero(mark_run_starts(values) | is_discontinuous)
    last_rows = np.append(starts[1:], len(frames))[: len(starts)] - 1
    columns = frames[starts], (frames[last_rows] // step + 1) * step, values[starts]
    return list(zip(*(column.tolist() for column in columns), strict=True))
