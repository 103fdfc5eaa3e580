"""The outcome of each instance and detection, as data for timelines."""

from collections.abc import Iterator, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from ...utils import visualizations
from ...utils.array_types import IntArray
from ...utils.datasets import Sample
from ...utils.interfaces import DatasetReader
from ...utils.visualizations import FALSE_NEGATIVE_COLOR, FALSE_POSITIVE_COLOR, TRUE_POSITIVE_COLOR
from ..core.segments import Segments
from .batch import ActionBatch
from .formats.base import DatasetOptions, get_dataset_options
from .metrics.bounded import BoundedOnline
from .metrics.segment_ap import TemporalIouAP
from .structures import GroundTruth, Prediction

type _Reader = DatasetReader[GroundTruth, Prediction]

_EXTRA_DETECTION_COUNT = 5


class Bar(NamedTuple):
    """One segment, whose ``stop`` is exclusive."""

    class_name: str
    start: float
    stop: float
    action_point: float | None = None
    is_unmatched: bool = False


class SequenceTimeline(NamedTuple):
    name: str
    end: float
    instances: Sequence[Bar]
    detections: Sequence[Bar]
    unit: str = "frame"
    match_rule: str = ""  # The threshold that determines is_unmatched.


def iter_timelines(
    batch: ActionBatch, samples: Sequence[Sample], reader: _Reader
) -> Iterator[SequenceTimeline]:
    """Yield each sample's outcomes at the first threshold of ``bod``, or of ``tioumap``."""
    ground_truth = replace(batch.ground_truth, instances=batch.instances.drop_background())
    batch = replace(batch, ground_truth=ground_truth)
    pred_indices, gt_indices, match_rule = _find_matches(batch, get_dataset_options(reader))
    all_instances = _mark_unmatched(batch.instances, gt_indices)
    all_detections = _mark_unmatched(batch.detections, pred_indices)
    lengths = ground_truth.sequence_lengths
    if batch.has_inputs(frozenset({"labels"})):
        lengths = batch.pred_labels.compute_sequence_lengths(batch.sample_count)
    class_ids, names_by_id = batch.get_class_ids(), reader.dataset.classes.names_by_id
    unit = "second" if batch.is_in_seconds else "frame"

    def list_bars(segments: Segments) -> list[Bar]:
        names = [names_by_id.get(key, str(key)) for key in class_ids[segments.class_index].tolist()]
        stops = segments.end if batch.is_in_seconds else segments.end + 1
        frames = segments.columns.get("action_point", np.full(len(segments), -1))
        points = [frame + 0.5 if frame >= 0 else None for frame in frames.tolist()]
        is_unmatched = segments.columns["is_unmatched"].tolist()
        columns = names, segments.start.tolist(), stops.tolist(), points, is_unmatched
        return list(map(Bar, *columns, strict=True))

    for index, sample in enumerate(samples):
        gt_bars = list_bars(all_instances.select_sample(index))
        detections = all_detections.select_sample(index)
        if batch.is_in_seconds:  # Most of a ranked list has a very low confidence.
            order = np.argsort(-detections.columns["confidence"], kind="stable")
            detections = detections[order[: len(gt_bars) + _EXTRA_DETECTION_COUNT]]
        pred_bars = list_bars(detections)
        end = max(1, float(lengths[index]), *(bar.stop for bar in gt_bars + pred_bars))
        yield SequenceTimeline(sample.name, end, gt_bars, pred_bars, unit, match_rule)


def visualize_samples(
    batch: ActionBatch, samples: Sequence[Sample], reader: _Reader
) -> list[visualizations.Visualization]:
    return list(map(_convert_timeline, iter_timelines(batch, samples, reader)))


def _find_matches(batch: ActionBatch, options: DatasetOptions) -> tuple[IntArray, IntArray, str]:
    """Return the matched detections and instances, and a label for the threshold."""
    if batch.is_in_seconds:
        iou = float(np.ravel(options.tiou_thresholds)[0])
        pred_indices, gt_indices, bits = TemporalIouAP(tiou_thresholds=(iou,)).find_matches(batch)
        return pred_indices[bits != 0], gt_indices[bits != 0], f"tIoU {iou:g}"
    overlap = float(np.ravel(options.overlaps)[0])
    metric = BoundedOnline(overlaps=(overlap,))
    pred_indices, gt_indices, is_match = metric.find_matches(batch, options.can_correct)
    return pred_indices[is_match[:, 0]], gt_indices[is_match[:, 0]], f"α = {overlap:g}"


def _mark_unmatched(segments: Segments, matched_indices: IntArray) -> Segments:
    column = {"is_unmatched": np.bincount(matched_indices, minlength=len(segments)) == 0}
    return replace(segments, columns=segments.columns | column).sort_by_start()


def _convert_timeline(timeline: SequenceTimeline) -> visualizations.Timeline:
    rows = [
        _build_row("ground truth", timeline.instances, FALSE_NEGATIVE_COLOR),
        _build_row("detections", timeline.detections, FALSE_POSITIVE_COLOR),
    ]
    legend = {
        f"true positive at {timeline.match_rule}": TRUE_POSITIVE_COLOR,
        "false positive": FALSE_POSITIVE_COLOR,
        "false negative": FALSE_NEGATIVE_COLOR,
    }
    mark_meaning = "action point" if rows[0].marks else ""
    return visualizations.Timeline(rows, (0, timeline.end), timeline.unit, legend, mark_meaning)


def _build_row(label: str, bars: Sequence[Bar], error_color: str) -> visualizations.TimelineRow:
    intervals = []
    for bar in bars:
        color = error_color if bar.is_unmatched else TRUE_POSITIVE_COLOR
        intervals.append(visualizations.Interval(bar.start, bar.stop, color, bar.class_name))
    marks = [bar.action_point for bar in bars if bar.action_point is not None]
    return visualizations.TimelineRow(label, intervals, marks)
