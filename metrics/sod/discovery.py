"""Recognizes directories of masks, and infers the prefixes and suffixes that pair their files."""

import os
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from ...utils.errors import InputError
from ...utils.interfaces import ConfigFields, Discoverer
from ...utils.io.files import list_directory
from .formats.directories import EXTENSIONS

type Affixes = tuple[str, str]  # A prefix and a suffix.

_MASK_DIRECTORY_NAMES = ("gt", "gt_object", "mask", "masks", "ground_truth", "groundtruth")
_AFFIX_KEYS = ("prefix", "suffix")
_PROBE_KEY_COUNT = 8


class SodDiscoverer(Discoverer):
    path_keys = frozenset({"image", "index_file"})

    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        format_name = options.get("format", "image")
        candidates = [path, *_list_mask_directories(path)]
        if format_name == "video" and (groups := _list_subdirectories(path)):
            candidates += [path / "*" / child.name for child in _list_mask_directories(groups[0])]
        for candidate in candidates:
            if _list_image_names(candidate, format_name):
                return [{"format": format_name, "mask": {"path": str(candidate)}}]
        return []

    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        return {"path": str(path)} if _list_image_names(path, dataset["format"]) else None

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        """Apply the options ``[mask_]prefix`` and ``[mask_]suffix``, and infer absent ones."""
        if "mask" not in dataset:
            return []
        mask, format_name = dataset["mask"], dataset["format"]
        for key in _AFFIX_KEYS:
            for option, entries in ((f"mask_{key}", [mask]), (key, methods)):
                if (value := dataset.pop(option, None)) is not None:
                    for entry in entries:
                        entry[key] = value
        mask_names = _list_image_names(Path(mask["path"]), format_name)
        method_files = [_list_image_names(Path(method["path"]), format_name) for method in methods]

        def count_best_pairs(affixes: Affixes) -> int:
            keys = _extract_keys(mask_names, *affixes)
            return sum(max(_count_pairs(keys, names).values(), default=0) for names in method_files)

        if not mask.keys() & _AFFIX_KEYS:
            _set_affixes(mask, max(_list_mask_affixes(mask_names), key=count_best_pairs))
        keys = _extract_keys(mask_names, mask.get("prefix", ""), mask.get("suffix", ""))
        for method, names in zip(methods, method_files, strict=True):
            if not method.keys() & _AFFIX_KEYS:
                _set_affixes(method, _find_best_affixes(keys, names, method["path"]))
        return []


def _list_subdirectories(path: Path) -> list[Path]:
    entries = list_directory(path) if path.is_dir() else []
    return [Path(entry.path) for entry in entries if entry.is_dir()]


def _list_mask_directories(path: Path) -> list[Path]:
    children = _list_subdirectories(path)
    return [child for child in children if child.name.lower() in _MASK_DIRECTORY_NAMES]


def _list_image_names(path: Path, format_name: str) -> list[str]:
    """List the images in ``path`` or, for video, in its subdirectories or in ``*/GT``."""
    if path.parent.name == "*":
        directories = [group / path.name for group in _list_subdirectories(path.parent.parent)]
    else:
        directories = _list_subdirectories(path) if format_name == "video" else [path]
    entries = [*list_directory(directory) for directory in directories if directory.is_dir()]
    names = dict.fromkeys(entry.name for entry in entries)
    return [name for name in names if name.lower().endswith(EXTENSIONS)]


def _extract_keys(names: Sequence[str], prefix: str, suffix: str) -> list[str]:
    """Strip the affixes from the names that have them. An empty suffix is any extension."""
    return [
        (name[: -len(suffix)] if suffix else os.path.splitext(name)[0])[len(prefix) :]
        for name in names
        if name.startswith(prefix) and name.lower().endswith(suffix.lower())
    ]


def _list_mask_affixes(names: Sequence[str]) -> list[Affixes]:
    """List the affixes that all names share and that end at a word boundary, shortest first."""
    stems = _extract_keys(names, "", "")
    extensions = {os.path.splitext(name)[1].lower() for name in names}
    has_source_images = len(set(stems)) < len(stems) and ".png" in extensions
    shortest_suffix = ".png" if has_source_images else ""
    extension = shortest_suffix or (extensions.pop() if len(extensions) == 1 else "")
    stems = _extract_keys(names, "", extension)
    start = _find_common_prefix(stems)
    end = _find_common_prefix([stem[::-1] for stem in stems])[::-1]
    prefixes, suffixes = [""], [shortest_suffix]
    prefixes += [start[: match.end()] for match in re.finditer(r"[-_. ]|[A-Za-z](?=\d|$)", start)]
    if extension:
        boundaries = [match.start() for match in re.finditer(r"[-_. ]|^[A-Za-z]", end)]
        suffixes += [end[index:] + extension for index in reversed(boundaries)]
    return [pair for pair in product(prefixes, suffixes) if all(_extract_keys(names, *pair))]


def _find_common_prefix(texts: Sequence[str]) -> str:
    first, last = min(texts, default=""), max(texts, default="")
    differences = (index for index, character in enumerate(first) if character != last[index])
    return first[: next(differences, None)]


def _count_pairs(keys: Sequence[str], names: Sequence[str]) -> dict[Affixes, int]:
    """Count the keys that each candidate prefix and suffix pair. No affix splits a number."""
    candidates = set()
    for key in keys[:: max(len(keys) // _PROBE_KEY_COUNT, 1)]:
        pattern = re.compile(rf"(.*?)(?<!\d){re.escape(key)}(?!\d)(.*)(\.\w+)")
        for match in filter(None, (pattern.fullmatch(name) for name in names if key in name)):
            prefix, tail, extension = match.groups()
            candidates.add((prefix, tail + extension.lower() if tail else ""))
    key_set = set(keys)
    return {pair: len(key_set.intersection(_extract_keys(names, *pair))) for pair in candidates}


def _find_best_affixes(keys: Sequence[str], names: Sequence[str], directory: str) -> Affixes:
    counts = _count_pairs(keys, names)
    best = sorted(affixes for affixes, count in counts.items() if count == max(counts.values()))
    if len(best) > 1 and any(best[0]):
        flags = " or ".join(f"--set prefix={prefix} suffix={suffix}" for prefix, suffix in best[:4])
        raise InputError(directory, "", f"has several files for each mask; pass {flags}")
    return best[0] if best else ("", "")


def _set_affixes(entry: ConfigFields, affixes: Affixes) -> None:
    entry.update({key: affix for key, affix in zip(_AFFIX_KEYS, affixes, strict=True) if affix})
