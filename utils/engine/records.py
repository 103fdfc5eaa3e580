"""Turns one method's scores into records and per-sample values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..array_types import AnyArray, BoolArray, FloatArray
from ..datasets import NO_FOLD
from ..interfaces import Findings
from ..results import ALL, DEVIATION, FOLD_PREFIX, OutputSpecs, Record
from ..scores import ScoreArrays, Values, compute_macro_average, reduce_curves, stack_values
from ..statistics import (
    CLASS_INDEX,
    IS_UNANNOTATED,
    SAMPLE_INDEX,
    Statistics,
    Table,
    compute_defined_mean,
    take_rows,
)
from .aggregation import Aggregator, MetricScores, Partition
from .computation import get_statistics_name
from .executors import Workers
from .selection import AnyMetric, wrap_metric_errors

type _SampleScores = dict[tuple[str, str, str], Table]
"""By metric, fold and group."""


class MethodSummary(NamedTuple):
    """All that is recorded of one method on one dataset."""

    records: list[Record]  # Without the method; their dataset is empty, or the name of a part.
    sample_names: list[str]
    sample_values: dict[str, FloatArray]  # By headline key.
    findings: Findings


def summarize_method(aggregator: Aggregator, workers: Workers) -> MethodSummary:
    with workers.open_threads() as executor:
        # The scores need more memory, and only this thread can reuse what reading has freed.
        pending_sample_scores = executor.submit(_compute_sample_scores, aggregator)
        scores = aggregator.compute_scores()
        sample_scores = pending_sample_scores.result()
    return MethodSummary(
        _build_records(aggregator, scores, sample_scores),
        [sample.name for sample in aggregator.dataset.samples],
        _collect_sample_values(aggregator, sample_scores),
        aggregator.compute_findings(scores),
    )


class _RecordTable:
    """The records of one dataset part and fold, by class and then by sequence."""

    def __init__(self, part: str, fold_label: str) -> None:
        self._part, self._fold_label = part, fold_label
        self._records: dict[str, dict[str, Record]] = {ALL: {}}

    def list_records(self) -> list[Record]:
        return [*sequences.values() for sequences in self._records.values()]

    def add_scores(
        self, scores: ScoreArrays, outputs: OutputSpecs, class_names: Sequence[str], sequence: str
    ) -> None:
        self.add_rows(scores.overall, outputs, [ALL], [sequence])
        by_class = {key: array[0] for key, array in scores.by_class.items()}
        sequences = [sequence] * len(class_names)
        self.add_rows(by_class, outputs, class_names, sequences, scores.class_masks)
        for name, values in scores.class_groups.items():
            self.add_rows(values, outputs, [name], [sequence])

    def add_rows(
        self,
        arrays: Values,
        outputs: OutputSpecs,
        class_names: Sequence[str],
        sequences: Sequence[str],
        masks: Mapping[str, BoolArray] = frozendict(),
    ) -> None:
        """Add row i of ``arrays`` to the record of ``class_names[i]`` and ``sequences[i]``."""
        values = reduce_curves(arrays, outputs.values)
        count_keys = {spec.key for spec in outputs.values if spec.scale == "count"}
        curves = [spec for spec in outputs.curves if np.ndim(arrays.get(spec.key, 0)) == 2]
        if not values and not curves:
            return
        # A class without a name gets a record that is discarded.
        records = list(map(self._get_record, class_names, sequences, strict=True))
        for key, array in values.items():
            for record, value in zip(records, _to_list(array, key in count_keys), strict=True):
                record.values[key] = value
        for spec in curves:
            rows = np.arange(len(records))
            if spec.omit_undefined:
                rows = rows[~np.isnan(arrays[spec.key]).all(axis=1)]
            for row, points in zip(rows.tolist(), _to_list(arrays[spec.key][rows]), strict=True):
                records[row].curves[spec.key] = points
        for key, mask in masks.items():
            for row in np.flatnonzero(~mask).tolist():
                records[row].values.pop(key, None)

    def _get_record(self, class_name: str, sequence: str) -> Record:
        sequences = self._records.setdefault(class_name, {}) if class_name else {}
        if sequence not in sequences:
            label = sequence
            if self._fold_label:
                label = self._fold_label if sequence == ALL else f"{self._fold_label}/{sequence}"
            sequences[sequence] = Record(dataset=self._part, class_name=class_name, sequence=label)
        return sequences[sequence]


class _RecordTables(dict[tuple[str, str], _RecordTable]):
    """By part and fold label."""

    def __missing__(self, key: tuple[str, str]) -> _RecordTable:
        return self.setdefault(key, _RecordTable(*key))


def _build_records(
    aggregator: Aggregator, scores: Mapping[str, MetricScores], sample_scores: _SampleScores
) -> list[Record]:
    dataset, tables = aggregator.dataset, _RecordTables()
    ranks = {name: rank for rank, name in enumerate(dataset.metric_order)}
    for metric in sorted(aggregator.metrics, key=lambda metric: ranks.get(metric.name, len(ranks))):
        outputs = aggregator.metric_set.outputs[metric.name]
        combined, by_fold = scores[metric.name]
        with wrap_metric_errors(metric):
            if list(by_fold) != [NO_FOLD]:
                folds = [groups[ALL] for groups in by_fold.values()]
                count_keys = aggregator.metric_set.get_count_keys(metric)
                deviation = _compute_deviation(folds, outputs, count_keys)
                tables["", ""].add_scores(combined, outputs, dataset.classes.names, ALL)
                tables["", DEVIATION].add_scores(deviation, outputs, dataset.classes.names, ALL)
            for fold, groups in by_fold.items():
                label = "" if fold == NO_FOLD else FOLD_PREFIX + fold
                if ALL not in (partition.group for partition in aggregator.partitions[fold]):
                    tables["", label].add_scores(groups[ALL], outputs, dataset.classes.names, ALL)
                for partition in aggregator.partitions[fold]:
                    group, class_names = partition.group, partition.dataset.classes.names
                    part, sequence = (group, ALL) if group in dataset.parts else ("", group)
                    table = tables[part, label]
                    table.add_scores(groups[group], outputs, class_names, sequence)
                    if rows := sample_scores.get((metric.name, fold, group)):
                        _add_sample_records(table, rows, outputs, partition)
                    if dataset.sample_records == "by_class":
                        _add_sample_class_records(table, metric, outputs, partition)
    part_order = [*dataset.parts, ""]
    parts_first = sorted(tables, key=lambda key: part_order.index(key[0]))
    return [*tables[key].list_records() for key in parts_first]


def _add_sample_records(
    table: _RecordTable, rows: Table, outputs: OutputSpecs, partition: Partition
) -> None:
    if partition.dataset.sample_records == "overall":
        names = [sample.name for sample in partition.dataset.samples]
        table.add_rows(rows, outputs, [ALL] * len(names), names)


def _add_sample_class_records(
    table: _RecordTable, metric: AnyMetric, outputs: OutputSpecs, partition: Partition
) -> None:
    dataset = partition.dataset
    rows = metric.compute_sample_class_scores(_get_sample_statistics(metric, partition), dataset)
    if not rows:
        return
    names = [dataset.samples[index].name for index in rows[SAMPLE_INDEX].tolist()]
    class_indices = rows[CLASS_INDEX].tolist()
    table.add_rows(rows, outputs, [dataset.classes.names[index] for index in class_indices], names)
    if len(averaged_indices := dataset.classes.get_overall_group().class_indices) == 1:
        class_names = [ALL if index in averaged_indices else "" for index in class_indices]
        table.add_rows(rows, outputs, class_names, names)


def _compute_sample_scores(aggregator: Aggregator) -> _SampleScores:
    sample_scores = {}
    has_records = aggregator.dataset.sample_records == "overall"
    for metric in aggregator.metrics:
        if has_records or aggregator.metric_set.list_headlines([metric]):
            with wrap_metric_errors(metric):
                for fold, partitions in aggregator.partitions.items():
                    for partition in partitions:
                        statistics = _get_sample_statistics(metric, partition)
                        rows = metric.compute_sample_scores(statistics, partition.dataset)
                        sample_scores[metric.name, fold, partition.group] = rows
    return sample_scores


def _collect_sample_values(
    aggregator: Aggregator, sample_scores: _SampleScores
) -> dict[str, FloatArray]:
    """Return each sample's headline values, macro-averaged over the folds that score it."""
    sample_values: dict[str, FloatArray] = {}
    shape = len(aggregator.partitions), len(aggregator.dataset.samples)
    for metric in aggregator.metrics:
        specs = aggregator.metric_set.list_headlines([metric])
        by_fold = {spec.key: np.full(shape, np.nan) for spec in specs}
        for fold_index, (fold, partitions) in enumerate(aggregator.partitions.items()):
            for partition in partitions:
                rows = sample_scores.get((metric.name, fold, partition.group), {})
                with wrap_metric_errors(metric):
                    for key, values in reduce_curves(rows, specs).items():
                        by_fold[key][fold_index, partition.sample_indices] = values
        count_keys = aggregator.metric_set.get_count_keys(metric) if shape[0] > 1 else ()
        sample_values |= compute_macro_average(by_fold, 0, count_keys)
    return sample_values


def _get_sample_statistics(metric: AnyMetric, partition: Partition) -> Statistics:
    return {
        name: take_rows(table, ~table[IS_UNANNOTATED]) if IS_UNANNOTATED in table else table
        for name, table in partition.statistics[get_statistics_name(metric)].items()
    }


def _compute_deviation(
    folds: Sequence[ScoreArrays], outputs: OutputSpecs, count_keys: Collection[str]
) -> ScoreArrays:
    """Return the population standard deviation over folds of every key that is not a count."""

    def compute_deviations(parts: Iterable[Values], axis_count: int) -> Values:
        reduced = [{**part, **reduce_curves(part, outputs.values, axis_count)} for part in parts]
        return {
            key: np.sqrt(compute_defined_mean((array - compute_defined_mean(array, 0)) ** 2, 0))
            for key, array in stack_values(reduced).items()
            if key not in count_keys
        }

    return ScoreArrays(
        compute_deviations((fold.overall for fold in folds), 1),
        compute_deviations((fold.by_class for fold in folds), 2),
    )


def _to_list(array: AnyArray, is_count: bool = False) -> list[Any]:
    """Convert to JSON values: None where undefined, and integers for integer counts."""
    array = array.astype(np.float64, copy=False)
    is_undefined = ~np.isfinite(array)
    if not is_count and not is_undefined.any():
        return list(array.tolist())
    converted = array.astype(object)
    if is_count:
        is_integer = ~is_undefined & (array == np.floor(array))
        converted[is_integer] = array[is_integer].astype(np.int64)
    converted[is_undefined] = None
    return list(converted.tolist())
