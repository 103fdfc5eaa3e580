"""The results of a run, as ``--record-json`` stores them. All outputs derive from them."""

import math
from collections.abc import Iterable
from copy import replace
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

from .errors import InputError

FORMAT_VERSION = 1
ALL = "all"
"""The class or sequence that stands for their combination."""
FOLD_PREFIX = "fold:"
"""Starts the sequence of a record of one fold."""
DEVIATION = "folds:std"
"""The sequence of a record that holds standard deviations over folds."""
SIGNIFICANCE = 0.05
"""Intervals cover 95%, and a p-value under this is marked."""

type Value = int | float | None


class ValueSpec(Struct, frozen=True):
    """Declares one key of ``Record.values``.

    Attributes:
        key: The name in records and tables.
        metric: The metric that computes it, which the engine fills in.
        better: The direction for ranks and the regression gate.
        scale: How tables show it. A percentage is stored as a fraction. A count is summed, not
            averaged, over classes, groups and folds.
        headline: Whether the console shows it, and intervals and tests cover it.
        value_range: The lowest and highest possible value, which bound its interval. None is
            unbounded.
        curve: The key of a curve that determines the value, after all averaging.
        reduction: Whether the value is that curve's mean or its maximum.
    """

    key: str
    metric: str = field(default="", name="family")
    better: Literal["higher", "lower"] = "higher"
    scale: Literal["plain", "percent", "count"] = "plain"
    headline: bool = False
    value_range: tuple[float | None, float | None] = (None, None)
    curve: str = ""
    reduction: Literal["mean", "max"] = "mean"

    def round_value(self, value: float, decimals: int) -> float:
        """Scale ``value`` for a table, and round it."""
        if self.scale == "count" and value == int(value):
            return int(value)
        scaled = value * 100 if self.scale == "percent" else value
        # Equals np.round, which differs from round(scaled, decimals), without its call overhead.
        return round(scaled * 10.0**decimals) / 10.0**decimals if abs(scaled) < 1e15 else scaled

    def format_value(self, value: float, decimals: int) -> str:
        number = self.round_value(value, decimals)
        return str(number) if isinstance(number, int) else f"{number:.{decimals}f}"

    def compute_gain(self, value: float, other: float) -> float:
        """Return the difference, positive if ``value`` is better than ``other``."""
        return value - other if self.better == "higher" else other - value

    def clip_value(self, value: float) -> float:
        low, high = self.value_range
        value = value if low is None else max(value, float(low))
        return value if high is None else min(value, float(high))

    def clip_interval(self, estimate: float, low: float, high: float) -> tuple[float, float]:
        """Clip the bounds to ``value_range``, and widen them to contain ``estimate``."""
        return min(self.clip_value(low), estimate), max(self.clip_value(high), estimate)

    def find_best_three(self, values: Iterable[Value], decimals: int) -> list[float]:
        """Return the three best distinct rounded values, best first."""
        rounded = {self.round_value(value, decimals) for value in values if value is not None}
        return sorted(rounded, reverse=self.better == "higher")[:3]


def declare_percent(key: str, **fields: Any) -> ValueSpec:
    """Declare a fraction from 0 to 1 that tables show in percent."""
    fields.setdefault("value_range", (0, 1))
    return ValueSpec(key, scale="percent", **fields)


def declare_count(key: str, **fields: Any) -> ValueSpec:
    return ValueSpec(key, scale="count", value_range=(0, None), **fields)


class CurveSpec(Struct, frozen=True):
    """Declares one key of ``Record.curves``.

    Attributes:
        key: The name in records and plots.
        metric: The metric that computes it, which the engine fills in.
        y_label: May hold Matplotlib's mathtext.
        x_label: Likewise.
        x: The first and last x of evenly spaced points.
        x_points: The x of each point, if they are not evenly spaced.
        omit_undefined: Whether a record omits the curve if all its points are NaN.
    """

    key: str
    metric: str = field(default="", name="family")
    y_label: str = ""
    x_label: str = ""
    x: tuple[float, float] = (0.0, 1.0)
    x_points: tuple[float, ...] = ()
    omit_undefined: bool = False

    def get_x_values(self, point_count: int) -> list[float]:
        return list(self.x_points or np.linspace(*self.x, point_count).tolist())


class OutputSpecs(Struct, frozen=True):
    values: list[ValueSpec] = []
    curves: list[CurveSpec] = []

    def list_specs(self) -> list[ValueSpec | CurveSpec]:
        return [*self.values, *self.curves]


class Record(Struct, kw_only=True, gc=False):
    """The unrounded scores of one dataset, method, class and sequence."""

    dataset: str = ""
    method: str = ""
    class_name: str = field(default=ALL, name="class")
    sequence: str = ALL
    values: dict[str, Value] = {}
    curves: dict[str, list[float | None]] = {}
    intervals: dict[str, tuple[Value, Value]] | UnsetType = UNSET
    p_values: dict[str, Value] | UnsetType = UNSET
    compared_to: str | UnsetType = UNSET


class CurvePoints(Struct, frozen=True):
    x: list[float]
    y: list[float | None]


class PublishedScores(Struct, kw_only=True):
    """Scores from a paper. Tables and plots show them beside computed ones, marked as quoted."""

    values: dict[str, float] = {}
    curves: dict[str, CurvePoints] = {}


class DatasetResult(Struct, kw_only=True):
    """How a dataset was scored."""

    task: str = ""
    variant: str = ""
    metric_names: list[str] = field(default_factory=list, name="families")
    options: dict[str, Any] = {}
    ground_truth_digest: str = field(default="", name="truth_digest")
    outputs: OutputSpecs = field(default_factory=OutputSpecs, name="columns")
    notices: list[str] = []
    published_scores: dict[str, PublishedScores] = field(default_factory=dict, name="quoted")
    summaries: list[str] = []
    """Text that the console prints below the dataset's table."""
    headline_classes: list[str] = []
    """Classes that the benchmark reports besides ``all``. The console gives them a table."""

    def format_title(self, name: str) -> str:
        return f"{name} ({self.variant})" if self.variant else name

    def describe_difference(self, other: DatasetResult) -> str:
        """Return why the scores cannot be compared, or "". An .npy file has no options."""
        if self.variant != other.variant:
            return f"it is {other.variant or 'plain'} here and {self.variant or 'plain'} there"
        digests = {self.ground_truth_digest, other.ground_truth_digest}
        if "" in digests:
            return ""
        first, second = (
            {"task": dataset.task, **msgspec.to_builtins(dataset.options)}
            for dataset in (self, other)
        )
        for key in sorted(first.keys() & second.keys()):
            if msgspec.json.encode(first[key]) != msgspec.json.encode(second[key]):
                return f"its option {key} differs ({first[key]!s:.60} and {second[key]!s:.60})"
        return "its ground truth differs" if len(digests) > 1 else ""

    def get_value_spec(self, key: str) -> ValueSpec:
        return next((spec for spec in self.outputs.values if spec.key == key), ValueSpec(key))

    def get_curve_spec(self, key: str) -> CurveSpec:
        return next((spec for spec in self.outputs.curves if spec.key == key), CurveSpec(key))


class Coverage(Struct, frozen=True):
    """The number of samples with a prediction, and the ``--missing`` policy for the others."""

    predicted: int
    total: int
    missing: str = "error"

    @property
    def is_partial(self) -> bool:
        return self.predicted < self.total

    def __str__(self) -> str:
        return f"{self.predicted}/{self.total}"


class MethodResult(Struct, kw_only=True):
    """How one method was scored on one dataset."""

    dataset: str
    method: str
    coverage: Coverage | None = None
    notices: list[str] = []
    samples: list[str] = []
    sample_values: dict[str, list[Value]] = {}
    """Each headline key's value for each of ``samples``, scored alone."""

    def get_sample_values(self, key: str) -> dict[str, float]:
        """Return the value of ``key`` by sample name, where it is defined."""
        values = zip(self.samples, self.sample_values.get(key, ()), strict=False)
        return {name: value for name, value in values if value is not None and math.isfinite(value)}


class Failure(Struct, frozen=True):
    dataset: str
    method: str
    reason: str


class Results(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    visionscore: str = ""
    methods: list[str] = []
    notices: list[str] = []
    failures: list[Failure] = []
    datasets: dict[str, DatasetResult] = {}
    scores: list[Record] = []
    method_results: list[MethodResult] = field(default_factory=list, name="pairs")

    def get_overall_records(self) -> dict[str, dict[str, Record]]:
        """Return the record of all classes and sequences, by dataset and then method."""
        table: dict[str, dict[str, Record]] = {}
        for record in self.scores:
            if record.class_name == record.sequence == ALL:
                table.setdefault(record.dataset, {})[record.method] = record
        return table

    def list_notices(self) -> list[str]:
        notices = list(self.notices)
        for name, dataset in self.datasets.items():
            notices += [f"{name}: {text}" for text in dataset.notices]
        for result in self.method_results:
            notices += [f"{result.method} on {result.dataset}: {text}" for text in result.notices]
        return notices

    def get_partial_coverage(self) -> dict[tuple[str, str], Coverage]:
        """Return the coverage of each (dataset, method) that has missing predictions."""
        return {
            (result.dataset, result.method): coverage
            for result in self.method_results
            if (coverage := result.coverage) and coverage.is_partial and coverage.missing != "error"
        }


def merge_results(parts: Iterable[tuple[object, Results]]) -> Results:
    """Merge results, each with its source. For the same dataset and method, the later wins."""
    merged = Results()
    records: dict[tuple[str, str], list[Record]] = {}
    method_results: dict[tuple[str, str], MethodResult] = {}
    versions: dict[str, list[tuple[object, DatasetResult]]] = {}
    for source, part in parts:
        merged.methods += [method for method in part.methods if method not in merged.methods]
        for name, dataset in part.datasets.items():
            for earlier_source, earlier in versions.setdefault(name, []):
                if difference := earlier.describe_difference(dataset):
                    message = f"cannot be merged with the scores in {earlier_source}: {difference}"
                    raise InputError(source, name, message)
            versions[name].append((source, dataset))
            merged.datasets[name] = _merge_datasets(merged.datasets.get(name, dataset), dataset)
        new_records: dict[tuple[str, str], list[Record]] = {}
        for record in part.scores:
            new_records.setdefault((record.dataset, record.method), []).append(record)
        records |= new_records
        for key in new_records:
            method_results.pop(key, None)
        method_results |= {(each.dataset, each.method): each for each in part.method_results}
    merged.scores = [*group for group in records.values()]
    merged.method_results = list(method_results.values())
    return merged


def _merge_datasets(earlier: DatasetResult, later: DatasetResult) -> DatasetResult:
    values = {spec.key: spec for spec in earlier.outputs.values + later.outputs.values}
    curves = {spec.key: spec for spec in earlier.outputs.curves + later.outputs.curves}
    return replace(
        later,
        outputs=OutputSpecs(list(values.values()), list(curves.values())),
        published_scores=earlier.published_scores | later.published_scores,
    )
