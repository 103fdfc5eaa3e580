"""The registries of tasks and their figures. Each entry is imported on first use."""

from collections.abc import Collection
from copy import replace
from typing import Any

from ..utils.datasets import DatasetInfo
from ..utils.interfaces import AnyTask
from ..utils.registry import Registry
from ..utils.results import CurveSpec, DatasetResult, OutputSpecs, ValueSpec

TASKS: Registry[AnyTask] = Registry(  # The first is the default.
    "task",
    {name: f".{name}" for name in ("sod", "tracking", "detection", "amodal", "action")},
    __package__,
)
FIGURES: Registry[Any] = Registry(
    "task",
    {name: f".{name}.figures:FIGURES" for name in ("sod", "detection", "tracking", "action")},
    __package__,
)
"""Each value is a ``TaskFigures``, whose module only a task's figures.py may import."""


def declare_default_outputs(keys: Collection[str]) -> DatasetResult:
    """Declare the keys of a file that has no declarations, by the task that knows most of them."""
    best, max_known_count = DatasetResult(), 0
    for task_name, task in TASKS.items():
        values: dict[str, ValueSpec] = {}
        curves: dict[str, CurveSpec] = {}
        for name, metric_type in task.METRICS.items():
            for spec in metric_type(name=name).declare_outputs(DatasetInfo()):
                specs: dict[str, Any] = values if isinstance(spec, ValueSpec) else curves
                if spec.key in keys:
                    specs.setdefault(spec.key, replace(spec, metric=name))
        if (known_count := len(values | curves)) > max_known_count:
            outputs = OutputSpecs(list(values.values()), list(curves.values()))
            best, max_known_count = DatasetResult(task=task_name, outputs=outputs), known_count
        if known_count == len(keys):
            break
    return best
