"""Contingency tables: the pixel counts of each ground-truth segment against each predicted one."""

from typing import NamedTuple

import numpy as np

from ...utils.array_types import IntArray


class SegmentRuns(NamedTuple):
    """A flattened image of segment indices, run-length encoded.

    Attributes:
        starts: Shape (run_count,). The first pixel of each run, ascending from 0.
        segment_indices: Shape (run_count,), from 0 to ``segment_count - 1``.
        segment_count: The number of segments.
    """

    starts: IntArray
    segment_indices: IntArray
    segment_count: int


def compute_contingency_table(
    ground_truth: SegmentRuns, prediction: SegmentRuns, pixel_count: int
) -> IntArray:
    """Count the pixels in each intersection of two segments, in time linear in the runs.

    Args:
        ground_truth: The rows of the table.
        prediction: The columns, from an image of the same size and pixel order.
        pixel_count: The size of each image.

    Returns:
        Shape (ground_truth.segment_count, prediction.segment_count).

    >>> ground_truth = SegmentRuns(np.array([0, 4]), np.array([0, 1]), 2)
    >>> prediction = SegmentRuns(np.array([0, 1, 5]), np.array([1, 0, 1]), 2)
    >>> compute_contingency_table(ground_truth, prediction, 10).tolist()
    [[3, 1], [1, 5]]
    """
    # Between two consecutive starts of either image, the pair of segments is constant.
    # A key is 2 * start, plus 1 for the prediction, so that one sort merges both lists.
    keys = np.concatenate([2 * ground_truth.starts, 2 * prediction.starts + 1])
    keys.sort(kind="stable")
    pred_run_counts = np.cumsum(keys & 1)
    gt_run_counts = np.arange(1, len(keys) + 1) - pred_run_counts
    lengths = np.diff(keys >> 1, append=pixel_count)

    row_count, column_count = ground_truth.segment_count, prediction.segment_count
    cell_indices = ground_truth.segment_indices[gt_run_counts - 1] * column_count
    cell_indices += prediction.segment_indices[pred_run_counts - 1]
    counts = np.bincount(cell_indices, lengths, row_count * column_count)
    return counts.astype(np.int64).reshape(row_count, column_count)
