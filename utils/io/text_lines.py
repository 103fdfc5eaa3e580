"""Normalizes text tables to one row per line, with a single delimiter byte between fields."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from ..array_types import IntArray
from ..errors import InputError
from .files import InputFile, decode_text

type Separators = Literal["", ",", ",;"]  # Whitespace always separates fields.

NUMBER_PATTERN = re.compile(
    r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.ASCII
)

_NEWLINE, _SPACE = b"\n "
_NONBLANK_LINE = re.compile(rb"\S[^\n]*")
_DECIMAL_COMMA = re.compile(rb"^ *[^\s,;]+[ \t;]+(?:[^\s,;]+[ \t;]+){0,8}(-?\d+,\d+)", re.M)


@dataclass(frozen=True)
class RowLocations:
    """The file and line of each row of a table."""

    sources: Sequence[InputFile]
    file_indices: IntArray  # Into ``sources``.
    line_numbers: IntArray  # From 1.
    row_name: str

    def __len__(self) -> int:
        return len(self.line_numbers)

    def create_error(self, row: int, message: str) -> InputError:
        source = self.sources[self.file_indices[row]]
        return InputError(source, f"{self.row_name} {self.line_numbers[row]}", message)


@dataclass(frozen=True)
class NormalizedText(RowLocations):
    """The concatenated rows of several files. Blank lines remain in ``text``, but are not rows."""

    text: bytes
    delimiter: str
    max_line_length: int

    def __iter__(self) -> Iterator[list[str]]:
        return (line.split(self.delimiter) for line in self.text.decode().split("\n") if line)

    def get_field(self, row: int, column_index: int) -> str:
        return next(islice(self, row, None))[column_index]

    def count_first_row_fields(self) -> int:
        first_line = _NONBLANK_LINE.search(self.text)
        return first_line[0].count(self.delimiter.encode()) + 1 if first_line else 0

    def check_short_rows(self, field_counts: IntArray) -> None:
        """Reject a row that has fewer fields because of truncation or an empty cell."""
        for file_index, source in enumerate(self.sources):
            rows = np.arange(*np.searchsorted(self.file_indices, [file_index, file_index + 1]))
            max_count = field_counts[rows].max(initial=0)
            short_rows = rows[field_counts[rows] < max_count]
            raw_lines = source.read().splitlines(keepends=True) if short_rows.size else []
            for row in short_rows:
                line = raw_lines[self.line_numbers[row] - 1]
                prefix = f"has {field_counts[row]} fields where other lines have {max_count}"
                if re.search(rb"\t *\t", line.strip()):
                    raise self.create_error(row, f"{prefix}: a field between two tabs is empty")
                if len(short_rows) == 1 and len(rows) > 2 and not line.endswith((b"\n", b"\r")):
                    raise self.create_error(row, f"{prefix}, and no newline: the file is truncated")


def read_lines(
    files: Sequence[InputFile], separators: Separators, header_names: Sequence[str] = ()
) -> NormalizedText:
    """Read and normalize. A first line of ``len(header_names)`` non-numbers is a header."""
    contents = [_read_content(file, separators, header_names) for file in files]
    delimiter = b"," if separators else b" "
    text = _normalize_delimiters(b"".join(contents), separators, delimiter)
    line_ends = _find_line_ends(text)
    if (np.frombuffer(text, np.uint8)[line_ends - 1] == delimiter[0]).any():
        text = b"\n".join([line.rstrip(delimiter) for line in text.split(b"\n")])
        line_ends = _find_line_ends(text)

    line_lengths = np.diff(line_ends, prepend=-1)
    nonblank_lines = np.flatnonzero(line_lengths > 1)
    file_starts = np.cumsum([0, *(content.count(b"\n") for content in contents[:-1])])
    file_indices = np.searchsorted(file_starts, nonblank_lines, side="right") - 1
    line_numbers = nonblank_lines - file_starts[file_indices] + 1
    max_length = int(line_lengths.max(initial=0))
    locations = files, file_indices, line_numbers, "line"
    return NormalizedText(*locations, text, delimiter.decode(), max_length)


def _read_content(file: InputFile, separators: Separators, header_names: Sequence[str]) -> bytes:
    """Return a file's text with LF after every line, and a blank line in place of its header."""
    content = file.read()
    if not content.isascii():
        decode_text(content, file)
        content = content.replace(codecs.BOM_UTF8, b"")  # Concatenated files have several.
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n")
        if b"\r" in content:  # Python's csv module can end lines in \r\r\n on Windows.
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if separators and b'"' in content:
        content = content.replace(b'"', b"")
    if header_names:
        content = _remove_header(content, header_names, file)
    if ";" in separators:
        _reject_decimal_commas(content, file)
    return content if content.endswith(b"\n") else content + b"\n"


def _remove_header(content: bytes, column_names: Sequence[str], file: InputFile) -> bytes:
    if not (match := _NONBLANK_LINE.search(content)):
        return content
    line = match[0].decode().lower().lstrip("#% ")
    tokens = re.findall(r"[^\s,;]+", line)[: len(column_names)]
    if len(tokens) < len(column_names) or any(NUMBER_PATTERN.fullmatch(token) for token in tokens):
        return content
    cells = re.split(r" *[,;\t] *" if re.search("[,;\t]", line) else " +", line.strip())
    for index, name in enumerate(column_names):
        if name in cells and cells.index(name) != index:  # As after a DataFrame's index column.
            actual = f"the header has {name} in column {cells.index(name) + 1}"
            message = f"{actual}, but the columns must be {', '.join(column_names)}"
            line_number = content.count(b"\n", 0, match.start()) + 1
            raise InputError(file, f"line {line_number}", message)
    return content[: match.start()] + content[match.end() :]


def _reject_decimal_commas(content: bytes, file: InputFile) -> None:
    """Raise for a line such as ``1;2;10,5``, which would otherwise be read as four fields."""
    has_mixed_separators = b"," in content and any(byte in content for byte in b";\t ")
    if has_mixed_separators and (match := _DECIMAL_COMMA.search(content)):
        line_number = content.count(b"\n", 0, match.start()) + 1
        message = f"{match[1].decode()!r} has a decimal comma; use a decimal point"
        raise InputError(file, f"line {line_number}", message)


def _normalize_delimiters(text: bytes, separators: Separators, delimiter: bytes) -> bytes:
    """Replace each separator, with the whitespace around it, by one ``delimiter``."""
    for whitespace in (b"\t", b"\v", b"\f"):
        text = text.replace(whitespace, b" ")
    if ";" in separators:
        text = text.replace(b";", delimiter)
    if b" " not in text:
        return text
    codes = np.frombuffer(text, np.uint8)
    for shift in (1, -1):  # Drop the spaces after a field boundary, then the one left before it.
        is_space = codes == _SPACE
        is_boundary = is_space | (codes == _NEWLINE) | (codes == delimiter[0])
        is_redundant = is_space & np.roll(is_boundary, shift)
        if is_redundant.any():
            codes = codes[~is_redundant]
    return codes.tobytes().replace(b" ", delimiter)


def _find_line_ends(text: bytes) -> IntArray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == _NEWLINE)
