"""Resolves a dataset config to its reader type and metrics, for files and for arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import replace
from importlib import import_module
from types import ModuleType
from typing import Any, cast

from msgspec import Struct, convert, structs, to_builtins

from ..config import ConfigEntry
from ..datasets import DatasetInfo, RequiredInputs
from ..errors import InputError, format_truncated_list, format_unknown_name
from ..interfaces import AnyTask, DatasetReader, Metric
from ..plugins import is_plugin, wrap_plugin_errors
from ..results import CurveSpec, OutputSpecs, ValueSpec
from ..scores import find_count_keys

type AnyMetric = Metric[Any]


class DatasetFormat(Struct, frozen=True):
    """A dataset's task and format, known before any file is read."""

    task_name: str
    task_module_name: str
    name: str
    reader_type: type[DatasetReader[Any, Any]]

    @classmethod
    def from_config(cls, task_name: str, task: AnyTask, config: ConfigEntry) -> DatasetFormat:
        name = config.fields.get("format", task.DEFAULT_FORMAT)
        if name is None:
            raise config.create_error(f"needs the key `format`: one of {', '.join(task.FORMATS)}")
        if str(name) not in task.FORMATS:
            message = format_unknown_name("format", str(name), task.FORMATS)
            raise config.create_error(message, "format")
        reader_type = task.FORMATS[str(name)].select_reader_type(config)
        return cls(task_name, cast(ModuleType, task).__name__, str(name), reader_type)

    @property
    def task(self) -> AnyTask:
        """Stored by name, because a module cannot be pickled."""
        return cast(AnyTask, import_module(self.task_module_name))

    def wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_plugin_errors(self.reader_type, f"format {self.name!r}")

    def has_metric(self, name: str) -> bool:
        metrics = self.task.METRICS
        return (
            name in metrics and metrics[name].required_inputs <= self.reader_type.available_inputs
        )

    def list_metrics(self) -> list[str]:
        return list(filter(self.has_metric, self.task.METRICS))

    def explain_unavailable_metric(self, name: str) -> str:
        if name not in self.task.METRICS:
            message = format_unknown_name("metric", name, self.list_metrics())
            return f"{message}; a plugin's metric requires --plugin"
        required_inputs = self.task.METRICS[name].required_inputs
        missing_inputs = ", ".join(sorted(required_inputs - self.reader_type.available_inputs))
        formats = self.task.FORMATS
        providers = [key for key in formats if required_inputs <= formats[key].available_inputs]
        return (
            f"metric {name!r} is not available for format {self.name!r}: it requires "
            f"{missing_inputs} (formats: {format_truncated_list(providers, 15) or 'none'})"
        )

    def select_metrics(self, config: ConfigEntry, names: Sequence[str]) -> RequiredInputs:
        """Return what the metrics ``names``, or else the default ones, require."""
        selected_names = list(names or self.reader_type.get_default_metrics(config))
        metric_by_input: dict[str, str] = {}
        for name in selected_names:
            for input_name in sorted(self.task.METRICS[name].required_inputs):
                metric_by_input.setdefault(input_name, name)
        return RequiredInputs(selected_names, metric_by_input, is_explicit=bool(names))

    def remove_metric_options(self, config: ConfigEntry, names: Sequence[str]) -> ConfigEntry:
        """Return the reader's part of ``config``, and validate the options of other metrics."""
        reader_keys = self.reader_type.options_type.__struct_fields__
        keys = {key for name in names for key in _list_option_names(self.task.METRICS[name])}
        if config.fields.keys() - {*reader_keys, *keys, "format"}:  # This imports every metric.
            for name in self.list_metrics():
                option_names = set(_list_option_names(self.task.METRICS[name]))
                if config.fields.keys() & (option_names - keys - set(reader_keys)):
                    self.create_metric(name, config, {})
                keys |= option_names
        metric_keys = sorted(keys.difference(reader_keys))
        return replace(config.without_keys(metric_keys), other_keys=tuple(metric_keys))

    def create_metric(
        self, name: str, config: ConfigEntry, resolved_options: Mapping[str, Any]
    ) -> AnyMetric:
        metric_type, options = self.task.METRICS[name], config.fields | dict(resolved_options)
        fields: dict[str, Any] = {}
        for field in structs.fields(metric_type):
            if (key := field.encode_name) in options:
                is_scalar = isinstance(options[key], str | int | float)
                is_shorthand = is_scalar and isinstance(field.default, tuple)
                fields[key] = [options[key]] if is_shorthand else options[key]
        return replace(config, content=fields | {"name": name}).parse_options(metric_type)


class MetricSet(Struct, frozen=True):
    """A dataset with its configured metrics: all that scoring needs besides the inputs."""

    format: DatasetFormat
    dataset: DatasetInfo
    selected_names: Sequence[str]  # Without the format's implicit metrics.
    metrics: Sequence[AnyMetric]
    outputs: Mapping[str, OutputSpecs]  # By metric name.

    @classmethod
    def from_config(
        cls, format: DatasetFormat, config: ConfigEntry, names: Sequence[str], dataset: DatasetInfo
    ) -> MetricSet:
        all_names = dict.fromkeys([*names, *format.reader_type.implicit_metrics])
        metrics = [format.create_metric(name, config, dataset.options) for name in all_names]
        outputs = {metric.name: declare_outputs(metric, dataset) for metric in metrics}
        _check_unique_keys(metrics, outputs, config)
        return cls(format, dataset, list(names), metrics, outputs)

    @property
    def options(self) -> dict[str, Any]:
        """The reader's resolved options, then the metrics' other ones."""
        options = dict(self.dataset.options)
        for metric in self.metrics:
            for key, value in to_builtins(structs.asdict(metric)).items():
                if key != "name":  # Two plugins may give one name different defaults.
                    options.setdefault(f"{metric.name}.{key}" if is_plugin(metric) else key, value)
        return options

    def merge_outputs(self) -> OutputSpecs:
        parts = self.outputs.values()
        return OutputSpecs([*part.values for part in parts], [*part.curves for part in parts])

    def list_headlines(self, metrics: Sequence[AnyMetric]) -> list[ValueSpec]:
        specs = [*self.outputs[metric.name].values for metric in metrics]
        return [spec for spec in specs if spec.headline]

    def get_count_keys(self, metric: AnyMetric) -> set[str]:
        return find_count_keys(self.outputs[metric.name].values)


def wrap_metric_errors(metric: AnyMetric) -> AbstractContextManager[None]:
    return wrap_plugin_errors(type(metric), f"metric {metric.name!r}")


def declare_outputs(metric: AnyMetric, dataset: DatasetInfo) -> OutputSpecs:
    """Return a metric's declarations, completed with its name and the dataset's headlines."""
    with wrap_metric_errors(metric):
        declared = metric.declare_outputs(dataset)
        declared = _validate_specs(declared) if is_plugin(metric) else declared
        specs = [replace(spec, metric=metric.name) for spec in declared]
    return OutputSpecs(
        [
            replace(spec, headline=dataset.headline_overrides.get(spec.key, spec.headline))
            for spec in specs
            if isinstance(spec, ValueSpec)
        ],
        [spec for spec in specs if isinstance(spec, CurveSpec)],
    )


def _validate_specs(specs: Sequence[ValueSpec | CurveSpec]) -> list[ValueSpec | CurveSpec]:
    """Check the fields, which constructors do not. Without a headline, the first value is one."""
    specs = [convert(structs.asdict(spec), type(spec)) for spec in specs]
    values = [spec for spec in specs if isinstance(spec, ValueSpec)]
    if values and not any(spec.headline for spec in values):
        specs[specs.index(values[0])] = replace(values[0], headline=True)
    return specs


def _list_option_names(metric_type: type[AnyMetric]) -> Iterator[str]:
    return (name for name in metric_type.__struct_encode_fields__ if name != "name")


def _check_unique_keys(
    metrics: Sequence[AnyMetric], outputs: Mapping[str, OutputSpecs], config: ConfigEntry
) -> None:
    owners: dict[tuple[type, str], str] = {}
    for metric in metrics:
        for spec in outputs[metric.name].list_specs():
            owner = owners.get((type(spec), spec.key))
            if owner == metric.name:
                keys = [key for key in _list_option_names(type(metric)) if key in config.fields]
                message = f"metric {owner!r} has the key {spec.key} twice"
                raise config.create_error(message, ", ".join(keys))
            if owner:
                message = f"metrics {owner!r} and {metric.name!r} both have the key {spec.key}"
                raise InputError("--metric-names", "", message)
            owners[type(spec), spec.key] = metric.name
