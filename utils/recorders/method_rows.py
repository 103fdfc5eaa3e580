"""Each method's computed or quoted scores, in the form that tables and plots use."""

import math
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from ..results import (
    ALL,
    DEVIATION,
    SIGNIFICANCE,
    Coverage,
    CurvePoints,
    DatasetResult,
    Record,
    Results,
    Value,
    ValueSpec,
)

QUOTED_SUFFIX = " (quoted)"  # Ends the name of a method whose scores come from a paper.
MISSING_MARK, SIGNIFICANCE_MARK = "†", "*"


class MethodRow(Struct, frozen=True):
    """One method's scores on one dataset and class."""

    values: Mapping[str, Value]
    curves: Mapping[str, CurvePoints]
    deviations: Mapping[str, Value] = frozendict()
    curve_deviations: Mapping[str, list[float | None]] = frozendict()
    intervals: Mapping[str, tuple[Value, Value]] = frozendict()
    p_values: Mapping[str, Value] = frozendict()
    coverage: Coverage | None = None  # None unless some samples have no prediction.
    compared_to: str = ""
    is_quoted: bool = False

    @property
    def has_missing_files(self) -> bool:
        """Whether ``--missing`` applied. A sample without detections is not a missing file."""
        return self.coverage is not None and self.coverage.missing != "error"

    def is_significant(self, key: str) -> bool:
        """Return whether the value of ``key`` differs significantly from ``compared_to``'s."""
        p_value = self.p_values.get(key)
        return p_value is not None and p_value < SIGNIFICANCE

    def list_marks(self, key: str) -> list[str]:
        """Return the marks that follow the value of ``key``."""
        marks = {MISSING_MARK: self.has_missing_files, SIGNIFICANCE_MARK: self.is_significant(key)}
        return [mark for mark, applies in marks.items() if applies]

    def format_deviation(self, spec: ValueSpec, decimals: int) -> str:
        deviation = self.deviations.get(spec.key)
        return "" if deviation is None else spec.format_value(deviation, decimals)

    def format_interval(self, spec: ValueSpec, decimals: int) -> str:
        low, high = self.intervals.get(spec.key, (None, None))
        if low is None or high is None:
            return ""
        if spec.scale == "count":
            return f"[{math.floor(low)}, {math.ceil(high)}]"
        return f"[{spec.format_value(low, decimals)}, {spec.format_value(high, decimals)}]"


type RowsByMethod = dict[str, MethodRow]
type RowsByDataset = dict[str, RowsByMethod]
type ClassRecords = dict[str, dict[str, Record]]  # Class → sequence → record.


def group_records(records: Iterable[Record]) -> dict[tuple[str, str], ClassRecords]:
    """Group ``records`` by dataset and method."""
    groups: dict[tuple[str, str], ClassRecords] = {}
    for record in records:
        classes = groups.setdefault((record.dataset, record.method), {})
        classes.setdefault(record.class_name, {})[record.sequence] = record
    return groups


def collect_rows(results: Results, class_name: str = ALL) -> RowsByDataset:
    """Return the rows of ``class_name`` over all sequences. Quoted methods come last."""
    records = [record for record in results.scores if record.class_name == class_name]
    deviations = {(r.dataset, r.method): r for r in records if r.sequence == DEVIATION}
    partial_coverage = {
        (result.dataset, result.method): result.coverage
        for result in results.method_results
        if result.coverage and result.coverage.is_partial
    }
    rows: RowsByDataset = {}
    for record in records:
        if record.sequence != ALL:
            continue
        dataset, row_key = results.datasets[record.dataset], (record.dataset, record.method)
        curves = {
            key: CurvePoints(dataset.get_curve_spec(key).get_x_values(len(y)), y)
            for key, y in record.curves.items()
        }
        deviation = deviations.get(row_key, Record())
        rows.setdefault(record.dataset, {})[record.method] = MethodRow(
            values=record.values,
            curves=curves,
            deviations=deviation.values,
            curve_deviations=deviation.curves,
            intervals=record.intervals or {},
            p_values=record.p_values or {},
            coverage=partial_coverage.get(row_key),
            compared_to=record.compared_to or "",
        )
    if class_name == ALL:
        for dataset_name, method_rows in rows.items():
            for method, scores in results.datasets[dataset_name].published_scores.items():
                quoted_row = MethodRow(scores.values, scores.curves, is_quoted=True)
                method_rows[method + QUOTED_SUFFIX] = quoted_row
    return rows


def describe_marks(rows: Collection[MethodRow]) -> dict[str, str]:
    """Return each mark that ``rows`` can carry, with its explanation."""
    descriptions = {}
    if baselines := dict.fromkeys(row.compared_to for row in rows if row.p_values):
        names = " or ".join(baselines)
        descriptions[SIGNIFICANCE_MARK] = f"differs from {names} (p < {SIGNIFICANCE})"
    if any(row.intervals for row in rows):
        descriptions["[low, high]"] = "is the 95% confidence interval"
    if any(row.deviations for row in rows):
        descriptions["±"] = "is the standard deviation over folds"
    if any(row.has_missing_files for row in rows):
        descriptions[MISSING_MARK] = "was scored with predictions missing"
    return descriptions


def list_value_specs(dataset: DatasetResult, rows: RowsByMethod) -> list[ValueSpec]:
    """Return the specs of the computed keys, in their stored order."""
    keys = dict.fromkeys(key for row in rows.values() if not row.is_quoted for key in row.values)
    return [dataset.get_value_spec(key) for key in keys]


def list_methods(results: Results, rows: RowsByDataset) -> list[str]:
    """Return the methods that have a row, in the order of the run. Quoted ones come last."""
    names = dict.fromkeys(method for method_rows in rows.values() for method in method_rows)
    computed_names = [name for name in results.methods if name in names]
    return list(dict.fromkeys([*computed_names, *names]))


def select_labels(labels: Mapping[str, str], known_names: Collection[str]) -> dict[str, str]:
    """Keep the ``labels`` of ``known_names``.

    A name also selects that method's quoted scores, whose label always ends in QUOTED_SUFFIX.
    """
    selected_labels = {}
    for name, label in labels.items():
        if name in known_names and not name.endswith(QUOTED_SUFFIX):
            selected_labels[name] = label
        if (quoted_name := name.removesuffix(QUOTED_SUFFIX) + QUOTED_SUFFIX) in known_names:
            selected_labels[quoted_name] = label.removesuffix(QUOTED_SUFFIX) + QUOTED_SUFFIX
    return selected_labels
