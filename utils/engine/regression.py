"""The regression gate: compares a run's scores with an earlier record."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, format_truncated_list, format_unknown_name
from ..results import DatasetResult, MethodResult, Results, ValueSpec

_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class RegressionGate:
    baseline: Results
    max_drops: dict[str, float]

    @classmethod
    def from_arguments(cls, baseline: Results, path: Path, limits: Sequence[str]) -> RegressionGate:
        """Each of ``limits`` is ``KEY=AMOUNT``, with a fraction or, with ``%``, points."""
        specs = {
            key: baseline.datasets[name].get_value_spec(key)
            for name, records in baseline.get_overall_records().items()
            for record in records.values()
            for key, value in record.values.items()
            if value is not None
        }
        return cls(baseline, dict(_parse_limit(limit, specs, path) for limit in limits))

    def find_regressions(
        self, results: Results, is_excluded: Callable[[str, str], bool]
    ) -> list[str]:
        """Return the reasons to fail. ``is_excluded(dataset, method)`` follows the user's flags."""
        old_methods = {record.method for record in self.baseline.scores}
        # A single new method is compared with a single old one, whatever their names.
        only_method = results.methods[0] if len(old_methods) == len(results.methods) == 1 else None
        new_results = {(new.dataset, new.method): new for new in results.method_results}
        reasons, has_compared = [], False
        for old in self.baseline.method_results:
            method = only_method or old.method
            if not is_excluded(old.dataset, method) and self._get_baseline_values(old):
                new, has_compared = new_results.get((old.dataset, method)), True
                drops = self._find_drops(old, new, results) if new else ["has no scores now"]
                reasons += [f"{method} on {old.dataset}: {drop}" for drop in drops]
        return reasons if has_compared else ["the baseline has none of the selected pairs"]

    def _get_baseline_values(self, old: MethodResult) -> dict[str, float]:
        record = self.baseline.get_overall_records().get(old.dataset, {}).get(old.method)
        values = record.values if record else {}
        return {key: value for key in self.max_drops if (value := values.get(key)) is not None}

    def _find_drops(self, old: MethodResult, new: MethodResult, results: Results) -> Iterator[str]:
        dataset = results.datasets[new.dataset]
        if difference := self.baseline.datasets[old.dataset].describe_difference(dataset):
            yield f"cannot be compared with the baseline: {difference}"
            return
        if old.coverage and new.coverage and new.coverage.predicted < old.coverage.predicted:
            new_samples = set(new.samples)
            missing_names = [name for name in old.samples if name not in new_samples]
            detail = f"; missing {format_truncated_list(missing_names)}" if missing_names else ""
            yield f"coverage fell from {old.coverage} to {new.coverage}{detail}"
        values = results.get_overall_records()[new.dataset][new.method].values
        for key, before in self._get_baseline_values(old).items():
            spec, after = dataset.get_value_spec(key), values.get(key)
            if after is None:
                yield f"{key} has no value now"
            elif -spec.compute_gain(after, before) > self.max_drops[key] + _ROUNDING_TOLERANCE:
                yield (
                    f"{key} went from {before:.6g} to {after:.6g}, worse by more than "
                    f"{self.max_drops[key]:g}{_describe_largest_drops(old, new, key, dataset)}"
                )


def _parse_limit(limit: str, specs: Mapping[str, ValueSpec], path: Path) -> tuple[str, float]:
    key, _, token = limit.rpartition("=")
    try:
        amount = float(token.removesuffix("%")) / (100 if token.endswith("%") else 1)
    except ValueError:
        amount = math.nan
    if not key or not 0 <= amount < math.inf:
        raise InputError("--max-drop", limit, "expected KEY=AMOUNT, with an amount of 0 or more")
    if key not in specs:
        raise InputError("--max-drop", str(path), format_unknown_name("key", key, specs))
    if specs[key].scale == "percent" and amount >= 1 and not token.endswith("%"):
        message = f"amounts are fractions: for points write {token}% or {amount / 100:g}"
        raise InputError("--max-drop", limit, message)
    return key, amount


def _describe_largest_drops(
    old: MethodResult, new: MethodResult, key: str, dataset: DatasetResult
) -> str:
    """Samples have only headline values, so the first of those may replace ``key``."""
    common_keys = [name for name in new.sample_values if name in old.sample_values]
    if not common_keys:
        return ""
    spec = dataset.get_value_spec(key if key in common_keys else common_keys[0])
    before, after = old.get_sample_values(spec.key), new.get_sample_values(spec.key)
    gains = {name: spec.compute_gain(after[name], before[name]) for name in after if name in before}
    worst_names = [name for name in sorted(gains, key=gains.__getitem__)[:5] if gains[name] < 0]
    drops = ", ".join(f"{name} ({before[name]:.3g} to {after[name]:.3g})" for name in worst_names)
    return f"; largest drops in {spec.key}: {drops}" if drops else ""
