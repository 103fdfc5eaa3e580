"""A LaTeX table with the three best values of each column marked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ..errors import InputError, check_known_names, format_truncated_list, format_unknown_name
from ..io.json_reader import convert_mapping, read_mapping
from ..results import Results, ValueSpec
from . import method_rows
from .escape import escape_latex
from .method_rows import MISSING_MARK, SIGNIFICANCE_MARK, MethodRow, RowsByMethod

_RANK_COLORS = frozendict(first="red", second="green!50!black", third="blue")
_LATEX_MARKS = frozendict({MISSING_MARK: r"$^\dagger$", SIGNIFICANCE_MARK: "$^*$", "±": r"$\pm$"})

type _Cells = list[list[list[str]]]  # Indexed by dataset, key and method.
type _Names = list[str] | dict[str, str | None]  # Stored names, or their labels by name.


class _TableConfig(Struct):
    dataset_names: _Names | None = None
    method_names: _Names | None = None
    metric_names: _Names | None = None


class DatasetBlock(NamedTuple):
    """One dataset's columns. All labels in this module are LaTeX."""

    label: str
    columns: list[tuple[str, ValueSpec]]
    rows: RowsByMethod


class Table(NamedTuple):
    blocks: list[DatasetBlock]
    method_labels: dict[str, str]


def build_table(
    results: Results, path: Path | None, suffixes: Mapping[str, str], notify: Callable[[str], None]
) -> Table:
    """Select what the config file at ``path`` lists, or everything.

    ``suffixes`` maps the last letter of an abbreviated metric name to the text it stands for.
    """
    config = convert_mapping(read_mapping(path), _TableConfig, path) if path else _TableConfig()
    rows = method_rows.collect_rows(results)
    dataset_labels = _assign_labels(config.dataset_names or sorted(rows))
    check_known_names("dataset", dataset_labels, rows, path, "dataset_names")
    task_keys: dict[str, set[str]] = {}  # The datasets of one task share their columns.
    keys: list[str] = []
    for name in dataset_labels:
        specs = method_rows.list_value_specs(results.datasets[name], rows[name])
        task_keys.setdefault(results.datasets[name].task, set()).update(spec.key for spec in specs)
        keys += (spec.key for spec in specs if spec.key not in keys)
    if not keys:
        raise InputError("--result-file", "", "holds only curves; pass the file of --metric-npy")
    key_labels = _resolve_keys(config.metric_names or keys, keys, suffixes, path)

    known_methods = method_rows.list_methods(results, {name: rows[name] for name in dataset_labels})
    method_labels: dict[str, str] = {}
    for name, label in _assign_labels(config.method_names or sorted(known_methods)).items():
        method_labels |= method_rows.select_labels({name: label}, known_methods) or {name: label}
    if unscored_methods := [name for name in method_labels if name not in known_methods]:
        notify(f"no results, and so empty cells, for {format_truncated_list(unscored_methods, 10)}")

    blocks = []
    for name, label in dataset_labels.items():
        dataset = results.datasets[name]
        shown_keys = [key for key in key_labels if key in task_keys[dataset.task]]
        if columns := [(key_labels[key], dataset.get_value_spec(key)) for key in shown_keys]:
            selected_rows = {m: row for m, row in rows[name].items() if m in method_labels}
            blocks.append(DatasetBlock(dataset.format_title(label), columns, selected_rows))
    return Table(blocks, method_labels)


def _assign_labels(names: _Names) -> dict[str, str]:
    labels = names if isinstance(names, dict) else dict.fromkeys(names)
    return {name: escape_latex(name) if label is None else label for name, label in labels.items()}


def _resolve_keys(
    names: _Names, keys: list[str], suffixes: Mapping[str, str], path: Path | None
) -> dict[str, str]:
    """Match each name to a key exactly, in lower case, or as an abbreviation. Return the labels."""
    lookup = {key.lower(): key for key in keys} | {key: key for key in keys}
    key_labels = {}
    for name, label in _assign_labels(names).items():
        lower_name = name.lower()
        full_name = lower_name[:-1] + suffixes.get(lower_name[-1:], lower_name[-1:])
        key = lookup.get(name) or lookup.get(lower_name) or lookup.get(full_name)
        if key is None:
            raise InputError(path, "metric_names", format_unknown_name("metric", name, keys))
        key_labels[key] = label
    return key_labels


def format_latex(table: Table, decimals: int, transpose: bool, add_tabular: bool) -> str:
    """Return LaTeX that needs the packages booktabs, multirow, graphicx and xcolor."""
    cells = []
    for block in table.blocks:
        block_rows = [block.rows.get(method) for method in table.method_labels]
        cells.append([_format_cells(block_rows, spec, decimals) for _, spec in block.columns])
    if transpose:
        layout, rows = f"cc|*{{{len(table.method_labels)}}}{{c}}", _arrange_by_metric(table, cells)
    else:
        widths = (len(block.columns) for block in table.blocks)
        layout = "l" + "".join(f"|*{n}{{c}}" if n < 10 else f"|*{{{n}}}{{c}}" for n in widths)
        rows = _arrange_by_method(table, cells)
    lines = [
        *(f"%% {' '.join(note.splitlines())}" for note in _list_caption_notes(table)),
        *(
            rf"\providecommand{{\{rank}}}[1]{{\textcolor{{{color}}}{{\textbf{{#1}}}}}}"
            for rank, color in _RANK_COLORS.items()
        ),
        *([rf"\begin{{tabular}}{{{layout}}}", r"\toprule[2pt]"] if add_tabular else [""]),
        *("& ".join(row) + r"\\" for row in rows),
        *([r"\bottomrule[2pt]", r"\end{tabular}"] if add_tabular else [""]),
    ]
    return "\n".join([*lines, ""])


def _arrange_by_method(table: Table, cells: _Cells) -> Iterator[Sequence[str]]:
    dataset_headings = (
        rf"\multicolumn{{{len(b.columns)}}}{{c}}{{\textbf{{{b.label}}}}}" for b in table.blocks
    )
    yield [" ", *dataset_headings]
    yield [" ", *(label for block in table.blocks for label, _ in block.columns)]
    labels = [f" {label}" for label in table.method_labels.values()]
    yield from zip(labels, *[*columns for columns in cells], strict=True)


def _arrange_by_metric(table: Table, cells: _Cells) -> Iterator[Sequence[str]]:
    yield [" ", "", *table.method_labels.values()]
    for block, rows in zip(table.blocks, cells, strict=True):
        title = rf"\multirow{{-{len(rows)}}}{{*}}{{\rotatebox{{90}}{{\textbf{{{block.label}}}}}}}"
        for row_number, ((label, _), row) in enumerate(zip(block.columns, rows, strict=True), 1):
            yield [title if row_number == len(rows) else " ", label, *row]


def _format_cells(rows: Sequence[MethodRow | None], spec: ValueSpec, decimals: int) -> list[str]:
    values = [row.values.get(spec.key) if row else None for row in rows]
    ranks = dict(zip(spec.find_best_three(values, decimals), _RANK_COLORS, strict=False))
    cells = []
    for row, value in zip(rows, values, strict=True):
        if row is None or value is None:
            cells.append("")
            continue
        text = spec.format_value(value, decimals)
        if rank := ranks.get(spec.round_value(value, decimals)):
            text = rf"\{rank}{{{text}}}"
        text += "".join(_LATEX_MARKS[mark] for mark in row.list_marks(spec.key))
        if deviation := row.format_deviation(spec, decimals):
            text += rf"{{\scriptsize\,$\pm$\,{deviation}}}"
        if interval := row.format_interval(spec, decimals):
            text += rf" {{\scriptsize {interval}}}"
        cells.append(text)
    return cells


def _list_caption_notes(table: Table) -> Iterator[str]:
    """Yield the meanings of the marks, which the table's caption must explain."""
    for block in table.blocks:
        for method, row in block.rows.items():
            if row.has_missing_files:
                label = f"{_LATEX_MARKS[MISSING_MARK]} {table.method_labels[method]}"
                yield f"{block.label}: {label} has predictions for {row.coverage} samples"
    for block in table.blocks:
        for mark, description in method_rows.describe_marks(block.rows.values()).items():
            if mark != MISSING_MARK:
                yield f"{block.label}: {_LATEX_MARKS.get(mark, mark)} {description}"
