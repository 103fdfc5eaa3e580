"""Protocol files of the OAD evaluation framework: one dataset and its methods.

Such a file looks like a Python dict, but Python would misread the backslashes in its paths. It is
parsed token by token, and never evaluated.
"""

import os
import re
from collections.abc import Callable, Iterator
from copy import replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ....utils.config import ConfigEntry, MethodEntries
from ....utils.datasets import RequiredInputs
from ....utils.errors import InputError, format_unknown_name
from ....utils.io.files import read_text
from ..metrics import METRICS
from ..structures import PredictionOptions
from .base import DatasetOptions, parse_dataset_options
from .directories import list_subdirectories
from .oad import create_no_output_error, find_oad_outputs

_OPTION_BY_FRAMEWORK_KEY = frozendict(
    pathLabel="path",
    pathToEval="pathToEval",
    pathExistingResults="known_scores",
    nbClass="num_classes",
    doExportVisual="export_visual",
    alphas_BoundedOverlap="overlaps",
    canCorrect="can_correct",
    tolerance_T="start_tolerance",
    delta_frames_latency="latency_delta",
    useStartFrameInsteadOfNegativeDelta="latency_from_start",
    boundsPredictionFolder="bounds_dir",
    framesPredictionFolder="frames_dir",
    exportPerSequenceDetailResult="per_sequence",
    outputResultFolder="results_dir",
    outputMFResultFolder="multifold_results_dir",
)
_REQUIRED_KEYS = ("pathLabel", "pathToEval")
_PATH_OPTIONS = ("path", "pathToEval", "known_scores", "class_names", "sequences")

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\#.*)
    | [rR]?(?P<string>"[^"\0]*"|'[^'\0]*')
    | (?P<number>[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?)(?![\w.])
    | (?P<constant>(?:True|False|None)\b)
    | (?P<delimiter>[{}\[\]:,])
    | (?P<other>.+)""",
    re.VERBOSE,
)
_CONSTANTS = frozendict({"True": True, "False": False, "None": None})


def read_protocol(
    path: Path, approach_name: str, notify: Callable[[str], None]
) -> tuple[dict[str, ConfigEntry], MethodEntries]:
    """Return the dataset entry and the method entries that a protocol file describes."""
    entries, known_keys = _Parser(path).parse_mapping(), _list_known_keys()
    fields: dict[str, Any] = {}
    for key, (line_number, value) in entries.items():
        location, option = f"line {line_number}", _OPTION_BY_FRAMEWORK_KEY.get(key, key)
        if key not in known_keys:
            raise InputError(path, location, format_unknown_name("key", key, known_keys))
        if option in fields:
            raise InputError(path, location, f"{key} sets {option} a second time")
        if option in _PATH_OPTIONS and isinstance(value, str) and value:
            value = _resolve_foreign_path(value, path, notify)
        elif option.endswith("_dir") and isinstance(value, str):
            value = value.strip("\\/")
        if value is not None:
            fields[option] = value
    for key in _REQUIRED_KEYS:
        if not isinstance(fields.get(_OPTION_BY_FRAMEWORK_KEY[key]), str):
            raise InputError(path, "", f"expected the key {key!r}, with a path in quotes")

    name = _get_dataset_name(entries["pathLabel"][1]) or path.stem
    pred_path = ConfigEntry(path, name, {}).resolve_path(fields.pop("pathToEval"), "pathToEval")
    dataset = ConfigEntry(path, name, {"task": "action", "format": "oad", "export": True} | fields)
    return {name: dataset}, {
        method: {name: replace(dataset, content={"path": str(method_path.absolute())})}
        for method, method_path in _find_methods(pred_path, approach_name, dataset).items()
    }


def _list_known_keys() -> list[str]:
    option_types: list[type[Struct]] = [PredictionOptions, DatasetOptions, *METRICS.values()]
    option_names = [*option_type.__struct_fields__ for option_type in option_types]
    keys = [*_OPTION_BY_FRAMEWORK_KEY, "known_scores", "sample_groups", *option_names]
    return [key for key in dict.fromkeys(keys) if key not in ("path", "format", "name")]


def _find_methods(path: Path, approach_name: str, dataset: ConfigEntry) -> dict[str, Path]:
    config = dataset.without_keys(dataset.fields.keys() - DatasetOptions.__struct_fields__)
    options = parse_dataset_options(config, RequiredInputs())
    if find_oad_outputs(path, options):
        return {approach_name: path}
    directories = list_subdirectories(path, options).items()
    if groups := {name: child for name, child in directories if find_oad_outputs(child, options)}:
        return groups
    raise create_no_output_error(path, options)


def _split_path(raw_path: str) -> list[str]:
    return [component for component in re.split(r"[\\/]+", raw_path) if component]


def _get_dataset_name(label_path: str) -> str:
    r"""Return the name of the parent directory, or "" if the path does not spell it out.

    >>> _get_dataset_name("C:\\data\\Chalearn\\Label\\"), _get_dataset_name("./Label")
    ('Chalearn', '')
    """
    parent = "".join(_split_path(label_path)[-2:-1])
    return "" if re.fullmatch(r"\.\.?|~|[A-Za-z]:", parent) else parent


def _resolve_foreign_path(raw_path: str, protocol_path: Path, notify: Callable[[str], None]) -> str:
    """Replace a nonexistent absolute path by its longest suffix that exists beside the protocol."""
    unc_prefix = "/" if os.name == "nt" and raw_path.startswith("\\\\") else ""
    path = unc_prefix + re.sub(r"\\+", "/", raw_path)
    drive = re.match(r"[A-Za-z]:", path)
    if not (drive or path.startswith("/")) or os.path.exists(path):
        return path
    components = _split_path(path[drive.end() :] if drive else path)
    for index in range(len(components)):
        candidate = protocol_path.absolute().parent.joinpath(*components[index:])
        if os.path.exists(candidate):
            notify(f"{protocol_path}: {raw_path} does not exist; using {candidate}")
            return str(candidate)
    return path


class _Token(NamedTuple):
    kind: str
    text: str
    line_number: int


def _iter_tokens(text: str) -> Iterator[_Token]:
    line_number = 1
    for line_number, line in enumerate(text.splitlines(), 1):
        for match in _TOKEN.finditer(line):
            if (kind := str(match.lastgroup)) != "blank":
                yield _Token(kind, match[kind], line_number)
    yield _Token("end", "", line_number)


class _Parser:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._tokens = _iter_tokens(read_text(path))
        self._token = next(self._tokens)

    def parse_mapping(self) -> dict[str, tuple[int, Any]]:
        """Return each key's line number and value."""
        entries: dict[str, tuple[int, Any]] = {}
        for _ in self._iter_items("{", "}"):
            if self._token.kind != "string":
                raise self._create_error("a key in quotes")
            line, key = self._token.line_number, self._parse_scalar()
            if key in entries:
                raise InputError(self._path, f"line {line}", f"the key {key!r} appears twice")
            self._consume_delimiter(":")
            if self._token.text == "[":
                entries[key] = line, [self._parse_scalar() for _ in self._iter_items("[", "]")]
            else:
                entries[key] = line, self._parse_scalar()
        if self._token.kind != "end":
            raise self._create_error("nothing after the closing brace")
        return entries

    def _iter_items(self, opening: str, closing: str) -> Iterator[None]:
        """Yield at the start of each item, which the caller parses."""
        self._consume_delimiter(opening)
        while self._token.text != closing:
            yield
            if self._token.text != closing:
                self._consume_delimiter(",", f"',' or {closing!r}")
        self._consume_delimiter(closing)

    def _parse_scalar(self) -> Any:
        kind, text, _ = self._token
        if kind not in ("string", "number", "constant"):
            raise self._create_error("a string in quotes, a number, True, False or None")
        self._token = next(self._tokens)
        if kind == "number":
            return int(text) if text.lstrip("+-").isdigit() else float(text)
        return text[1:-1] if kind == "string" else _CONSTANTS[text]

    def _consume_delimiter(self, delimiter: str, expected: str = "") -> None:
        if self._token.text != delimiter:
            raise self._create_error(expected or repr(delimiter))
        self._token = next(self._tokens)

    def _create_error(self, expected: str) -> InputError:
        kind, text, line_number = self._token
        actual = "the end of the file" if kind == "end" else text[:60]
        if kind == "other" and text[0] in "\"'":
            actual += ", with a NUL byte" if "\0" in text else ", whose quote is not closed"
        return InputError(self._path, f"line {line_number}", f"expected {expected}, found {actual}")
