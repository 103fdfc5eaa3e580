"""Infers both configs from ``--gt`` and ``--pred``, with each task's discoverer."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, format_truncated_list, format_unknown_name
from ..interfaces import AnyTask, ConfigFields
from ..io.files import list_directory

_GENERIC_NAMES = frozenset(
    {"gt", "gts", "groundtruth", "ground_truth", "truth", "mask", "masks", "label", "labels"}
    | {"annotations", "data", "pred", "preds"}
)
"""Directory names that describe content in any task, not a dataset or method."""


class InferredConfigs(NamedTuple):
    """Both configs, as their files would hold them."""

    datasets: dict[str, ConfigFields]
    methods: dict[str, dict[str, ConfigFields]]
    assumptions: list[str]  # A notice for each option that the files did not determine.
    path_keys: frozenset[str]  # The keys whose values may be paths.


class _Candidate(NamedTuple):
    """One interpretation of a ground truth, with the methods that fit it."""

    dataset: ConfigFields
    methods: dict[str, ConfigFields]


def infer_configs(
    gt_path: Path, predictions: Sequence[str], tasks: Mapping[str, AnyTask], options: ConfigFields
) -> InferredConfigs:
    """``gt_path`` is a dataset or a directory of them. Each prediction is ``[NAME=]PATH``: one
    method's results, a directory of those by dataset, or a directory of such methods."""
    if (format_name := options.get("format")) is not None:
        if not (matching := {name: t for name, t in tasks.items() if format_name in t.FORMATS}):
            known_names = [*task.FORMATS for task in tasks.values()]
            raise InputError(
                "--format", "", format_unknown_name("format", format_name, known_names)
            )
        tasks = matching
    search = _Search(gt_path, predictions, tasks, options)
    candidates = search.find_candidates(gt_path, is_only_dataset=True)
    by_dataset = {search.get_name(gt_path): candidates}
    if not any(candidate.methods for candidate in candidates):
        children = {
            path.name: search.find_candidates(path, is_only_dataset=False)
            for path in _list_children(gt_path)
            if path.is_dir()
        }
        if any(each.methods for child in children.values() for each in child) or not candidates:
            by_dataset = {name: child for name, child in children.items() if child}
    if not by_dataset:
        by_dataset = {search.get_name(gt_path): [search.create_fallback_candidate(gt_path)]}
    return search.build_configs(
        {name: _select_candidate(each, gt_path) for name, each in by_dataset.items()}
    )


class _Search:
    def __init__(
        self, gt: Path, predictions: Sequence[str], tasks: Mapping[str, AnyTask], options: Any
    ) -> None:
        self._discoverers = {name: task.create_discoverer() for name, task in tasks.items()}
        self._options = options
        names = (discoverer.generic_names for discoverer in self._discoverers.values())
        self._generic_names = _GENERIC_NAMES.union(*names)
        self._explicit_names = {argument.partition("=")[0] for argument in predictions}
        self._pred_paths = self._name_methods(predictions, self.get_name(gt))
        for flag, path in [("--gt", gt), *(("--pred", p) for p in self._pred_paths.values())]:
            if not os.path.exists(path):
                raise InputError(path, flag, "does not exist")

    def get_name(self, path: Path) -> str:
        """Return the stem of ``path``, or its parent's name if the stem is generic."""
        path = Path(os.path.abspath(path))
        has_parent = path.parent.name and path.parent != Path.cwd()
        is_generic = _get_stem(path).lower() in self._generic_names
        return path.parent.name if is_generic and has_parent else _get_stem(path)

    def find_candidates(self, gt_path: Path, is_only_dataset: bool) -> list[_Candidate]:
        datasets = [
            {"task": task_name, **entry, **self._options}
            for task_name, discoverer in self._discoverers.items()
            for entry in discoverer.find_datasets(gt_path, self._options)
            if self._options.get("format") in (None, entry["format"])
        ]
        exclusive = [each for each in datasets if self._discoverers[each["task"]].is_exclusive]
        return [
            _Candidate(dataset, self._find_methods(dataset, gt_path, is_only_dataset))
            for dataset in exclusive or datasets
        ]

    def create_fallback_candidate(self, gt_path: Path) -> _Candidate:
        """Take the user's task and format, and let the reader report any error."""
        if len(self._discoverers) > 1:
            message = "cannot detect the ground-truth format; pass --task and --format"
            raise InputError(gt_path, "", message)
        (task_name,) = self._discoverers
        return _Candidate({"task": task_name, "path": str(gt_path), **self._options}, {})

    def build_configs(self, candidates: Mapping[str, _Candidate]) -> InferredConfigs:
        path_keys = frozenset({"path"}).union(*(d.path_keys for d in self._discoverers.values()))
        configs = InferredConfigs({}, {}, [], path_keys)
        for name, path in self._pred_paths.items():
            entries = [*candidate.methods.values() for candidate in candidates.values()]
            if not any(Path(entry["path"]).is_relative_to(path) for entry in entries):
                if len(candidates) > 1:
                    names = format_truncated_list(list(candidates))
                    raise InputError(path, "--pred", f"has no predictions in a directory {names}")
                (candidate,) = candidates.values()
                candidate.methods[name] = {"path": str(path)}  # The reader reports any error.
            configs.methods[name] = {}
        for name, (dataset, methods) in candidates.items():
            configs.datasets[name] = dataset
            notices = self._discoverers[dataset["task"]].complete_entries(
                dataset, [*methods.values()]
            )
            configs.assumptions.extend(f"{name}: {notice}" for notice in notices)
            for method, entry in methods.items():
                configs.methods.setdefault(method, {})[name] = entry
        for name in [name for name, entries in configs.methods.items() if not entries]:
            del configs.methods[name]  # It was a directory of methods.
        return configs

    def _find_methods(
        self, dataset: ConfigFields, gt_path: Path, is_only_dataset: bool
    ) -> dict[str, ConfigFields]:
        def excludes_ground_truth(path: Path) -> bool:
            """Return False for a directory that contains the ground truth, and so is no method."""
            return not gt_path.resolve().is_relative_to(path.resolve())

        def find_method(path: Path) -> ConfigFields | None:
            names = dict.fromkeys([gt_path.name, self.get_name(gt_path)])
            paths = list(filter(excludes_ground_truth, (path / name for name in names)))
            for candidate in filter(os.path.exists, [path, *paths] if is_only_dataset else paths):
                if entry := self._discoverers[dataset["task"]].find_method(dataset, candidate):
                    return entry
            return None

        methods = {}
        for name, path in self._pred_paths.items():
            if entry := find_method(path):
                methods[name] = entry
                continue
            has_prefix = len(self._pred_paths) > 1 or name in self._explicit_names - {str(path)}
            for child in filter(excludes_ground_truth, _list_children(path)):
                if entry := find_method(child):
                    methods[f"{name}/{_get_stem(child)}" if has_prefix else _get_stem(child)] = (
                        entry
                    )
        return methods

    def _name_methods(self, predictions: Sequence[str], dataset_name: str) -> dict[str, Path]:
        """Name each unnamed method after its path, or the parts that tell it from the others."""
        arguments = list(map(_split_argument, predictions))
        paths = [Path(os.path.abspath(path)) for name, path in arguments if not name]
        names = [self.get_name(p.parent if _get_stem(p) == dataset_name else p) for p in paths]
        if len(set(names)) < len(set(paths)):
            all_parts = [[*path.parent.parts, _get_stem(path)] for path in paths]
            common_parts = set.intersection(*map(set, all_parts))
            names = [
                "/".join(part for part in parts if part not in common_parts) or parts[-1]
                for parts in all_parts
            ]
        methods: dict[str, Path] = {}
        for name, path in arguments:
            name = name or names.pop(0)
            if methods.setdefault(name, path) != path:
                raise InputError("--pred", "", f"two methods are named {name!r}; use NAME=PATH")
        return methods


def _split_argument(argument: str) -> tuple[str, Path]:
    name, _, path = argument.partition("=")
    if not (name and path) or os.path.exists(argument):
        name, path = "", argument
    return name, Path(os.path.expanduser(path))


def _select_candidate(candidates: list[_Candidate], gt_path: Path) -> _Candidate:
    candidates = [candidate for candidate in candidates if candidate.methods] or candidates
    if len(candidates) > 1:
        flags = " or ".join(f"--format {candidate.dataset['format']}" for candidate in candidates)
        raise InputError(gt_path, "", f"fits {len(candidates)} formats; choose with {flags}")
    return candidates[0]


def _get_stem(path: Path) -> str:
    return path.stem if path.is_file() else path.name


def _list_children(path: Path) -> list[Path]:
    return [Path(entry.path) for entry in list_directory(path)] if path.is_dir() else []
