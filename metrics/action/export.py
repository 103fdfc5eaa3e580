"""The reports that the option ``export`` writes beside each output and group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ...utils.datasets import NO_FOLD
from ...utils.errors import InputError
from ...utils.interfaces import ExportContext, ExportResult
from ...utils.io.files import write_text
from ...utils.recorders.console import wrap_tables
from ...utils.recorders.csv import write_table
from ...utils.recorders.escape import escape_file_name
from ...utils.recorders.figures.scatter import draw_value_pair
from ...utils.recorders.figures.selection import Selection
from ...utils.recorders.figures.style import save_figure, use_style
from ...utils.recorders.method_rows import MethodRow, collect_rows, list_value_specs
from ...utils.results import ALL, FOLD_PREFIX, DatasetResult, Record, Results, ValueSpec
from .figures import draw_threshold_curve, draw_timeline
from .formats.base import OutputFiles
from .metrics.base import format_key
from .visualization import iter_timelines

_DPI = 120
_SUMMARY_DECIMALS = 2
_THRESHOLD_TABLE_KEYS = frozendict(
    bod=("BOD_F1", "BOD_P", "BOD_R", "NTtoD"),
    boffd=("BOffD_F1", "BOffD_P", "BOffD_R", "SL", "EL"),
)


def export_results(context: ExportContext) -> ExportResult:
    export, reader = ExportResult([], []), context.reader
    color_indices = {name: class_id - 1 for class_id, name in reader.class_names.items()}
    with use_style(notify=export.notices.append), rc_context({"savefig.dpi": _DPI}):
        for method in context.predictions:
            if reader.options.summary:
                results = _select_methods(context, [method])
                title = f"{method} on {context.dataset_name}"
                export.summaries.append(_format_summary(results, title))
            directories = _write_reports(context, method, export.notices)
            if reader.options.export_visual:
                with _report_write_errors(export.notices):
                    _write_timelines(context, method, directories, color_indices)
            if directories:
                directory = next(iter(directories.values()))
                export.notices.append(f"the reports of {method} are in {directory}")
    return export


@contextmanager
def _report_write_errors(notices: list[str]) -> Iterator[None]:
    """Predictions are often in a read-only directory, which must not fail the run."""
    try:
        yield
    except InputError as error:
        notices.append(f"a report was not written: {error}")


def _write_reports(context: ExportContext, method: str, notices: list[str]) -> dict[str, Path]:
    """Return the directory of each fold that was written, with the method under ``NO_FOLD``."""
    files, method_results = context.predictions[method], _select_methods(context, [method])
    assert isinstance(files, OutputFiles)
    directories = {}
    for fold, output_path in {NO_FOLD: None, **files.output_paths}.items():
        results, compared_results = method_results, _select_methods(context, [*context.predictions])
        title = f"{method} on {context.dataset_name}"
        if fold != NO_FOLD:
            results = compared_results = _select_fold(method_results, fold)
            title += f", fold {fold}"
        if not results.scores:
            continue
        # One output may be scored against several datasets.
        directory = context.reader.get_report_directory(Path(str(files.location)), output_path)
        directory /= escape_file_name(context.dataset_name)
        with _report_write_errors(notices):
            _write_tables(results.datasets[context.dataset_name], results.scores, directory)
            if context.reader.options.summary:
                write_text(directory / "summary.txt", _format_summary(results, title) + "\n")
            _write_curves(results, compared_results, directory)
            directories[fold] = directory
    return directories


def _select_methods(context: ExportContext, methods: Sequence[str]) -> Results:
    results, name = context.results, context.dataset_name
    pairs = {(name, method) for method in methods}
    return Results(
        methods=[method for method in results.methods if method in methods],
        datasets={name: results.datasets[name]},
        scores=[record for record in results.scores if (record.dataset, record.method) in pairs],
        method_results=[r for r in results.method_results if (r.dataset, r.method) in pairs],
    )


def _select_fold(results: Results, fold: str) -> Results:
    """Return the records of one fold, named as if it were the whole method."""
    records = []
    for record in results.scores:
        label, _, sequence = record.sequence.partition("/")
        if label == FOLD_PREFIX + fold:
            records.append(replace(record, sequence=sequence or ALL))
    return replace(results, scores=records, method_results=[])


def _write_tables(dataset: DatasetResult, records: Sequence[Record], directory: Path) -> None:
    """Write a CSV file for each metric, with a column for each value and each curve point."""
    for metric in dataset.metric_names:
        keys = [spec.key for spec in dataset.outputs.values if spec.metric == metric]
        curve_specs = [spec for spec in dataset.outputs.curves if spec.metric == metric]
        rows: list[dict[str, object]] = []
        for record in records:
            cells = {key: record.values[key] for key in keys if key in record.values}
            for spec in curve_specs:
                if y_values := record.curves.get(spec.key):
                    points = zip(spec.get_x_values(len(y_values)), y_values, strict=True)
                    cells |= {format_key(spec.key, x): y for x, y in points}
            if cells:
                rows.append({"class": record.class_name, "sequence": record.sequence, **cells})
        if rows:
            header, path = list(rows[0]), directory / f"{metric}.csv"
            write_table(path, header, [list(map(row.get, header)) for row in rows])


def _write_curves(results: Results, compared_results: Results, directory: Path) -> None:
    overall = next(r for r in results.scores if r.class_name == r.sequence == ALL)
    for key in overall.curves:
        selection = Selection.from_results(results, highlighted_methods=results.methods)
        path = directory / f"{escape_file_name(key)}.png"
        _save_with_current_layout(draw_threshold_curve(selection, key), path)
    delay_key = next((key for key in overall.values if key.startswith("NTtoD@")), "")
    if overall.values.get(delay_key) is not None:
        selection = Selection.from_results(compared_results, highlighted_methods=results.methods)
        figure = draw_value_pair(selection, f"{delay_key.replace('NTtoD', 'BOD_F1')}:{delay_key}")
        _save_with_current_layout(figure, directory / "BOD_F1-NTtoD.png")


def _save_with_current_layout(figure: Figure, path: Path) -> None:
    if not figure.legends:  # Positioning a legend inside the axes has already run the layout.
        figure.set_layout_engine(None)
    save_figure(figure, path)


def _write_timelines(
    context: ExportContext, method: str, directories: dict[str, Path], color_indices: dict[str, int]
) -> None:
    """Write the timelines, and add new classes to ``color_indices``, which methods share."""
    for fold, samples, batch in context.read_batches(method):
        if fold not in directories:
            continue
        for timeline in iter_timelines(batch, samples, context.reader):
            for name, *_ in (*timeline.instances, *timeline.detections):
                index = int(name) - 1 if name.isdecimal() else len(color_indices)
                color_indices.setdefault(name, index)
            path = directories[fold] / "timelines" / f"{escape_file_name(timeline.name)}.png"
            save_figure(draw_timeline(timeline, color_indices), path)


def _format_summary(results: Results, title: str) -> str:
    """Tabulate bounded detection by threshold, then the other headlines, for one dataset."""
    blocks = []
    for name, rows in collect_rows(results).items():
        dataset = results.datasets[name]
        specs = list_value_specs(dataset, rows)
        for keys in _THRESHOLD_TABLE_KEYS.values():
            blocks += _format_threshold_table(dataset, keys, rows)
        if specs := [s for s in specs if s.headline and s.metric not in _THRESHOLD_TABLE_KEYS]:
            cells = {method: _format_cells(row, specs) for method, row in rows.items()}
            columns = [[[method, *texts]] for method, texts in cells.items() if texts]
            blocks += wrap_tables(["key", *(spec.key for spec in specs)], columns)
        coverages = [row.coverage for row in rows.values() if row.has_missing_files]
        title += "".join(f" (predictions for {coverage} sequences)" for coverage in coverages)
    return f"Summary: {title}\n" + "\n\n".join(blocks)


def _format_threshold_table(
    dataset: DatasetResult, keys: Sequence[str], rows: dict[str, MethodRow]
) -> list[str]:
    specs = list_value_specs(dataset, rows)
    thresholds = [s.key.partition("@")[2] for s in specs if s.key.startswith(f"{keys[0]}@")]
    lines = []
    for method, row in rows.items():
        for threshold in thresholds:
            row_specs = [dataset.get_value_spec(f"{key}@{threshold}") for key in keys]
            if cells := _format_cells(row, row_specs):
                lines.append([method, threshold, *cells])
    if not lines:
        return []
    labels, *columns = map(list, zip(["methods", "overlap", *keys], *lines, strict=True))
    return wrap_tables(labels, [columns])


def _format_cells(row: MethodRow, specs: Sequence[ValueSpec]) -> list[str]:
    """Return no cells for a quoted method that has none of these values."""
    if row.is_quoted and not any(spec.key in row.values for spec in specs):
        return []
    cells = []
    for spec in specs:
        value, deviation = row.values.get(spec.key), row.format_deviation(spec, _SUMMARY_DECIMALS)
        text = "-" if value is None else spec.format_value(value, _SUMMARY_DECIMALS)
        cells.append(f"{text} ± {deviation}" if deviation else text)
    return cells
