"""Detects the four formats from the first lines of a few files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ...utils.errors import InputError, format_truncated_list
from ...utils.interfaces import ConfigFields, Discoverer
from ...utils.io.files import list_directory, read_file_head
from .formats.names import get_sequence_name

_GT_DIRECTORY_NAMES = ("label", "groundtruth", "target_perframe")
_OAD_DIRECTORIES = frozendict(bounds_dir="Bounds", frames_dir="Frames", scores_dir="Scores")
_MAX_PROBED_FILES, _TEXT_HEAD_BYTES, _JSON_HEAD_BYTES = 12, 4096, 1 << 20
_INTEGER = re.compile(rb"-?\d+(\.0*(e\+00)?)?|\d\.\d+e\+0\d")
_ZERO_OR_ONE = re.compile(rb"[01](\.0*(e\+00)?)?")
_NPY_MATRIX = re.compile(rb"\x93NUMPY.{0,100}'shape': \(\d+, \d+\)", re.DOTALL)


class ActionDiscoverer(Discoverer):
    generic_names = frozenset({"label"})
    path_keys = frozenset({"sequences", "class_names"})

    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        if path.is_file():
            is_match = _has_json_key(path, b"database")
            return [{"format": "activitynet", "path": str(path)}] if is_match else []
        children = _list_children(path, directories=True)
        for directory in (*(c for c in children if c.name.lower() in _GT_DIRECTORY_NAMES), path):
            if formats := _detect_formats(directory, bool(options.get("format"))):
                return [{"format": name, "path": str(directory)} for name in formats]
        return []

    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        is_method = _is_output(dataset, path) or _list_folds(dataset, path)
        return {"path": str(path)} if is_method else None

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        notices = []
        if dataset.get("format") == "activitynet" and "subset" not in dataset:
            notices.append("assuming the subset validation; for another, add --set subset=NAME")
        for path in (Path(method["path"]) for method in methods if "format" in dataset):
            if not _is_output(dataset, path) and (folds := _list_folds(dataset, path)):
                notices.append(
                    f"treating {format_truncated_list(folds)} in {path} as folds of one method; "
                    "if they are methods, list each after --pred"
                )
        return notices


def _detect_formats(directory: Path, is_format_explicit: bool) -> list[str]:
    """Rows of three or four binary values match two formats, and the predictions then decide."""
    files = _list_children(directory, directories=False, max_count=_MAX_PROBED_FILES)
    heads = [_read_head(file, _TEXT_HEAD_BYTES) for file in files]
    text_heads = [head for head in heads if not _NPY_MATRIX.match(head)]
    if heads and not text_heads:
        return ["perframe"]
    rows = [*_split_rows(head) for head in text_heads]
    if not rows or any(b"\0" in head for head in text_heads):
        return []
    widths, tokens = set(map(len, rows)), {*row for row in rows}
    # A label lasts for several frames, which distinguishes labels from a list of names.
    has_repeats = any(row == next_row for row, next_row in pairwise(rows))
    is_match = {
        "oad": widths <= {3, 4} and all(map(_INTEGER.fullmatch, tokens)),
        "framewise": widths == {1} and (is_format_explicit or has_repeats),
        "perframe": len(widths) == 1 < min(widths) and all(map(_ZERO_OR_ONE.fullmatch, tokens)),
    }
    return [name for name in is_match if is_match[name]]


def _split_rows(head: bytes) -> list[list[bytes]]:
    lines = head.removeprefix(b"\xef\xbb\xbf").splitlines()
    complete_lines = lines[:-1] if len(head) == _TEXT_HEAD_BYTES else lines
    return list(filter(None, (re.findall(rb'[^\s,;"]+', line) for line in complete_lines)))


def _is_output(dataset: ConfigFields, path: Path) -> bool:
    if dataset["format"] == "activitynet":
        return _has_json_key(path, b"results")
    directories = [path]
    if dataset["format"] == "oad":
        directories = [path / str(dataset.get(key, name)) for key, name in _OAD_DIRECTORIES.items()]
    names = {*_list_sequence_names(directory) for directory in directories}
    return bool(names and names & _list_sequence_names(Path(dataset["path"])))


def _list_folds(dataset: ConfigFields, path: Path) -> list[str]:
    """A directory has no folds if it contains the ground truth, or an entry named after it."""
    gt_path = Path(dataset["path"]).resolve()
    children = _list_children(path, directories=dataset["format"] != "activitynet")
    gt_names = {gt_path.stem, gt_path.name, gt_path.parent.name}
    if gt_path.is_relative_to(path.resolve()) or any(c.name in gt_names for c in children):
        return []
    return [child.name for child in children if _is_output(dataset, child)]


def _has_json_key(path: Path, key: bytes) -> bool:
    head = _read_head(path, _JSON_HEAD_BYTES) if path.suffix.lower() == ".json" else b""
    return bool(re.search(rb'"%s"\s*:\s*\{' % key, head))


def _read_head(path: Path, size: int) -> bytes:
    with suppress(InputError):
        return read_file_head(path, size)
    return b""


def _list_sequence_names(directory: Path) -> set[str]:
    return {get_sequence_name(file.name) for file in _list_children(directory, directories=False)}


def _list_children(path: Path, *, directories: bool, max_count: int | None = None) -> list[Path]:
    with suppress(InputError):
        entries = [e for e in list_directory(path) if (e.is_dir() if directories else e.is_file())]
        return [Path(entry.path) for entry in entries[:max_count]]
    return []
