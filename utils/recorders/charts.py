"""Curve selection, axis ranges and colors, shared by the figures and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..array_types import FloatArray
from .method_rows import MethodRow

COLORS = (
    *("#1f77b4", "#2ca02c", "#ff9f1c", "#7b3fa0", "#17becf", "#8c564b", "#e377c2", "#555555"),
    *("#bcbd22", "#14286e", "#00665e", "#9ecae1", "#98df8a", "#c5b0d5", "#a67c00", "#000000"),
    *("#f2d03b", "#aaaaaa", "#b3008f", "#556b2f", "#6a5acd", "#deb887"),
)
"""Easy to distinguish. Red is reserved for ``--our-methods``."""
_MIN_VISIBLE_FRACTION = 0.8
"""The fraction of each curve's points that must lie within the axes."""

type Point = tuple[float, float]
type Points = FloatArray
"""Shape (2, point_count): x and y, with NaN where a point is undefined."""
type Range = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    key: str
    x_label: str
    y_label: str
    x_key: str = ""  # The curve whose values replace the x values of `key`.
    origin: Point | None = None
    """The conventional lower limits of the axes, whose upper limits are then 1."""

    def is_drawable(self, row: MethodRow) -> bool:
        has_x = row.is_quoted or not self.x_key or self.x_key in row.curves
        return self.key in row.curves and has_x

    def get_points(self, row: MethodRow) -> Points:
        curve = row.curves[self.key]
        # A quoted curve has its own x values.
        x = row.curves[self.x_key].y if self.x_key and not row.is_quoted else curve.x
        return np.array([x, curve.y], np.float64)


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def compute_axis_ranges(curves: Sequence[Points], origin: Point | None) -> tuple[Range, Range]:
    """Return the x and y ranges, lowering ``origin`` just enough to show every curve."""
    if origin is None:
        x, y = np.hstack(curves)
        return _compute_range(x, include_zero=False), _compute_range(y, include_zero=True)
    lefts, bottoms = (np.arange(round(start * 10), -1, -1) / 10 for start in origin)
    corners = sorted(product(lefts, bottoms), key=lambda xy: (1 - xy[0]) * (1 - xy[1]))
    for left, bottom in corners:
        if all(((x >= left) & (y >= bottom)).mean() >= _MIN_VISIBLE_FRACTION for x, y in curves):
            break
    return (left, 1), (bottom, 1)


def _compute_range(values: FloatArray, include_zero: bool) -> Range:
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 1)
    if low >= 0 and high <= 1.01:  # Ratios, and thresholds on them.
        return 0, 1
    if include_zero and low >= 0:  # Counts, rounded up to five round steps.
        step_unit = 10 ** np.floor(np.log10(high / 5)) / 2
        return 0, 5 * float(np.ceil(high / 5 / step_unit) * step_unit)
    high = max(high, 0) if include_zero else high
    return (low, high) if high > low else (low - 1, high + 1)


def compute_ticks(axis_range: Range) -> dict[float, str]:
    """Return six evenly spaced positions, with their labels."""
    ticks = np.linspace(*axis_range, 6)
    are_integers = axis_range[1] - axis_range[0] > 1 and np.allclose(ticks, ticks.round())
    return {tick: f"{tick:.0f}" if are_integers else f"{tick:.2f}" for tick in ticks.tolist()}
