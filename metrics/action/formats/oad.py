"""The format ``oad``: instances as rows of text, and outputs of Bounds, Frames and Scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import AnyArray, BoolArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import NO_FOLD, PredictionFiles, Sample
from ....utils.errors import InputError
from ....utils.io.files import InputFile
from ....utils.io.table_reader import ColumnSchema, TableSchema, TextTable, read_table
from ....utils.io.text_lines import NUMBER_PATTERN
from ...core.segments import Segments, concatenate_runs
from ..metrics import METRICS
from ..structures import MAX_CLASSES, MAX_FRAMES, FrameScores, GroundTruth, Prediction
from . import frame_files
from .base import DatasetOptions, OutputFiles, list_missing_indices
from .directories import DirectoryReader, PathsByRole, list_subdirectories
from .frame_files import LabelError, create_empty_scores, parse_runs, read_matrix, read_scores

_CLASS, _START, _END = (ColumnSchema(name, "integer") for name in ("class", "start", "end"))
_ACTION_POINT = ColumnSchema("action point", "integer", default="-1")
ROLES = ("bounds", "frames", "scores")
ROLES_BY_INPUT = frozendict(
    segments=ROLES,
    action_points=ROLES,
    labels=("frames", "scores"),
    scores=("scores",),
    scored_starts=("scores",),
)
"""The directories that can provide each input. The first that an output has is read."""


class OadReader(DirectoryReader):
    available_inputs = frozenset(ROLES_BY_INPUT)
    default_metrics = (
        *("bod", "boffd", "actionf1", "latency", "point", "jaccard"),
        *("frame", "early", "segmental", "framemap", "stagemap"),
    )
    prediction_option_names = (
        *("pred_class_last", "pred_frame_offset", "pred_durations", "pred_class_offset"),
        *("pred_label_offset", "pred_background", "pred_transpose"),
    )

    @classmethod
    def get_default_metrics(cls, config: ConfigEntry) -> Sequence[str]:
        if config.fields.get("fps") is None:
            return cls.default_metrics
        return [*cls.default_metrics, "startap"]

    def resolve_options(self, config: ConfigEntry) -> dict[str, Any]:
        return {"num_classes": self.options.num_classes}

    def find_outputs(self, path: Path) -> dict[str, Path]:
        if outputs := find_oad_outputs(path, self.options):
            return outputs
        raise create_no_output_error(path, self.options)

    def select_directories(self, outputs: Mapping[str, Path]) -> dict[str, dict[str, Path]]:
        names = _get_directory_names(self.options)
        existing = {
            fold: {role: path / name for role, name in names.items() if (path / name).is_dir()}
            for fold, path in outputs.items()
        }
        selected: dict[str, dict[str, Path]] = {fold: {} for fold in outputs}
        for input_name, metric_name in self.required_inputs.metric_by_input.items():
            roles = ROLES_BY_INPUT[input_name]
            lacking_folds = [fold for fold in outputs if existing[fold].keys().isdisjoint(roles)]
            if not lacking_folds:
                for fold in outputs:
                    role = next(role for role in roles if role in existing[fold])
                    selected[fold][role] = existing[fold][role]
            elif self.required_inputs.is_explicit:
                expected = " or ".join(f"{names[role]}/" for role in roles)
                message = f"{metric_name} requires {input_name}, but there is no {expected}"
                raise InputError(outputs[lacking_folds[0]], "", message)
        # A metric that declares no inputs may use any of them.
        inputs = [METRICS[name].required_inputs for name in self.required_inputs.metric_names]
        return selected if inputs and all(inputs) else existing

    def read_score_shape(self, paths: Mapping[str, PathsByRole]) -> tuple[int, ...]:
        score_paths = (*by_role.get("scores", {}).values() for by_role in paths.values())
        shapes = (read_matrix(InputFile(path), min_width=1).shape for path in score_paths)
        return () if self.options.num_classes else next((s for s in shapes if s[1]), ())

    def get_report_directory(self, method_path: Path, output_path: Path | None) -> Path:
        if output_path is None:
            return method_path / self.options.multifold_results_dir
        return output_path / self.options.results_dir

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        files = [sample.files[0] for sample in samples]
        table = _read_rows(files, [_CLASS, _START, _END, _ACTION_POINT])
        columns = {"action_point": table["action point"], "line_number": table.line_numbers}
        rows = Segments(table.file_indices, table["class"], table["start"], table["end"], columns)
        for is_invalid, format_message in iter_row_checks(rows, self.options.num_classes):
            table.raise_for_invalid_rows(is_invalid, format_message)
        lengths = rows.compute_sequence_lengths(len(samples))
        return GroundTruth(rows.sort_by_start(), lengths, samples)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        assert isinstance(files, OutputFiles)
        self._check_action_points(ground_truth)
        return Prediction(
            self._read_bounds(files) if "bounds" in files.roles else None,
            self._read_labels(files, ground_truth) if "frames" in files.roles else None,
            self._read_scores(files, ground_truth) if "scores" in files.roles else None,
            missing_indices=list_missing_indices(files),
        )

    def _check_action_points(self, ground_truth: GroundTruth) -> None:
        metric_name = self.required_inputs.metric_by_input.get("action_points")
        instances = ground_truth.instances
        invalid_rows = instances[instances.columns["action_point"] < 0]
        if metric_name and self.required_inputs.is_explicit and len(invalid_rows):
            file = ground_truth.samples[invalid_rows.sample_index[0]].files[0]
            message = f"{metric_name} requires action points, but this instance has none"
            raise InputError(file, f"line {invalid_rows.columns['line_number'][0]}", message)

    def _read_bounds(self, files: OutputFiles) -> Segments:
        options, role_files = files.options, _select_role(files, "bounds")
        columns = [_START, _END, _CLASS] if options.pred_class_last else [_CLASS, _START, _END]
        table = _read_rows(list(role_files.values()), columns)
        sample_indices = np.array(list(role_files), np.int64)[table.file_indices]
        starts = table["start"] + options.pred_frame_offset
        ends = table["end"] + (starts - 1 if options.pred_durations else options.pred_frame_offset)
        rows = Segments(sample_indices, table["class"] + options.pred_class_offset, starts, ends)
        for is_invalid, format_message in iter_row_checks(rows, self.options.num_classes):
            table.raise_for_invalid_rows(is_invalid, format_message)
        return rows.sort_by_start()

    def _read_labels(self, files: OutputFiles, ground_truth: GroundTruth) -> Segments:
        @cache
        def parse_label(token: str) -> int:
            if not NUMBER_PATTERN.fullmatch(token) or not float(token).is_integer():
                raise LabelError(f"class {token!r:.40} is not an integer")
            class_id: int = int(float(token)) + files.options.pred_label_offset
            if message := describe_invalid_class(class_id, self.options.num_classes):
                raise LabelError(message)
            return class_id

        lengths = ground_truth.sequence_lengths
        sample_runs = [(np.zeros(1, np.int64), length) for length in lengths[:, None]]
        for index, file in _select_role(files, "frames").items():
            sample_runs[index] = parse_runs(_read_label_text(file), parse_label, file)
        return concatenate_runs(sample_runs)

    def _read_scores(self, files: OutputFiles, ground_truth: GroundTruth) -> FrameScores:
        options, role_files = files.options, _select_role(files, "scores")
        if self.options.num_classes:
            width, width_source = self.options.num_classes + 1, "num_classes"
        elif files.score_shape:
            width, width_source = files.score_shape[1], "the first matrix"
            width = files.score_shape[0] if options.pred_transpose else width
            width += options.pred_background == "none"
        else:
            message = "no matrix determines the number of classes; set num_classes"
            raise InputError(files.location, "", message)
        matrices = []
        for index, sample in enumerate(ground_truth.samples):
            if file := role_files.get(index):
                matrix = read_scores(file, width, options)
            else:
                length = int(ground_truth.sequence_lengths[index])
                matrix = create_empty_scores(length, width, sample.files[0])
            if matrix.shape[1] != width:
                message = f"has {matrix.shape[1]} columns, expected {width} from {width_source}"
                raise InputError(file, "", message)
            instances = ground_truth.instances.select_sample(index)
            if message := describe_invalid_shape(matrix, instances, sample.files[0]):
                raise InputError(file or files.location, "", message)
            matrices.append(matrix)
        return FrameScores.from_matrices(matrices)


def iter_row_checks(
    rows: Segments, num_classes: int | None
) -> Iterator[tuple[BoolArray, Callable[[int], str]]]:
    """Yield, for each rule on segments in frames, the invalid rows and the message for a row."""
    class_ids, starts, ends = rows.class_index, rows.start, rows.end
    points = rows.columns.get("action_point", np.zeros_like(starts))
    yield class_ids < 1, lambda row: f"class {class_ids[row]} is below 1; 0 is background"
    is_too_high = class_ids > (num_classes or MAX_CLASSES)
    yield is_too_high, lambda row: describe_invalid_class(class_ids[row], num_classes)
    yield starts < 0, lambda row: f"start {starts[row]} is negative"
    yield ends < starts, lambda row: f"end {ends[row]} is before start {starts[row]}"
    yield ends >= MAX_FRAMES, lambda row: f"end {ends[row]} is not below {MAX_FRAMES:,}"
    is_out_of_range = (points < -1) | (points >= MAX_FRAMES)
    yield is_out_of_range, lambda row: f"action point {points[row]} is neither a frame nor -1"


def describe_invalid_class(class_id: int, num_classes: int | None) -> str:
    """Return an error message, or "" if ``class_id`` is a class or background."""
    if class_id < 0:
        return f"class {class_id!s:.40} is negative; 0 is background"
    if class_id > (max_id := num_classes or MAX_CLASSES):
        limit_name = "num_classes" if num_classes else "the limit"
        return f"class {class_id!s:.40} is above {limit_name}, {max_id:,}"
    return ""


def describe_invalid_shape(scores: AnyArray, instances: Segments, gt_name: object) -> str:
    """Return an error message, or "" if ``scores`` covers the classes and frames of a sequence."""
    frame_count, column_count = scores.shape
    if (max_id := instances.class_index.max(initial=1)) >= column_count:
        columns = f"{column_count} columns including background"
        return f"has {columns}: too few for class {max_id} of {gt_name}"
    if (last_frame := instances.end.max(initial=-1)) >= frame_count:
        return f"has {frame_count} frames: too few for frame {last_frame} of {gt_name}"
    return ""


def find_oad_outputs(path: Path, options: DatasetOptions) -> dict[str, Path]:
    """Return the folds in ``path``, or ``path`` under ``NO_FOLD``, or nothing."""
    role_names = _get_directory_names(options).values()

    def is_output(directory: Path) -> bool:
        return not list_subdirectories(directory, options).keys().isdisjoint(role_names)

    if is_output(path):
        return {NO_FOLD: path}
    directories = list_subdirectories(path, options).items()
    return {name: directory for name, directory in directories if is_output(directory)}


def create_no_output_error(path: Path, options: DatasetOptions) -> InputError:
    names = ", ".join(f"{name}/" for name in _get_directory_names(options).values())
    message = f"is neither an output (a directory with any of {names}) nor a group of outputs"
    children = list_subdirectories(path, options).values()
    if any(find_oad_outputs(child, options) for child in children):
        message += "; it contains groups, so list each as a method, or use --protocol"
    return InputError(path, "", message)


def _get_directory_names(options: DatasetOptions) -> dict[str, str]:
    return {role: getattr(options, f"{role}_dir") for role in ROLES}


def _select_role(files: OutputFiles, role: str) -> dict[int, InputFile]:
    """Return the files of one role by sample index."""
    role_index = files.roles.index(role)
    return {index: parts[role_index] for index, parts in enumerate(files.sample_files) if parts}


def _read_rows(files: Sequence[InputFile], columns: Sequence[ColumnSchema]) -> TextTable:
    return frame_files.read_with_separators(
        files, lambda separators: read_table(files, TableSchema(columns, separators))
    )


def _read_label_text(file: InputFile) -> str:
    """Return the class ids of a file in Frames/, separated by whitespace."""
    if frame_files.is_npy(file):
        class_ids: IntArray = frame_files.read_npy(file)
        if class_ids.size != max(class_ids.shape, default=0):
            message = f"has shape {class_ids.shape}, expected one class per frame"
            raise InputError(file, "", message)
        return " ".join(map(str, (class_ids.ravel() + 0).tolist()))  # Booleans become integers.
    text = file.read_text().replace(",", " ")
    # A table of frame numbers and classes would otherwise be read as a sequence twice as long.
    rows = [line.split() for line in text.split("\n", 4)[:4]] if text.count("\n") > 3 else [[]]
    if all(len(row) == 2 for row in rows) and "".join(row[0] for row in rows) in ("0123", "1234"):
        raise InputError(file, "line 1", "has a frame number and a class, expected only the class")
    return text
