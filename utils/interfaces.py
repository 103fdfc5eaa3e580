"""The contract between the engine and a task, a format or a metric.

A reader loads a batch of samples. A metric reduces the batch to statistics. Every score is a
function of statistics and one weight per sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol
lazy from concurrent.futures import Executor

from msgspec import Struct

from .array_types import AnyArray, FloatArray
from .config import ConfigEntry
from .datasets import DatasetInfo, MissingPolicy, PredictionFiles, RequiredInputs, Sample
from .errors import InputError
from .registry import Registry
from .results import ALL, CurveSpec, Results, ValueSpec
from .scores import ScoreArrays, compute_macro_average, stack_values
from .statistics import Statistics, Table
lazy from .visualizations import Visualization

type SampleId = int | str
type SampleArrays = dict[str, AnyArray]
"""One sample's ground truth and prediction, as arrays of numbers or text that are not shared."""
type ConfigFields = dict[str, Any]


class DatasetReader[GroundTruth, Prediction](ABC):
    """One dataset in one format. Immutable and picklable.

    Attributes:
        available_inputs: What metrics may require of this format, such as "masks" or "scores".
        default_metrics: Selected when the user names none.
        implicit_metrics: Always computed and recorded.
        options_type: The keys of the dataset config that the reader parses itself.
        prediction_options_type: The ``pred_*`` keys, parsed into ``PredictionFiles.options``.
        cache_version: A plugin's results are cached only if it sets this.
        holds_gil: Whether reading and scoring hold the GIL, so that processes beat threads.
        min_samples_for_processes: Fewer samples, summed over the methods, still run on threads.
        max_batch_samples: The batch size limit.
        max_batch_bytes: The limit on the size of a batch's ground-truth files, if any.
        dataset: Set by ``__init__``.
    """

    available_inputs: ClassVar[frozenset[str]] = frozenset()
    default_metrics: ClassVar[tuple[str, ...]]
    implicit_metrics: ClassVar[tuple[str, ...]] = ()
    options_type: ClassVar[type[Struct]] = Struct
    prediction_options_type: ClassVar[type[Struct]] = Struct
    cache_version: ClassVar[str | int | None] = None
    holds_gil = False
    min_samples_for_processes = 0
    max_batch_samples = 64
    max_batch_bytes: int | None = None
    dataset: DatasetInfo

    @abstractmethod
    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        """List the samples and resolve the options, reading no more than that requires."""

    @abstractmethod
    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        """Find a method's files for each sample. The engine applies ``missing`` afterwards."""

    @abstractmethod
    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        """Read and validate any ascending subset of the samples. All methods share the result."""

    @abstractmethod
    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        """Read and validate a prediction. A sample without files is an empty prediction.

        Args:
            files: ``files.sample_files`` lists only the samples of ``ground_truth``.
            ground_truth: From ``read_ground_truth``. Read-only.
            executor: For the chunks of a large file. It may use processes.
        """

    @classmethod
    def select_reader_type(cls, config: ConfigEntry) -> type[DatasetReader[Any, Any]]:
        """Return the reader for ``config``, where an option selects other rules."""
        return cls

    @classmethod
    def get_default_metrics(cls, config: ConfigEntry) -> Sequence[str]:
        return cls.default_metrics

    @classmethod
    def prefetch_predictions(
        cls, config: ConfigEntry, method: ConfigEntry, executor: Executor
    ) -> object:
        """Submit the decoding of a run's only prediction before the ground truth is parsed.

        Returns:
            The value of ``PredictionFiles.prefetched`` in ``read_prediction``.
        """
        return None

    def decode_predictions(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> object:
        """Do the part of ``read_prediction`` that ``files.options`` does not affect.

        Returns:
            The value of ``PredictionFiles.decoded`` for all hypotheses of one diagnosis.
        """
        return None

    def get_prediction_option_names(self) -> Collection[str]:
        """Return the ``pred_*`` keys that this reader applies."""
        return self.prediction_options_type.__struct_fields__

    def split_batches(self) -> list[range]:
        """Return ranges of sample indices that are read together, in the order to start them."""
        batches, start, byte_count = [], 0, 0
        for stop, sample in enumerate(self.dataset.samples, 1):
            is_full = stop - start == self.max_batch_samples
            if self.max_batch_bytes is not None:
                byte_count += sum(file.get_size() for file in sample.files)
                is_full |= byte_count >= self.max_batch_bytes
            if is_full or stop == len(self.dataset.samples):
                batches.append(range(start, stop))
                start, byte_count = stop, 0
        return batches

    @staticmethod
    def combine_groups(
        groups: Mapping[str, ScoreArrays], dataset: DatasetInfo, count_keys: Collection[str]
    ) -> dict[str, ScoreArrays]:
        """Return one metric's scores of each group, and under ``ALL`` their macro average.

        A group whose samples all have weight 0 in a draw has NaN there.
        """
        overall = stack_values([scores.overall for scores in groups.values()])
        return {ALL: ScoreArrays(compute_macro_average(overall, 0, count_keys)), **groups}


class ArrayReader[GroundTruth, Prediction](ABC):
    """Reads the samples of ``Evaluator.update``. Immutable and picklable.

    Attributes:
        max_batch_samples: How many samples are buffered before their statistics are computed.
            With 1, ``build_inputs`` may raise the errors of the sample that is being added.
        dataset: Without samples.
    """

    max_batch_samples = 1
    dataset: DatasetInfo

    @abstractmethod
    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        """Validate and copy one sample. The engine adds the sample id to a ``ValueError``."""

    @abstractmethod
    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        """Combine converted samples that have the same ``describe_sample``."""

    def describe_sample(self, arrays: SampleArrays) -> str:
        """Return a property that all samples must share, such as "scores in 5 columns"."""
        return ""

    def check_samples(self, samples: Sequence[Sample], descriptions: Sequence[str]) -> None:
        """Validate all samples together, before they are scored."""
        for sample, description in zip(samples, descriptions, strict=True):
            if description != descriptions[0]:
                message = f"has {description}, but sample {samples[0].name} has {descriptions[0]}"
                raise InputError(f"sample {sample.name}", "", message)

    def create_sample(self, sample_id: SampleId) -> Sample:
        return Sample(str(sample_id))

    def get_sort_key(self, sample_id: SampleId) -> Any:
        """Return the key that sorts samples as the reader of files does."""
        return isinstance(sample_id, str), sample_id


class NoticeCounts(NamedTuple):
    """Occurrences per sample of something that deserves a notice.

    Attributes:
        template: May hold ``{count}`` (the sum of ``counts``), ``{count:noun}`` (with the noun in
            its plural form), ``{total}`` (the number of samples) and ``{samples}`` (the first
            affected names).
        counts: Shape (sample_count,). Without a nonzero count there is no notice.
        is_about_ground_truth: Whether the notice is the same for all methods.
    """

    template: str
    counts: AnyArray
    is_about_ground_truth: bool = False


class Batch(ABC):
    """The ground truth and prediction of some samples, indexed from 0, as metrics see them."""

    @property
    @abstractmethod
    def sample_count(self) -> int: ...

    @abstractmethod
    def get_sample_arrays(self, sample_index: int) -> tuple[Any, Any]:
        """Return one sample's prediction and ground truth, as ``Evaluator.update`` takes them."""

    def get_class_ids(self) -> AnyArray | None:
        """Return the id or name of each class index of this batch, if the classes are open: the
        dataset does not list them, and any id in the files is one."""
        return None

    def has_inputs(self, required_inputs: frozenset[str]) -> bool:
        """Return whether every sample has these inputs, where that depends on the files."""
        return True

    def count_notices(self) -> Iterable[NoticeCounts]:
        return ()

    def split_samples(self, worker_count: int) -> BatchParts | None:
        """Split a large batch, so that its parts run on idle workers and in bounded memory."""
        return None


class BatchParts(NamedTuple):
    """Consecutive parts of a batch, which keep its class indices.

    Attributes:
        sample_ranges: The sample indices of each part.
        build_part: Returns the part at an index of ``sample_ranges``.
        holds_gil: Whether processes beat threads on these parts.
    """

    sample_ranges: Sequence[range]
    build_part: Callable[[int], Batch]
    holds_gil: bool = False


class Metric[BatchType](Struct, frozen=True, kw_only=True):
    """A metric. The fields of a subclass are its options, and so keys of the dataset config.

    Attributes:
        name: The registered name, which the engine fills in.
        required_inputs: What the format must provide, from ``DatasetReader.available_inputs``.
        statistics_name: Metrics with identical statistics set the same name, and share them.
        cache_version: A plugin's statistics are cached only if it sets this.
    """

    name: str = ""

    required_inputs: ClassVar[frozenset[str]] = frozenset()
    statistics_name: ClassVar[str] = ""
    cache_version: ClassVar[str | int | None] = None

    def declare_outputs(self, dataset: DatasetInfo) -> Sequence[ValueSpec | CurveSpec]:
        """Declare the keys. ``dataset`` may be empty, and has no open classes yet."""
        raise NotImplementedError(f"{type(self).__name__} must define declare_outputs")

    def compute_statistics(self, batch: BatchType) -> Statistics:
        """Reduce a batch to tables of plain dtypes. Pure, and vectorized over the samples."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_statistics")

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        """Score all of ``dataset.samples``.

        Args:
            statistics: Concatenated in sample order.
            dataset: The samples and classes that ``statistics`` refers to.
            sample_weights: Shape (draw_count, sample_count). Weight 0 is an absent sample and 2
                a repeated one. Records come from a single row of ones.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute_scores")

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        """Score each sample alone: arrays of shape (sample_count,), for at least the headline
        keys. The engine takes an absent key as undefined."""
        return {}

    def compute_sample_class_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        """For ``sample_records="by_class"``: one row per record, with ``SAMPLE_INDEX`` and
        ``CLASS_INDEX``, ordered by sample."""
        return {}


class Hypothesis(NamedTuple):
    """A common deviation of prediction files from their format.

    Attributes:
        description: A clause such as "box coordinates appear to be normalized to [0, 1]".
        options: The ``pred_*`` options under which such files are read correctly.
    """

    description: str
    options: Mapping[str, object]


class MethodScores(Struct, frozen=True):
    """One method's scores on a dataset, as its diagnostics see them.

    Attributes:
        dataset: The scored samples, and the method's classes.
        statistics: Fold name, then ``statistics_name`` or metric name. Without folds, the only
            fold is ``NO_FOLD``.
        scores: By metric name, over all groups and folds, for one draw.
        files: None for arrays.
    """

    dataset: DatasetInfo
    statistics: Mapping[str, Mapping[str, Statistics]]
    scores: Mapping[str, ScoreArrays]
    files: PredictionFiles | None


class Findings(Struct):
    """The result of a task's diagnostics.

    Attributes:
        sanity_score: From 0, for predictions unrelated to the ground truth, to 1. Near 0 the
            engine tries the hypotheses. None if there is nothing to judge by.
        notices: About the prediction.
        ground_truth_notices: About the ground truth.
        coverage: The predicted and the expected count, where files per sample do not tell.
    """

    sanity_score: float | None = None
    notices: list[str] = []
    ground_truth_notices: list[str] = []
    coverage: tuple[int, int] | None = None


class Diagnostics[BatchType](ABC):
    """A task's sanity metric, which runs with every selection of metrics, and its hypotheses.

    Attributes:
        statistics_name: As in ``Metric``.
    """

    statistics_name: ClassVar[str] = "diagnostics"

    @abstractmethod
    def compute_statistics(self, batch: BatchType) -> Statistics:
        """As in ``Metric``. The cost must be negligible."""

    @abstractmethod
    def compute_findings(self, method: MethodScores) -> Findings: ...

    @abstractmethod
    def list_hypotheses(self, reader: Any) -> Iterable[Hypothesis]:
        """List hypotheses, simplest first. The engine skips those with options that ``reader``
        does not apply."""


class Discoverer(ABC):
    """Recognizes one task's files for ``--gt`` and ``--pred``, and raises no error for others.

    Attributes:
        generic_names: Directory names that describe content, not a dataset or method.
        path_keys: Config keys besides ``path`` whose values may be paths.
        is_exclusive: Whether a ground truth of this task cannot be one of another task.
    """

    generic_names: ClassVar[frozenset[str]] = frozenset()
    path_keys: ClassVar[frozenset[str]] = frozenset()
    is_exclusive: ClassVar[bool] = False

    @abstractmethod
    def find_datasets(self, path: Path, options: ConfigFields) -> list[ConfigFields]:
        """Return a dataset entry, with its ``format``, for each interpretation of ``path``.

        The engine adds the user's ``options`` later. Of formats that share a layout, return the
        one that ``options`` names, or else the most common one.
        """

    @abstractmethod
    def find_method(self, dataset: ConfigFields, path: Path) -> ConfigFields | None:
        """Return the method entry if ``path`` itself holds one method's predictions."""

    def complete_entries(self, dataset: ConfigFields, methods: Sequence[ConfigFields]) -> list[str]:
        """Add the options that depend on both sides, and return a notice for each assumption."""
        return []


class Task[GroundTruth, Prediction, BatchType: Batch](Protocol):
    """What a task's package provides. One whose readers set ``DatasetInfo.has_export`` also has
    ``export_results(context: ExportContext) -> ExportResult``.

    Attributes:
        DEFAULT_FORMAT: For a dataset config without ``format``. None if files require the key;
            arrays then default to the first of ``FORMATS``.
    """

    @property
    def DEFAULT_FORMAT(self) -> str | None: ...
    @property
    def FORMATS(self) -> Registry[type[DatasetReader[GroundTruth, Prediction]]]: ...
    @property
    def METRICS(self) -> Registry[type[Metric[BatchType]]]: ...
    @property
    def DIAGNOSTICS(self) -> Diagnostics[BatchType]: ...

    def build_batch(self, ground_truth: GroundTruth, prediction: Prediction) -> BatchType: ...

    def create_array_reader(
        self, config: ConfigEntry, required_inputs: RequiredInputs
    ) -> ArrayReader[GroundTruth, Prediction]: ...

    def create_discoverer(self) -> Discoverer: ...

    def visualize_samples(
        self, batch: BatchType, samples: Sequence[Sample], reader: Any
    ) -> list[Visualization]:
        """Show the errors in each sample of ``batch``, which ``reader`` has read."""


type AnyTask = Task[Any, Any, Any]


class ExportContext(Struct, frozen=True):
    """The input of a task's ``export_results``.

    Attributes:
        results: Read-only.
        dataset_name: The key of this dataset in ``results``.
        reader: The dataset's reader.
        predictions: By method name.
        read_batches: Yields the fold name, the samples and the batch for a method name.
    """

    results: Results
    dataset_name: str
    reader: Any
    predictions: Mapping[str, PredictionFiles]
    read_batches: Callable[[str], Iterator[tuple[str, Sequence[Sample], Any]]]


class ExportResult(NamedTuple):
    notices: list[str]
    summaries: list[str]
    """Text that the console prints below the dataset's table."""
