"""Array operations that several tasks use: division, label encoding and grouping."""

from collections.abc import Sequence

import numpy as np
lazy from numpy.typing import ArrayLike

from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray

EPS = 2.0**-52
"""The float64 machine epsilon, which reference tools add to denominators and thresholds."""
_MAX_LOOKUP_ENTRIES_PER_LABEL = 8


def divide_or_default(
    numerator: AnyArray | Sequence[float] | float,
    denominator: AnyArray | Sequence[float] | float,
    default: float = np.nan,
    *,
    where: BoolArray | None = None,
) -> FloatArray:
    """Divide with broadcasting. The result is ``default`` where the quotient is undefined.

    ``where`` marks the defined quotients, and defaults to ``denominator != 0``.

    >>> divide_or_default([1, 0], [2, 0]).tolist()
    [0.5, nan]
    """
    quotient = np.full(np.broadcast(numerator, denominator).shape, default, np.float64)
    is_defined = np.not_equal(denominator, 0) if where is None else where
    np.divide(numerator, denominator, out=quotient, where=is_defined)
    return quotient


def factorize_labels(labels: AnyArray) -> tuple[IntArray, AnyArray]:
    """Encode 1D labels as ``indices`` into the ascending ``unique_labels``, and return both.

    Labels have any sortable dtype. Memory does not depend on their magnitude.

    >>> [part.tolist() for part in factorize_labels(np.array([10**12, -1, 10**12]))]
    [[1, 0, 1], [-1, 1000000000000]]
    """
    if labels.size and labels.dtype == np.int64:
        min_label = int(labels.min())
        span = int(labels.max()) - min_label + 1
        if span <= _MAX_LOOKUP_ENTRIES_PER_LABEL * labels.size:  # Faster than sorting.
            shifted_labels = labels - min_label if min_label else labels
            is_present = np.zeros(span, bool)
            is_present[shifted_labels] = True
            unique_labels = np.flatnonzero(is_present)
            index_by_label = np.empty(span, np.int64)
            index_by_label[unique_labels] = np.arange(len(unique_labels))
            return index_by_label[shifted_labels], unique_labels + min_label
    unique_labels, indices = np.unique(labels, return_inverse=True)
    return indices, unique_labels


def factorize_columns(columns: Sequence[AnyArray]) -> tuple[list[IntArray], AnyArray]:
    """As ``factorize_labels``, with one set of unique labels for all ``columns``."""
    indices, unique_labels = factorize_labels(np.concatenate(columns))
    return np.split(indices, np.cumsum([len(column) for column in columns])[:-1]), unique_labels


def find_indices(known_labels: ArrayLike, labels: AnyArray) -> IntArray:
    """Return each label's index in ``known_labels``, or -1. Labels may be any hashable objects.

    >>> find_indices([7, 3], np.array([3, 5, 7])).tolist()
    [1, -1, 0]
    """
    index_by_label = {label: index for index, label in enumerate(np.asarray(known_labels).tolist())}
    # Objects of mixed types cannot be sorted, so each one is looked up.
    inverse, queries = (np.s_[:], labels) if labels.dtype == object else factorize_labels(labels)
    indices = np.array([index_by_label.get(label, -1) for label in queries.tolist()], np.int64)
    return indices[inverse]


def mark_members(values: IntArray, members: IntArray) -> BoolArray:
    """Return ``np.isin(values, members)``, which is slower for sparse keys and imports numpy.ma.

    >>> mark_members(np.array([3, 5, 9]), np.array([7, 3])).tolist()
    [True, False, False]
    """
    if not len(members):
        return np.zeros(len(values), bool)
    members = np.sort(members)
    return np.asarray(members.take(members.searchsorted(values), mode="clip") == values)


def argsort_stable(keys: IntArray) -> IntArray:
    """Return ``np.argsort(keys, kind="stable")`` for int64 keys in [0, 2^31), several times faster.

    >>> argsort_stable(np.array([1, 0, 1, 0])).tolist()
    [1, 3, 0, 2]
    """
    # With the key in the high 32 bits and the index in the low 32, all values are distinct, so
    # NumPy's unstable SIMD sort orders them by (key, index).
    packed: IntArray = (keys << 32) | np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def find_group_offsets(sorted_group_indices: IntArray, group_count: int) -> IntArray:
    """Return the offsets, of shape (group_count + 1,), of each group's rows."""
    return np.searchsorted(sorted_group_indices, np.arange(group_count + 1))


def mark_run_starts(values: AnyArray) -> BoolArray:
    """Return True for the first value, and for each that differs from its predecessor."""
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


def split_by_group(group_indices: IntArray) -> list[tuple[int, IntArray]]:
    """Return each non-empty group's index with its row indices, both ascending.

    >>> [(group, rows.tolist()) for group, rows in split_by_group(np.array([2, 0, 2]))]
    [(0, [1]), (2, [0, 2])]
    """
    order = np.argsort(group_indices, kind="stable")
    starts = np.flatnonzero(mark_run_starts(group_indices[order]))
    groups = group_indices[order[starts]].tolist()
    return list(zip(groups, np.split(order, starts)[1:], strict=True))
