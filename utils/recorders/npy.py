"""PySODEvalToolkit's metrics.npy and curves.npy: ``{dataset: {method: {key: value or curve}}}``."""

import io
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..io.files import InputFile, write_file
from ..results import Coverage, DatasetResult, MethodResult, Record, Results
from .settings import OutputSettings
from .unpickle import load_pickled_npy, unwrap_array

type Scores = dict[str, float | list[float]]
type NestedScores = dict[str, dict[str, Scores]]
type ContentType = Literal["values", "curves"]
type OutputDeclarer = Callable[[Collection[str]], DatasetResult]
"""Returns the specs of keys, which npy files do not store."""

_COVERAGE_KEYS = ("coverage_predicted", "coverage_samples")
"""Present only for a method that was scored with predictions missing."""


def write_values_npy(path: Path, results: Results, settings: OutputSettings) -> None:
    write_nested_scores(path, _nest_scores(results, "values"))


def write_curves_npy(path: Path, results: Results, settings: OutputSettings) -> None:
    write_nested_scores(path, _nest_scores(results, "curves"))


def _nest_scores(results: Results, content_type: ContentType) -> NestedScores:
    nested_scores: NestedScores = {}
    partial_coverage = results.get_partial_coverage()
    for dataset, records in results.get_overall_records().items():
        title = results.datasets[dataset].format_title(dataset)
        for method, record in records.items():
            scores = dict(getattr(record, content_type))
            if coverage := partial_coverage.get((dataset, method)):
                counts = zip(_COVERAGE_KEYS, (coverage.predicted, coverage.total), strict=True)
                scores |= {key: n if content_type == "values" else [n] for key, n in counts}
            nested_scores.setdefault(title, {})[method] = {
                key: np.array(value, np.float64).tolist() for key, value in scores.items()
            }
    return nested_scores


def write_nested_scores(path: Path, nested_scores: NestedScores) -> None:
    content = io.BytesIO()
    np.save(content, np.array(nested_scores, dtype=object))
    write_file(path, content.getvalue())


def read_nested_scores(path: Path) -> NestedScores:
    def list_items(value: object, location: str) -> list[tuple[str, Any]]:
        if not isinstance(value, dict):
            raise InputError(path, location, "expected {dataset: {method: {key: scores}}}")
        if not all(isinstance(key, str) for key in value):
            raise InputError(path, location, "has a key that is not a string")
        return [(key, unwrap_array(item)) for key, item in value.items()]

    def parse_number(value: object, location: str) -> float:
        if value is not None and not isinstance(value, int | float):
            raise InputError(path, location, "expected a number or a list of numbers")
        return math.nan if value is None else float(value)

    def parse_scores(entry: object, location: str) -> Scores:
        return {
            key: [parse_number(unwrap_array(point), f"{location}.{key}") for point in value]
            if isinstance(value, list | tuple)
            else parse_number(value, f"{location}.{key}")
            for key, value in list_items(entry or {}, location)
        }

    nested_scores = {}
    for dataset, methods in list_items(load_pickled_npy(InputFile(path)), ""):
        entries = list_items(methods, dataset)
        nested_scores[dataset] = {m: parse_scores(entry, f"{dataset}.{m}") for m, entry in entries}
    return nested_scores


def detect_content_type(nested_scores: NestedScores) -> ContentType | None:
    """Return the type of the first score, or None if there is none."""
    scores = (*entry.values() for methods in nested_scores.values() for entry in methods.values())
    return next(("curves" if isinstance(score, list) else "values" for score in scores), None)


def read_npy(path: Path, declare_outputs: OutputDeclarer) -> Results:
    results = Results()
    for dataset, methods in read_nested_scores(path).items():
        for method, scores in methods.items():
            if all(key in scores for key in _COVERAGE_KEYS):
                predicted, total = (int(np.sum(scores.pop(key))) for key in _COVERAGE_KEYS)
                coverage = Coverage(predicted, total, "skip")
                result = MethodResult(dataset=dataset, method=method, coverage=coverage)
                results.method_results.append(result)
            record = Record(dataset=dataset, method=method)
            for key, value in scores.items():
                if isinstance(value, list):
                    record.curves[key] = list(map(_replace_nonfinite, value))
                else:
                    record.values[key] = _replace_nonfinite(value)
            results.scores.append(record)
        results.datasets[dataset] = declare_outputs({*scores for scores in methods.values()})
    results.methods = list(dict.fromkeys(record.method for record in results.scores))
    return results


def _replace_nonfinite(value: float) -> float | None:
    return value if math.isfinite(value) else None
