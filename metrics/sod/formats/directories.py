"""Lists the images of a directory or of its groups by key: a file name is prefix + key + suffix."""

import os
import re
import unicodedata
from pathlib import Path

from msgspec import Struct

from ....utils.config import ConfigEntry
from ....utils.errors import InputError, format_truncated_list
from ....utils.io.files import list_directory, read_text

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


class _DirectoryOptions(Struct):
    path: str
    prefix: str | None = None
    suffix: str | None = None


class ImageDirectory:
    def __init__(self, config: ConfigEntry, has_groups: bool) -> None:
        options = config.parse_options(_DirectoryOptions)
        wildcard_count = options.path.count("*")
        if wildcard_count > 1 or (wildcard_count and not has_groups):
            message = "a path may contain one *, and only for video (--data-type video)"
            raise config.create_error(message, "path")
        exists = _has_matching_directory if wildcard_count else os.path.exists
        self.path = config.resolve_path(options.path, exists=exists)
        self.prefix = _normalize_name(options.prefix or "")
        self.suffix = _normalize_name(options.suffix or "")
        self.has_groups = has_groups

    def _extract_key(self, file_name: str) -> str | None:
        file_name = _normalize_name(file_name)
        for suffix in [self.suffix] if self.suffix else EXTENSIONS:
            if file_name[-len(suffix) :].lower() == suffix.lower():
                stem = file_name[: -len(suffix)]
                return stem[len(self.prefix) :] if stem.startswith(self.prefix) else None
        return None

    def list_paths(self) -> dict[str, str]:
        """Return each image's path by sample name, group by group. Raise if there is none."""
        paths: dict[str, str] = {}
        directories = _find_group_directories(self.path, self.has_groups)
        for group, directory in directories.items():
            for entry in list_directory(directory):
                key = self._extract_key(entry.name)
                if key is None or entry.is_dir():
                    continue
                if (name := _format_sample_name(group, key)) in paths:
                    files = f"{os.path.basename(paths[name])} and {entry.name}"
                    message = f"{files} both have the key {key!r}; remove one"
                    raise InputError(directory, "", message)
                paths[name] = entry.path
        if not paths:
            first_directory = next(iter(directories.values()), None)
            raise InputError(self.path, "", self._describe_no_match(first_directory))
        return paths

    def filter_by_index(self, paths: dict[str, str], index_path: Path) -> dict[str, str]:
        """Keep the ``paths`` that are listed in ``index_path``, which is a file or a directory."""
        selected_names = set()
        for location, line in _read_index(index_path, self.has_groups):
            group, file_name = "", line
            if self.has_groups:
                group, _, file_name = line.replace("\\", "/").rpartition("/")
            keys = [self._extract_key(file_name), file_name]
            if not location:  # A directory of source images has other extensions than the masks.
                keys.append(os.path.splitext(file_name)[0])
            names = [_format_sample_name(group, key) for key in keys if key is not None]
            if (name := next(filter(paths.get, names), None)) is None:
                raise InputError(index_path, location, f"{line!r} matches no mask in {self.path}")
            selected_names.add(name)
        if not selected_names:
            raise InputError(index_path, "", "lists no mask")
        return {name: path for name, path in paths.items() if name in selected_names}

    def _describe_no_match(self, directory: Path | None) -> str:
        if directory is None:
            return "has no subdirectories; format video expects one per group of images"
        entries = list_directory(directory)
        suffix = self.suffix or "{" + ",".join(EXTENSIONS) + "}"
        message = f"no file matches {self.prefix}*{suffix}"
        if not entries:
            return f"{message}; {directory} is empty"
        names = format_truncated_list([entry.name for entry in entries], 3)
        message += f"; {directory} contains {names}"
        if not self.has_groups and all(entry.is_dir() for entry in entries):
            message += ", which are directories (for groups of images, pass --data-type video)"
        return message


def _format_sample_name(group: str, key: str) -> str:
    return f"{group}/{key}" if group else key


def get_group(sample_name: str) -> str:
    return sample_name.rpartition("/")[0]


def get_frame_sort_key(sample_name: str) -> tuple[int, str]:
    """Sort by the trailing integer of the name, so that frame 10 follows frame 9."""
    number = re.search(r"\d+$", sample_name)
    return int(number[0]) if number else -1, sample_name


def _read_index(index_path: Path, has_groups: bool) -> list[tuple[str, str]]:
    """Return the location and text of each entry. Entries of a directory have no location."""
    if index_path.is_dir():
        return [
            ("", _normalize_name(_format_sample_name(group, entry.name)))
            for group, directory in _find_group_directories(index_path, has_groups).items()
            for entry in list_directory(directory)
        ]
    lines = enumerate(map(str.strip, read_text(index_path).splitlines()), 1)
    return [(f"line {number}", _normalize_name(line)) for number, line in lines if line]


def _find_group_directories(path: Path, has_groups: bool) -> dict[str, Path]:
    """Return each subdirectory by name, or each match of a ``*`` by the matched text."""
    if not has_groups:
        return {"": path}
    parts = path.parts if "*" in str(path) else (*path.parts, "*")
    wildcard_index = next(index for index, part in enumerate(parts) if "*" in part)
    pattern = re.compile("(.*)".join(map(re.escape, parts[wildcard_index].split("*", 1))))
    directories = {}
    for entry in list_directory(Path(*parts[:wildcard_index])):
        directory = Path(entry.path, *parts[wildcard_index + 1 :])
        if (match := pattern.fullmatch(entry.name)) and os.path.isdir(directory):
            directories[_normalize_name(match[1]) or entry.name] = directory
    return directories


def _has_matching_directory(path: Path) -> bool:
    try:
        return bool(_find_group_directories(path, has_groups=True))
    except InputError:
        return False


def _normalize_name(name: str) -> str:
    """Compose to NFC: macOS may store é as two code points, and Linux as one."""
    return unicodedata.normalize("NFC", name)
