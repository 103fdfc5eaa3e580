"""Scores as arrays, and the averaging of classes, groups and folds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .array_types import BoolArray, FloatArray
from .datasets import Classes
from .results import CurveSpec, ValueSpec
from .statistics import compute_defined_mean

type Values = Mapping[str, FloatArray]
"""Arrays of one leading shape, by key. A curve has one more axis, and NaN is undefined."""


@dataclass(frozen=True)
class ScoreArrays:
    """One metric's scores for each row of ``sample_weights``. Undeclared keys are not recorded.

    Attributes:
        overall: Shape (draw_count,).
        by_class: Shape (draw_count, class_count).
        class_groups: Further records by class name, each shaped like ``overall``.
        class_masks: For a key that only some classes have: shape (class_count,).
        notices: About the prediction.
        ground_truth_notices: About the ground truth.
    """

    overall: Values
    by_class: Values = frozendict()
    class_groups: Mapping[str, Values] = frozendict()
    class_masks: Mapping[str, BoolArray] = frozendict()
    notices: Sequence[str] = ()
    ground_truth_notices: Sequence[str] = ()

    @classmethod
    def from_class_values(
        cls, by_class: Values, classes: Classes, count_keys: Collection[str] = ()
    ) -> Self:
        """Macro-average ``by_class`` for the record ``all`` and for each class group."""
        overall, *groups = (
            average_classes(by_class, group.class_indices, count_keys)
            for group in (classes.get_overall_group(), *classes.groups)
        )
        names = [group.name for group in classes.groups]
        return cls(overall, by_class, dict(zip(names, groups, strict=True)))


def find_count_keys(specs: Iterable[ValueSpec | CurveSpec]) -> set[str]:
    """Return the keys that are summed, not averaged, over classes, groups and folds."""
    return {spec.key for spec in specs if isinstance(spec, ValueSpec) and spec.scale == "count"}


def compute_macro_average(values: Values, axis: int, count_keys: Collection[str]) -> Values:
    """Sum the ``count_keys`` along ``axis``, and average the other keys where they are defined."""
    return {
        key: np.nansum(array, axis) if key in count_keys else compute_defined_mean(array, axis)
        for key, array in values.items()
    }


def average_classes(
    by_class: Values, class_indices: Sequence[int], count_keys: Collection[str] = ()
) -> Values:
    """Macro-average some classes of arrays that have shape (draw_count, class_count)."""
    members = {key: array[:, list(class_indices)] for key, array in by_class.items()}
    return compute_macro_average(members, 1, count_keys)


def stack_values(parts: Sequence[Values]) -> Values:
    """Stack the keys that all parts have along a new first axis."""
    keys = [key for key in parts[0] if all(key in part for part in parts)]
    return {key: np.stack([part[key] for part in parts]) for key in keys}


def reduce_curves(values: Values, specs: Iterable[ValueSpec], axis_count: int = 1) -> Values:
    """Return the declared values that ``values`` holds, or that its curves determine.

    Args:
        values: Arrays with ``axis_count`` leading axes.
        specs: The keys to return, in order.
        axis_count: The number of axes of a value.
    """
    reduced = {}
    for spec in specs:
        if spec.key in values and values[spec.key].ndim == axis_count:
            reduced[spec.key] = values[spec.key]
        elif spec.curve in values:
            curve = values[spec.curve]
            reduced[spec.key] = curve.max(-1) if spec.reduction == "max" else curve.mean(-1)
    return reduced
