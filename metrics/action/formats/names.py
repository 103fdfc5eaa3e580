"""The names of sequences and classes, and the files that list them."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from ....utils.config import ConfigEntry
from ....utils.errors import InputError
from ....utils.io.files import list_directory, read_text
from ....utils.results import ALL

type NameList = list[str | int] | str  # Names, or the path of a file that lists them.
type NameLocations = dict[str, tuple[object, str]]  # The source and location that list each name.

RESERVED_NAME = f"name {ALL!r} is reserved for the combined record; rename it"

_EXTENSIONS = re.compile(r"(\.(txt|csv|npy))+$", re.IGNORECASE)
_CLASS_LINE = re.compile(r'"?([0-9]{1,9})(?:\.0*)?"?\s*[;,\t]\s*"?([^;\t]*?)"?[\s;,]*')
_MAX_CLASS_LINE_LENGTH = 1000


def normalize_name(name: object) -> str:
    """Return the Unicode NFC form, so that labels that look the same compare equal."""
    return unicodedata.normalize("NFC", str(name))


def get_sequence_name(file_name: str) -> str:
    """Remove the extensions that a sequence's file may have.

    >>> get_sequence_name("S1.take.txt.npy")
    'S1.take'
    """
    return _EXTENSIONS.sub("", file_name)


def list_sequences(directory: Path, selection: Collection[str] | None = None) -> dict[str, str]:
    """Return the path of each sequence's file, sorted by sequence name."""
    paths: dict[str, str] = {}
    for entry in list_directory(directory):
        name = get_sequence_name(entry.name)
        if entry.is_dir() or (selection is not None and name not in selection):
            continue
        if name in paths:
            message = f"and {paths[name]} are two files for the sequence {name!r}"
            raise InputError(entry.path, "", message)
        paths[name] = entry.path
    return dict(sorted(paths.items()))


def read_sequence_names(config: ConfigEntry, names: NameList, key: str) -> NameLocations:
    if not isinstance(names, str):
        source_location = config.source, f"{config.location}.{key}"
        return {get_sequence_name(str(name)): source_location for name in names}
    path = config.resolve_path(names, key)
    return {
        get_sequence_name(name): (path, location)
        for location, line in _iter_lines(path)
        for field in line.split(",")
        if (name := field.strip().strip('"'))
    }


def read_class_names(config: ConfigEntry, names: NameList | None) -> dict[int, str]:
    source = config.source
    if isinstance(names, str):
        source = config.resolve_path(names, "class_names")
        rows = [_parse_class_line(source, *line) for line in _iter_lines(source)]
    else:
        location = f"{config.location}.class_names"
        rows = [(location, *row) for row in enumerate(map(normalize_name, names or ()), 1)]
    names_by_id: dict[int, str] = {}
    used_names = set()
    for location, class_id, name in rows:
        if class_id == 0:  # Background has no record.
            continue
        if name == ALL:
            raise InputError(source, location, f"the class {RESERVED_NAME}")
        if class_id in names_by_id or name in used_names:
            duplicate = f"class {class_id}" if class_id in names_by_id else f"the name {name!r}"
            raise InputError(source, location, f"{duplicate} appears twice")
        names_by_id[class_id] = name
        used_names.add(name)
    return names_by_id


def _parse_class_line(path: Path, location: str, line: str) -> tuple[str, int, str]:
    match = _CLASS_LINE.fullmatch(line) if len(line) < _MAX_CLASS_LINE_LENGTH else None
    if not match or not match[2] or re.search(r"[\x00-\x1f]", match[2]):
        raise InputError(path, location, f"expected id;name, found {line!r:.60}")
    return location, int(match[1]), normalize_name(match[2])


def _iter_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location and text of each line that is not blank."""
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip(" \t;,"):
            yield f"line {line_number}", line.strip()
