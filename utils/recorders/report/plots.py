"""Converts a dataset's curves into SVG paths, with y pointing down."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...array_types import FloatArray
from ...results import DatasetResult
from ..charts import Chart, Points, compute_axis_ranges, compute_ticks
from ..figures.modes import TaskFigures
from ..method_rows import RowsByMethod

_MAX_COORDINATE = 1000  # Coordinates are integers, which keeps the paths short.
_MAX_POINTS = 128


class Plot(NamedTuple):
    title: str
    x_label: str
    y_label: str
    x_ticks: list[str]
    y_ticks: list[str]
    paths: dict[str, str]  # The SVG path of each method.


def build_plots(dataset: DatasetResult, rows: RowsByMethod, figures: TaskFigures) -> Iterator[Plot]:
    for title, chart in _select_charts(dataset, rows, figures).items():
        curves = {m: chart.get_points(row) for m, row in rows.items() if chart.is_drawable(row)}
        if any(np.isfinite(points).all(axis=0).any() for points in curves.values()):
            ranges = compute_axis_ranges(list(curves.values()), chart.origin)
            x_ticks, y_ticks = (list(compute_ticks(axis_range).values()) for axis_range in ranges)
            paths = {m: _format_path(points, np.array(ranges)) for m, points in curves.items()}
            x_label, y_label = map(_convert_mathtext, (chart.x_label, chart.y_label))
            yield Plot(title, x_label, y_label, x_ticks, y_ticks, paths)


def _select_charts(
    dataset: DatasetResult, rows: RowsByMethod, figures: TaskFigures
) -> dict[str, Chart]:
    """Return, by title, the task's charts and one for each curve that they do not use."""
    computed_rows = [row for row in rows.values() if not row.is_quoted]
    first_charts, last_charts = (
        {title: c for title, c in task_charts.items() if any(map(c.is_drawable, computed_rows))}
        for task_charts in (figures.first_charts, figures.last_charts)
    )
    used_keys = {*(chart.key, chart.x_key) for chart in (first_charts | last_charts).values()}
    charts = {}
    for key in dict.fromkeys(key for row in computed_rows for key in row.curves):
        if key not in used_keys and key not in figures.hidden_curves:
            spec = dataset.get_curve_spec(key)
            charts[key] = Chart(key, spec.x_label, spec.y_label or key)
    return first_charts | charts | last_charts


def _format_path(points: Points, ranges: FloatArray) -> str:
    points = points[:, np.isfinite(points).all(axis=0)]
    if not (point_count := points.shape[1]):
        return ""
    indices = np.linspace(0, point_count - 1, min(point_count, _MAX_POINTS)).round().astype(int)
    fractions = (points[:, indices] - ranges[:, :1]) / np.diff(ranges)
    x, y = (fractions * _MAX_COORDINATE).round().astype(np.int64)
    coordinates = np.column_stack([x, _MAX_COORDINATE - y]).ravel().tolist()
    return f"M{' '.join(map(str, coordinates))}h0"  # h0 makes a single point visible.


def _convert_mathtext(label: str) -> str:
    r"""Convert the mathtext subscripts of the built-in labels to plain text.

    >>> _convert_mathtext(r"F$_{\beta}$")
    'Fβ'
    """
    return re.sub(r"\$_\{(.*?)\}\$", r"\1", label).replace(r"\beta", "β")
