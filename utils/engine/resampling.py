"""Confidence intervals and paired tests, by scoring the whole dataset under other sample weights.

A unit is what is resampled as a whole: an image, a sequence, or samples that belong together.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from ..array_types import FloatArray, IntArray
from ..datasets import Sample
from ..results import SIGNIFICANCE, Value, ValueSpec
from ..statistics import concatenate_tables
from .aggregation import Aggregator, find_scored_indices
from .computation import MethodStatistics, concatenate_batches, select_method_samples
from .executors import Workers
from .selection import MetricSet

type _WeightGenerator = Callable[[range], FloatArray]
"""Returns the weights of the draws with these indices, of shape (draw_count, unit_count)."""
type _Intervals = dict[str, tuple[Value, Value]]

_MAX_WEIGHTS_PER_BLOCK, _MAX_DRAWS_PER_BLOCK = 4_000_000, 500
_MIN_WEIGHTS_FOR_PROCESSES = 500_000
_MAX_JACKKNIFE_GROUPS = 1000
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class UnitStatistics:
    """One method's statistics, with the resampling unit of each sample."""

    statistics: MethodStatistics
    samples: Sequence[Sample]
    unit_indices: IntArray

    def select_samples(self, indices: IntArray) -> UnitStatistics:
        return UnitStatistics(
            select_method_samples(self.statistics, indices, len(self.samples)),
            [self.samples[index] for index in indices.tolist()],
            self.unit_indices[indices],
        )

    def select_scored(self) -> UnitStatistics:
        return self.select_samples(find_scored_indices(self.statistics, len(self.samples)))


class PermutationTest(NamedTuple):
    p_values: dict[str, float]
    unit_count: int
    min_p_value: float
    """The smallest p-value that this number of units, or of draws, can give."""


@dataclass(frozen=True)
class Resampler:
    metric_set: MetricSet
    workers: Workers
    seed: int

    def compute_bootstrap_intervals(
        self,
        method: UnitStatistics,
        estimates: Mapping[ValueSpec, float],
        unit_count: int,
        draw_count: int,
    ) -> _Intervals:
        """Return bias-corrected percentile intervals. All methods get the same draws of the
        dataset's ``unit_count`` units."""
        generate_weights = partial(_generate_bootstrap_weights, self.seed, unit_count)
        values = self._score_draws(method, generate_weights, draw_count)
        intervals: _Intervals = {spec.key: (None, None) for spec in estimates}
        for spec, estimate in estimates.items():
            if (defined := values[spec.key][np.isfinite(values[spec.key])]).size:
                # AP and max-F are biased upwards on a small test set, and their draws twice so.
                shift = 2 * (defined.mean() - estimate)
                low, high = np.quantile(defined - shift, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
                intervals[spec.key] = spec.clip_interval(estimate, float(low), float(high))
        return intervals

    def compute_jackknife_intervals(
        self, method: UnitStatistics, estimates: Mapping[ValueSpec, float]
    ) -> _Intervals:
        """Leave out each unit in turn, and apply Student's t around the estimates."""
        units, unit_indices = np.unique(method.unit_indices, return_inverse=True)
        group_count = min(len(units), _MAX_JACKKNIFE_GROUPS)
        groups = (
            np.random.default_rng(self.seed).permutation(len(units))[unit_indices] % group_count
        )
        generate_weights = partial(_generate_jackknife_weights, group_count)
        values = self._score_draws(
            replace(method, unit_indices=groups), generate_weights, group_count
        )
        t_quantile = stdtrit(group_count - 1, 1 - SIGNIFICANCE / 2)
        intervals: _Intervals = {}
        for spec, estimate in estimates.items():
            # A count is a sum, so it is scaled back up to the whole dataset.
            factor = group_count / (group_count - 1) if spec.scale == "count" else 1
            deviation = (values[spec.key] * factor).std()
            half_width = float(t_quantile * deviation * math.sqrt(group_count - 1))
            interval = spec.clip_interval(estimate, estimate - half_width, estimate + half_width)
            intervals[spec.key] = interval if math.isfinite(half_width) else (None, None)
        return intervals

    def run_permutation_test(
        self, first: UnitStatistics, second: UnitStatistics, draw_count: int
    ) -> PermutationTest:
        """Swap the two methods' results on subsets of the units that both have. Two-sided."""
        first, second = _select_common_samples(first, second), _select_common_samples(second, first)
        units, unit_indices = np.unique(first.unit_indices, return_inverse=True)
        unit_count, sample_count = len(units), len(first.samples)
        if not unit_count:
            return PermutationTest({}, 0, 1.0)
        # Swapping every unit only flips the sign, so an exact test never swaps the last one.
        if unit_count <= 20 and 2 ** (unit_count - 1) <= max(draw_count, 2048):
            generate_swaps = partial(_enumerate_swaps, unit_count)
            draw_count = 2 ** (unit_count - 1)
        else:
            generate_swaps = partial(_generate_random_swaps, self.seed, unit_count)
            draw_count += 1
        ranges = range(sample_count), range(sample_count, 2 * sample_count)
        both = UnitStatistics(
            concatenate_batches({ranges[0]: first.statistics, ranges[1]: second.statistics}),
            [*first.samples, *second.samples],
            np.concatenate([unit_indices, unit_indices + unit_count]),
        )
        first_values, second_values = (
            self._score_draws(both, partial(_mix_methods, generate_swaps, is_second), draw_count)
            for is_second in (False, True)
        )
        p_values = {}
        for key in first_values:
            differences = abs(first_values[key] - second_values[key])
            if np.isfinite(observed := differences[0]):  # Draw 0 swaps nothing.
                is_as_extreme = differences[np.isfinite(differences)] >= observed - _TIE_TOLERANCE
                p_values[key] = float(is_as_extreme.mean())
        return PermutationTest(p_values, unit_count, 1 / draw_count)

    def _score_draws(
        self, method: UnitStatistics, generate_weights: _WeightGenerator, draw_count: int
    ) -> dict[str, FloatArray]:
        sample_count = len(method.samples)
        block_size = min(max(_MAX_WEIGHTS_PER_BLOCK // sample_count, 1), _MAX_DRAWS_PER_BLOCK)
        draws = range(draw_count)
        blocks = [draws[start : start + block_size] for start in draws[::block_size]]
        use_processes = len(blocks) > 1 and draw_count * sample_count >= _MIN_WEIGHTS_FOR_PROCESSES
        aggregator = Aggregator(self.metric_set, method.statistics, method.samples)
        calls = (partial(_score_block, generate_weights, method.unit_indices, b) for b in blocks)
        with self.workers.open_pool(aggregator, use_processes) as pool:
            return concatenate_tables(list(pool.map_calls(calls)))


def adjust_by_holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's step-down method (Scand. J. Statist., 1979).

    >>> adjust_by_holm([0.04, 0.01, 0.5])
    [0.08, 0.03, 0.5]
    """
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p_value), 1.0) for p_value in adjusted]


def _select_common_samples(method: UnitStatistics, other: UnitStatistics) -> UnitStatistics:
    names = {sample.name for sample in other.samples}
    return method.select_samples(np.flatnonzero([s.name in names for s in method.samples]))


def _score_block(
    generate_weights: _WeightGenerator, unit_indices: IntArray, draws: range, aggregator: Aggregator
) -> dict[str, FloatArray]:
    sample_weights = generate_weights(draws).take(unit_indices, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # A draw may miss a class or a method.
        return aggregator.compute_headline_values(sample_weights)


def _generate_bootstrap_weights(seed: int, unit_count: int, draws: range) -> FloatArray:
    generators = (np.random.default_rng([seed, draw]) for draw in draws)
    samples = (generator.integers(unit_count, size=unit_count) for generator in generators)
    return np.array([np.bincount(units, minlength=unit_count) for units in samples], np.float64)


def _generate_jackknife_weights(unit_count: int, draws: range) -> FloatArray:
    return np.array(np.arange(unit_count) != np.array(draws)[:, None], np.float64)


def _enumerate_swaps(unit_count: int, draws: range) -> FloatArray:
    """Bit i of a draw's index says whether unit i is swapped."""
    return np.array(np.array(draws)[:, None] >> np.arange(unit_count) & 1, np.float64)


def _generate_random_swaps(seed: int, unit_count: int, draws: range) -> FloatArray:
    swaps = [np.random.default_rng([seed, draw]).integers(2, size=unit_count) for draw in draws]
    return np.where(np.array(draws)[:, None] > 0, swaps, 0.0)


def _mix_methods(generate_swaps: _WeightGenerator, is_second: bool, draws: range) -> FloatArray:
    """Return the weights of both methods' units that form one of the two permuted methods."""
    swaps = generate_swaps(draws)
    return np.hstack([swaps, 1 - swaps] if is_second else [1 - swaps, swaps])
