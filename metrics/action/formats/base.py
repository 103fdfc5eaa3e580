"""The base class of the action readers, their options, and a method's files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from ....utils.config import ConfigEntry
from ....utils.datasets import NO_FOLD, Classes, DatasetInfo, PredictionFiles, RequiredInputs
from ....utils.interfaces import DatasetReader
from ..metrics.base import DEFAULT_OVERLAPS, DEFAULT_TIOU_THRESHOLDS, Fraction, Thresholds
from ..structures import MAX_CLASSES, FrameRate, GroundTruth, Prediction, PredictionOptions
from .names import NameList, read_class_names

REPORT_SUFFIX = "-Results"
_FORMATS_BY_KEY = frozendict(
    sequences=("oad", "framewise", "perframe"),
    background=("framewise",),
    ignore_class=("perframe", "activitynet"),
    subset=("activitynet",),
    drop_duplicates=("activitynet",),
)
_MAX_NAME_BYTES = 255
_INPUT_DIRECTORY_KEYS = ("bounds_dir", "frames_dir", "scores_dir")
DIRECTORY_KEYS = (*_INPUT_DIRECTORY_KEYS, "results_dir", "multifold_results_dir")


class DatasetOptions(Struct, frozen=True, kw_only=True):
    path: str
    format: str = "oad"
    num_classes: Annotated[int, Meta(ge=1, le=MAX_CLASSES)] | None = None
    class_names: NameList | None = None
    sequences: NameList | dict[str, NameList] | None = None
    background: Annotated[tuple[str | int, ...], Meta(min_length=1)] | str | int = ("background",)
    ignore_class: str | int | None = None
    fps: FrameRate | None = None
    subset: str = "validation"
    drop_duplicates: bool = False
    bounds_dir: str = "Bounds"
    frames_dir: str = "Frames"
    scores_dir: str = "Scores"
    per_sequence: bool = False
    export: bool = False
    summary: bool = True
    export_visual: bool = False
    results_dir: str = "Results"
    multifold_results_dir: str = "ResultsMultiFold"
    # Timelines apply these options of bod and tioumap, even if neither metric is selected.
    overlaps: Thresholds[Fraction] | Fraction = DEFAULT_OVERLAPS
    can_correct: bool = False
    tiou_thresholds: Thresholds[Fraction] | Fraction = DEFAULT_TIOU_THRESHOLDS

    @property
    def background_names(self) -> list[str]:
        names = self.background if isinstance(self.background, tuple) else [self.background]
        return list(map(str, names))


@dataclass(frozen=True, kw_only=True)
class OutputFiles(PredictionFiles):
    """The files of an output, or of a method with folds."""

    roles: tuple[str, ...] = ()  # Of each sample's files in oad: "bounds", "frames" or "scores".
    score_shape: tuple[int, ...] = ()  # Of the method's first matrix, if num_classes is not set.
    output_paths: Mapping[str, Path] = field(default=frozendict(), compare=False)  # By fold.

    @classmethod
    def from_folds(cls, path: Path, folds: Mapping[str, OutputFiles], **fields: Any) -> OutputFiles:
        """Combine a method's outputs, of which a single one is under ``NO_FOLD``."""
        if NO_FOLD in folds:
            return replace(folds[NO_FOLD], **fields)
        files_by_sample = zip(*(fold.sample_files for fold in folds.values()), strict=True)
        sample_files = [tuple(*files for files in parts) for parts in files_by_sample]
        folds = dict(sorted(folds.items()))
        return cls(location=path, sample_files=sample_files, folds=folds, **fields)


class _MethodOptions(Struct):
    path: str


class ActionReader(DatasetReader[GroundTruth, Prediction]):
    options_type = DatasetOptions
    prediction_options_type = PredictionOptions
    prediction_option_names: ClassVar[tuple[str, ...]]
    max_batch_samples = 256

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        self.options = parse_dataset_options(config, required_inputs)
        self.required_inputs = required_inputs
        self.path = config.resolve_path(self.options.path)
        self.class_names = read_class_names(config, self.options.class_names)

    def get_prediction_option_names(self) -> tuple[str, ...]:
        return self.prediction_option_names

    @staticmethod
    def resolve_method_path(method: ConfigEntry) -> Path:
        return method.resolve_path(method.parse_options(_MethodOptions).path)

    def get_report_directory(self, method_path: Path, output_path: Path | None) -> Path:
        """Return the directory for the reports of an output, or with None of all folds."""
        path = method_path.absolute().resolve() if method_path.name in ("", "..") else method_path
        directory = path.with_name((path.name if path.is_dir() else path.stem) + REPORT_SUFFIX)
        if output_path is None or output_path == method_path:
            return directory
        return directory / (output_path.name if output_path.is_dir() else output_path.stem)

    def describe_dataset(self, format_options: Mapping[str, Any], **fields: Any) -> DatasetInfo:
        names = {str(class_id): name for class_id, name in self.class_names.items()}
        options = {"format": self.options.format, "class_names": names, **format_options}
        dataset = build_dataset_info(self.options, self.class_names)
        return replace(dataset, options=options, **fields)


def build_dataset_info(options: DatasetOptions, class_names: Mapping[int, str]) -> DatasetInfo:
    """Describe a dataset without its samples."""
    return DatasetInfo(
        classes=Classes(names_by_id={0: "", **class_names}),
        sample_records="overall" if options.per_sequence else "none",
        has_export=options.export or options.export_visual,
    )


def get_dataset_options(reader: object) -> DatasetOptions:
    """Return the options of a built-in reader, or the defaults for a plugin's."""
    return reader.options if isinstance(reader, ActionReader) else DatasetOptions(path="")


def parse_dataset_options(config: ConfigEntry, required_inputs: RequiredInputs) -> DatasetOptions:
    options, defaults = config.parse_options(DatasetOptions), DatasetOptions(path="")
    for key, formats in _FORMATS_BY_KEY.items():
        if options.format not in formats and getattr(options, key) != getattr(defaults, key):
            message = f"applies to {', '.join(formats)}, not to {options.format}"
            raise config.create_error(message, key)
    metric_name = required_inputs.metric_by_input.get("scored_starts")
    if metric_name and options.format != "activitynet" and options.fps is None:
        raise config.create_error(f"{metric_name} requires fps, the frame rate of the matrices")
    _check_directory_names(config, options)
    return options


def _check_directory_names(config: ConfigEntry, options: DatasetOptions) -> None:
    """Require distinct single path components, so that no report is written among predictions."""
    key_by_name = {getattr(options, key).lower(): key for key in _INPUT_DIRECTORY_KEYS}
    for key in DIRECTORY_KEYS:
        name = getattr(options, key)
        is_component = os.path.basename(name) == name and name not in ("", ".", "..")
        if not is_component or not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
            raise config.create_error(f"expected a directory name, found {name!r:.60}", key)
        if (other_key := key_by_name.get(name.lower(), key)) != key:
            raise config.create_error(f"{name!r} is also {other_key}", key)


def list_missing_indices(files: PredictionFiles) -> list[int]:
    return [index for index, sample_files in enumerate(files.sample_files) if not sample_files]
