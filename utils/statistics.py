"""Statistics: named tables of plain arrays, in which every row carries the index of its sample."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from .array_types import AnyArray, FloatArray, IntArray

type Table = dict[str, AnyArray]
"""Columns of equal length, by name. A column may have further axes."""
type Statistics = dict[str, Table]

SAMPLE_INDEX = "sample_index"
"""The column that every table has."""
CLASS_INDEX = "class_index"
"""A column of class indices has this name, or ends in it."""
IS_UNANNOTATED = "is_unannotated"
"""An optional column that marks predictions outside every sample, which a benchmark counts as
false positives. Such a row takes the weight of its sample, but no part in that sample's score."""


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of tables, in the columns that all of them have."""
    if len(tables) == 1:
        return tables[0]
    names = [name for name in tables[0] if all(name in table for table in tables)]
    return {name: np.concatenate([table[name] for table in tables]) for name in names}


def concatenate_statistics(parts: Iterable[Statistics]) -> Statistics:
    """Concatenate the tables of each name. A part may lack a table."""
    tables_by_name: dict[str, list[Table]] = {}
    for part in parts:
        for name, table in part.items():
            tables_by_name.setdefault(name, []).append(table)
    return {name: concatenate_tables(tables) for name, tables in tables_by_name.items()}


def take_rows(table: Table, rows: AnyArray | slice) -> Table:
    """Select rows by indices, a boolean mask or a slice."""
    if isinstance(rows, slice) or rows.dtype == bool:
        return {name: column[rows] for name, column in table.items()}
    return {name: column.take(rows, axis=0) for name, column in table.items()}


def renumber_samples(statistics: Statistics, new_indices: IntArray) -> Statistics:
    """Move each sample i to ``new_indices[i]``, or drop its rows if that is -1."""
    if np.array_equal(new_indices, np.arange(len(new_indices))):
        return statistics
    drops_samples = (new_indices < 0).any()
    renumbered = {}
    for name, table in statistics.items():
        sample_indices = new_indices.astype(np.int32).take(table[SAMPLE_INDEX])
        renumbered[name] = table | {SAMPLE_INDEX: sample_indices}
        if drops_samples:
            renumbered[name] = take_rows(renumbered[name], sample_indices >= 0)
    return renumbered


def sort_by_sample(statistics: Statistics) -> Statistics:
    """Order each table by sample, and keep the order of each sample's rows."""
    return {
        name: take_rows(table, np.argsort(table[SAMPLE_INDEX], kind="stable"))
        for name, table in statistics.items()
    }


def split_samples(
    statistics: Statistics, groups: Sequence[IntArray], sample_count: int
) -> list[Statistics]:
    """Split statistics into disjoint groups of sample indices, each renumbered from 0."""
    group_indices, new_indices = np.full((2, sample_count), -1)
    for group_index, sample_indices in enumerate(groups):
        group_indices[sample_indices] = group_index
        new_indices[sample_indices] = np.arange(len(sample_indices))
    parts: list[Statistics] = [{} for _ in groups]
    for name, table in statistics.items():
        row_groups = group_indices[table[SAMPLE_INDEX]]
        table = table | {SAMPLE_INDEX: new_indices[table[SAMPLE_INDEX]]}
        if (np.diff(row_groups) < 0).any():
            order = np.argsort(row_groups, kind="stable")
            table, row_groups = take_rows(table, order), row_groups[order]
        offsets = np.searchsorted(row_groups, np.arange(len(groups) + 1)).tolist()
        for part, (start, stop) in zip(parts, pairwise(offsets), strict=True):
            part[name] = take_rows(table, slice(start, stop))
    return parts


def sum_by_group(group_indices: AnyArray, values: AnyArray, group_count: int) -> FloatArray:
    """Sum the rows of ``values`` by group.

    Args:
        group_indices: Shape (row_count,), from 0 to ``group_count - 1``.
        values: Shape (row_count, ...).
        group_count: The length of the result.

    Returns:
        Shape (group_count, ...).

    >>> sum_by_group(np.array([1, 1]), np.array([[1, 2], [3, 4]]), 2).tolist()
    [[0.0, 0.0], [4.0, 6.0]]
    """
    width = int(np.prod(values.shape[1:]))
    bins = group_indices
    if values.ndim > 1:
        bins = (group_indices[:, None].astype(np.int64) * width + np.arange(width)).ravel()
    sums = np.bincount(bins, values.ravel(), group_count * width).astype(np.float64, copy=False)
    return sums.reshape(group_count, *values.shape[1:])


def sum_by_class(
    table: Table, column_names: Iterable[str], sample_weights: FloatArray, class_count: int
) -> dict[str, FloatArray]:
    """Sum columns by class, with each row weighted by its sample.

    Args:
        table: Without the column ``CLASS_INDEX``, all rows have class 0.
        column_names: The columns to sum, each of shape (row_count, ...).
        sample_weights: Shape (draw_count, sample_count).
        class_count: The number of classes.

    Returns:
        Each column's sums, of shape (draw_count, class_count, ...).
    """
    sample_indices = table[SAMPLE_INDEX]
    class_indices = table.get(CLASS_INDEX, np.zeros_like(sample_indices))
    columns = {name: table[name] for name in column_names}
    if len(sample_weights) == 1:  # One product per class is slow with hundreds of classes.
        row_weights = sample_weights[0].take(sample_indices)
        return {
            name: sum_by_group(class_indices, (column.T * row_weights).T, class_count)[None]
            for name, column in columns.items()
        }
    shape = len(sample_weights), class_count
    sums = {name: np.zeros((*shape, *column.shape[1:])) for name, column in columns.items()}
    order = np.argsort(class_indices, kind="stable")
    offsets = np.searchsorted(class_indices[order], np.arange(class_count + 1))
    for class_index, (start, stop) in enumerate(pairwise(offsets.tolist())):
        if start < stop:
            rows = order[start:stop]
            row_weights = sample_weights[:, sample_indices[rows]]
            for name, column in columns.items():
                sums[name][:, class_index] = np.tensordot(row_weights, column[rows], axes=1)
    return sums


def compute_defined_mean(
    values: FloatArray, axis: int | tuple[int, ...] | None = None
) -> FloatArray:
    """Return the mean of the values that are not NaN, or NaN, without ``nanmean``'s warning."""
    is_defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis, where=is_defined) / is_defined.sum(axis))


def compute_group_means(
    group_indices: AnyArray, values: FloatArray, group_count: int
) -> FloatArray:
    """As ``sum_by_group``, but return the mean of the values that are not NaN, or NaN."""
    is_defined = ~np.isnan(values)
    sums = sum_by_group(group_indices, np.where(is_defined, values, 0), group_count)
    with np.errstate(invalid="ignore"):
        return sums / sum_by_group(group_indices, is_defined, group_count)
