"""The sanity metric, hypotheses about the ``pred_*`` options, and notices about a method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, IntArray
from ...utils.datasets import NO_FOLD, Sample
from ...utils.errors import format_count, format_truncated_list
from ...utils.interfaces import Diagnostics, Findings, Hypothesis, MethodScores
from ...utils.statistics import SAMPLE_INDEX, Statistics, Table, concatenate_statistics
from ..core.arrays import factorize_columns
from ..core.average_precision import argsort_by_confidence, rank_within_groups
from ..core.missing_runs import find_improbable_missing_run
from ..core.segments import Segments, build_time_keys, find_overlapping_pairs
from .batch import ActionBatch
from .formats.base import get_dataset_options

_COMMON_FRAME_RATES = (30, 25)
_MIN_IOU = 0.3
_CHANCE_STANDARD_DEVIATIONS = 3


class ActionDiagnostics(Diagnostics[ActionBatch]):
    """The sanity score is the fraction of instances that are recognized beyond chance, by the
    worst of the detections, the labels and the scores."""

    def compute_statistics(self, batch: ActionBatch) -> Statistics:
        sample_indices = np.arange(batch.sample_count)
        has_prediction = ~np.isin(sample_indices, batch.prediction.missing_indices)
        samples: Table = {SAMPLE_INDEX: sample_indices, "has_prediction": has_prediction}
        statistics = {"samples": samples}
        instances = batch.instances.drop_background()
        for name, outcomes in _iter_outcomes(instances, batch):
            statistics[name] = {SAMPLE_INDEX: instances.sample_index, "outcome": outcomes}
        if batch.prediction.unannotated_videos:
            statistics["unannotated_videos"] = batch.prediction.unannotated_videos
        if batch.has_text_class_ids:
            parts = batch.instances, batch.detections
            (gt_indices, _), keys = factorize_columns([part.sample_class_key for part in parts])
            statistics["classes"] = {
                SAMPLE_INDEX: keys >> 32,
                "name": batch.get_class_ids()[keys & 0xFFFFFFFF],
                "is_ground_truth": np.bincount(gt_indices, minlength=len(keys)) > 0,
            }
        return statistics

    def compute_findings(self, method: MethodScores) -> Findings:
        folds = {name: tables[self.statistics_name] for name, tables in method.statistics.items()}
        pooled = concatenate_statistics(folds.values())
        outcomes = [table["outcome"] for table in pooled.values() if "outcome" in table]
        return Findings(
            min((_compute_sanity_score(part) for part in outcomes if len(part)), default=None),
            list(_iter_notices(folds, pooled, method.dataset.samples)),
            coverage=_compute_coverage(pooled["samples"], method),
        )

    def list_hypotheses(self, reader: Any) -> Iterator[Hypothesis]:
        yield Hypothesis("rows appear to be start, end, class", {"pred_class_last": True})
        yield Hypothesis("frames appear to count from 1", {"pred_frame_offset": -1})
        yield Hypothesis("ends appear to be durations", {"pred_durations": True})
        for offset, direction in ((1, "low"), (-1, "high")):
            bounds, frames = {"pred_class_offset": offset}, {"pred_label_offset": offset}
            clause = f"appear to be too {direction} by 1"
            yield Hypothesis(f"class ids of the bounds {clause}", bounds)
            yield Hypothesis(f"class ids of the frames {clause}", frames)
            yield Hypothesis(f"class ids {clause}", bounds | frames)
        yield Hypothesis("background appears to be the last column", {"pred_background": "last"})
        yield Hypothesis("background appears to have no column", {"pred_background": "none"})
        yield Hypothesis("matrices appear to be classes × frames", {"pred_transpose": True})
        for stride in (2, 4):
            description = f"labels appear to cover {stride} frames each"
            yield Hypothesis(description, {"pred_stride": stride})
        fps = get_dataset_options(reader).fps
        for rate in [fps] if fps else _COMMON_FRAME_RATES:
            yield Hypothesis(f"times appear to be frames at about {rate:g} fps", {"pred_fps": rate})
        yield Hypothesis("times appear to be milliseconds", {"pred_fps": 1000})


DIAGNOSTICS = ActionDiagnostics()


def _compute_sanity_score(outcomes: AnyArray) -> float:
    recognized_count = max(int(outcomes.sum()), 0)
    chance_count = _CHANCE_STANDARD_DEVIATIONS * math.sqrt(recognized_count)
    return max(recognized_count - chance_count, 0) / len(outcomes)


def _iter_outcomes(instances: Segments, batch: ActionBatch) -> Iterator[tuple[str, AnyArray]]:
    """Yield each kind of prediction, with whether it recognizes each instance."""
    if batch.prediction.detections is not None:
        yield "detections", _mark_detected(instances, batch)
    if batch.prediction.labels is not None:
        runs = batch.pred_labels
        frames = _select_probe_frames(instances, runs.compute_sequence_lengths(batch.sample_count))
        keys = np.array([build_time_keys(instances.sample_index, row) for row in frames])
        rows = np.searchsorted(build_time_keys(runs.sample_index, runs.start), keys, "right") - 1
        yield "labels", _score_probe_labels(instances, runs.class_index[rows])
    if (scores := batch.prediction.scores) is not None:
        frames = _select_probe_frames(instances, scores.sequence_lengths)
        rows = scores.offsets[instances.sample_index] + frames
        yield "scores", _score_probe_labels(instances, scores.matrix[rows].argmax(axis=-1))


def _mark_detected(instances: Segments, batch: ActionBatch) -> BoolArray:
    detections = batch.detections
    if batch.is_in_seconds:  # A long enough list would overlap every instance, so keep the best.
        order = argsort_by_confidence(detections.sample_index, detections.columns["confidence"])
        sample_indices = detections.sample_index[order]
        max_counts = 2 * np.bincount(instances.sample_index, minlength=batch.sample_count)
        order = order[rank_within_groups(sample_indices) < max_counts[sample_indices]]
        detections = detections[order]
    gt_indices, pred_indices = find_overlapping_pairs(instances, detections, same_class=True)
    starts = instances.start[gt_indices], detections.start[pred_indices]
    ends = instances.end[gt_indices], detections.end[pred_indices]
    end_offset = 0 if batch.is_in_seconds else 1
    intersection = np.minimum(*ends) - np.maximum(*starts) + end_offset
    union = np.maximum(*ends) - np.minimum(*starts) + end_offset
    return np.bincount(gt_indices[intersection >= _MIN_IOU * union], minlength=len(instances)) > 0


def _select_probe_frames(instances: Segments, sequence_lengths: IntArray) -> IntArray:
    """Return shape (2, instance_count): the middle frame, and a control half a sequence away."""
    middles = (instances.start + instances.end) // 2
    lengths = sequence_lengths[instances.sample_index]
    return np.array([middles, (middles + lengths // 2) % lengths])


def _score_probe_labels(instances: Segments, labels: IntArray) -> AnyArray:
    """Subtract the outcome at the control frame, so that a constant prediction scores 0."""
    is_correct, is_control_correct = labels == instances.class_index
    return np.asarray(is_correct.astype(np.int8) - is_control_correct)


def _compute_coverage(samples: Table, method: MethodScores) -> tuple[int, int] | None:
    if method.files is None:
        return None
    predicted_indices = samples[SAMPLE_INDEX][samples["has_prediction"]]
    if method.files.folds and (fold_lists := method.dataset.options.get("folds")):
        return len(predicted_indices), sum(map(len, fold_lists.values()))
    return len(set(predicted_indices.tolist())), len(method.files.sample_files)


def _iter_notices(
    folds: Mapping[str, Statistics], pooled: Statistics, samples: Sequence[Sample]
) -> Iterator[str]:
    if NO_FOLD not in folds:
        sizes = (f"{name} {len(fold['samples'][SAMPLE_INDEX])}" for name, fold in folds.items())
        yield f"{format_count(len(folds), 'fold')}; sequences in each: {', '.join(sizes)}"
    if classes := pooled.get("classes"):
        gt_names = classes["name"][classes["is_ground_truth"]].tolist()
        if names := sorted(set(classes["name"].tolist()).difference(gt_names)):
            count = format_count(len(names), "label")
            yield f"{count} only in the predictions, never correct: {format_truncated_list(names)}"
    if videos := pooled.get("unannotated_videos"):
        if names := sorted(set(videos["name"][videos["detection_count"] > 0].tolist())):
            yield (
                f"{format_count(videos['detection_count'].sum(), 'detection')} outside the subset, "
                f"counted as false positives, in {format_truncated_list(names)}"
            )
        for fold, tables in folds.items():
            if not (has_prediction := tables["samples"]["has_prediction"]).all():
                subject = "the results" if fold == NO_FOLD else f"the results of fold {fold}"
                yield f"{subject} {_describe_missing_videos(has_prediction, samples)}"


def _describe_missing_videos(has_prediction: BoolArray, samples: Sequence[Sample]) -> str:
    names = [samples[index].name for index in np.flatnonzero(~has_prediction).tolist()]
    notice = f"lack {len(names)} of {len(samples)} videos, scored as without detections: "
    notice += format_truncated_list(names)
    if missing_run := find_improbable_missing_run(has_prediction):
        notice += f"; {len(missing_run)} are consecutive, which suggests a lost shard"
    return notice
