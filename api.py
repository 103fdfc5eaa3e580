"""The library: scores files in one call or arrays as they arrive, and registers plugins."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import new_class
from typing import Any, Literal

import msgspec

from .metrics import TASKS
from .utils.config import ConfigEntry, ConfigSource, MethodEntries, read_datasets, read_methods
from .utils.datasets import MissingPolicy
from .utils.engine.planning import RunSettings as RunSettings
from .utils.engine.progress import Progress, TerminalProgress
from .utils.engine.runner import Run
from .utils.engine.selection import DatasetFormat, MetricSet
from .utils.errors import InputError, format_unknown_name
from .utils.interfaces import DatasetReader, Metric
from .utils.results import ALL, Record, ValueSpec
lazy from .utils.engine.accumulator import Accumulator
lazy from .utils.function_metric import FunctionMetric, SampleFunction

_MISSING_POLICIES = ("error", "empty", "skip")


def run_evaluation(
    run: Run, datasets: Mapping[str, ConfigEntry], methods: MethodEntries, settings: RunSettings
) -> None:
    """Plan and score for every script. ``run.results`` is valid even if this raises."""
    run.score_datasets(datasets, methods, TASKS, settings)


class Scores(list[dict[str, Any]]):
    """The records, as dicts like those of ``--record-json``, with the run's ``notices``."""

    def __init__(self, records: Sequence[Record] = (), notices: Iterable[str] = ()) -> None:
        super().__init__(msgspec.json.decode(msgspec.json.encode(records)))
        self.notices = list(notices)

    def overall(self, dataset: str | None = None, method: str | None = None) -> dict[str, Any]:
        """Return the values over all classes and sequences of the only matching record."""
        records = [
            record
            for record in self
            if record["class"] == record["sequence"] == ALL
            if dataset in (None, record["dataset"]) and method in (None, record["method"])
        ]
        if len(records) != 1:
            raise LookupError(f"{len(records)} records match {dataset=}, {method=}")
        return dict(records[0]["values"])


def evaluate(
    datasets: ConfigSource,
    methods: ConfigSource | Sequence[ConfigSource],
    metric_names: str | Sequence[str] = (),
    *,
    missing: MissingPolicy = "error",
    intervals: bool = False,
    compare_to: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    num_workers: int | None = None,
    cache: bool = True,
    progress: bool = False,
) -> Scores:
    """Score methods on datasets, as eval.py does. The keywords are its flags.

    Args:
        datasets: A config file's path, or its content.
        methods: Likewise, or a list of such configs.
        metric_names: A list, or one string with spaces. Default: each format's own.

    Raises:
        InputError: For the first error in the input.
    """
    if missing not in _MISSING_POLICIES:
        raise InputError("missing", "", format_unknown_name("choice", missing, _MISSING_POLICIES))
    sources = [methods] if isinstance(methods, str | os.PathLike | Mapping) else methods
    run = Run(TerminalProgress() if progress else Progress())
    dataset_entries = read_datasets(datasets)
    settings = RunSettings(
        metric_names=_parse_metric_names(metric_names),
        missing=dict.fromkeys(dataset_entries, missing),
        intervals=intervals,
        compare_to=compare_to,
        resamples=resamples,
        seed=seed,
        num_workers=num_workers,
        uses_cache=cache,
        stops_at_failure=True,
    )
    run_evaluation(run, dataset_entries, read_methods(sources, run.add_notice), settings)
    if run.results.failures:
        raise InputError("", "", run.results.failures[0].reason)
    return Scores(run.results.scores, run.results.list_notices())


class Evaluator:
    """Scores one task's samples as they arrive. It is picklable, so ranks can be merged.

    Args:
        task: The task's name. docs/library.md lists the arrays that each task takes.
        metric_names: A list, or one string with spaces. Default: the format's own.
        expected_ids: If given, ``compute`` raises an error unless it has exactly these samples.
        options: The task's dataset options.
    """

    def __init__(
        self,
        task: str,
        metric_names: str | Sequence[str] = (),
        *,
        expected_ids: Iterable[object] | None = None,
        **options: Any,
    ) -> None:
        names = _parse_metric_names(metric_names)
        config = ConfigEntry.from_object(Path("Evaluator"), task, options)
        package = TASKS.resolve_name(task, "Evaluator")
        default_format = package.DEFAULT_FORMAT or next(iter(package.FORMATS))
        format_config = config.with_defaults({"format": default_format})
        format = DatasetFormat.from_config(task, package, format_config)
        for name in names:
            if not format.has_metric(name):
                raise config.create_error(format.explain_unavailable_metric(name))
        required_inputs = format.select_metrics(config, names)
        selected_names = required_inputs.metric_names
        reader_config = format.remove_metric_options(config, selected_names)
        reader = package.create_array_reader(reader_config, required_inputs)
        metric_set = MetricSet.from_config(format, config, selected_names, reader.dataset)
        self._settings = (task, names, config.content)
        self._accumulator = Accumulator(reader, metric_set, expected_ids)

    def __len__(self) -> int:
        return len(self._accumulator)

    def update(self, id: object, prediction: Any, truth: Any) -> None:
        """Add one sample. A repeated ``id`` counts once, and must have the same content."""
        self._accumulator.update(id, prediction, truth)

    def merge(self, *others: Evaluator) -> Evaluator:
        """Add the samples of evaluators with the same settings, and return this one."""
        for other in others:
            if other._settings != self._settings:
                raise InputError("merge", "", "the evaluators' task, metrics or options differ")
            self._accumulator.merge(other._accumulator)
        return self

    def compute(self) -> Scores:
        """Score the samples so far. More may be added afterwards."""
        records, _, _, findings = self._accumulator.compute_summary()
        return Scores(records, dict.fromkeys(findings.ground_truth_notices + findings.notices))

    def reset(self) -> None:
        """Remove all samples, as before a new epoch."""
        self._accumulator.reset()


def register_metric(
    task: str,
    name: str,
    metric: type[Metric[Any]] | SampleFunction,
    *,
    better: Literal["higher", "lower"] | None = None,
    scale: Literal["plain", "percent", "count"] = "plain",
    value_range: tuple[float | None, float | None] = (None, None),
    cache_version: str | int | None = None,
) -> None:
    """Add a metric to a task, to be selected by ``name`` in any letter case.

    Args:
        task: The task's name.
        name: Not that of a built-in metric. For a function it is also the key.
        metric: A subclass of ``Metric``, or ``function(prediction, ground_truth) -> float`` on
            one sample's arrays, whose score is the mean over the samples. The other arguments
            are for a function.
        better: Required: the direction for ranks and the regression gate.
        scale: "percent" shows a fraction in percent, and "count" sums instead of averaging.
        value_range: The lowest and highest possible value, which bound the interval.
        cache_version: Allows caching. Change it when code outside the function's file changes.
    """
    registry = TASKS.resolve_name(task, "register_metric").METRICS
    if isinstance(metric, type) and issubclass(metric, Metric):
        if (better, scale, value_range, cache_version) != (None, "plain", (None, None), None):
            message = "the keyword arguments are for functions; a class has declare_outputs"
            raise InputError("register_metric", name, message)
        if (average := getattr(metric, "class_average", "macro")) not in ("micro", "macro"):
            message = f'class_average: expected "micro" or "macro", found {average!r}'
            raise InputError("register_metric", name, message)
        registry[name.lower()] = metric
        return
    if not callable(metric):
        message = f"expected a function or a subclass of Metric, found {metric!r:.60}"
        raise InputError("register_metric", name, message)
    fields = {"key": name, "better": better, "scale": scale, "value_range": value_range}
    entry = ConfigEntry.from_object(Path("register_metric"), name, fields | {"headline": True})
    if better not in ("higher", "lower"):
        raise entry.create_error(f'expected "higher" or "lower", found {better!r}', "better")
    attributes = {
        # Outside this package, so that its exceptions are reported as a plugin's.
        "__module__": f"visionscore_plugin_{task}",
        # By name, so that a lambda works too: another process has loaded the same plugin.
        "__reduce__": lambda metric: (_create_function_metric, (task, metric.name)),
        "function": metric,
        "spec": entry.parse_options(ValueSpec),
        "cache_version": cache_version,
    }
    registry[name.lower()] = new_class(
        name, (FunctionMetric,), exec_body=lambda body: body.update(attributes)
    )


def register_format(task: str, name: str, reader_type: type[DatasetReader[Any, Any]]) -> None:
    """Add a reader that returns the task's structures, for datasets with ``format: name``."""
    registry = TASKS.resolve_name(task, "register_format").FORMATS
    if not (isinstance(reader_type, type) and issubclass(reader_type, DatasetReader)):
        message = f"expected a subclass of DatasetReader, found {reader_type!r:.60}"
        raise InputError("register_format", name, message)
    registry[name] = reader_type


def _create_function_metric(task: str, name: str) -> Metric[Any]:
    return TASKS[task].METRICS.resolve_name(name, "register_metric")(name=name)


def _parse_metric_names(names: str | Sequence[str]) -> list[str]:
    names = names.split() if isinstance(names, str) else names
    return list(dict.fromkeys(name.lower() for name in names))
