"""Decodes a long JSON list of records, such as a detector's results, into columns."""

import codecs
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple
lazy from concurrent.futures import Executor

import msgspec
import numpy as np
from msgspec.structs import astuple

from ..array_types import AnyArray
from .files import LazyFileBytes
from .json_reader import decode_json

type Identifier = int | float | str
type Content = bytes | LazyFileBytes
type Columns = dict[str, AnyArray]

_CHUNK_BYTES = 1 << 19  # The decoded records of one chunk fit in the CPU cache.
_MAX_RECORD_BYTES = 4096  # The search window for a boundary. Longer records give larger chunks.
_CALL_COUNT = 4
_RECORD_BOUNDARY = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*\{")


class Field(NamedTuple):
    """A key to read from each record. All other keys are skipped."""

    name: str
    width: int = 0  # The length of a list of numbers, such as 4 for a box; 0 for a scalar.
    default: float | None = None  # For each number of an absent key. None makes the key required.
    identifier: bool = False  # Whether the values are ids: strings, or integers of any size.


class ChunkedList[Chunk]:
    """A JSON list whose chunks are decoded on ``executor`` if ``content`` is a large file.

    ``decode_chunk`` receives a JSON list of consecutive records, and must be picklable.
    """

    def __init__(
        self, content: Content, decode_chunk: Callable[[bytes], Chunk], executor: Executor | None
    ) -> None:
        self.content = content
        start = len(codecs.BOM_UTF8) if content[:3] == codecs.BOM_UTF8 else 0
        decode = partial(_decode_chunks, content, decode_chunk)
        self._decode_inline = partial(decode, slice(start, None))
        self._calls: list[Callable[[], list[Chunk] | None]] = [self._decode_inline]
        if executor is not None and isinstance(content, LazyFileBytes):
            spans = _split_span(content, slice(start, None), -(-len(content) // _CALL_COUNT))
            self._calls = [executor.submit(decode, span).result for span in spans]

    def collect_chunks(self) -> list[Chunk] | None:
        """Return the decoded chunks, or None if any is invalid. A second call decodes again."""
        calls, self._calls = self._calls, [self._decode_inline]
        chunks: list[Chunk] = []
        for call in calls:
            if (decoded := call()) is None:
                return None
            chunks += decoded
        return chunks


def read_columns(
    content: Content, fields: Sequence[Field], source: object, executor: Executor | None = None
) -> Columns:
    """Return each field's column: finite float64 of shape (record_count,) or
    (record_count, width), or ids. An InputError names ``source``, the record and the key.

    >>> fields = [Field("id", identifier=True), Field("xy", 2), Field("score", default=1.0)]
    >>> columns = read_columns(b'[{"id": 7.0, "xy": [1, 2], "note": ""}]', fields, "a.json")
    >>> {name: column.tolist() for name, column in columns.items()}
    {'id': [7], 'xy': [[1.0, 2.0]], 'score': [1.0]}
    """
    chunks = ChunkedList(
        content, partial(_decode_columns, tuple(fields)), executor
    ).collect_chunks()
    if chunks is not None:
        return concatenate_columns(chunks)
    # Either a record is invalid or a chunk boundary fell inside one. Decoding the entire list
    # locates the former and avoids the latter.
    records = decode_json(content[:], _build_decoder(tuple(fields)).type, source)
    return concatenate_columns([_extract_columns(fields, records)])


def _decode_columns(fields: tuple[Field, ...], chunk: bytes) -> Columns:
    return _extract_columns(fields, _build_decoder(fields).decode(chunk))


def _extract_columns(fields: Sequence[Field], records: Sequence[Any]) -> Columns:
    # One flat list of all attributes is faster to build than one list per attribute.
    attributes, columns = [*row for row in map(astuple, records)], {}
    for index, field in enumerate(fields):
        values = attributes[index :: len(fields)]
        if field.identifier:
            columns[field.name] = convert_ids(values)
        elif field.width:
            columns[field.name] = pack_floats([*row for row in values]).reshape(-1, field.width)
        else:
            columns[field.name] = pack_floats(values)
    return columns


def concatenate_columns(chunks: Sequence[Columns]) -> Columns:
    """Move the chunks' columns into column-major arrays, in which each coordinate is contiguous."""
    columns = {}
    for name in list(chunks[0]):
        parts = [chunk.pop(name) for chunk in chunks]
        shape = sum(map(len, parts)), *parts[0].shape[1:]
        dtype = np.result_type(*{part.dtype for part in parts})
        columns[name] = np.concatenate(parts, out=np.empty(shape, dtype, order="F"))
    return columns


def convert_ids(values: Sequence[Identifier]) -> AnyArray:
    """Return a column of ids: int64 if all are integers that fit, else Python objects.

    >>> convert_ids([7.0, 2**60]).tolist(), convert_ids([7.0, "7"]).tolist()
    ([7, 1152921504606846976], [7, '7'])
    """
    pack_integers = struct.Struct(f"{len(values)}q").pack
    try:
        return np.frombuffer(pack_integers(*values), np.int64)
    except struct.error, TypeError:
        values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    try:
        return np.frombuffer(pack_integers(*values), np.int64)
    except struct.error, TypeError:
        return np.array(values, object)


def pack_floats(values: Sequence[float]) -> AnyArray:
    """Return a read-only column, in half the time of ``np.fromiter``."""
    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))


def _split_span(content: Content, span: slice, chunk_bytes: int) -> list[slice]:
    """Split a span of a JSON list between records. A split inside one gives invalid JSON."""
    start, stop, spans = span.start, span.stop or len(content), []
    for offset in range(start + chunk_bytes, stop, chunk_bytes):
        window = content[offset : min(offset + min(_MAX_RECORD_BYTES, chunk_bytes), stop)]
        if boundary := _RECORD_BOUNDARY.search(window):
            spans.append(slice(start, offset + boundary.start() + 1))
            start = offset + boundary.end() - 1
    return [*spans, slice(start, span.stop)]


def _read_chunk(content: Content, span: slice) -> bytes:
    """Return a span of ``_split_span``, with the brackets that make it a JSON list."""
    opening = b"[" if span.start > len(codecs.BOM_UTF8) else b""
    return b"".join([opening, content[span], b"]" if span.stop else b""])


def _decode_chunks[Chunk](
    content: Content, decode_chunk: Callable[[bytes], Chunk], span: slice
) -> list[Chunk] | None:
    chunk_spans = _split_span(content, span, _CHUNK_BYTES)
    try:
        return [decode_chunk(_read_chunk(content, chunk_span)) for chunk_span in chunk_spans]
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None


@cache
def _build_decoder(fields: tuple[Field, ...]) -> msgspec.json.Decoder[Any]:
    members: list[Any] = []
    for name, width, default, is_identifier in fields:
        field_type: Any = Identifier if is_identifier else float
        value: Any = None if default is None else float(default)
        if width:
            field_type, value = tuple[(field_type,) * width], (value,) * width  # type: ignore[misc]
        members.append((name, field_type) if default is None else (name, field_type, value))
    record_type = msgspec.defstruct("Record", members, kw_only=True, gc=False)
    return msgspec.json.Decoder(list[record_type])  # type: ignore[valid-type]
