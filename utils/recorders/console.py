"""Markdown tables for standard output."""

import textwrap
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

from ..results import ALL, DatasetResult, Record, Results, Value, ValueSpec
from . import method_rows
from .method_rows import ClassRecords, MethodRow

MAX_LINE_WIDTH = 120

type Column = list[str]
"""A heading, followed by the cells."""
type _Rows = Mapping[str, Record]  # By the label in the first column.


def format_results(results: Results, decimals: int, verbose: bool) -> str:
    """Format each dataset's headline table, or with ``verbose`` every key, class and sequence."""
    blocks = []
    records = method_rows.group_records(results.scores if verbose else ())
    for name, rows in method_rows.collect_rows(results).items():
        dataset = results.datasets[name]
        title = dataset.format_title(name)
        specs = [s for s in method_rows.list_value_specs(dataset, rows) if verbose or s.headline]
        columns = [_format_marked_column(rows.values(), spec, decimals) for spec in specs]
        if any(row.coverage for row in rows.values()):
            coverages = ("-" if row.is_quoted else row.coverage or "full" for row in rows.values())
            columns.append(["coverage", *map(str, coverages)])
        tables = wrap_tables(["methods", *rows], [[column] for column in columns])
        blocks.append(f"Dataset: {title}\n" + "\n\n".join(tables))
        marks = method_rows.describe_marks(rows.values())
        marks.pop(method_rows.MISSING_MARK, None)  # The coverage column replaces this mark.
        if marks:
            legend = "; ".join(map(" ".join, marks.items()))
            blocks.append(textwrap.fill(f"({legend})", MAX_LINE_WIDTH))
        blocks += _format_headline_classes(results, name, decimals)
        blocks += dataset.summaries
        for method in rows:
            if classes := records.get((name, method)):
                blocks += _format_details(f"{method} on {title}", dataset, classes, decimals)
    return "\n\n".join(blocks)


def _format_marked_column(rows: Collection[MethodRow], spec: ValueSpec, decimals: int) -> Column:
    """Append marks, deviations and intervals, padded so that the numbers stay aligned."""
    cells = [_format_cell(spec, row.values.get(spec.key), decimals) for row in rows]
    for separator, texts in (
        ("", ["*" if row.is_significant(spec.key) else "" for row in rows]),
        (" ± ", [row.format_deviation(spec, decimals) for row in rows]),
        (" ", [row.format_interval(spec, decimals) for row in rows]),
    ):
        suffixes = [separator + text if text else "" for text in texts]
        width = max(map(len, suffixes))
        cells = [cell + suffix.ljust(width) for cell, suffix in zip(cells, suffixes, strict=True)]
    return [spec.key, *cells]


def _format_headline_classes(results: Results, dataset_name: str, decimals: int) -> list[str]:
    """Format the headline values of the classes that a benchmark reports besides ``all``."""
    dataset = results.datasets[dataset_name]
    if not dataset.headline_classes:
        return []
    records = {
        f"{record.method}: {record.class_name}": record
        for record in results.scores
        if (record.dataset, record.sequence) == (dataset_name, ALL)
        and record.class_name in dataset.headline_classes
    }
    specs = [spec for spec in _list_recorded_specs(dataset, records) if spec.headline]
    columns = [[_format_column(spec, records, decimals)] for spec in specs]
    return wrap_tables(["classes", *records], columns) if columns else []


def _format_details(
    title: str, dataset: DatasetResult, classes: ClassRecords, decimals: int
) -> Iterator[str]:
    """Yield a table with a row per class, then for each class one with a row per sequence."""
    class_names = [name for name in classes if name != ALL]
    # With a single class, the table by class and that of `all` would repeat its table by sequence.
    has_single_class = len(class_names) == 1 and list(classes[class_names[0]]) != [ALL]
    if class_names and not has_single_class:
        rows = {name: classes[name][ALL] for name in [*class_names, ALL] if ALL in classes[name]}
        yield f"{title}\n" + _format_by_metric("class", dataset, rows, decimals)
    for name, sequences in classes.items():
        if list(sequences) != [ALL] and not (name == ALL and has_single_class):
            rows = {sequence: record for sequence, record in sequences.items() if sequence != ALL}
            if ALL in sequences:
                rows["COMBINED"] = sequences[ALL]
            heading = title if name == ALL else f"{title}, class {name}"
            yield f"{heading}\n" + _format_by_metric("sequence", dataset, rows, decimals)


def _format_by_metric(heading: str, dataset: DatasetResult, rows: _Rows, decimals: int) -> str:
    column_groups = [
        [_format_column(spec, rows, decimals) for spec in specs]
        for _, specs in groupby(_list_recorded_specs(dataset, rows), lambda spec: spec.metric)
    ]
    return "\n\n".join(wrap_tables([heading, *rows], column_groups))


def _list_recorded_specs(dataset: DatasetResult, rows: _Rows) -> list[ValueSpec]:
    keys = {key for record in rows.values() for key in record.values}
    return [spec for spec in dataset.outputs.values if spec.key in keys]


def _format_column(spec: ValueSpec, rows: _Rows, decimals: int) -> Column:
    values = (record.values.get(spec.key) for record in rows.values())
    return [spec.key, *(_format_cell(spec, value, decimals) for value in values)]


def _format_cell(spec: ValueSpec, value: Value, decimals: int) -> str:
    return "-" if value is None else spec.format_value(value, decimals)


def wrap_tables(label_column: Column, column_groups: Sequence[list[Column]]) -> list[str]:
    """Format tables, starting a new one where the next group would exceed MAX_LINE_WIDTH."""
    tables = [[label_column]]
    line_width = label_width = max(map(_measure_width, label_column)) + 4
    for group in column_groups:
        widths = [max(map(_measure_width, column)) + 3 for column in group]
        # A group that is too wide for any table is split between its columns.
        for index, (column, width) in enumerate(zip(group, widths, strict=True)):
            required_width = width if index else sum(widths)
            if line_width + required_width > MAX_LINE_WIDTH and len(tables[-1]) > 1:
                tables.append([label_column])
                line_width = label_width
            tables[-1].append(column)
            line_width += width
    return [_format_table(columns) for columns in tables]


def _format_table(columns: list[Column]) -> str:
    """Align the first column left, and the others right."""
    padded_columns = []
    for index, column in enumerate(columns):
        cells = [cell.replace("|", r"\|") for cell in column]
        width = max(map(_measure_width, cells))
        padded = [(cell, " " * (width - _measure_width(cell))) for cell in cells]
        heading, *body = (f" {pad}{cell} " if index else f" {cell}{pad} " for cell, pad in padded)
        padded_columns.append([heading, "-" * (width + 1) + (":" if index else "-"), *body])
    return "\n".join(f"|{'|'.join(row)}|" for row in zip(*padded_columns, strict=True))


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
