"""Recognizes directory trees of ``*_ampano.png`` files by probing a few of their branches."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...utils.errors import InputError
from ...utils.interfaces import ConfigFields, Discoverer
from ...utils.io.archives import FileTree

_IMAGE_SUFFIX = "_ampano.png"
_DEFAULT_DIRECTORY = "amodal_panoptic_seg"
_MAX_BRANCHES = 3
_MAX_DEPTH = 4


class AmodalDiscoverer(Discoverer):
    generic_names = frozenset({_DEFAULT_DIRECTORY})
    is_exclusive = True

    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        for candidate in (path / _DEFAULT_DIRECTORY, path):
            if _probe_path(candidate):
                return [{"format": "ampano", "path": str(candidate)}]
        return []

    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        for candidate in (path, path / _DEFAULT_DIRECTORY):
            if _has_common_frame(Path(dataset["path"]), candidate):
                return {"path": str(candidate)}
        return None

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        if "labels" in dataset:
            return []
        return ["assuming the labels of amodalSynthDrive; for others pass --set labels=FILE"]


def _has_common_frame(gt_path: Path, pred_path: Path) -> bool:
    gt_names, pred_names = _probe_path(gt_path), _probe_path(pred_path)
    if pred_path.is_file():
        return bool(pred_names)
    if gt_path.is_file():  # A zip may add a top-level directory.
        gt_names += [name.partition("/")[2] for name in gt_names if "/" in name]
    candidates = [pred_path / name for name in gt_names] + [gt_path / name for name in pred_names]
    return any(path.exists() for path in candidates)


def _probe_path(path: Path) -> list[str]:
    with suppress(InputError):
        if path.is_dir() or path.suffix.lower() == ".zip":
            return _probe_tree(FileTree.from_path(path), _MAX_DEPTH)
    return []


def _probe_tree(tree: FileTree, max_depth: int) -> list[str]:
    """Return the relative paths of some label images."""
    names = [name for name in tree.list_files() if name.lower().endswith(_IMAGE_SUFFIX)]
    if names or not max_depth:
        return names
    for directory_name, subtree in list(tree.list_directories().items())[:_MAX_BRANCHES]:
        subtree_names = _probe_tree(subtree, max_depth - 1)
        if not subtree_names and (subtree.list_files() or subtree.list_directories()):
            return []  # With other files in a branch, this is a directory of datasets.
        names += [f"{directory_name}/{name}" for name in subtree_names]
    return names
