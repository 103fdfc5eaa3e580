"""``DetectionEval``'s average precision, F1 and miss rate, from the boxes' outcomes.

``is_tp`` marks the true positives among the detections, in descending order of confidence.
"""

import math
from typing import Any

import numpy as np

from ....utils.array_types import BoolArray, FloatArray
from .box_list import BoxList

STATISTIC_NAMES = ("ap", "rec", "prec", "tp", "fn", "f1", "prob_fn", "prob_fn_bound")
_Z_99 = 2.58
"""The half-width of a two-sided 99% interval, in standard deviations."""


def compute_statistics(
    gt_list: BoxList, pred_list: BoxList, n_positions: int = 100, duplicates: str = "fp"
) -> dict[str, Any]:
    """Return every metric. With ``duplicates="tp"``, a duplicate counts as a true positive."""
    confidences = pred_list.pred_scores[pred_list.valid]
    order = np.argsort(confidences, kind="stable")[::-1]
    is_tp = find_true_positives(pred_list, duplicates)[pred_list.valid][order]
    tp_count = int(is_tp.sum())
    fn_count = int((gt_list.valid & ~(gt_list.localized & gt_list.classified)).sum())
    gt_count, levels = tp_count + fn_count, build_recall_levels(n_positions)
    precision = interpolate_precision(is_tp, gt_count, levels)
    rate, bound = compute_miss_rate(fn_count, gt_count)
    return {
        "ap": float(precision.mean()),
        "rec": levels.tolist(),
        "prec": precision.tolist(),
        "tp": tp_count,
        "fn": fn_count,
        "f1": np.round(find_best_f1(is_tp, confidences[order], gt_count), 2).tolist(),
        "prob_fn": rate,
        "prob_fn_bound": bound,
    }


def check_duplicates(duplicates: str) -> None:
    if duplicates not in ("fp", "tp"):
        raise ValueError(f"duplicates must be 'fp' or 'tp', not {duplicates!r}")


def find_true_positives(pred_list: BoxList, duplicates: str) -> BoolArray:
    check_duplicates(duplicates)
    is_correct = pred_list.localized & pred_list.classified
    return is_correct if duplicates == "tp" else is_correct & ~pred_list.duplicated


def build_recall_levels(n_positions: int) -> FloatArray:
    if n_positions < 1:
        raise ValueError(f"n_positions must be at least 1, not {n_positions}")
    return np.linspace(0, 1, n_positions + 1)


def interpolate_precision(is_tp: BoolArray, gt_count: int, levels: FloatArray) -> FloatArray:
    """Return the precision at each recall level, interpolated linearly and without an envelope.

    >>> is_tp = np.array([True, False, True])
    >>> interpolate_precision(is_tp, 4, np.array([0, 0.25, 0.75])).tolist()
    [1.0, 0.5, 0.0]
    """
    if not gt_count or not len(is_tp):
        return np.full(len(levels), 0.0 if gt_count else np.nan)
    tp_counts = is_tp.cumsum()
    precision = tp_counts / np.arange(1, len(is_tp) + 1)
    return np.asarray(np.interp(levels, tp_counts / gt_count, precision, right=0))


def find_best_f1(is_tp: BoolArray, confidences: FloatArray, gt_count: int) -> tuple[float, float]:
    """Return the highest F1, and the confidence at which it is first reached."""
    tp_ranks = np.flatnonzero(is_tp)
    if not len(tp_ranks):
        return math.nan, math.nan
    tp_counts = np.arange(1, len(tp_ranks) + 1)
    precision, recall = tp_counts / (tp_ranks + 1), tp_counts / gt_count
    f1 = 2 * precision * recall / (precision + recall)
    return float(f1.max()), float(confidences[tp_ranks[f1.argmax()]])


def compute_miss_rate(fn_count: int, gt_count: int) -> tuple[float, float]:
    """Return the false-negative rate, and its upper bound by the normal approximation."""
    if not gt_count:
        return math.nan, math.nan
    rate = fn_count / gt_count
    return rate, rate + _Z_99 * math.sqrt(rate * (1 - rate) / gt_count)
