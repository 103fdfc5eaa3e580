"""Finds each sequence's file in a directory or a zip."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from ....utils.errors import InputError, find_closest_name, format_truncated_list
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile

GT_FILE = "{seq}/gt/gt.txt"
SEQUENCES_OPTION = "the option `sequences`"


def find_files(
    path: Path | FileTree, suffix: str, names: Collection[str] | None = None
) -> tuple[FileTree, dict[str, InputFile]]:
    """Return the directory and the files ``<name><suffix>`` for ``names``, or for any name.

    The search order is ``path``, ``data/`` and ``data.zip``. A zip is searched at any depth.
    """
    root = path if isinstance(path, FileTree) else FileTree.from_path(path)
    requested_names = None if names is None else set(names)
    for tree in _iter_search_directories(root):
        files = _select_files(tree.list_files(), suffix, requested_names)
        if not files and tree.is_zipped:
            files = _select_files(tree.walk_files(), suffix, requested_names)
        if files:
            return tree, files
    return root, {}


def find_json_file(path: Path, preferred_stem: str = "") -> InputFile:
    """Return ``path`` itself, or the preferred or only JSON file in that directory or zip."""
    if path.is_file() and path.suffix.lower() != ".zip":
        return InputFile(path)
    directory, files = find_files(path, ".json")
    if preferred_stem in files:
        return files[preferred_stem]
    if len(files) != 1:
        names = format_truncated_list([f"{name}.json" for name in files]) or "none"
        raise InputError(directory, "", f"expected exactly one JSON file, found {names}")
    return files.popitem()[1]


def select_sequences(
    names: Collection[str] | None,
    existing_names: Collection[str],
    source: object,
    pattern: str,
    seqmap: object = None,
) -> list[str]:
    """Sort ``names``, or by default all names. Raise if there is none, or one does not exist."""
    names = existing_names if names is None else names
    if missing_names := [name for name in names if name not in existing_names]:
        closest = find_closest_name(missing_names[0], set(existing_names) - set(names), cutoff=0.8)
        hint = f"; did you mean {closest!r}?" if closest else ""
        message = (
            f"no ground truth for {format_truncated_list(missing_names)}, which "
            f"{seqmap or SEQUENCES_OPTION} lists; looked for {pattern}{hint}"
        )
        raise InputError(source, "", message)
    if not names:
        reason = f"{seqmap} lists none" if seqmap else f"looked for {pattern}"
        raise InputError(source, "", f"no sequences; {reason}")
    return sorted(set(names))


def _iter_search_directories(root: FileTree) -> Iterator[FileTree]:
    yield root
    if not root.is_zipped:
        if data_directory := root.list_directories().get("data"):
            yield data_directory
        if root.find_file("data.zip"):
            yield FileTree.from_path(root.path / "data.zip")


def _select_files(
    files: Mapping[str, InputFile], suffix: str, requested_names: set[str] | None
) -> dict[str, InputFile]:
    selected: dict[str, InputFile] = {}
    for relative_path, file in files.items():
        file_name = PurePosixPath(relative_path).name
        name = file_name[: -len(suffix)]
        is_requested = requested_names is None or name in requested_names
        if file_name.lower().endswith(suffix) and is_requested:
            if name in selected:
                raise InputError(file, "", f"sequence {name} also has the file {selected[name]}")
            selected[name] = file
    return selected
