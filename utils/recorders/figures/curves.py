"""Curves: a panel per dataset, a line per method."""

import numpy as np
from matplotlib.figure import Figure

from ..charts import Chart, compute_axis_ranges, compute_ticks
from .grid import Grid
from .selection import Selection
from .style import escape_label

_TOP_MARGIN = 0.01  # Of the y range, so that a curve along the upper limit is not clipped.


def draw_declared_curve(selection: Selection, key: str) -> Figure:
    """Draw the curve ``key``, with the labels of the first dataset that declares it."""
    specs = [selection.results.datasets[name].get_curve_spec(key) for name in selection.datasets]
    spec = next((spec for spec in specs if spec.metric), specs[0])  # Undeclared: metric is empty.
    return draw_chart(selection, Chart(key, spec.x_label, spec.y_label or escape_label(key)))


def draw_chart(selection: Selection, chart: Chart) -> Figure:
    panels = selection.build_panels(chart.is_drawable)
    grid = Grid(selection, panels)
    panel_curves = [[chart.get_points(row) for row in panel.rows.values()] for panel in panels]
    all_curves = [*curves for curves in panel_curves]
    for (panel, axes), curves in zip(grid, panel_curves, strict=True):
        for (method, row), (x, y) in zip(panel.rows.items(), curves, strict=True):
            marker = "o" if np.isfinite(y).sum() == 1 else ""  # One point draws no line.
            (grid.handles[method],) = axes.plot(x, y, marker=marker, **grid.styles[method])
            if chart.key in row.curve_deviations:
                deviation = np.array(row.curve_deviations[chart.key], float)
                color = grid.styles[method]["color"]
                axes.fill_between(x, y - deviation, y + deviation, color=color, alpha=0.15, lw=0)
        range_curves = all_curves if selection.layout.share_y else curves
        x_range, (bottom, top) = compute_axis_ranges(range_curves, chart.origin)
        for axis, axis_range in ((axes.xaxis, x_range), (axes.yaxis, (bottom, top))):
            ticks = compute_ticks(axis_range)
            axis.set_ticks(list(ticks), list(ticks.values()))
        axes.set(xlim=x_range, ylim=(bottom, top + _TOP_MARGIN * (top - bottom)))
    grid.label_axes(chart.x_label, chart.y_label)
    grid.add_legends()
    return grid.figure
