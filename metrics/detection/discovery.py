"""Detects the five formats from the first bytes of a few files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...utils.errors import InputError
from ...utils.interfaces import ConfigFields, Discoverer
from ...utils.io.archives import FileTree
from ...utils.io.files import InputFile, read_file_head

_MAX_TEXT_FILES, _MAX_XML_FILES, _HEAD_BYTES = 40, 3, 1 << 16
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_FRACTION = r"(?:-?0?\.\d+|[01](?:\.\d*)?|-?[\d.]+[eE](?:-\d+|\+0+))"
_ANNOTATION_PATTERNS = frozendict(
    kitti=rf"[A-Za-z]\S*(?: {_NUMBER}){{14}}",
    # Many files have rows of five numbers, but YOLO's boxes lie in the unit square.
    yolo=rf"{_NUMBER}(?: {_FRACTION}){{4}}",
)
_KITTI_RESULT_PATTERN = f"{_ANNOTATION_PATTERNS['kitti']} {_NUMBER}"
_YOLO_OR_VOC_RESULT_PATTERN = rf"\S+(?: {_NUMBER}){{5}}"
_VIDEO_KEY_PATTERN = r'"(videos|tracks|video_id|frame_index|file_names|annotated_image_paths)"\s*:'
_LABEL_DIRECTORIES = ("labels", "label_2", "Annotations")
_DEFAULT_THRESHOLD = 0.5


class DetectionDiscoverer(Discoverer):
    generic_names = frozenset(name.lower() for name in _LABEL_DIRECTORIES)
    path_keys = frozenset({"images", "image_set"})

    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        if options.get("format") == "coco" and _is_json_or_csv(path):
            return [{"format": "coco", "path": str(path)}]
        for candidate in (path, *(path / name for name in _LABEL_DIRECTORIES)):
            if format_name := _detect_format(candidate):
                return [{"format": format_name, "path": str(candidate)}]
        return []

    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        format_name = dataset["format"]
        if _is_json_or_csv(path):
            text = _read_head_and_tail(path)
            is_coco = format_name in ("coco", "yolo", "voc") and _is_coco_results(text)
            is_boxes = format_name == "boxes" and _is_box_file(text, has_scores=True)
            return {"path": str(path)} if is_coco or is_boxes else None
        if format_name == "boxes":
            return None
        pattern = _KITTI_RESULT_PATTERN if format_name == "kitti" else _YOLO_OR_VOC_RESULT_PATTERN
        for directory in (path, path / "labels", path / "data"):
            if _match_majority(_read_first_lines(directory), pattern):
                return {"path": str(directory)}
        return None

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        format_name, notices = dataset.get("format"), []
        # --set puts all keys into the dataset, including those that only a method accepts.
        for key in ("first_class_id", "classes") if format_name == "coco" else ("first_class_id",):
            if (value := dataset.pop(key, None)) is not None:
                for method in methods:
                    method[key] = value
        if format_name == "boxes" and "thresholds" not in dataset and "criterion" not in dataset:
            dataset["thresholds"] = _DEFAULT_THRESHOLD
            hint = "see --set thresholds=, criterion="
            notices.append(f"matching above IoU {_DEFAULT_THRESHOLD}; {hint}")
        if format_name == "boxes" and "box_format" not in dataset:
            notices.append("reading boxes of four numbers as cxcywh; see --set box_format=")
        is_unnamed_yolo = format_name == "yolo" and "classes" not in dataset
        if is_unnamed_yolo and (class_names := _read_class_names(Path(dataset["path"]))):
            dataset["classes"] = class_names
        if format_name == "coco" and "iou_type" not in dataset:
            texts = (_read_head_and_tail(Path(method["path"])) for method in methods)
            if any('"segmentation"' in text for text in texts):
                notices.append("scoring boxes; for the masks add --set iou_type=segm")
        return notices


def _detect_format(path: Path) -> str | None:
    if _is_json_or_csv(path):
        text = _read_head_and_tail(path)
        if _is_box_file(text, has_scores=False):
            return "boxes"
        return "coco" if _is_coco_annotations(text, path) else None
    if any(b"<annotation" in content for content in _read_files(path, ".xml", _MAX_XML_FILES)):
        return "voc"
    lines, patterns = _read_first_lines(path), _ANNOTATION_PATTERNS.items()
    return next((name for name, pattern in patterns if _match_majority(lines, pattern)), None)


def _is_json_or_csv(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".json", ".csv")


def _is_coco_annotations(text: str, path: Path) -> bool:
    """Tracking datasets have the same lists, and additional keys."""
    if not text.startswith("{") or re.search(_VIDEO_KEY_PATTERN, text):
        return False
    list_names = set(re.findall(r'"(images|annotations|categories)"\s*:\s*\[', text))
    if list_names == {"annotations"} and '"image_id"' not in text:
        return False
    return bool(list_names) and (len(list_names) == 3 or path.stat().st_size > 2 * _HEAD_BYTES)


def _is_coco_results(text: str) -> bool:
    return text.startswith("[") and ('"image_id"' in text or not text.strip("[] \t\r\n"))


def _is_box_file(text: str, has_scores: bool) -> bool:
    if text.startswith("{"):
        keys = set(re.findall(r'"(labels|boxes|scores)"\s*:\s*\[', text))
        return keys >= {"labels", "boxes"} and ("scores" in keys) == has_scores
    header = {name.strip('" \r').lower() for name in re.split("[,;\t]", text.partition("\n")[0])}
    return header >= {"sample", "label"} and ("score" in header or not has_scores)


def _read_head_and_tail(path: Path) -> str:
    with suppress(InputError):
        content = read_file_head(path, _HEAD_BYTES, _HEAD_BYTES)
        return content.decode("utf-8-sig", "replace").lstrip()
    return ""


def _list_files(path: Path) -> dict[str, InputFile]:
    with suppress(InputError):
        if path.is_dir() or (path.suffix.lower() == ".zip" and path.exists()):
            return FileTree.from_path(path).enter_only_directory().list_files()
    return {}


def _read_files(path: Path, suffix: str, max_count: int) -> list[bytes]:
    """Read the first non-empty files of a directory, except its list of classes."""
    contents: list[bytes] = []
    for name, file in _list_files(path).items():
        if name.lower().endswith(suffix) and name != "classes.txt":
            with suppress(InputError):
                if file.get_size():
                    contents.append(file.read())
            if len(contents) == max_count or sum(map(len, contents)) > _HEAD_BYTES:
                break
    return contents


def _read_first_lines(path: Path) -> list[str]:
    heads = (content[:1000] for content in _read_files(path, ".txt", _MAX_TEXT_FILES))
    texts = (head.decode("utf-8-sig", "replace").strip() for head in heads)
    return [" ".join(text.splitlines()[0].split()) for text in texts if text]


def _match_majority(lines: Sequence[str], pattern: str) -> bool:
    """A majority suffices, because the reader reports a malformed file with a better message."""
    return 2 * sum(bool(re.fullmatch(pattern, line)) for line in lines) > len(lines)


def _read_class_names(directory: Path) -> list[str]:
    with suppress(InputError):
        if file := _list_files(directory).get("classes.txt"):
            return [line.strip() for line in file.read_text().splitlines() if line.strip()]
    return []
