"""Reads tables of numbers and strings from text files, many files in one call.

Arrow's CSV reader parses the normalized text without holding the GIL. Only if that fails does a
Python loop locate the invalid row.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple
lazy from decimal import Decimal

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv

from ..array_types import AnyArray, BoolArray, FloatArray, IntArray
from ..errors import InputError, format_count
from .files import InputFile
from .text_lines import NUMBER_PATTERN, NormalizedText, RowLocations, Separators, read_lines

type ColumnKind = Literal["float", "integer", "id", "category", "text", "skipped"]
type _RawColumn = tuple[AnyArray, list[str] | bytes]
"""Floats and []; each row's index into the unique tokens, and those; or lengths, and the bytes."""
type _RawColumns = dict[int, _RawColumn]  # By column index.

_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,40}")


class ColumnSchema(NamedTuple):
    """One column of a file. Its ``kind`` determines the array in the table:

    - "float": float64, without NaN and infinities.
    - "integer": int64. Up to 2^53, a value may be written as a float (``3.0``, ``3e+00``).
    - "id": the same without a size limit; Python integers if int64 cannot hold the column.
    - "category": indices into ``TextTable.categories[name]``.
    - "text": lengths in bytes; ``TextTable.texts[name]`` is the concatenation of all rows.
    - "skipped": no array, and no validation.
    """

    name: str
    kind: ColumnKind = "float"
    default: str | None = None  # For a line that ends before it. Only for trailing columns.


@dataclass(frozen=True)
class TableSchema:
    """The columns and syntax of a text table."""

    columns: Sequence[ColumnSchema]
    separators: Separators = ""
    allows_extra_columns: bool = False
    allows_header: bool = False

    @property
    def min_column_count(self) -> int:
        return sum(column.default is None for column in self.columns)

    def accepts_column_count(self, column_count: int) -> bool:
        if column_count > len(self.columns):
            return self.allows_extra_columns
        return column_count >= self.min_column_count

    def describe_columns(self) -> str:
        """Return the expected column count and names, for an error message."""
        min_count, max_count = self.min_column_count, len(self.columns)
        columns = self.columns[:min_count] if self.allows_extra_columns else self.columns
        names = [column.name for column in columns]
        suffix = "" if names[0] == "column 1" else f" ({', '.join(names)})"
        if self.allows_extra_columns:
            return f"at least {min_count} columns{suffix}"
        counts = min_count if min_count == max_count else f"{min_count} to {max_count}"
        return f"{counts}{suffix}"


@dataclass(frozen=True)
class TextTable(RowLocations):
    """The rows of all files, in reading order."""

    columns: dict[str, AnyArray] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    """The unique tokens of each categorical column, in order of first appearance."""
    texts: dict[str, bytes] = field(default_factory=dict)

    def __getitem__(self, name: str) -> AnyArray:
        return self.columns[name]

    def stack_columns(self, *names: str) -> AnyArray:
        """Return shape (row_count, len(names))."""
        return np.stack([self.columns[name] for name in names], axis=1)

    def raise_for_invalid_rows(
        self, is_invalid: BoolArray, format_message: Callable[[int], str]
    ) -> None:
        """Raise InputError with ``format_message(row)`` for the first invalid row, if any."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise self.create_error(row, format_message(row))


def read_table(files: Sequence[InputFile], schema: TableSchema) -> TextTable:
    """Read files with one schema. A BOM, CRLF, blank lines and trailing separators are valid."""
    header_columns = schema.columns[: schema.min_column_count] if schema.allows_header else ()
    header_names = [column.name for column in header_columns]
    return _parse_table(read_lines(files, schema.separators, header_names), schema)


def read_matrix(file: InputFile, separators: Separators = ",") -> FloatArray:
    """Read rows of finite numbers, all as long as the first. An empty file has shape (0, 0)."""
    lines = read_lines([file], separators)
    names = [f"column {index + 1}" for index in range(lines.count_first_row_fields())]
    if not names:
        return np.empty((0, 0))
    schema = TableSchema([ColumnSchema(name) for name in names], separators)
    return _parse_table(lines, schema).stack_columns(*names)


def convert_array_to_table(rows: AnyArray, schema: TableSchema, name: str) -> TextTable:
    """Validate and copy a 2D array that is given instead of a file. Errors count rows from 0."""
    row_count, column_count = rows.shape
    if row_count and column_count < schema.min_column_count:
        actual = format_count(column_count, "column")
        raise InputError(name, "", f"has {actual}, expected {schema.describe_columns()}")
    raw_columns = {
        index: _convert_array_column(rows[:, index], column)
        for index, column in enumerate(schema.columns[:column_count])
        if column.kind != "skipped"
    }
    table = TextTable([InputFile(name)], np.zeros(row_count, np.intp), np.arange(row_count), "row")
    _add_columns(table, schema, raw_columns, lambda row, index: str(rows[row, index]))
    return table


def _parse_table(lines: NormalizedText, schema: TableSchema) -> TextTable:
    raw_columns = _parse_rectangular(lines, schema) if len(lines) else {}
    if raw_columns is None:
        raw_columns = _parse_rectangular(_make_rectangular(lines, schema), schema)
    if raw_columns is None:
        raise _create_non_number_error(lines, schema)
    table = TextTable(lines.sources, lines.file_indices, lines.line_numbers, lines.row_name)
    _add_columns(table, schema, raw_columns, lines.get_field)
    return table


def _add_columns(
    table: TextTable, schema: TableSchema, raw: _RawColumns, get_field: Callable[[int, int], str]
) -> None:
    """Validate and add the ``raw`` columns, and the defaults of the absent ones."""
    for index, column in enumerate(schema.columns):
        if column.kind == "skipped":
            continue
        values, tokens = raw.get(index) or _create_default_column(column, len(table))
        if isinstance(tokens, bytes):
            table.texts[column.name] = tokens
        elif column.kind == "category":
            table.categories[column.name] = tokens
        elif column.kind in ("integer", "id"):
            values = _parse_integer_column(column, tokens, values, table)
        elif not np.isfinite(values).all():
            row = int(np.isfinite(values).argmin())
            token = get_field(row, index)
            raise table.create_error(row, f"{column.name} {token!r:.40} is not a finite number")
        table.columns[column.name] = values


def _parse_rectangular(lines: NormalizedText, schema: TableSchema) -> _RawColumns | None:
    """Return None if the lines' field counts are unequal or invalid, or if a float is invalid."""
    names = [str(index) for index in range(lines.count_first_row_fields())]
    if not schema.accepts_column_count(len(names)):
        return None
    pairs = zip(names, schema.columns, strict=False)
    kinds = {name: column.kind for name, column in pairs if column.kind != "skipped"}
    type_by_kind = {"float": pa.float64(), "text": pa.large_binary()}
    dictionary_type = pa.dictionary(pa.int32(), pa.string())
    types = {name: type_by_kind.get(kind, dictionary_type) for name, kind in kinds.items()}
    block_size = max(1 << 20, 2 * lines.max_line_length)
    try:
        table = csv.read_csv(
            pa.BufferReader(lines.text),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            csv.ParseOptions(delimiter=lines.delimiter, quote_char=False),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
            memory_pool=pa.system_memory_pool(),
        )
    except pa.ArrowInvalid:
        return None
    return {int(name): _convert_arrow_column(table[name], kind) for name, kind in kinds.items()}


def _convert_array_column(values: AnyArray, column: ColumnSchema) -> _RawColumn:
    if column.kind == "float":
        return values.astype(np.float64), []
    unique_values, indices = np.unique(values, return_inverse=True)
    return indices, [repr(value).removesuffix(".0") for value in unique_values.tolist()]


def _convert_arrow_column(values: Any, kind: ColumnKind) -> _RawColumn:
    # Use DLPack, because Arrow's to_numpy imports pandas if that is installed.
    if kind == "float":
        return np.concatenate([np.from_dlpack(chunk) for chunk in values.chunks]), []
    if kind == "text":
        lengths, parts = [], []
        for chunk in values.chunks:
            _, offset_buffer, content = chunk.buffers()
            offsets = np.frombuffer(offset_buffer, np.int64, len(chunk) + 1, 8 * chunk.offset)
            lengths.append(np.diff(offsets))
            parts.append(memoryview(content)[offsets[0] : offsets[-1]])
        return np.concatenate(lengths), b"".join(parts)
    chunks = values.unify_dictionaries().chunks
    indices = np.concatenate([np.from_dlpack(chunk.indices) for chunk in chunks], dtype=np.intp)
    return indices, chunks[0].dictionary.to_pylist()


def _create_default_column(column: ColumnSchema, row_count: int) -> _RawColumn:
    token = column.default or "0"
    if column.kind == "float":
        return np.full(row_count, float(token)), []
    if column.kind == "text":
        return np.full(row_count, len(token.encode())), token.encode() * row_count
    return np.zeros(row_count, np.intp), [token] if row_count else []


def _parse_integer_column(
    column: ColumnSchema, tokens: list[str], token_indices: IntArray, table: TextTable
) -> AnyArray:
    integers = []
    for index, token in enumerate(tokens):
        try:
            integers.append(_parse_integer(token, column.kind))
        except ValueError as error:
            row = int((token_indices == index).argmax())
            raise table.create_error(row, f"{column.name} {_format_token(token)} {error}") from None
    try:
        unique_values: AnyArray = np.array(integers, np.int64)
    except OverflowError:
        unique_values = np.array(integers, object)
    return unique_values[token_indices]


@lru_cache(maxsize=1 << 14)  # Frame numbers and ids recur across files.
def _parse_integer(token: str, kind: ColumnKind) -> int:
    if _INTEGER_PATTERN.fullmatch(token):
        if kind == "integer" and not -(2**63) <= int(token) < 2**63:
            raise ValueError("does not fit in 64 bits")
        return int(token)
    if not NUMBER_PATTERN.fullmatch(token):
        raise ValueError("is not a number")
    value = float(token)
    if not value.is_integer():
        raise ValueError("is not an integer")
    if abs(value) >= 2**53 and abs(Decimal(token)) > 2**53:
        raise ValueError("is a float above 2^53, which may have lost digits; write an integer")
    return int(value)


def _format_token(token: str) -> str:
    """Truncate ``token`` for an error message, and quote it unless it is a number."""
    truncated = token if len(token) <= 40 else f"{token[:40]}..."
    return truncated if NUMBER_PATTERN.fullmatch(token) else repr(truncated)


def _make_rectangular(lines: NormalizedText, schema: TableSchema) -> NormalizedText:
    """Pad or trim each line to the schema's columns, and raise for an invalid field count."""
    defaults = [column.default or "" for column in schema.columns]
    accepts_count = lru_cache(schema.accepts_column_count)
    padded_lines, field_counts = [], []
    for row, fields in enumerate(lines):
        if not accepts_count(len(fields)):
            actual, line = format_count(len(fields), "field"), lines.delimiter.join(fields)
            message = f"has {actual}, expected {schema.describe_columns()}: {line!r:.60}"
            raise lines.create_error(row, message)
        padded_lines.append(lines.delimiter.join(fields[: len(defaults)] + defaults[len(fields) :]))
        field_counts.append(len(fields))
    if schema.allows_extra_columns:
        lines.check_short_rows(np.array(field_counts))
    return replace(lines, text="\n".join(padded_lines).encode())


def _create_non_number_error(lines: NormalizedText, schema: TableSchema) -> InputError:
    for row, fields in enumerate(lines):
        for column, token in zip(schema.columns, fields, strict=False):
            if column.kind in ("float", "integer", "id") and not NUMBER_PATTERN.fullmatch(token):
                message = f"{column.name} {_format_token(token)} is not a number"
                return lines.create_error(row, message)
    return InputError(lines.sources[0], "", "cannot be parsed as a text table")
