"""Scores one method's statistics: each group of each fold, and their macro averages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from ..array_types import AnyArray, FloatArray, IntArray
from ..datasets import NO_FOLD, Classes, DatasetInfo, PredictionFiles, Sample
from ..errors import format_count, format_truncated_list
from ..interfaces import Findings, MethodScores
from ..plugins import is_plugin
from ..results import ALL, OutputSpecs
from ..scores import ScoreArrays, Values, compute_macro_average, reduce_curves, stack_values
from ..statistics import CLASS_INDEX, SAMPLE_INDEX, concatenate_statistics, split_samples
from . import computation
from .computation import FoldStatistics, MethodStatistics, get_sample_indices, get_statistics_name
from .selection import AnyMetric, MetricSet, wrap_metric_errors


class Partition(NamedTuple):
    """The samples of one group in one fold, renumbered from 0."""

    group: str  # ALL in a dataset without groups.
    sample_indices: IntArray  # Of ``dataset.samples`` among all scored samples.
    dataset: DatasetInfo
    statistics: FoldStatistics


class MetricScores(NamedTuple):
    combined: ScoreArrays  # Over all groups and folds.
    by_fold: dict[str, dict[str, ScoreArrays]]  # By fold name, then group name or ALL.


class Aggregator:
    """One method's statistics, prepared to be scored under any weights.

    Attributes:
        dataset: The scored samples, and the method's classes.
        metrics: Those whose inputs every scored sample has.
        partitions: By fold name.
    """

    def __init__(
        self,
        metric_set: MetricSet,
        statistics: MethodStatistics,
        samples: Sequence[Sample],
        files: PredictionFiles | None = None,
    ) -> None:
        self.metric_set, self._files = metric_set, files
        scored_indices = find_scored_indices(statistics, len(samples))
        if len(scored_indices) < len(samples):
            statistics = computation.select_method_samples(statistics, scored_indices, len(samples))
            samples = [samples[index] for index in scored_indices.tolist()]
        self._statistics, classes = _resolve_classes(statistics, metric_set.dataset.classes, files)
        self.dataset = replace(metric_set.dataset, samples=samples, classes=classes)
        self.metrics = [
            metric
            for metric in metric_set.metrics
            if all(get_statistics_name(metric) in fold for fold in statistics.values())
        ]
        self.partitions = {
            name: _split_groups(fold, self.dataset) for name, fold in self._statistics.items()
        }

    def compute_scores(self) -> dict[str, MetricScores]:
        """Score every sample once. The result is keyed by metric name."""
        sample_weights = np.ones((1, len(self.dataset.samples)))
        return {metric.name: self._score_metric(metric, sample_weights) for metric in self.metrics}

    def compute_headline_values(self, sample_weights: FloatArray) -> dict[str, FloatArray]:
        """Return the overall value of each headline key for each row of ``sample_weights``."""
        values: dict[str, FloatArray] = {}
        for metric in self.metrics:
            if specs := self.metric_set.list_headlines([metric]):
                keys = frozenset(spec.key for spec in specs)
                scores = self._score_metric(metric, sample_weights, keys)
                values |= reduce_curves(scores.combined.overall, specs)
        return values

    def compute_findings(self, scores: Mapping[str, MetricScores]) -> Findings:
        """Run the task's diagnostics, and add the notices of readers and metrics."""
        combined = {name: metric_scores.combined for name, metric_scores in scores.items()}
        method = MethodScores(self.dataset, self._statistics, combined, self._files)
        findings = self.metric_set.format.task.DIAGNOSTICS.compute_findings(method)
        findings.notices += self._format_notices(computation.NOTICES)
        findings.ground_truth_notices += self._format_notices(computation.GROUND_TRUTH_NOTICES)
        folds = [*metric_scores.by_fold.values() for metric_scores in scores.values()]
        for group, group_scores in [*fold.items() for fold in folds]:
            prefix = "" if group == ALL else f"{group}: "
            findings.notices += [prefix + text for text in group_scores.notices]
            findings.ground_truth_notices += [
                prefix + text for text in group_scores.ground_truth_notices
            ]
        return findings

    def _score_metric(
        self,
        metric: AnyMetric,
        sample_weights: FloatArray,
        resampled_keys: frozenset[str] | None = None,
    ) -> MetricScores:
        count_keys, by_fold = self.metric_set.get_count_keys(metric), {}
        with wrap_metric_errors(metric):
            for fold, partitions in self.partitions.items():
                groups = {
                    part.group: self._score_partition(metric, part, sample_weights, resampled_keys)
                    for part in partitions
                }
                if ALL not in groups:
                    dataset = replace(self.dataset, resampled_keys=resampled_keys)
                    groups = self.metric_set.format.reader_type.combine_groups(
                        groups, dataset, count_keys
                    )
                by_fold[fold] = groups
        if list(by_fold) == [NO_FOLD]:
            return MetricScores(by_fold[NO_FOLD][ALL], by_fold)
        folds = [groups[ALL] for groups in by_fold.values()]
        combined = ScoreArrays(
            compute_macro_average(stack_values([fold.overall for fold in folds]), 0, count_keys),
            compute_macro_average(stack_values([fold.by_class for fold in folds]), 0, count_keys),
        )
        return MetricScores(combined, by_fold)

    def _score_partition(
        self,
        metric: AnyMetric,
        partition: Partition,
        sample_weights: FloatArray,
        resampled_keys: frozenset[str] | None,
    ) -> ScoreArrays:
        if len(partition.sample_indices) < sample_weights.shape[1]:
            sample_weights = sample_weights[:, partition.sample_indices]
        statistics = partition.statistics[get_statistics_name(metric)]
        dataset = replace(partition.dataset, resampled_keys=resampled_keys)
        scores = metric.compute_scores(statistics, dataset, sample_weights)
        if is_plugin(metric):
            _check_scores(
                scores, self.metric_set.outputs[metric.name], dataset, len(sample_weights)
            )
        if resampled_keys is None:
            return scores
        is_present = sample_weights.any(axis=1)
        return ScoreArrays(_mask_draws(scores.overall, is_present))

    def _format_notices(self, statistics_name: str) -> Iterator[str]:
        samples = self.dataset.samples
        tables = concatenate_statistics(fold[statistics_name] for fold in self._statistics.values())
        for template, table in tables.items():
            if count := int(table["count"].sum()):
                names = [samples[index].name for index in sorted({*table[SAMPLE_INDEX].tolist()})]
                yield _format_notice(template, count, names, len(samples))


def find_scored_indices(statistics: MethodStatistics, sample_count: int) -> IntArray:
    """Return the samples that at least one fold scores."""
    is_scored = np.zeros(sample_count, bool)
    for fold in statistics.values():
        is_scored[get_sample_indices(fold)] = True
    return np.flatnonzero(is_scored)


def _resolve_classes(
    statistics: MethodStatistics, classes: Classes, files: PredictionFiles | None
) -> tuple[MethodStatistics, Classes]:
    """Number open classes by their sorted ids, and blank the names of skipped classes."""
    tables = [*tables.values() for fold in statistics.values() for tables in fold.values()]
    columns = [
        table[name] for table in tables for name in table if name.endswith(computation.CLASS_ID)
    ]
    names = classes.names
    if columns:
        all_ids = np.concatenate([column for column in columns if len(column)] or columns)
        ids, _ = np.unique(all_ids, return_counts=True)  # Without counts it imports numpy.ma.
        names = [classes.names_by_id.get(class_id, str(class_id)) for class_id in ids.tolist()]
        statistics = {
            name: computation.convert_class_columns(
                fold, computation.CLASS_ID, CLASS_INDEX, ids.searchsorted
            )
            for name, fold in statistics.items()
        }
    if files and files.skipped_classes:
        names = ["" if index in files.skipped_classes else name for index, name in enumerate(names)]
    return statistics, replace(classes, names=names)


def _split_groups(statistics: FoldStatistics, dataset: DatasetInfo) -> list[Partition]:
    indices_by_group: dict[str, list[int]] = {}
    for index in get_sample_indices(statistics).tolist():
        indices_by_group.setdefault(dataset.samples[index].group or ALL, []).append(index)
    if len(indices_by_group.get(ALL, ())) == len(dataset.samples):
        return [Partition(ALL, np.arange(len(dataset.samples)), dataset, statistics)]
    groups = {name: np.array(indices) for name, indices in indices_by_group.items()}
    parts = {
        name: split_samples(tables, list(groups.values()), len(dataset.samples))
        for name, tables in statistics.items()
    }
    partitions = []
    for group_index, (group, sample_indices) in enumerate(groups.items()):
        samples = [dataset.samples[index] for index in sample_indices.tolist()]
        if group in dataset.parts:
            samples = [s._replace(name=s.name.removeprefix(f"{group}/")) for s in samples]
        classes = dataset.parts.get(group, dataset.classes)
        group_dataset = replace(dataset, samples=samples, classes=classes)
        group_statistics = {name: parts[name][group_index] for name in parts}
        partitions.append(Partition(group, sample_indices, group_dataset, group_statistics))
    return partitions


def _mask_draws(values: Values, is_present: AnyArray) -> Values:
    if is_present.all():
        return values
    return {key: np.where(is_present, array.T, np.nan).T for key, array in values.items()}


def _check_scores(
    scores: ScoreArrays, outputs: OutputSpecs, dataset: DatasetInfo, draw_count: int
) -> None:
    if not isinstance(scores.overall, Mapping):
        raise ValueError(f"returned {scores.overall!r:.40}, expected a dict of arrays by key")
    is_curve = {spec.curve or spec.key: bool(spec.curve) for spec in outputs.values}
    is_curve |= {spec.key: True for spec in outputs.curves}
    for key in is_curve:
        if key in scores.overall:
            shape = np.shape(scores.overall[key])
            if shape[:1] != (draw_count,) or len(shape) != 1 + is_curve[key]:
                expected = f"({draw_count}, point_count)" if is_curve[key] else (draw_count,)
                raise ValueError(f"{key!r} has shape {shape}, expected {expected}, a row per draw")
        elif key not in scores.by_class and dataset.resampled_keys is None:
            raise ValueError(f"the declared key {key!r} is not among the computed ones")
    for spec in outputs.values if dataset.resampled_keys is None else ():
        for value in reduce_curves(scores.overall, [spec]).get(spec.key, ()):
            if abs(spec.clip_value(value) - value) > 1e-9:
                raise ValueError(
                    f"{spec.key!r} is {value:g}, outside its value_range {spec.value_range}"
                )


def _format_notice(template: str, count: int, sample_names: Sequence[str], total: int) -> str:
    """Fill in the fields of ``NoticeCounts.template``. Other braces are users' text."""
    fields = {"count": count, "total": total, "samples": format_truncated_list(sample_names)}
    return re.sub(
        r"\{(count|total|samples)\}|\{count:([^{}]+)\}",
        lambda field: str(fields[field[1]]) if field[1] else format_count(count, field[2]),
        template,
    )
