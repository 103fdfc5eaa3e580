"""Computes the statistics of all metrics on a batch, and concatenates those of many batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial

import numpy as np

from ..array_types import AnyArray, IntArray
from ..datasets import DatasetInfo
from ..errors import format_truncated_list
from ..function_metric import FunctionMetric
from ..interfaces import Batch, BatchParts
from ..plugins import PluginError, is_plugin
from ..statistics import (
    CLASS_INDEX,
    SAMPLE_INDEX,
    Statistics,
    concatenate_statistics,
    renumber_samples,
)
from .executors import Workers
from .selection import AnyMetric, MetricSet, wrap_metric_errors

type FoldStatistics = dict[str, Statistics]
"""By ``get_statistics_name``, and under the reserved names below."""
type MethodStatistics = dict[str, FoldStatistics]
"""By fold name."""

SAMPLES = "#samples"
"""Statistics with one table of the same name, which has a row for each scored sample."""
NOTICES, GROUND_TRUTH_NOTICES = "#notices", "#ground_truth_notices"
"""Statistics with a table of counts for each notice template."""
CLASS_ID = "class_id"
"""Replaces ``CLASS_INDEX`` for open classes, whose indices differ from batch to batch."""


def get_statistics_name(metric: AnyMetric) -> str:
    return metric.statistics_name or metric.name


def compute_batch_statistics(
    metric_set: MetricSet, batch: Batch, workers: Workers
) -> FoldStatistics:
    """Compute the statistics of every metric whose inputs ``batch`` has."""
    metrics = [metric for metric in metric_set.metrics if batch.has_inputs(metric.required_inputs)]
    if parts := batch.split_samples(workers.count):
        part_indices = range(len(parts.sample_ranges))
        calls = (partial(_compute_part, metric_set, metrics, index) for index in part_indices)
        # Parts cannot be pickled, so only forked processes can take them.
        with workers.open_pool(parts, parts.holds_gil and workers.can_fork) as pool:
            statistics = _concatenate_fold(list(pool.map_calls(calls)))
    else:
        statistics = _compute_metrics(metric_set, metrics, batch)
    if (class_ids := batch.get_class_ids()) is not None:
        statistics = convert_class_columns(statistics, CLASS_INDEX, CLASS_ID, class_ids.take)
    samples = {SAMPLES: {SAMPLE_INDEX: np.arange(batch.sample_count)}}
    return statistics | _count_notices(batch) | {SAMPLES: samples}


def call_and_locate_error[Result](
    compute: Callable[[Sequence[int]], Result], indices: Sequence[int], names: Callable[[int], str]
) -> Result:
    """Return ``compute(indices)``. If a plugin fails, bisect to name the first failing sample."""
    try:
        return compute(indices)
    except PluginError as error:
        plugin_error = error
    while len(indices) > 1:
        for half in (indices[: len(indices) // 2], indices[len(indices) // 2 :]):
            try:
                compute(half)
            except PluginError as error:
                plugin_error, indices = error, half
                break
        else:
            break
    path, line, message = plugin_error.args
    samples = f"sample {format_truncated_list(list(map(names, indices)))}"
    raise PluginError(path, line, f"{samples}: {message}") from plugin_error.__cause__


def concatenate_batches(batches: Mapping[range, MethodStatistics]) -> MethodStatistics:
    """Concatenate statistics whose sample indices count from the start of their batch."""
    return concatenate_methods(
        renumber_method(batches[batch], np.arange(batch.start, batch.stop))
        for batch in sorted(batches, key=lambda batch: batch.start)
    )


def concatenate_methods(parts: Iterable[MethodStatistics]) -> MethodStatistics:
    """Concatenate each fold. Statistics that any part of the fold lacks are dropped."""
    parts_by_fold: dict[str, list[FoldStatistics]] = {}
    for part in parts:
        for fold, statistics in part.items():
            parts_by_fold.setdefault(fold, []).append(statistics)
    return {fold: _concatenate_fold(parts_by_fold[fold]) for fold in sorted(parts_by_fold)}


def renumber_method(statistics: MethodStatistics, new_indices: IntArray) -> MethodStatistics:
    """Apply ``renumber_samples`` to all statistics, and drop the folds that become empty."""
    folds = {fold: renumber_fold(statistics[fold], new_indices) for fold in statistics}
    return {fold: folds[fold] for fold in folds if len(get_sample_indices(folds[fold]))}


def select_method_samples(
    statistics: MethodStatistics, sample_indices: IntArray, sample_count: int
) -> MethodStatistics:
    """Keep the ascending ``sample_indices``, and renumber them from 0."""
    new_indices = np.full(sample_count, -1)
    new_indices[sample_indices] = np.arange(len(sample_indices))
    return renumber_method(statistics, new_indices)


def renumber_fold(statistics: FoldStatistics, new_indices: IntArray) -> FoldStatistics:
    return {name: renumber_samples(tables, new_indices) for name, tables in statistics.items()}


def get_sample_indices(statistics: Mapping[str, Statistics]) -> IntArray:
    return statistics[SAMPLES][SAMPLES][SAMPLE_INDEX]


def convert_class_columns(
    statistics: FoldStatistics,
    suffix: str,
    new_suffix: str,
    convert: Callable[[AnyArray], AnyArray],
) -> FoldStatistics:
    """Replace each column whose name ends in ``suffix`` by its conversion."""
    converted = {name: dict(tables) for name, tables in statistics.items()}
    for tables in converted.values():
        for table_name, table in tables.items():
            table = tables[table_name] = dict(table)
            for name in [name for name in table if name.endswith(suffix)]:
                table[name.removesuffix(suffix) + new_suffix] = convert(table.pop(name))
    return converted


def _compute_part(
    metric_set: MetricSet, metrics: Sequence[AnyMetric], part_index: int, parts: BatchParts
) -> FoldStatistics:
    statistics = _compute_metrics(metric_set, metrics, parts.build_part(part_index))
    return renumber_fold(statistics, np.array(parts.sample_ranges[part_index]))


def _compute_metrics(
    metric_set: MetricSet, metrics: Sequence[AnyMetric], batch: Batch
) -> FoldStatistics:
    diagnostics = metric_set.format.task.DIAGNOSTICS
    statistics = {diagnostics.statistics_name: diagnostics.compute_statistics(batch)}
    for metric in metrics:
        if (name := get_statistics_name(metric)) not in statistics:
            with wrap_metric_errors(metric):
                if is_plugin(metric):
                    statistics[name] = _compute_plugin_statistics(metric, batch, metric_set.dataset)
                else:
                    statistics[name] = metric.compute_statistics(batch)
    return statistics


def _compute_plugin_statistics(metric: AnyMetric, batch: Batch, dataset: DatasetInfo) -> Statistics:
    """Protect ``batch`` from modification, and validate the result."""
    copies_samples = isinstance(metric, FunctionMetric)
    statistics = metric.compute_statistics(batch if copies_samples else deepcopy(batch))
    class_ids = batch.get_class_ids()
    class_lists = [dataset.classes, *dataset.parts.values()] if class_ids is None else [class_ids]
    index_limits = {SAMPLE_INDEX: batch.sample_count, CLASS_INDEX: max(map(len, class_lists))}
    for table_name, table in statistics.items():
        if SAMPLE_INDEX not in table:
            raise ValueError(f"table {table_name!r} has no column {SAMPLE_INDEX!r}")
        for name, column in table.items():
            if column.dtype.hasobject or column.shape[:1] != table[SAMPLE_INDEX].shape:
                raise ValueError(
                    f"column {name!r} has shape {column.shape} and dtype {column.dtype}; "
                    f"expected {len(table[SAMPLE_INDEX])} rows of numbers or text"
                )
            if (limit := index_limits.get(name)) is not None and (
                column.dtype.kind not in "iu" or ((column < 0) | (column >= limit)).any()
            ):
                raise ValueError(f"{name!r} must hold integers in range({limit})")
    return statistics


def _count_notices(batch: Batch) -> FoldStatistics:
    statistics: FoldStatistics = {NOTICES: {}, GROUND_TRUTH_NOTICES: {}}
    for template, counts, is_about_ground_truth in batch.count_notices():
        if len(sample_indices := np.flatnonzero(counts)):
            tables = statistics[GROUND_TRUTH_NOTICES if is_about_ground_truth else NOTICES]
            table = {SAMPLE_INDEX: sample_indices, "count": counts[sample_indices].astype(np.int64)}
            tables[template] = table
    return statistics


def _concatenate_fold(parts: Sequence[FoldStatistics]) -> FoldStatistics:
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: concatenate_statistics(part[name] for part in parts) for name in names}
