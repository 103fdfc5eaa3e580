"""One value against another: a numbered point per method, and the Pareto front."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...array_types import FloatArray
from ...results import ValueSpec
from ..method_rows import MethodRow
from .grid import Grid, LegendEntries
from .selection import Panel, Selection
from .style import escape_label


@dataclass(frozen=True)
class Scatter:
    y_key: str
    x_key: str
    rank_key: str = ""  # The key by which the points are numbered. The default is `y_key`.
    max_methods: int | None = None
    equal_axes: bool = False
    contours: Callable[[FloatArray, FloatArray], FloatArray] | None = None
    """A third value as a function of x and y, all scaled as in tables."""

    def is_drawable(self, row: MethodRow) -> bool:
        return None not in (row.values.get(self.x_key), row.values.get(self.y_key))


def draw_value_pair(selection: Selection, mode: str) -> Figure:
    """Draw the two keys of ``mode``, which has the form ``Y:X``."""
    y_key, x_key = mode.split(":", 1)
    return draw_scatter(selection, Scatter(y_key, x_key))


def draw_scatter(selection: Selection, scatter: Scatter) -> Figure:
    panels = selection.build_panels(scatter.is_drawable)
    grid = Grid(selection, panels, (4.6, 4.6))
    keys = scatter.x_key, scatter.y_key
    panel_entries: list[LegendEntries] = [[] for _ in panels]
    for (panel, axes), entries in zip(grid, panel_entries, strict=True):
        specs = [panel.dataset.get_value_spec(key) for key in keys]
        methods = _rank_methods(panel, scatter.rank_key or scatter.y_key)[: scatter.max_methods]
        rows = [panel.rows[method] for method in methods]
        points = np.array([[s.round_value(r.values[s.key] or 0, 12) for s in specs] for r in rows])
        for rank, (method, (x, y)) in enumerate(zip(methods, points, strict=True), 1):
            marker = "s" if panel.rows[method].is_quoted else "o"
            color = grid.styles[method]["color"]
            (line,) = axes.plot(x, y, marker, color=color, markersize=8, zorder=3)
            grid.handles[method] = line
            axes.annotate(str(rank), (x, y), (5, 4), textcoords="offset points", fontsize="small")
            entries.append((f"{rank}. {selection.format_label(method, [panel])}", line))
        _draw_background(axes, points, scatter, selection.layout.share_y)
        _draw_pareto_front(axes, points, specs)
    specs = [panels[0].dataset.get_value_spec(key) for key in keys]
    labels = (f"{spec.key} (%)" if spec.scale == "percent" else spec.key for spec in specs)
    grid.label_axes(*map(escape_label, labels))
    grid.add_legends(panel_entries)
    return grid.figure


def _rank_methods(panel: Panel, key: str) -> list[str]:
    """Sort the methods by ``key``, best first and undefined last."""
    spec = panel.dataset.get_value_spec(key)

    def compute_sort_key(method: str) -> float:
        value = panel.rows[method].values.get(key)
        return np.inf if value is None else spec.compute_gain(0, value)

    return sorted(panel.rows, key=compute_sort_key)


def _draw_background(axes: Axes, points: FloatArray, scatter: Scatter, share_y: bool) -> None:
    """Set the axis limits around ``points``, and draw any contours."""
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, np.maximum(abs(high), 1) / 10)
    half_width = (np.full(2, span.max()) if scatter.equal_axes else span) * 0.7
    low, high = (low + high) / 2 - half_width, (low + high) / 2 + half_width
    if share_y and not axes.get_autoscaley_on():
        low[1], high[1] = min(low[1], axes.get_ylim()[0]), max(high[1], axes.get_ylim()[1])
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if scatter.contours:
        x, y = np.meshgrid(*np.linspace(np.maximum(low, 1e-9), high, 80).T)
        lines = axes.contour(x, y, scatter.contours(x, y), 8, colors="0.7", linewidths=0.8)
        axes.clabel(lines, fontsize="x-small", fmt="%g")
        axes.grid(False)


def _draw_pareto_front(axes: Axes, points: FloatArray, specs: Sequence[ValueSpec]) -> None:
    """Draw a step line through the points that no other point dominates."""
    signs = np.array([-1 if spec.better == "lower" else 1 for spec in specs])
    gains = points * signs
    gains = gains[np.lexsort((-gains[:, 1], -gains[:, 0]))]
    front = gains[gains[:, 1] > np.r_[-np.inf, np.maximum.accumulate(gains[:-1, 1])]]
    worst_corner = (np.array([axes.get_xlim(), axes.get_ylim()]).T * signs).min(axis=0)
    x, y = np.r_[front[:, 0], worst_corner[0]], np.r_[worst_corner[1], front[:, 1]]
    vertices = np.column_stack([x.repeat(2)[:-1], y.repeat(2)[1:]]) * signs
    axes.plot(*vertices.T, "--", color="0.35", linewidth=1)
