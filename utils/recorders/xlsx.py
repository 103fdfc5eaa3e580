"""The workbook: a row per method, and a block of columns per dataset.

Cells are looked up by their headings, and existing cells never move, so that users' formulas keep
their references.
"""

import io
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
import xxhash
from openpyxl import Workbook, load_workbook
from openpyxl.cell import Cell
from openpyxl.packaging.custom import StringProperty
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from ..errors import InputError
from ..io.files import InputFile, wrap_os_errors, write_file
from ..results import Coverage, DatasetResult, Results, Value, ValueSpec
from . import method_rows
from .method_rows import MISSING_MARK, MethodRow, RowsByMethod
from .settings import OutputSettings

_SHEET_NAME = "Results"
_COVERAGE_HEADING = "coverage"
_HEADING_PROPERTY_PREFIX = "visionscore dataset "
"""Followed by a short heading, it names the property that holds that dataset's full name."""
_TASK_KEY, _DIGEST_KEY = "task", "ground truth"
_MAX_OPTION_LENGTH = 60
"""Excel truncates a property at 255 characters, and a list of classes can be far longer."""


def check_xlsx(path: Path) -> None:
    """Raise InputError if ``path`` exists and is not a workbook that can be updated."""
    _ResultSheet(path)


def write_xlsx(path: Path, results: Results, settings: OutputSettings) -> None:
    """Update the workbook, except for datasets whose stored provenance differs."""
    sheet = _ResultSheet(path)
    rows = method_rows.collect_rows(results)
    names = {results.datasets[name].format_title(name): name for name in rows}
    headings, conflicts = {}, []
    for title, heading in sheet.assign_dataset_headings(names).items():
        if difference := sheet.update_provenance(title, heading, results.datasets[names[title]]):
            conflicts.append(f"{title} is not written beside its earlier scores, as {difference}")
        else:
            headings[names[title]] = heading
    for method in method_rows.list_methods(results, {name: rows[name] for name in headings}):
        sheet.ensure_row(method)
    for name, heading in headings.items():
        _write_dataset(sheet, heading, results.datasets[name], rows[name], settings.decimals)
    if headings:
        content = io.BytesIO()
        with wrap_os_errors(path, "written"):  # openpyxl writes temporary files.
            sheet.workbook.save(content)
        write_file(path, content.getvalue())
    if conflicts:
        hint = "use another workbook or dataset name, or delete those columns"
        raise InputError(path, f"sheet {_SHEET_NAME}", "; ".join([*conflicts, hint]))


def _write_dataset(
    sheet: _ResultSheet, heading: str, dataset: DatasetResult, rows: RowsByMethod, decimals: int
) -> None:
    computed_specs = set(method_rows.list_value_specs(dataset, rows))
    specs = [spec for spec in dataset.outputs.values if spec in computed_specs]
    key_headings = _shorten_unique_names(spec.key for spec in specs)
    scores = [(spec, m) for spec in specs for m, row in rows.items() if spec.key in row.values]
    for spec, method in scores:
        cell = sheet.ensure_cell(method, heading, key_headings[spec.key])
        score = rows[method].values[spec.key]
        cell.value = None if score is None else spec.round_value(score, decimals)
        # The marks are in the number format, so that the value stays numeric.
        marks = "".join(rows[method].list_marks(spec.key))
        if marks or cell.number_format.startswith('General"'):
            cell.number_format = f'General"{marks}"' if marks else "General"
    # These columns follow all scores, so that the order of the scores does not depend on them.
    for spec, method in scores:
        for suffix, value in _collect_statistics(rows[method], spec, decimals).items():
            sheet.set_optional_value(method, heading, f"{key_headings[spec.key]} {suffix}", value)
    for method, row in rows.items():
        sheet.set_coverage(method, heading, row.coverage if row.has_missing_files else None)


def _collect_statistics(row: MethodRow, spec: ValueSpec, decimals: int) -> dict[str, Value | str]:
    """Return a score's deviation, interval and test, by the suffix of their column headings."""
    low, high = row.intervals.get(spec.key, (None, None))
    values = {"sd": row.deviations.get(spec.key), "low": low, "high": high}
    rounded = {k: None if v is None else spec.round_value(v, decimals) for k, v in values.items()}
    p_value = row.p_values.get(spec.key)
    return {**rounded, "p": p_value, "vs": None if p_value is None else row.compared_to}


class _ResultSheet:
    """Row 1 holds dataset headings, row 2 key headings, and column 1 method names."""

    _last_dataset: str

    def __init__(self, path: Path) -> None:
        self._path = path
        self.workbook = workbook = _open_workbook(path)
        # Excel compares sheet names case-insensitively.
        title = next((t for t in workbook.sheetnames if t.lower() == _SHEET_NAME.lower()), None)
        sheet = workbook[title] if title else workbook.create_sheet(_SHEET_NAME, 0)
        if not isinstance(sheet, Worksheet):
            raise InputError(path, f"sheet {_SHEET_NAME}", "is a chart; rename it")
        self._sheet = sheet
        used_cells = [cell for row in sheet.iter_rows() for cell in row if cell.value is not None]
        if not used_cells:
            self._set_text(1, 1, "methods")
            sheet.merge_cells("A1:A2")
            sheet.freeze_panes = "B3"
            workbook.active = sheet
            for other in workbook.worksheets:  # Excel applies an edit to all selected sheets.
                other.sheet_view.tabSelected = other is sheet
        elif (corner := self._get_text(1, 1)).lower() != "methods":
            message = f"A1 is {corner!r}, expected 'methods'; rename the sheet"
            raise InputError(path, f"sheet {sheet.title}", message)
        self._last_row = max([2, *(cell.row or 0 for cell in used_cells)])
        self._last_column = max([1, *(cell.column or 0 for cell in used_cells)])
        self._rows = {self._get_text(row, 1): row for row in range(self._last_row, 2, -1)}
        self._read_headings()

    def assign_dataset_headings(self, names: Iterable[str]) -> dict[str, str]:
        """Return short headings, or full names where they collide in this or an earlier run."""
        headings = _shorten_unique_names(names)
        properties = self.workbook.custom_doc_props
        existing_headings = {dataset for dataset, _ in self._columns}
        for name in headings:
            short_name = _shorten_name(name)
            key = _HEADING_PROPERTY_PREFIX + short_name
            if key not in properties.names:
                properties.append(StringProperty(key, name))
            elif (stored_name := properties[key].value) != name:
                self._rename_dataset(short_name, stored_name)
                headings[name] = name
                if name == short_name:
                    properties[key].value = name
            elif headings[name] != short_name:
                self._rename_dataset(short_name, name)
            if name in existing_headings:
                headings[name] = name
        return headings

    def update_provenance(self, title: str, heading: str, dataset: DatasetResult) -> str:
        """Store the task, options and ground-truth digest of ``dataset`` in custom properties.

        If they differ from those of the scores under ``heading``, return the difference instead.
        """
        properties = self.workbook.custom_doc_props
        # A digest of the title, because Excel compares property names case-insensitively.
        prefix = f"visionscore {xxhash.xxh64_hexdigest(title.encode())} "
        items = (item for item in properties if item.name.startswith(prefix))
        stored = {item.name.removeprefix(prefix): str(item.value) for item in items}
        if not self._has_scores(heading):
            for key in stored:
                del properties[prefix + key]
            stored.clear()
        current = {key: _encode_option(value) for key, value in dataset.options.items()}
        current |= {_TASK_KEY: dataset.task, _DIGEST_KEY: dataset.ground_truth_digest}
        if difference := _build_dataset(stored).describe_difference(_build_dataset(current)):
            return difference
        for key, text in current.items():
            if key not in stored:
                properties.append(StringProperty(prefix + key, text))
        return ""

    def ensure_row(self, method: str) -> int:
        """Return the row number of ``method``, appending a row if it has none."""
        if method not in self._rows:
            self._rows[method] = self._last_row = self._last_row + 1
            self._set_text(self._last_row, 1, method)
        return self._rows[method]

    def ensure_cell(self, method: str, dataset: str, key: str) -> Cell:
        """Return the cell under these headings, appending its row and column if necessary."""
        if (dataset, key) not in self._columns:
            self._columns[dataset, key] = self._last_column = self._last_column + 1
            if dataset != self._last_dataset:
                self._set_text(1, self._last_column, dataset)
                self._last_dataset = dataset
            self._set_text(2, self._last_column, key)
        return self._get_writable_cell(self.ensure_row(method), self._columns[dataset, key])

    def set_optional_value(self, method: str, dataset: str, key: str, value: Value | str) -> None:
        """A ``value`` of None clears an existing cell, and adds no column."""
        if value is not None or (dataset, key) in self._columns:
            self.ensure_cell(method, dataset, key).value = value
            if isinstance(value, str):
                self._set_text(self.ensure_row(method), self._columns[dataset, key], value)

    def set_coverage(self, method: str, dataset: str, coverage: Coverage | None) -> None:
        """A ``coverage`` of None clears the cell, unless a score from a partial run remains."""
        if coverage:
            text = f"{coverage.predicted} of {coverage.total}"
            self.ensure_cell(method, dataset, _COVERAGE_HEADING).value = text
        elif (dataset, _COVERAGE_HEADING) in self._columns:
            keys = [key for name, key in self._columns if name == dataset]
            cells = [self.ensure_cell(method, dataset, key) for key in keys]
            if all(MISSING_MARK not in cell.number_format for cell in cells):
                self.ensure_cell(method, dataset, _COVERAGE_HEADING).value = None

    def _has_scores(self, dataset: str) -> bool:
        columns = (column for (name, _), column in self._columns.items() if name == dataset)
        rows = range(3, self._last_row + 1)
        return any(self._get_text(row, column) for column in columns for row in rows)

    def _read_headings(self) -> None:
        self._columns: dict[tuple[str, str], int] = {}
        self._last_dataset = ""
        for column in range(2, self._last_column + 1):
            self._last_dataset = self._get_text(1, column) or self._last_dataset
            if key := self._get_text(2, column):
                self._columns.setdefault((self._last_dataset, key), column)

    def _rename_dataset(self, old_heading: str, new_heading: str) -> None:
        for column in range(2, self._last_column + 1):
            if self._get_text(1, column) == old_heading:
                self._set_text(1, column, new_heading)
        self._read_headings()

    def _get_text(self, row: int, column: int) -> str:
        value = self._sheet.cell(row, column).value
        return "" if value is None else str(value)

    def _set_text(self, row: int, column: int, text: str) -> None:
        cell = self._get_writable_cell(row, column)
        cell.value = text
        # Keep the text from becoming a formula, now or when a user edits the cell.
        cell.data_type = "s"
        cell.quotePrefix = text.startswith(("=", "+", "-", "@"))
        if row <= 2:
            cell.font = Font(name=cell.font.name, size=cell.font.size, bold=True)
        if row == 2 or column == 1:
            dimensions = self._sheet.column_dimensions[get_column_letter(column)]
            dimensions.width = max(dimensions.width if column == 1 else 9, len(text) + 2)

    def _get_writable_cell(self, row: int, column: int) -> Cell:
        cell = self._sheet.cell(row, column)
        if not isinstance(cell, Cell):
            location = f"sheet {_SHEET_NAME}, cell {cell.coordinate}"
            raise InputError(self._path, location, "is merged into another cell; unmerge it")
        return cell


def _open_workbook(path: Path) -> Workbook:
    content = InputFile(path).read() if path.is_file() else b""
    if not content:
        workbook = Workbook()
        workbook.worksheets[0].title = _SHEET_NAME
        return workbook
    try:
        return load_workbook(io.BytesIO(content), rich_text=True, keep_vba=path.suffix == ".xlsm")
    except Exception as error:  # A corrupt archive can raise almost any exception.
        raise InputError(path, "", f"exists, but is not an xlsx workbook: {error}") from None


def _build_dataset(properties: dict[str, str]) -> DatasetResult:
    options = dict(properties)
    task, digest = options.pop(_TASK_KEY, ""), options.pop(_DIGEST_KEY, "")
    return DatasetResult(task=task, options=options, ground_truth_digest=digest)


def _encode_option(value: object) -> str:
    encoded_value = msgspec.json.encode(value)
    if len(text := encoded_value.decode()) <= _MAX_OPTION_LENGTH:
        return text
    return f"{text[:40]}... {xxhash.xxh64_hexdigest(encoded_value)}"


def _shorten_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "") or name


def _shorten_unique_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its short form, or to itself if two short forms collide."""
    short_names = {name: _shorten_name(name) for name in names}
    counts = Counter(short_names.values())
    return {name: short if counts[short] == 1 else name for name, short in short_names.items()}
