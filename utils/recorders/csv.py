"""CSV files for data frames."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..io.files import write_text
from ..results import MethodResult, Results
from .settings import OutputSettings

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_COVERAGE_HEADINGS = ("predicted", "samples")


def write_csv(path: Path, results: Results, settings: OutputSettings) -> None:
    """Write a row per dataset, method, class, sequence and key."""
    coverages = {(r.dataset, r.method): _get_coverage_counts(r) for r in results.method_results}
    titles = {name: dataset.format_title(name) for name, dataset in results.datasets.items()}
    rows: list[Sequence[object]] = []
    for record in results.scores:
        labels = titles[record.dataset], record.method, record.class_name, record.sequence
        coverage = coverages[record.dataset, record.method]
        rows += ((*labels, *item, *coverage) for item in record.values.items())
    headings = ("dataset", "method", "class", "sequence", "key", "value", *_COVERAGE_HEADINGS)
    write_table(path, headings, rows)


def write_sample_csv(path: Path, results: Results, settings: OutputSettings) -> None:
    """Write a row per dataset, method and sample, with that sample's headline values."""
    keys = dict.fromkeys(key for result in results.method_results for key in result.sample_values)
    rows: list[Sequence[object]] = []
    for result in results.method_results:
        title = results.datasets[result.dataset].format_title(result.dataset)
        columns = [map(result.get_sample_values(key).get, result.samples) for key in keys]
        coverage = _get_coverage_counts(result)
        sample_rows = zip(result.samples, *columns, strict=True)
        rows += ((title, result.method, *row, *coverage) for row in sample_rows)
    write_table(path, ("dataset", "method", "sample", *keys, *_COVERAGE_HEADINGS), rows)


def _get_coverage_counts(result: MethodResult) -> tuple[int | None, int | None]:
    return (result.coverage.predicted, result.coverage.total) if result.coverage else (None, None)


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, headings))
    writer.writerows(map(_escape_formula, row) for row in rows)
    write_text(path, text.getvalue())


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
