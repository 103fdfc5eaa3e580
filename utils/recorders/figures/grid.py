"""Lays out panels, and positions their legends so that they cover no data."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from .selection import Panel, Selection
from .style import has_custom_size

_LEGEND_LOCATIONS = ("lower left", "lower center", "lower right", "upper right", "upper left")
_LEGEND_ROWS_PER_INCH = 4.6

type LegendEntries = list[tuple[str, Artist]]


class Grid:
    """A figure with titled axes for each panel, whose width and height are ``inches``."""

    def __init__(
        self, selection: Selection, panels: Sequence[Panel], inches: Sequence[float] = (4.6, 4.0)
    ) -> None:
        self.selection, self.panels = selection, panels
        self.styles = selection.assign_line_styles()
        self.handles: dict[str, Artist] = {}  # By method. The caller adds them, for the legends.
        layout = selection.layout
        cell_count = len(panels) + 1 if layout.separate_legend else len(panels)
        row_count = min(layout.row_count, cell_count)
        column_count = math.ceil(cell_count / row_count)
        size = None if has_custom_size() else (inches[0] * column_count, inches[1] * row_count)
        self.figure = Figure(size, layout="constrained")
        self.axes: list[Axes] = []  # One per panel, then one for a separate legend.
        for index, panel in enumerate(panels, 1):
            shared_axes = self.axes[0] if self.axes and layout.share_y else None
            axes = self.figure.add_subplot(row_count, column_count, index, sharey=shared_axes)
            axes.set_title(panel.title)
            self.axes.append(axes)
        if layout.separate_legend:
            self.axes.append(self.figure.add_subplot(row_count, column_count, cell_count))
            self.axes[-1].set_axis_off()

    def __iter__(self) -> Iterator[tuple[Panel, Axes]]:
        return zip(self.panels, self.axes, strict=False)

    def label_axes(self, x_label: str, y_label: str) -> None:
        for _, axes in self:
            axes.set_xlabel(x_label)
            subplot_spec = axes.get_subplotspec()
            if self.selection.layout.share_y and subplot_spec and not subplot_spec.is_first_col():
                axes.tick_params(labelleft=False)
            else:
                axes.set_ylabel(y_label)

    def add_legends(self, ranked_entries: Sequence[LegendEntries] = ()) -> None:
        """Add a legend inside each panel or, if any does not fit, one for the figure.

        ``ranked_entries`` has each panel's numbered entries. The default is from ``handles``.
        """
        format_label, handles = self.selection.format_label, self.handles
        panel_entries = ranked_entries or [
            [(format_label(m, [panel]), handles[m]) for m in panel.rows] for panel in self.panels
        ]
        methods = [method for method in self.selection.methods if method in handles]
        shared_entries = [(format_label(m, self.panels), handles[m]) for m in methods]
        if len(ranked_entries) == 1:  # A legend for several panels omits their differing ranks.
            shared_entries = ranked_entries[0]
        layout = self.selection.layout
        if layout.separate_legend:
            columns = self._count_columns(shared_entries, self.axes[-1].get_position().height)
            add_legend(self.axes[-1], shared_entries, loc="center", ncols=columns, frameon=False)
            return
        self.figure.draw_without_rendering()
        pairs = zip(self.axes, panel_entries, strict=True)
        if all(_fit_legend(axes, entries, layout.legend_columns) for axes, entries in pairs):
            return
        for axes in self.axes:
            if legend := axes.get_legend():
                legend.remove()
        columns = self._count_columns(shared_entries, 1)
        location = "outside right center"
        legend = add_legend(self.figure, shared_entries, loc=location, ncols=columns, frameon=False)
        if not has_custom_size():
            legend_width = legend.get_window_extent().width / self.figure.dpi
            self.figure.set_figwidth(self.figure.get_figwidth() + legend_width)

    def _count_columns(self, entries: LegendEntries, height_fraction: float) -> int:
        height = self.figure.get_figheight() * height_fraction
        max_rows = max(1, int(height * _LEGEND_ROWS_PER_INCH))
        return max(self.selection.layout.legend_columns, math.ceil(len(entries) / max_rows))


def add_legend(
    parent: Axes | Figure, entries: Sequence[tuple[str, Artist]], **options: Any
) -> Legend:
    # The texts are set afterwards, because Matplotlib drops labels that start with an underscore.
    legend = parent.legend([handle for _, handle in entries], [" "] * len(entries), **options)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)
    return legend


def _fit_legend(axes: Axes, entries: LegendEntries, column_count: int) -> bool:
    """Try each location in ``axes``. Return whether the legend covers no line or bar at one."""
    paths = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    frame = axes.get_window_extent()
    for location in _LEGEND_LOCATIONS:
        legend = add_legend(axes, entries, loc=location, ncols=column_count)
        legend.set_in_layout(False)
        box = legend.get_window_extent()
        if box.width > frame.width or box.height > frame.height * 0.95:
            return False
        box = box.padded(3)
        covers_line = any(
            box.count_contains(path.vertices) or path.intersects_bbox(box, filled=False)
            for path in paths
        )
        if not (covers_line or box.count_overlaps([p.get_window_extent() for p in axes.patches])):
            return True
    return False
