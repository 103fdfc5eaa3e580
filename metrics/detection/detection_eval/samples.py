"""Validates users' samples, and concatenates them into one set of arrays."""

from collections.abc import MutableMapping, Sequence
from typing import Any

import numpy as np

from ....utils.array_types import AnyArray, FloatArray
from ...core.matching import iter_range_pairs
from ...core.ragged import compute_offsets
from ..metrics.criteria import Criterion
from ..metrics.outcomes import PairLookup, SampleBoxes
from ..structures import Detections, Instances, concatenate_labels
from .filters import Processor, check_callable

type CriterionTables = MutableMapping[int, Any]
"""By sample index: the criterion's values, of shape (gt_count, pred_count)."""


def concatenate_samples(
    gts: Sequence[Any], preds: Sequence[Any], gt_processor: Processor, pred_processor: Processor
) -> SampleBoxes:
    if len(gts) != len(preds):
        raise ValueError(f"gts has {len(gts)} samples, but preds has {len(preds)}")
    gt_samples, gt_labels, gt_boxes = _collect_fields(gts, gt_processor, "gt")
    pred_samples, pred_labels, scores, pred_boxes = _collect_fields(preds, pred_processor, "pred")
    labels, classes = np.unique(concatenate_labels(gt_labels + pred_labels), return_inverse=True)
    scores = np.concatenate([np.zeros(0), *scores], axis=None, dtype=float)
    if (is_nan := np.isnan(scores)).any():
        raise ValueError(f"preds[{pred_samples[is_nan.argmax()]}] has a score that is NaN")
    gt_boxes, pred_boxes = np.split(concatenate_boxes(gt_boxes + pred_boxes), [len(gt_samples)])
    gt = Instances(gt_samples, classes[: len(gt_samples)], gt_boxes)
    pred = Detections(pred_samples, classes[len(gt_samples) :], pred_boxes, scores)
    labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    return SampleBoxes(gt, pred, len(gts), labels)


def concatenate_boxes(parts: Sequence[AnyArray]) -> FloatArray:
    parts = [np.atleast_2d(part) for part in parts if part.size]
    if len(row_shapes := sorted({part.shape[1:] for part in parts})) > 1:
        column_counts = " and ".join(str(shape[-1]) for shape in row_shapes)
        raise ValueError(f"boxes have {column_counts} columns, expected the same column count")
    if parts and parts[0].ndim > 2:
        raise ValueError(f"boxes have shape {parts[0].shape}, expected one row per box")
    boxes = np.concatenate(parts, dtype=float) if parts else np.zeros((0, 7))
    if not np.isfinite(boxes).all():
        invalid_box = boxes[np.isfinite(boxes).all(axis=1).argmin()]
        raise ValueError(f"box {invalid_box.tolist()} contains NaN or infinity")
    return boxes


def complete_tables(
    tables: CriterionTables, samples: SampleBoxes, criterion: Criterion
) -> PairLookup:
    """Compute the tables that ``tables`` lacks, add them to it, and return a lookup into all."""
    gt, pred = samples.gt, samples.pred
    gt_counts, pred_counts = np.diff(samples.gt_offsets), np.diff(samples.pred_offsets)
    shapes = list(zip(gt_counts.tolist(), pred_counts.tolist(), strict=True))
    is_missing = np.array([tables.get(index) is None for index in range(len(shapes))], bool)
    if is_missing.any():
        criterion.check_columns(gt.boxes)
    starts = samples.pred_offsets[gt.sample_indices]
    column_counts = np.where(is_missing, pred_counts, 0)
    chunks = iter_range_pairs(starts, column_counts[gt.sample_indices])
    new_values = np.concatenate(
        [criterion.compute_values(gt.boxes, rows, pred.boxes, columns) for rows, columns in chunks]
    )
    offsets = compute_offsets(gt_counts * column_counts)
    for index in np.flatnonzero(is_missing).tolist():
        tables[index] = new_values[offsets[index] : offsets[index + 1]].reshape(shapes[index])

    arrays = [np.asarray(tables[index], float) for index in range(len(shapes))]
    for index, (table, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if table.shape != shape and (table.size or all(shape)):
            raise ValueError(f"ctable of sample {index} has shape {table.shape}, expected {shape}")
    flat_values = np.concatenate([np.zeros(0), *arrays], axis=None)
    row_offsets = compute_offsets(pred_counts[gt.sample_indices])[:-1] - starts
    return lambda rows, columns: flat_values[row_offsets[rows] + columns]


def _collect_fields(samples: Sequence[Any], processor: Processor, role: str) -> tuple[Any, ...]:
    """Return each box's sample index and, for each field, the nonempty samples' arrays."""
    names = ("labels", "boxes") if role == "gt" else ("labels", "scores", "boxes")
    check_callable(f"{role}_processor", processor)
    box_counts, nonempty_samples = [], []
    for index, sample in enumerate(samples):
        fields = processor(sample) if processor else sample
        if isinstance(fields, dict) or len(fields) != len(names):
            expected = ", ".join(names)
            raise ValueError(f"{role}s[{index}] must be ({expected}), or pass {role}_processor")
        arrays = [np.asarray(field) for field in fields]
        boxes = arrays[-1]
        lengths = [array.size for array in arrays[:-1]]
        lengths.append(len(boxes) if boxes.ndim > 1 and boxes.size else min(boxes.size, 1))
        if min(lengths) != max(lengths):
            actual = ", ".join(f"{size} {name}" for size, name in zip(lengths, names, strict=True))
            raise ValueError(f"{role}s[{index}] has unequal lengths: {actual}")
        box_counts.append(lengths[0])
        if lengths[0]:
            nonempty_samples.append(arrays)
    columns = [[arrays[index] for arrays in nonempty_samples] for index in range(len(names))]
    return np.repeat(np.arange(len(box_counts)), box_counts), *columns
