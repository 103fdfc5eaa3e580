"""Formats with one file per sequence: the selection of sequences, folds, and prediction files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ....utils.config import ConfigEntry
from ....utils.datasets import NO_FOLD, MissingPolicy, RequiredInputs, Sample
from ....utils.errors import InputError, find_closest_name, format_count, format_truncated_list
from ....utils.io.files import InputFile, list_directory
from ....utils.results import ALL
from .base import REPORT_SUFFIX, ActionReader, DatasetOptions, OutputFiles
from .names import RESERVED_NAME, get_sequence_name, list_sequences, read_sequence_names

type PathsByRole = dict[str, dict[str, str]]  # By role, then by sequence name.
type _NamesByFold = dict[str, set[str]]


class DirectoryReader(ActionReader):
    holds_gil = True

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        super().__init__(config, required_inputs)
        self._fold_lists: dict[str, list[str]] = {}
        selection = self._read_selection(config)
        paths = list_sequences(self.path, selection)
        for name, source_location in (selection or {}).items():
            if name not in paths:
                raise InputError(*source_location, self._describe_unknown_sequence(name))
        if not paths:
            raise InputError(self.path, "", "contains no ground-truth file")
        if ALL in paths:
            raise InputError(paths[ALL], "", f"the sequence {RESERVED_NAME}")
        self._samples = {name: Sample(name, (InputFile(path),)) for name, path in paths.items()}
        recorded_options = self.resolve_options(config)
        if self._fold_lists:
            recorded_options["folds"] = self._fold_lists
        self.dataset = self.describe_dataset(recorded_options, samples=list(self._samples.values()))

    def resolve_options(self, config: ConfigEntry) -> dict[str, Any]:
        """Return the format's own options that affect the scores."""
        raise NotImplementedError

    def find_outputs(self, path: Path) -> dict[str, Path]:
        """Return the directory of each fold, or ``path`` itself under ``NO_FOLD``."""
        directories = list_subdirectories(path, self.options).items()
        folds = {name: directory for name, directory in directories if self._is_output(directory)}
        return folds if folds and not self._is_output(path) else {NO_FOLD: path}

    def select_directories(self, outputs: Mapping[str, Path]) -> dict[str, dict[str, Path]]:
        """Return the directories to read, by fold and role."""
        return {fold: {"": path} for fold, path in outputs.items()}

    def read_score_shape(self, paths: Mapping[str, PathsByRole]) -> tuple[int, ...]:
        return ()

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> OutputFiles:
        path = self.resolve_method_path(method)
        outputs = self.find_outputs(path)
        paths = {
            fold: {role: self._list_predictions(directory) for role, directory in by_role.items()}
            for fold, by_role in self.select_directories(outputs).items()
        }
        present = {fold: set.intersection(*map(set, paths[fold].values())) for fold in paths}
        if self._fold_lists and NO_FOLD not in outputs:
            present = self._apply_fold_lists(path, present)
            absent = {fold: set(self._fold_lists[fold]) - present[fold] for fold in present}
            missing_names = [f"{fold}/{name}" for fold in absent for name in sorted(absent[fold])]
        else:
            missing_names = sorted(set(self._samples).difference(*present.values()))
            absent = {fold: set(missing_names) for fold in outputs}

        folds, score_shape = {}, self.read_score_shape(paths)
        for fold, present_names in present.items():
            # A listed fold without a directory is scored as empty, with another fold's roles.
            fold_paths = paths.get(fold) or next(iter(paths.values()))
            scored_names = present_names | absent[fold] if missing == "empty" else present_names
            files = {
                name: tuple(InputFile(role_paths[name]) for role_paths in fold_paths.values())
                for name in present_names
            }
            folds[fold] = OutputFiles.from_names(
                path,
                self.dataset.samples,
                files,
                roles=tuple(fold_paths),
                score_shape=score_shape,
                sample_indices=[i for i, name in enumerate(self._samples) if name in scored_names],
            )
        notices = list(_iter_unscored_notices(paths, present, absent))
        return OutputFiles.from_folds(
            path, folds, missing_names=missing_names, notices=notices, output_paths=outputs
        )

    def _read_selection(self, config: ConfigEntry) -> dict[str, tuple[object, str]] | None:
        """Return the source and location that list each sequence, or None to select all."""
        if (sequences := self.options.sequences) is None:
            return None
        selection: dict[str, tuple[object, str]] = {}
        lists = sequences if isinstance(sequences, dict) else {NO_FOLD: sequences}
        for fold, name_list in lists.items():
            key = "sequences" if fold == NO_FOLD else f"sequences.{fold}"
            names = read_sequence_names(config, name_list, key)
            if not names:
                raise config.create_error("lists no sequence", key)
            selection |= names
            if fold != NO_FOLD:
                self._fold_lists[fold] = sorted(names)
        return selection

    def _apply_fold_lists(self, path: Path, present: _NamesByFold) -> _NamesByFold:
        """Return the sequences of each fold's list that have a prediction."""
        for fold in present:
            if fold not in self._fold_lists:
                known_folds = format_truncated_list(list(self._fold_lists), 10)
                message = f"the fold {fold!r} has no list in sequences, which has {known_folds}"
                raise InputError(path, "", message)
        lists = sorted(self._fold_lists.items())
        return {fold: set(names).intersection(present.get(fold, ())) for fold, names in lists}

    def _is_output(self, directory: Path) -> bool:
        file_names = (entry.name for entry in list_directory(directory) if not entry.is_dir())
        return any(get_sequence_name(name) in self._samples for name in file_names)

    def _list_predictions(self, directory: Path) -> dict[str, str]:
        paths = list_sequences(directory, None if self.options.sequences is None else self._samples)
        for name, path in paths.items():
            if name not in self._samples:
                raise InputError(path, "", self._describe_unknown_sequence(name))
        return paths

    def _describe_unknown_sequence(self, name: str) -> str:
        gt_names = [get_sequence_name(entry.name) for entry in list_directory(self.path)]
        closest_name = find_closest_name(name, gt_names, 0.8)
        hint = f"; did you mean {closest_name!r}?" if closest_name else ""
        return f"the sequence {name!r} has no ground-truth file in {self.path}{hint}"


def list_subdirectories(path: Path, options: DatasetOptions) -> dict[str, Path]:
    """Return the subdirectories by name, except those that hold reports."""
    names = (entry.name for entry in list_directory(path) if entry.is_dir())
    names = (name for name in names if not name.endswith(REPORT_SUFFIX))
    report_names = (options.results_dir, options.multifold_results_dir)
    return {name: path / name for name in names if name not in report_names}


def _iter_unscored_notices(
    paths: Mapping[str, PathsByRole], present: _NamesByFold, absent: _NamesByFold
) -> Iterator[str]:
    """Report files that are not scored although their sequence is not missing."""
    for fold, paths_by_role in paths.items():
        if names := sorted(set().union(*paths_by_role.values()) - present[fold] - absent[fold]):
            yield (
                f"fold {fold} is not scored on {format_count(len(names), 'sequence')} that its "
                f"list or one of its directories lacks: {format_truncated_list(names)}"
            )
        elif fold != NO_FOLD and not present[fold]:
            yield f"fold {fold} has no prediction for any selected sequence"
