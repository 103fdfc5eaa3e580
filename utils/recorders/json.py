"""The JSON record, from which every table and figure can be regenerated."""

from pathlib import Path

import msgspec

from ..errors import InputError
from ..io.files import read_text, write_file
from ..results import FORMAT_VERSION, Results
from .settings import OutputSettings


class _Header(msgspec.Struct):
    version: int
    scores: msgspec.Raw


def write_json(path: Path, results: Results, settings: OutputSettings | None = None) -> None:
    write_file(path, msgspec.json.encode(results) + b"\n")  # NaN becomes null.


def read_json(path: Path) -> Results:
    text = read_text(path)
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > FORMAT_VERSION:
            message = f"has format version {version}; a newer visionscore is needed to read it"
            raise InputError(path, "", message)
        return msgspec.json.decode(text, type=Results)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, "", f"not a record written by --record-json: {error}") from None
