"""Directories or zips that have one file per image or class."""

from collections.abc import Collection, Mapping, Sequence
from os.path import realpath
from pathlib import Path, PureWindowsPath

import numpy as np

from ....utils.array_types import IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Files, Sample
from ....utils.errors import InputError
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile, read_text
from ....utils.io.table_reader import TableSchema, TextTable, read_table
from ..structures import NO_CLASS

type ImageRows = tuple[TextTable, IntArray]
"""The rows of per-image files, and each row's sample index."""

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def list_files_by_stem(path: Path, suffix: str, subdirectory: str = "") -> dict[str, InputFile]:
    """List ``path``, a zip's only directory, or its ``subdirectory`` if that exists."""
    tree = FileTree.from_path(path).enter_only_directory()
    if subdirectory:
        tree = tree.list_directories().get(subdirectory, tree)
    files: dict[str, InputFile] = {}
    for name, file in tree.list_files().items():
        if name.lower().endswith(suffix):
            first_file = files.setdefault(name[: -len(suffix)], file)
            if first_file is not file:
                raise InputError(file, "", f"has the same stem as {first_file}")
    return files


def list_samples(
    config: ConfigEntry, path: Path, files: Mapping[str, InputFile], requires_file: bool = True
) -> tuple[list[Sample], frozenset[str]]:
    """Return the images of ``image_set``, or else of ``files``, and the stems that it excludes."""
    if not files:
        raise InputError(path, "", "contains no label files, so the ground truth has no images")
    stems: Collection[str] = files
    if (image_set := config.fields.get("image_set")) is not None:
        set_path = config.resolve_path(image_set, "image_set")
        stems = _read_image_set(set_path, files, requires_file)
        if set_path.stem in files and realpath(files[set_path.stem].path) == realpath(set_path):
            files = {stem: file for stem, file in files.items() if stem != set_path.stem}
    samples = [Sample(stem, (files[stem],) if stem in files else ()) for stem in sorted(stems)]
    return samples, frozenset(files).difference(stems)


def read_image_rows(
    sample_files: Sequence[Files], sample_indices: IntArray, schema: TableSchema
) -> ImageRows:
    has_file = np.array([bool(files) for files in sample_files], bool)
    table = read_table([files[0] for files in sample_files if files], schema)
    return table, sample_indices[has_file][table.file_indices]


def read_label_rows(samples: Sequence[Sample], schema: TableSchema) -> ImageRows:
    return read_image_rows([sample.files for sample in samples], np.arange(len(samples)), schema)


def find_class_by_stem(stem: str, class_index_by_name: Mapping[str, int]) -> int:
    """Find the longest class name that equals ``stem`` or ends it after an underscore.

    >>> find_class_by_stem("comp4_det_potted_plant", {"plant": 0, "potted_plant": 1})
    1
    """
    parts = stem.split("_")
    suffixes = ("_".join(parts[start:]) for start in range(len(parts)))
    return next((class_index_by_name[s] for s in suffixes if s in class_index_by_name), NO_CLASS)


def _read_image_set(path: Path, label_stems: Collection[str], requires_file: bool) -> set[str]:
    stems = set()
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        stem = line.strip()
        # YOLO's own lists contain image paths.
        if stem not in label_stems and stem.lower().endswith(IMAGE_SUFFIXES):
            stem = PureWindowsPath(stem).stem
        if stem and requires_file and stem not in label_stems:
            raise InputError(path, f"line {line_number}", f"the image {stem!r} has no label file")
        stems.add(stem)
    stems.discard("")
    if stems.isdisjoint(label_stems):
        message = "lists no image that has a label file; expected one stem per line"
        raise InputError(path, "", message)
    return stems
