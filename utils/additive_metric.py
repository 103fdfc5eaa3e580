"""The base class of metrics whose scores are formulas on sums over samples."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, cast

import numpy as np

from .array_types import FloatArray
from .datasets import ClassGroup, DatasetInfo
from .interfaces import Batch, Metric
from .scores import ScoreArrays, Values, average_classes, find_count_keys
from .statistics import (
    CLASS_INDEX,
    SAMPLE_INDEX,
    Statistics,
    Table,
    compute_group_means,
    concatenate_tables,
    sum_by_class,
    sum_by_group,
    take_rows,
)

TERMS = "terms"
"""The name of an additive metric's only table."""
SAMPLE_COUNT, CLASS_COUNT = "sample_count", "class_count"
"""Keys of the sums: the weighted number of samples, and the number of classes that are pooled."""

_MAX_CELLS_PER_CHUNK = 20_000  # draws × classes, each with hundreds of sums


class AdditiveMetric[BatchType](Metric[BatchType], frozen=True):
    """A metric that defines ``declare_outputs``, ``compute_terms`` and ``compute_values``.

    Attributes:
        class_average: How the record ``all`` combines classes: "micro" pools their sums, and
            "macro" averages their defined scores and sums their counts.
        has_class_scores: Whether each class gets scores. False requires "micro".
    """

    class_average: ClassVar[Literal["micro", "macro"]] = "macro"
    has_class_scores: ClassVar[bool] = True

    def compute_terms(self, batch: BatchType) -> Table:
        """Return the terms of the sums, as columns beside "sample_index" and, for scores by
        class, "class_index". Without "sample_index" there is one row per sample. Rows of the
        same sample and class are added up."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_terms")

    def compute_values(self, sums: Mapping[str, FloatArray]) -> Values:
        """Return the declared keys from sums of any leading shape. NaN is undefined."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_values")

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        """Return the scores of a class group, from arrays of shape (draw_count, class_count)."""
        if group.average == "micro":
            indices = list(group.class_indices)
            pooled = {key: sums[key][:, indices].sum(axis=1) for key in sums}
            return self.compute_values(
                pooled | {SAMPLE_COUNT: sums[SAMPLE_COUNT].max(1, initial=0)}
            )
        count_keys = find_count_keys(self.declare_outputs(dataset))
        return average_classes(by_class, group.class_indices, count_keys)

    def compute_statistics(self, batch: BatchType) -> Statistics:
        terms = {name: np.asarray(column) for name, column in self.compute_terms(batch).items()}
        if SAMPLE_INDEX not in terms:
            terms[SAMPLE_INDEX] = np.arange(cast(Batch, batch).sample_count)
        row_count = len(terms[SAMPLE_INDEX])
        for name, column in terms.items():
            if column.shape[:1] != (row_count,) or column.dtype.kind not in "biuf":
                raise ValueError(
                    f"term {name!r} has shape {column.shape} and dtype {column.dtype}; "
                    f"expected {row_count} rows of numbers"
                )
            if not np.isfinite(column).all():
                raise ValueError(f"term {name!r} holds NaN or infinity, which cannot be summed")
        if (terms.get(CLASS_INDEX, np.zeros(0)) < 0).any():
            raise ValueError(f"{CLASS_INDEX!r} holds a negative index")
        return {TERMS: merge_terms([terms])}

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        if dataset.resampled_keys is None:
            return self._score_draws(statistics[TERMS], dataset, sample_weights)
        chunk_size = max(_MAX_CELLS_PER_CHUNK // max(len(dataset.classes), 1), 1)
        chunks = np.split(sample_weights, range(chunk_size, len(sample_weights), chunk_size))
        parts = [self._score_draws(statistics[TERMS], dataset, chunk).overall for chunk in chunks]
        return ScoreArrays(concatenate_tables(list(map(dict, parts))))

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        # Open classes are in each batch's own order, which must not affect the rounding.
        table, sample_count = merge_terms([statistics[TERMS]]), len(dataset.samples)
        class_count = 1
        if CLASS_INDEX in table:
            class_indices = dataset.classes.get_overall_group().class_indices
            table = take_rows(table, np.isin(table[CLASS_INDEX], class_indices))
            class_count = len(class_indices)
        sample_indices = table[SAMPLE_INDEX]
        if CLASS_INDEX not in table or self.class_average == "micro":
            sums = {
                name: sum_by_group(sample_indices, table[name], sample_count)
                for name in _list_term_names(table)
            }
            sums[SAMPLE_COUNT] = np.ones(sample_count)
            sums[CLASS_COUNT] = np.full(sample_count, float(class_count))
            return dict(self.compute_values(sums))
        count_keys = find_count_keys(self.declare_outputs(dataset))
        return {
            key: sum_by_group(sample_indices, values, sample_count)
            if key in count_keys
            else compute_group_means(sample_indices, values, sample_count)
            for key, values in self._score_rows(table).items()
        }

    def compute_sample_class_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        table = merge_terms([statistics[TERMS]])
        if CLASS_INDEX not in table or not self.has_class_scores:
            return {}
        indices = {name: table[name] for name in (SAMPLE_INDEX, CLASS_INDEX)}
        return {**self._score_rows(table), **indices}

    def _score_rows(self, table: Table) -> Values:
        terms = {name: table[name].astype(np.float64) for name in _list_term_names(table)}
        ones = np.ones(len(table[SAMPLE_INDEX]))
        return self.compute_values(terms | {SAMPLE_COUNT: ones, CLASS_COUNT: ones})

    def _score_draws(
        self, table: Table, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        class_count = len(dataset.classes) if CLASS_INDEX in table else 1
        sums = sum_by_class(table, _list_term_names(table), sample_weights, class_count)
        sums[SAMPLE_COUNT] = sample_weights.sum(axis=1, keepdims=True).repeat(class_count, axis=1)
        sums[CLASS_COUNT] = np.ones_like(sums[SAMPLE_COUNT])
        if CLASS_INDEX not in table:
            return ScoreArrays(self.compute_values({key: sums[key][:, 0] for key in sums}))
        by_class = self.compute_values(sums) if self.has_class_scores else {}
        overall_group = dataset.classes.get_overall_group(self.class_average)
        groups = dataset.classes.groups if dataset.resampled_keys is None else ()
        return ScoreArrays(
            self.combine_classes(sums, by_class, overall_group, dataset),
            by_class,
            {group.name: self.combine_classes(sums, by_class, group, dataset) for group in groups},
        )


def merge_terms(tables: Sequence[Table]) -> Table:
    """Sum tables of different terms into one table with a row per sample, or sample and class.

    >>> table = {SAMPLE_INDEX: np.array([1, 0, 1]), "hits": np.array([2, 3, 4])}
    >>> merge_terms([table])["hits"].tolist()
    [3.0, 6.0]
    """
    keys = [
        (table[SAMPLE_INDEX].astype(np.int64) << 32) + table.get(CLASS_INDEX, 0) for table in tables
    ]
    if len(tables) == 1 and (np.diff(keys[0]) > 0).all():
        return tables[0]
    distinct_keys, row_indices = np.unique(np.concatenate(keys), return_inverse=True)
    merged: Table = {SAMPLE_INDEX: distinct_keys >> 32}
    if CLASS_INDEX in tables[0]:
        merged[CLASS_INDEX] = distinct_keys & 0xFFFFFFFF
    offsets = np.cumsum([len(table_keys) for table_keys in keys[:-1]], dtype=np.int64)
    for table, rows in zip(tables, np.split(row_indices, offsets), strict=True):
        for name in _list_term_names(table):
            merged[name] = sum_by_group(rows, table[name], len(distinct_keys))
    return merged


def _list_term_names(table: Table) -> list[str]:
    return [name for name in table if name not in (SAMPLE_INDEX, CLASS_INDEX)]
