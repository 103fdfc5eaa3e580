"""Detects the tracking formats from their directory layout and the start of one file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...utils.errors import InputError
from ...utils.interfaces import ConfigFields, Discoverer
from ...utils.io.archives import FileTree
from ...utils.io.files import InputFile, read_file_head
lazy from .formats.file_search import GT_FILE, find_files, find_json_file

_SHARED_LAYOUTS = frozendict(
    motchallenge=("headtracking", "personpath22", "cmc"), mots=("kitti_mots",), tao=("tao_ow",)
)
"""The most common format of a layout, and the other formats with that layout."""
_SINGLE_JSON_FORMATS = ("youtube_vis", "tao", "tao_ow", "burst")
_KITTI_DIRECTORIES = ("label_02", "instances_txt")
_JSON_PROBE_BYTES, _TEXT_PROBE_BYTES, _MAX_PROBE_COUNT = 1 << 16, 4096, 8
_PNG_COLOR_TYPE_OFFSET, _PNG_PALETTE = 25, b"\x03"

_INTEGER = r"[-+]?\d+(?:\.0*|\.\d+e\+\d+)?"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_LINE_PATTERNS = frozendict(
    kitti=rf"{_INTEGER} {_INTEGER} [a-z]\w+( {_NUMBER}){{7,15}}",
    motchallenge=rf"{_INTEGER} {_INTEGER}( {_NUMBER}){{4,12}}",
    mots=rf"({_INTEGER} ){{5}}(?![-+.\d ]+$).+",
)
"""For lines with single spaces between the fields. The first match wins."""
_CMC_LINE_PATTERN = rf"(\S+ ){{6}}\d+\.\d*[1-9]\d* \S+ [01](\.0*)? {_INTEGER}"
"""A fractional size where MOTChallenge has its flag, and the flag two columns later."""


class TrackingDiscoverer(Discoverer):
    def __init__(self) -> None:
        self._ambiguous_paths: set[str] = set()

    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        with suppress(InputError):
            if entry := _detect_dataset(path, options):
                detected, requested = entry["format"], options.get("format")
                if requested is None and detected in _SHARED_LAYOUTS:
                    self._ambiguous_paths.add(entry["path"])
                layout = "motchallenge" if detected == "cmc" else detected
                is_compatible = requested in (layout, *_SHARED_LAYOUTS.get(layout, ()))
                return [entry | {"format": requested} if is_compatible else entry]
        return []

    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        with suppress(InputError):
            if _contains_predictions(dataset, path):
                return {"path": str(path)}
        return None

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        if dataset["path"] not in self._ambiguous_paths:
            return []
        flags = " or ".join(f"--format {name}" for name in _SHARED_LAYOUTS[dataset["format"]])
        return [f"assuming {dataset['format']}; for the same layout with other rules, pass {flags}"]


def _detect_dataset(path: Path, options: ConfigFields) -> ConfigFields | None:
    if path.is_file() and path.suffix.lower() == ".txt":
        return _detect_single_sequence(path)
    if (path / "gt" / "gt.txt").is_file():
        return _detect_single_sequence(path / "gt" / "gt.txt")
    if path.is_file() and path.suffix.lower() == ".json":
        format_name = _detect_json_format(InputFile(path), has_all_videos=True)
    else:
        if path.name in _KITTI_DIRECTORIES:  # The seqmap is in the parent directory.
            path = path.parent
        format_name = _detect_directory_format(_open_tree(path), options)
    return {"format": format_name, "path": str(path)} if format_name else None


def _detect_directory_format(tree: FileTree, options: ConfigFields) -> str | None:
    directories = tree.list_directories()
    probes = list(directories.values())[:_MAX_PROBE_COUNT]
    if any(probe.find_file("clsmap.txt") and probe.find_file("seqmap.txt") for probe in probes):
        return "robmots"
    files = _find_gt_files(tree, ".txt", options)
    if files and (format_name := _detect_text_format(list(files.values()))):
        has_seqmap = any(name.startswith("evaluate_mots.seqmap") for name in tree.list_files())
        has_kitti_layout = has_seqmap or directories.keys() & set(_KITTI_DIRECTORIES)
        return "kitti_mots" if format_name == "mots" and has_kitti_layout else format_name
    if files := _find_gt_files(tree, ".json", {}):
        file = files.get("all_classes") or next(iter(files.values()))
        format_name = _detect_json_format(file, has_all_videos=False)
        if format_name == "bdd100k" or len(files) == 1 or "all_classes" in files:
            return format_name
    is_requested = options.get("format") == "davis"
    return "davis" if any(_has_davis_frames(probe, is_requested) for probe in probes) else None


def _detect_single_sequence(file: Path) -> ConfigFields | None:
    if (format_name := _detect_text_format([InputFile(file)])) not in ("motchallenge", "cmc"):
        return None
    root, name, gt_file = file.parent, file.stem, file.name
    parents = Path(os.path.abspath(file)).parents
    if parents[0].name == "gt" and len(parents) > 2:  # With this root, seqinfo.ini is found.
        root, name, gt_file = parents[2], parents[1].name, f"{{seq}}/gt/{file.name}"
    return {"format": format_name, "path": str(root), "sequences": [name], "gt_file": gt_file}


def _open_tree(path: Path | str) -> FileTree:
    """Descend through the directories that only wrap a zip's content."""
    tree = FileTree.from_path(path)
    while (nested := tree.enter_only_directory()) is not tree:
        if nested.find_file("gt/gt.txt") or nested.path.name in _KITTI_DIRECTORIES:
            break
        tree = nested
    return tree


def _find_gt_files(tree: FileTree, suffix: str, options: ConfigFields) -> dict[str, InputFile]:
    directories, template = tree.list_directories(), str(options.get("gt_file", GT_FILE))
    if suffix == ".txt":
        candidates = {name: tree.find_file(template.replace("{seq}", name)) for name in directories}
        if files := {name: file for name, file in candidates.items() if file}:
            return files
    search_order = [*map(directories.get, _KITTI_DIRECTORIES), tree, directories.get("data")]
    if not tree.is_zipped and tree.find_file("data.zip"):
        search_order.append(_open_tree(tree.path / "data.zip"))
    for directory in filter(None, search_order):
        all_files = directory.list_files()
        if names := [name for name in all_files if name.lower().endswith(suffix)]:
            return {name[: -len(suffix)]: all_files[name] for name in names}
    return {}


def _detect_text_format(files: Sequence[InputFile]) -> str | None:
    for file in files[:_MAX_PROBE_COUNT]:
        text = read_file_head(file, _TEXT_PROBE_BYTES).decode("utf-8-sig", "replace")
        lines = [re.sub(r'[\s,;"]+', " ", line).strip() for line in text.splitlines()[:20]]
        lines = [line for line in lines if re.match(r"[-+\d]", line)]
        for name, pattern in _LINE_PATTERNS.items():
            if lines and re.fullmatch(pattern, lines[0], re.IGNORECASE):
                if name != "motchallenge":
                    return name
                if len(lines) > 1:  # A single line of numbers may be frame labels of actions.
                    is_cmc = all(re.fullmatch(_CMC_LINE_PATTERN, line) for line in lines)
                    return "cmc" if is_cmc else name
    return "motchallenge" if files[0].path.endswith("gt.txt") else None


def _detect_json_format(file: InputFile, has_all_videos: bool) -> str | None:
    probe = read_file_head(file, _JSON_PROBE_BYTES, tail_size=_JSON_PROBE_BYTES)

    def has_any_key(*keys: str, content: bytes = probe) -> bool:
        return any(f'"{key}"'.encode() in content for key in keys)

    if probe.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        has_frames = has_any_key("index", "frameIndex") and has_any_key("labels", "videoName")
        identifies_videos = has_any_key("videoName") or not has_all_videos
        return "bdd100k" if has_frames and identifies_videos else None
    if has_any_key("annotated_image_paths", "track_category_ids", "seq_name"):
        return "burst"
    if has_any_key("file_names", "segmentations") and has_any_key("videos", "video_id"):
        return "youtube_vis"
    # Detection files that were made from videos also have video and track ids.
    has_video_ids = has_any_key("videos", "video_id", "track_id")
    return "tao" if has_video_ids and has_any_key("frame_index", content=file.read()) else None


def _has_davis_frames(directory: FileTree, is_requested: bool) -> bool:
    """Saliency masks have the same layout, but are rarely palette images named ``00000.png``."""
    for name, file in directory.list_files().items():
        if name.endswith(".png"):
            if is_requested or not re.fullmatch(r"\d{5}\.png", name):
                return is_requested
            header = read_file_head(file, _PNG_COLOR_TYPE_OFFSET + 1)
            return header[_PNG_COLOR_TYPE_OFFSET:] == _PNG_PALETTE
    return False


def _contains_predictions(dataset: ConfigFields, path: Path) -> bool:
    format_name, suffix = dataset["format"], path.suffix.lower() if path.is_file() else ""
    if format_name in _SINGLE_JSON_FORMATS:
        return suffix in ("", ".json", ".zip") and bool(find_json_file(path))
    if suffix not in ("", ".zip"):
        if format_name == "bdd100k":
            return suffix == ".json"
        return suffix == ".txt" and len(dataset.get("sequences") or ()) == 1
    if format_name == "bdd100k" and dataset["path"].lower().endswith(".json"):
        return bool(find_files(path, ".json")[1])
    gt_tree = _open_tree(dataset["path"])
    if format_name in ("davis", "robmots"):
        root, gt_names = FileTree.from_path(path), gt_tree.list_directories().keys()
        candidates = filter(None, (root, _open_tree(path), root.list_directories().get("data")))
        return any(tree.list_directories().keys() & gt_names for tree in candidates)
    suffix = ".json" if format_name == "bdd100k" else ".txt"
    names = dataset.get("sequences") or _find_gt_files(gt_tree, suffix, dataset)
    return bool(find_files(path, suffix, list(map(str, names)))[1])
