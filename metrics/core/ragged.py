"""Ragged arrays: row i is ``values[offsets[i] : offsets[i + 1]]``."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...utils.array_types import AnyArray, IntArray


def compute_offsets(lengths: AnyArray | Sequence[int]) -> IntArray:
    """Return the start index of each row with these lengths, followed by the total length.

    >>> compute_offsets([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def find_row_index(flat_indices: Any, offsets: IntArray) -> Any:
    """Return, for one flat index or an array, the row i with offsets[i] <= index < offsets[i+1]."""
    return np.searchsorted(offsets, flat_indices, side="right") - 1


def reduce_rows(operation: np.ufunc, values: AnyArray, offsets: IntArray) -> AnyArray:
    """Reduce each row with ``operation``, in the dtype of ``values``. An empty row yields 0."""
    is_nonempty = offsets[1:] > offsets[:-1]
    reduced = np.zeros(len(is_nonempty), values.dtype)
    reduced[is_nonempty] = operation.reduceat(values, offsets[:-1][is_nonempty], dtype=values.dtype)
    return reduced


def concatenate_ranges(starts: AnyArray, lengths: AnyArray) -> IntArray:
    """Concatenate ``range(start, start + length)`` for each start and non-negative length.

    >>> concatenate_ranges(np.array([7, 0, 2]), np.array([2, 0, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    offsets = compute_offsets(lengths)
    indices: IntArray = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def split_chunks(costs: AnyArray, budget: int) -> list[slice]:
    """Split items into consecutive chunks whose ``costs`` sum to about ``budget``.

    >>> [(chunk.start, chunk.stop) for chunk in split_chunks(np.array([2, 2, 9, 1]), 4)]
    [(0, 2), (2, 3), (3, 4)]
    """
    starts = np.flatnonzero(np.diff(compute_offsets(costs)[:-1] // budget, prepend=-1))
    return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(costs)])]
