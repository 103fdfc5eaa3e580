"""Turns config entries into plans: a reader, its metrics, and each method's files."""

import dataclasses
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import replace
from typing import Any

import msgspec
import xxhash
from msgspec import Struct

from .. import errors
from ..config import ConfigEntry, MethodEntries
from ..datasets import NO_FOLD, MissingPolicy, PredictionFiles, Sample
from ..errors import InputError, format_count, format_truncated_list, format_unknown_name
from ..interfaces import AnyTask, DatasetReader
from ..plugins import Plugin
from .executors import MIN_BYTES_FOR_PROCESSES, Workers
from .published_scores import KNOWN_SCORES
from .selection import DatasetFormat, MetricSet

SAMPLE_GROUPS = "sample_groups"
_PREDICTION_OPTION_PREFIX = "pred_"
_FILE_OVERHEAD_BYTES = 4096  # The cost of opening a file, in bytes read.


class RunSettings(Struct, frozen=True, kw_only=True):
    """What to score besides the configs, and how. Most fields are eval.py's flags."""

    metric_names: Sequence[str] = ()
    missing: Mapping[str, MissingPolicy] = frozendict()  # By dataset name.
    task_defaults: Mapping[str, Mapping[str, Any]] = frozendict()  # Dataset options, by task name.
    intervals: bool = False
    compare_to: str | None = None
    resamples: int = 1000
    seed: int = 0
    num_workers: int | None = None
    allows_processes: bool = False  # Only a script may set this.
    uses_cache: bool = True
    scheduler: str | None = None
    plugins: Sequence[Plugin] = ()  # Already loaded here; workers load them again.
    stops_at_failure: bool = False  # Score nothing if any method's files cannot be found.

    def create_workers(self) -> Workers:
        # A cluster's client has threads, which rules out forking.
        return Workers(self.num_workers, self.allows_processes and not self.scheduler, self.plugins)


class Request(Struct, frozen=True):
    """One dataset to score, before any of its files is read."""

    name: str
    format: DatasetFormat
    config: ConfigEntry
    methods: dict[str, ConfigEntry]
    metric_names: list[str]
    missing: MissingPolicy


class Plan(Struct):
    """One dataset, ready to be read in batches.

    Attributes:
        unit_pattern: Samples in whose names it matches the same text are one resampling unit.
        predictions: By method name. Each fold has its ``sample_indices``.
        errors: Why each other method cannot be scored.
        cache_keys: By method name: the digest of all that its statistics depend on, apart from
            the files and this package. Empty if a plugin rules out caching.
    """

    request: Request
    reader: DatasetReader[Any, Any]
    metric_set: MetricSet
    unit_pattern: str
    predictions: dict[str, PredictionFiles] = {}
    errors: dict[str, InputError] = {}
    cache_keys: dict[str, bytes] = {}

    @property
    def samples(self) -> Sequence[Sample]:
        return self.reader.dataset.samples

    def parse_prediction_options(self, method: str, overrides: Mapping[str, object]) -> Any:
        """Parse a method's ``pred_*`` keys. Those of the dataset are their defaults."""
        entry = self.request.methods[method]
        options = _get_prediction_options(self.request.config) | _get_prediction_options(entry)
        return _parse_prediction_options(self.reader, entry, options | dict(overrides))

    def should_use_processes(self) -> bool:
        sample_count = len(self.reader.dataset.samples) * len(self.predictions)
        if not self.reader.holds_gil or sample_count < self.reader.min_samples_for_processes:
            return False
        byte_count = 0
        folds = [*list_folds(files).values() for files in self.predictions.values()]
        with suppress(InputError):  # It is reported when the file is read.
            for fold in folds:
                for file in (file for files in dict.fromkeys(fold.sample_files) for file in files):
                    byte_count += file.get_size() + _FILE_OVERHEAD_BYTES
                    if byte_count > MIN_BYTES_FOR_PROCESSES:
                        return True
        return False

    def list_probe_paths(self) -> list[str]:
        """Return one file of each input, to check that a remote worker sees them."""
        folds = [*list_folds(files).values() for files in self.predictions.values()]
        inputs = [[sample.files for sample in self.samples], *(f.sample_files for f in folds)]
        return [files[0].path for side in inputs if (files := next(filter(None, side), None))]


def list_folds(files: PredictionFiles) -> Mapping[str, PredictionFiles]:
    return files.folds or {NO_FOLD: files}


def split_by_fold(
    files: PredictionFiles, sample_indices: Sequence[int]
) -> Iterator[tuple[str, PredictionFiles, Sequence[int]]]:
    """Yield each fold that scores any of the ascending ``sample_indices``, with those indices."""
    for name, fold in list_folds(files).items():
        scored = fold.sample_indices or ()
        first, last = sample_indices[0], sample_indices[-1]
        indices = scored[bisect_left(scored, first) : bisect_right(scored, last)]
        if last - first >= len(sample_indices):
            indices = sorted(set(indices).intersection(sample_indices))
        if indices:
            yield name, fold, indices


def apply_options(files: PredictionFiles, options: Any) -> PredictionFiles:
    folds = {name: replace(fold, options=options) for name, fold in files.folds.items()}
    return replace(files, options=options, folds=folds)


def create_requests(
    datasets: Mapping[str, ConfigEntry],
    methods: MethodEntries,
    tasks: Mapping[str, AnyTask],
    settings: RunSettings,
    notify: Callable[[str], None],
) -> tuple[list[Request], dict[str, InputError]]:
    """Resolve each dataset's task, format, methods and metrics, or else return its error.

    The first of ``tasks`` is the default. A dataset without any method is not validated, because
    configs outlive their data.
    """
    requests, failures = [], {}
    metric_names = list(dict.fromkeys(settings.metric_names))
    for name, config in datasets.items():
        entries = {method: runs[name] for method, runs in methods.items() if name in runs}
        if len(entries) < len(methods):
            notify(_describe_absent_entries(name, methods, datasets))
        if not entries:
            continue
        try:
            task_name = str(config.fields.get("task", next(iter(tasks))))
            if task_name not in tasks:
                raise config.create_error(format_unknown_name("task", task_name, tasks), "task")
            defaults = settings.task_defaults.get(task_name, {})
            config = config.without_keys(["task"]).with_defaults(defaults)
            format = DatasetFormat.from_config(task_name, tasks[task_name], config)
        except InputError as error:
            failures[name] = error
            continue
        available_names = list(filter(format.has_metric, metric_names))
        missing = settings.missing.get(name, "error")
        requests.append(Request(name, format, config, entries, available_names, missing))
    if not requests and not failures:
        message = f"no selected method has an entry for {format_truncated_list(list(datasets))}"
        raise InputError("--method-json", "", message)
    if requests:
        _check_metric_names(metric_names, requests, notify)
    return requests, failures


def create_plan(request: Request) -> Plan:
    """Raise an error of the dataset, but keep that of a method, so that the others are scored."""
    format, default_options = request.format, _get_prediction_options(request.config)
    config = request.config.without_keys([KNOWN_SCORES, SAMPLE_GROUPS, *default_options])
    required_inputs = format.select_metrics(config, request.metric_names)
    reader_config = format.remove_metric_options(config, required_inputs.metric_names)
    with format.wrap_errors():
        reader = format.reader_type(reader_config, required_inputs)
        dataset = reader.dataset
    if not dataset.samples:
        raise config.create_error("the ground truth has no samples")
    metric_set = MetricSet.from_config(format, config, required_inputs.metric_names, dataset)
    plan = Plan(request, reader, metric_set, _parse_unit_pattern(request.config, dataset.samples))
    # Validate here, so that the error names the dataset config and not a method.
    _parse_prediction_options(reader, request.config, default_options)
    plugin_versions = _list_plugin_versions(metric_set)
    for method in request.methods:
        try:
            plan.predictions[method] = _find_predictions(plan, method)
        except InputError as error:
            plan.errors[method] = error
            continue
        if None not in plugin_versions:
            plan.cache_keys[method] = _compute_cache_key(plan, method, plugin_versions)
    return plan


def create_missing_error(method: str, files: PredictionFiles) -> InputError:
    message = (
        f"{method} is missing {format_count(len(files.missing_names), 'prediction')}: "
        f"{format_truncated_list(files.missing_names)}; pass --missing skip to score the rest, "
        "or --missing empty to score them as empty"
    )
    return InputError(files.location, "", message)


def _find_predictions(plan: Plan, method: str) -> PredictionFiles:
    entry, missing = plan.request.methods[method], plan.request.missing
    options = plan.parse_prediction_options(method, {})
    entry = entry.without_keys(_get_prediction_options(entry))
    with plan.request.format.wrap_errors():
        files = apply_options(plan.reader.find_predictions(entry, missing), options)
    if files.missing_names and missing == "error":
        raise create_missing_error(method, files)

    def select_scored_samples(fold: PredictionFiles) -> PredictionFiles:
        indices = fold.sample_indices
        if indices is None and missing == "skip" and not all(fold.sample_files):
            indices = [index for index, paths in enumerate(fold.sample_files) if paths]
        return replace(
            fold, sample_indices=range(len(plan.samples)) if indices is None else indices
        )

    folds = {name: select_scored_samples(fold) for name, fold in files.folds.items()}
    files = replace(files, folds=folds) if folds else select_scored_samples(files)
    if not any(fold.sample_indices for fold in list_folds(files).values()):
        message = f"has no prediction for any sample, such as {plan.samples[0].name}"
        raise InputError(files.location, "", message)
    return files


def _get_prediction_options(entry: ConfigEntry) -> dict[str, object]:
    fields = entry.fields
    return {key: fields[key] for key in fields if key.startswith(_PREDICTION_OPTION_PREFIX)}


def _parse_prediction_options(
    reader: DatasetReader[Any, Any], entry: ConfigEntry, options: Mapping[str, object]
) -> Any:
    option_names = reader.get_prediction_option_names()
    for key in options:
        if key not in option_names:
            raise entry.create_error(format_unknown_name("key", key, option_names))
    return replace(entry, content=dict(options)).parse_options(reader.prediction_options_type)


def _list_plugin_versions(metric_set: MetricSet) -> list[object]:
    """List each plugin's ``cache_version`` and source digest. None means unknown code."""
    format, task = metric_set.format, metric_set.format.task
    versions: list[object] = []
    if not task.FORMATS.is_builtin(format.name):
        versions += [format.reader_type.cache_version, task.FORMATS.get_source_digest(format.name)]
    for metric in metric_set.metrics:
        if not task.METRICS.is_builtin(metric.name):
            versions += [metric.cache_version, task.METRICS.get_source_digest(metric.name)]
    return versions


def _compute_cache_key(plan: Plan, method: str, plugin_versions: Sequence[object]) -> bytes:
    format, metric_set = plan.request.format, plan.metric_set
    fold_fields = {
        name: [repr(getattr(fold, f.name)) for f in dataclasses.fields(fold) if f.compare]
        for name, fold in list_folds(plan.predictions[method]).items()
    }
    settings = (
        (format.task_name, format.name, dict(metric_set.dataset.options)),
        (list(map(repr, metric_set.metrics)), plugin_versions),
        (plan.request.methods[method].without_keys(["path"]).fields, fold_fields),
    )
    return xxhash.xxh3_128_digest(msgspec.json.encode(settings))


def _parse_unit_pattern(config: ConfigEntry, samples: Sequence[Sample]) -> str:
    pattern = str(config.fields.get(SAMPLE_GROUPS) or "")
    try:
        if pattern and not any(re.search(pattern, sample.name) for sample in samples):
            message = f"{pattern!r} matches no sample name, such as {samples[0].name!r}"
            raise config.create_error(message, SAMPLE_GROUPS)
    except re.error as error:
        raise config.create_error(f"not a regular expression: {error}", SAMPLE_GROUPS) from None
    return pattern


def _describe_absent_entries(
    dataset: str, methods: MethodEntries, datasets: Mapping[str, ConfigEntry]
) -> str:
    absent_methods = [method for method, runs in methods.items() if dataset not in runs]
    other_names = {*methods[method] for method in absent_methods} - datasets.keys()
    closest_name = errors.find_closest_name(dataset, sorted(other_names), cutoff=0.85)
    hint = f" (there is one for {closest_name!r})" if closest_name else ""
    names = format_truncated_list(absent_methods, 10)
    return f"{dataset}: no entry, and so no scores, for {names}{hint}"


def _check_metric_names(
    metric_names: Sequence[str], requests: Sequence[Request], notify: Callable[[str], None]
) -> None:
    for name in metric_names:
        if any(name in request.metric_names for request in requests):
            continue
        for request in requests:
            if name in request.format.task.METRICS:
                message = request.format.explain_unavailable_metric(name)
                raise InputError("--metric-names", request.name, message)
        known_names = dict.fromkeys([*request.format.list_metrics() for request in requests])
        location = format_truncated_list([request.name for request in requests])
        raise InputError(
            "--metric-names", location, format_unknown_name("metric", name, known_names)
        )
    for request in requests:
        if skipped_names := [name for name in metric_names if name not in request.metric_names]:
            fallback = "" if request.metric_names else "; using its default metrics"
            notify(
                f"{request.name}: skipping {', '.join(skipped_names)}: not available for format "
                f"{request.format.name!r}{fallback}"
            )
