"""Adds intervals and p-values to a dataset's records, with notices that state their method."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from ..array_types import IntArray
from ..errors import format_count
from ..results import SIGNIFICANCE, Record
from .computation import MethodStatistics
from .executors import Workers
from .planning import Plan, RunSettings
from .resampling import Resampler, UnitStatistics, adjust_by_holm

_MIN_UNITS_FOR_BOOTSTRAP = 30  # With fewer, percentile intervals are too narrow.


class Comparison:
    """The methods of one dataset. ``statistics`` and the overall ``records`` are by method."""

    def __init__(
        self,
        plan: Plan,
        statistics: Mapping[str, MethodStatistics],
        records: Mapping[str, Record],
        settings: RunSettings,
        workers: Workers,
    ) -> None:
        self._records, self._settings = records, settings
        self._unit_indices = _number_units(plan)
        self._methods = {
            name: UnitStatistics(statistics[name], plan.samples, self._unit_indices).select_scored()
            for name in records
        }
        self._resampler = Resampler(plan.metric_set, workers, settings.seed)
        self._specs = plan.metric_set.list_headlines(plan.metric_set.metrics)
        self._has_image_samples = plan.reader.dataset.has_image_samples

    def add_to_records(self) -> Iterator[str]:
        """Fill in the records, and yield the notices."""
        if self._settings.intervals:
            yield from map(self._add_intervals, self._methods)
        if self._settings.compare_to is not None:
            yield from self._add_p_values(self._settings.compare_to)

    def _add_intervals(self, name: str) -> str:
        method, record, settings = self._methods[name], self._records[name], self._settings
        values = {spec: record.values.get(spec.key) for spec in self._specs}
        estimates = {spec: value for spec, value in values.items() if value is not None}
        if (unit_count := len(set(method.unit_indices.tolist()))) < 2:
            return "no intervals: they require at least 2 resampling units"
        if self._has_image_samples and unit_count >= _MIN_UNITS_FOR_BOOTSTRAP:
            record.intervals = self._resampler.compute_bootstrap_intervals(
                method, estimates, int(self._unit_indices.max()) + 1, settings.resamples
            )
            source = (
                f"{settings.resamples} bootstrap draws of {unit_count} units, seed {settings.seed}"
            )
        else:
            record.intervals = self._resampler.compute_jackknife_intervals(method, estimates)
            source = f"a jackknife of {unit_count} units, with Student's t"
        return f"95% intervals from {source}; they show test-set noise, not that of training"

    def _add_p_values(self, reference: str) -> Iterator[str]:
        others = {name: method for name, method in self._methods.items() if name != reference}
        if reference not in self._methods or not others:
            yield f"nothing is compared: that requires scores of {reference} and of another method"
            return
        # Enough draws for the smallest p-value to remain significant after the correction.
        min_draw_count = round(2 * len(others) * len(self._specs) / SIGNIFICANCE)
        draw_count = max(self._settings.resamples, min_draw_count)
        tests = {
            name: self._resampler.run_permutation_test(method, self._methods[reference], draw_count)
            for name, method in others.items()
        }
        p_values = {(name, key): p for name in tests for key, p in tests[name].p_values.items()}
        adjusted = dict(zip(p_values, adjust_by_holm(list(p_values.values())), strict=True))
        for name, test in tests.items():
            self._records[name].compared_to = reference
            self._records[name].p_values = {key: adjusted[name, key] for key in test.p_values}
        _, unit_count, min_p_value = min(tests.values(), key=lambda test: test.min_p_value)
        units = format_count(unit_count, "unit")
        yield (
            f"* marks a difference from {reference} with p < {SIGNIFICANCE}, by a paired "
            f"permutation test on {units} (seed {self._settings.seed}), with Holm's correction "
            f"over {format_count(len(p_values), 'test')}"
        )
        if (min_adjusted := min(min_p_value * max(len(p_values), 1), 1)) >= SIGNIFICANCE:
            hint = "; compare fewer methods or metrics" if min_p_value < SIGNIFICANCE else ""
            yield (
                f"too few samples for any difference to be significant: with {units}, "
                f"no p can be under {min_adjusted:.3g}{hint}"
            )


def _number_units(plan: Plan) -> IntArray:
    """Return each sample's resampling unit, numbered in order of first appearance."""
    index_by_unit: dict[object, int] = {}
    unit_indices = []
    for sample in plan.samples:
        unit: object = sample.resampling_unit or sample.name
        if plan.unit_pattern and (match := re.search(plan.unit_pattern, sample.name)):
            unit = match.groups() or (match[0],)
        unit_indices.append(index_by_unit.setdefault(unit, len(index_by_unit)))
    return np.array(unit_indices)
