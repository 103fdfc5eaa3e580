"""What a reader reports about a dataset and about one method's prediction files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from .io.files import InputFile

type MissingPolicy = Literal["error", "empty", "skip"]
type Files = tuple[InputFile, ...]
"""The files of one sample's ground truth or prediction. Samples may share a file."""

NO_FOLD = ""
"""The fold name of a prediction that has no folds."""


class Sample(NamedTuple):
    """One image, sequence or video.

    Attributes:
        name: Unique within the dataset.
        files: The ground-truth files.
        group: The video or sub-benchmark. Groups are scored separately, then macro-averaged.
        resampling_unit: Samples with the same unit are drawn together. Default: ``name``.
    """

    name: str
    files: Files = ()
    group: str = ""
    resampling_unit: str = ""


class ClassGroup(NamedTuple):
    """A record that combines several classes, by pooling their terms or averaging their scores."""

    name: str
    class_indices: Sequence[int]
    average: Literal["micro", "macro"] = "micro"


@dataclass(frozen=True)
class Classes:
    """The classes of a dataset.

    Attributes:
        names: By class index. A class with an empty name, such as background, gets no record.
        averaged_indices: The classes that enter the record ``all``. Default: every class.
        groups: Further records.
        names_by_id: For classes that are open, so that any id on either side is one: the names
            that differ from ``str(class_id)``. The engine fills in ``names`` before scoring.
    """

    names: Sequence[str] = ()
    averaged_indices: Sequence[int] | None = None
    groups: Sequence[ClassGroup] = ()
    names_by_id: Mapping[Any, str] = frozendict()

    def __len__(self) -> int:
        return len(self.names)

    def get_overall_group(self, average: Literal["micro", "macro"] = "macro") -> ClassGroup:
        indices = range(len(self)) if self.averaged_indices is None else self.averaged_indices
        return ClassGroup("", indices, average)


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    """One dataset as metrics and the engine see it.

    Attributes:
        samples: By sample index. While scoring: the samples that the statistics cover.
        classes: Empty for a task without classes, and for open classes until they are scored.
        options: Every resolved option that affects the scores, as JSON values and without paths.
            A metric's field of the same name takes its value from here.
        notices: About the ground truth.
        variant: Text that every output shows beside the dataset's name, such as ``giou``.
        has_image_samples: Whether intervals come from the bootstrap instead of the jackknife.
        sample_records: Whether each sample gets a record, for all classes or for each class.
        parts: If given, each group is recorded as the dataset ``<name>/<group>`` with these
            classes, and its sample names lose the prefix ``<group>/``. Otherwise a group is
            recorded as a sequence.
        headline_overrides: Keys whose headline flag differs from their metric's declaration.
        headline_classes: Classes that the console shows besides ``all``.
        metric_order: The order of the metrics' keys in a record. Default: as selected.
        has_export: Whether the options ask for the task's ``export_results``.
        resampled_keys: Set while resampling, when only the overall values of these keys are
            used. A metric may then omit all other scores.
    """

    samples: Sequence[Sample] = ()
    classes: Classes = Classes()
    options: Mapping[str, Any] = frozendict()
    notices: Sequence[str] = ()
    variant: str = ""
    has_image_samples: bool = False
    sample_records: Literal["none", "overall", "by_class"] = "none"
    parts: Mapping[str, Classes] = frozendict()
    headline_overrides: Mapping[str, bool] = frozendict()
    headline_classes: Sequence[str] = ()
    metric_order: Sequence[str] = ()
    has_export: bool = False
    resampled_keys: frozenset[str] | None = None


@dataclass(frozen=True)
class RequiredInputs:
    """What the selected metrics need from a reader.

    Attributes:
        metric_names: The selected metrics.
        metric_by_input: Each required input, with the first metric that requires it.
        is_explicit: Whether the user named the metrics. If so, a reader raises an error for an
            input that the files lack. If not, the engine drops the metrics that require it.
    """

    metric_names: Sequence[str] = ()
    metric_by_input: Mapping[str, str] = frozendict()
    is_explicit: bool = False

    def __contains__(self, input_name: str) -> bool:
        return input_name in self.metric_by_input


@dataclass(frozen=True, kw_only=True)
class PredictionFiles:
    """One method's files for a dataset, and how to read them.

    A reader adds facts about the whole prediction as fields of a subclass. The ``repr`` of every
    field without ``compare=False`` enters the cache key.

    Attributes:
        location: The method's path, for messages.
        sample_files: By sample index. Empty where the prediction is missing.
        missing_names: The missing samples or files, for messages.
        notices: About these files.
        options: The parsed ``pred_*`` options, which the engine fills in.
        skipped_classes: Class indices that get no record for this method.
        folds: The cross-validation outputs, which are then read instead of ``sample_files``.
        sample_indices: The samples to score, ascending. Default: all, or under ``--missing skip``
            those that have files.
        prefetched: The result of ``DatasetReader.prefetch_predictions``, if it was called.
        decoded: The result of ``DatasetReader.decode_predictions``, if it was called.
    """

    location: object = field(compare=False)
    sample_files: Sequence[Files] = field(default=(), compare=False)
    missing_names: Sequence[str] = field(default=(), compare=False)
    notices: Sequence[str] = field(default=(), compare=False)
    options: Any = None
    skipped_classes: tuple[int, ...] = ()
    folds: Mapping[str, PredictionFiles] = field(default=frozendict(), compare=False)
    sample_indices: Sequence[int] | None = field(default=None, compare=False)
    prefetched: Any = field(default=None, compare=False)
    decoded: Any = field(default=None, compare=False)

    @classmethod
    def from_names(
        cls, location: object, samples: Sequence[Sample], files: Mapping[str, Files], **fields: Any
    ) -> Self:
        """Pair samples with ``files`` by name. A sample without an entry is missing."""
        return cls(
            location=location,
            sample_files=[files.get(sample.name, ()) for sample in samples],
            missing_names=[sample.name for sample in samples if sample.name not in files],
            **fields,
        )

    def select_samples(self, sample_indices: Iterable[int]) -> Self:
        return replace(self, sample_files=[self.sample_files[index] for index in sample_indices])
