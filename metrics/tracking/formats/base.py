"""The base class of the tracking readers, and the options that they share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from ....utils import datasets
from ....utils.array_types import AnyArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Classes, ClassGroup, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_unknown_name
from ....utils.interfaces import DatasetReader
from ....utils.io.files import InputFile
from ....utils.results import ALL
from ...core.ragged import split_chunks
from ..diagnostics import PredictionOptions
from ..metrics.conventions import DENSE_BOXES, Threshold
from ..structures import GroundTruth, Prediction
from .file_search import find_files

ALL_DETECTIONS = "all_detections"  # The record that pools the classes.
NO_DETECTIONS = "the prediction has no detections"
_BYTES_PER_BATCH = 500_000


class Options(Struct, kw_only=True):
    """The keys of a dataset config that every format accepts."""

    path: str
    format: str = ""
    threshold: Threshold | None = None
    classes: list[str] | None = None
    sequences: list[str] | None = None


class _MethodOptions(Struct):
    path: str


class TrackingReader[GroundTruthType: GroundTruth = GroundTruth](
    DatasetReader[GroundTruthType, Prediction]
):
    """A subclass defines ``configure_dataset``, ``read_ground_truth`` and ``read_prediction``.

    Attributes:
        name: The recorded value of ``format``. Default: the one in the config.
        default_threshold: The default of the option ``threshold``.
        first_frame: The number of a sequence's first frame.
        has_sparse_classes: Whether a sequence gets records only for the classes that it has.
        prediction_option_names: The ``pred_*`` keys that ``read_prediction`` applies.
        headline_keys: Keys for the console, besides the metrics' own.
        headline_classes: Classes for the console, besides ``all``.
        options: The resolved options, which are recorded.
        samples, classes, parts, variant: As in ``DatasetInfo``.
    """

    available_inputs = frozenset({DENSE_BOXES})
    default_metrics: ClassVar[tuple[str, ...]] = ("hota", "clear", "identity", "ospa", "ospa2")
    implicit_metrics = ("count",)
    options_type: ClassVar[type[Options]] = Options
    prediction_options_type = PredictionOptions
    holds_gil = True

    name: ClassVar[str] = ""
    default_threshold: ClassVar[float] = 0.5
    first_frame: ClassVar[int] = 0
    has_sparse_classes = False
    prediction_option_names: Sequence[str] = ()
    headline_keys: Sequence[str] = ()
    headline_classes: Sequence[str] = ()
    parts: Mapping[str, Classes] = frozendict()
    variant = ""
    samples: Sequence[Sample] = ()
    classes: Classes

    def __init__(
        self, config: ConfigEntry, required_inputs: datasets.RequiredInputs, has_files: bool = True
    ) -> None:
        """Without ``has_files``, the reader only applies its rules to arrays."""
        options = config.parse_options(self.options_type)
        self.config, self.required_inputs, self.has_files = config, required_inputs, has_files
        self.path = config.resolve_path(options.path)
        self.notices: list[str] = []
        self.options: dict[str, Any] = {
            "format": self.name or options.format,
            "threshold": options.threshold or self.default_threshold,
        }
        if options.threshold and "ideucl" in required_inputs.metric_names:
            self.options["ideucl_threshold"] = options.threshold
        self.configure_dataset(options)
        if any(sample.name == ALL for sample in self.samples):
            message = f"the sequence name {ALL!r} is reserved for the combination of all sequences"
            raise InputError(self.path, "", message)
        self.dataset = datasets.DatasetInfo(
            samples=self.samples,
            classes=self.classes,
            options=self.options,
            notices=self.notices,
            variant=self.variant,
            sample_records="by_class",
            parts=self.parts,
            headline_overrides=dict.fromkeys(self.headline_keys, True),
            headline_classes=self.headline_classes,
        )

    @abstractmethod
    def configure_dataset(self, options: Any) -> None:
        """Set ``samples`` and ``classes`` from the parsed ``options_type``."""

    def get_prediction_option_names(self) -> Sequence[str]:
        return self.prediction_option_names

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        names = [sample.name for sample in self.samples]
        return self.pair_files(*find_files(resolve_method_path(method), ".txt", names))

    def pair_files(self, location: object, files: Mapping[str, InputFile]) -> PredictionFiles:
        files_by_name = {name: (file,) for name, file in files.items()}
        return PredictionFiles.from_names(location, self.samples, files_by_name)

    def split_batches(self) -> list[range]:
        sizes = [sum(file.get_size() for file in sample.files) for sample in self.samples]
        return split_by_size(sizes, _BYTES_PER_BATCH)

    @property
    def requires_unique_ids(self) -> bool:
        """False for OSPA alone, which scores detections without ids."""
        return any(name not in ("ospa", "count") for name in self.required_inputs.metric_names)

    @property
    def dense_class_count(self) -> int:
        return 0 if self.has_sparse_classes else len(self.classes)

    def select_classes(self, names: Sequence[str], requested: Sequence[str] | None) -> list[str]:
        """Apply the option ``classes``, ignoring letter case and keeping the format's order."""
        known_names = {name.lower() for name in names}
        for name in requested or ():
            if name.lower() not in known_names:
                raise self.config.create_error(format_unknown_name("class", name, names), "classes")
        if requested == []:
            raise self.config.create_error("is empty; omit it to score every class", "classes")
        requested_names = {name.lower() for name in requested or names}
        selected_names = [name for name in names if name.lower() in requested_names]
        self.options["classes"] = selected_names
        return selected_names

    def select_similarity(self, names: Sequence[str], requested: str | None) -> str:
        """Apply the option ``similarity``, whose default is the first of ``names``."""
        name = (requested or names[0]).lower()
        if name not in names:
            message = format_unknown_name("similarity", name, names)
            raise self.config.create_error(message, "similarity")
        self.options["similarity"] = name
        self.variant = "" if name in ("iou", "box") else name
        return name


type AnyReader = TrackingReader[Any]


def create_classes(
    names: Sequence[str], groups: Sequence[ClassGroup] = (), averaged: Sequence[int] | None = None
) -> Classes:
    """Return classes with the record ``all_detections``, and one for each non-empty group."""
    pooled = ClassGroup(ALL_DETECTIONS, range(len(names)) if averaged is None else averaged)
    return Classes(names, averaged, [pooled, *(group for group in groups if group.class_indices)])


def resolve_method_path(method: ConfigEntry) -> Path:
    return method.resolve_path(method.parse_options(_MethodOptions).path)


def detect_empty_files(files: PredictionFiles, row_counts: IntArray) -> dict[str, AnyArray]:
    """Return the notice about the sequences whose prediction exists, but has no rows."""
    is_present = np.array([bool(sample_files) for sample_files in files.sample_files])
    return {NO_DETECTIONS: is_present & (row_counts == 0)}


def split_by_size(sizes: Sequence[int], batch_size: int) -> list[range]:
    """Group small sequences into batches, and order the batches by descending size."""
    chunks = split_chunks(np.array(sizes), batch_size)
    chunks.sort(key=lambda chunk: -sum(sizes[chunk.start : chunk.stop]))
    return [range(chunk.start, chunk.stop) for chunk in chunks]
