"""Action figures: F1 against the overlap threshold, and the timeline of one sequence."""

import math
import re
from collections.abc import Mapping, Sequence
from copy import replace

lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Patch

from ...utils.recorders.charts import get_color
from ...utils.recorders.figures.modes import FigureMode, TaskFigures
from ...utils.results import CurvePoints, PublishedScores
lazy from ...utils.recorders.figures.curves import draw_declared_curve
lazy from ...utils.recorders.figures.grid import LegendEntries, add_legend
lazy from ...utils.recorders.figures.selection import Selection
lazy from ...utils.recorders.figures.style import escape_label
lazy from .visualization import Bar, SequenceTimeline

# In inches. A run draws hundreds of timelines, so their layout is fixed.
_WIDTH, _PLOT_HEIGHT, _TITLE_HEIGHT, _AXIS_HEIGHT, _LEGEND_ROW_HEIGHT = 12.0, 1.3, 0.35, 0.5, 0.21
_MAX_LEGEND_CHARACTERS, _MAX_LEGEND_CLASSES, _MAX_BAND_ROWS = 150, 40, 6
_BAND_HEIGHT = 0.8
_HATCH = "////"

type _ColorIndices = Mapping[str, int]  # By class name, the same in all sequences.


def draw_threshold_curve(selection: Selection, key: str) -> Figure:
    """Draw the curve ``key``. Quoted values such as ``BOD_F1@0.2`` are points of ``BOD_F1``."""
    datasets = {}
    for name, dataset in selection.results.datasets.items():
        scores = {m: _add_threshold_curve(s, key) for m, s in dataset.published_scores.items()}
        datasets[name] = replace(dataset, published_scores=scores)
    results = replace(selection.results, datasets=datasets)
    return draw_declared_curve(replace(selection, results=results), key)


def _add_threshold_curve(scores: PublishedScores, key: str) -> PublishedScores:
    points = sorted(
        (float(match[1]), value)
        for name, value in scores.values.items()
        if (match := re.fullmatch(rf"{re.escape(key)}@(\d+(?:\.\d+)?)", name))
    )
    if not points:
        return scores
    curve = CurvePoints([x for x, _ in points], [y for _, y in points])
    return replace(scores, curves={key: curve} | scores.curves)


def draw_timeline(timeline: SequenceTimeline, color_indices: _ColorIndices) -> Figure:
    """Draw a band of instances above a band of detections. Call it inside ``use_style``."""
    entries = _list_legend_entries(timeline, color_indices)
    label_length = max((len(label) for label, _ in entries), default=0)
    column_count = max(1, min(len(entries), _MAX_LEGEND_CHARACTERS // (label_length + 6)))
    margin = _AXIS_HEIGHT + _LEGEND_ROW_HEIGHT * math.ceil(len(entries) / column_count) + 0.1
    height = margin + _PLOT_HEIGHT + _TITLE_HEIGHT
    figure = Figure((_WIDTH, height))
    axes = figure.add_axes((0.08, margin / height, 0.9, _PLOT_HEIGHT / height))
    axes.set_autoscale_on(False)
    # A false negative needs no hatch: it has no detection below it.
    instances = [bar._replace(is_unmatched=False) for bar in timeline.instances]
    for bars, bottom in ((instances, 1.1), (timeline.detections, 0.1)):
        _draw_band(axes, bars, bottom, color_indices)
    axes.set(xlim=(0, timeline.end), ylim=(0, 2))
    axes.set_yticks([1.5, 0.5], ["Truth", "Detections"])
    axes.tick_params(labelsize=10)
    axes.tick_params(axis="y", length=0, grid_alpha=0)
    axes.locator_params(axis="x", integer=True)
    axes.set_xlabel(timeline.unit.capitalize(), fontsize=10, labelpad=1)
    axes.set_title(escape_label(timeline.name), fontsize=12, y=1.0)
    if entries:
        options = {"fontsize": 9, "handlelength": 1.4, "columnspacing": 1.4, "frameon": False}
        add_legend(figure, entries, loc="lower center", ncols=column_count, **options)
    return figure


def _draw_band(
    axes: Axes, bars: Sequence[Bar], bottom: float, color_indices: _ColorIndices
) -> None:
    bars = sorted(bars, key=lambda bar: bar.start)
    rows = _assign_rows(bars)
    step = _BAND_HEIGHT / (max(rows, default=0) + 1)
    bar_tops = list(zip(bars, (bottom + _BAND_HEIGHT - row * step for row in rows), strict=True))
    for is_unmatched in {bar.is_unmatched for bar in bars}:
        group = [(bar, top) for bar, top in bar_tops if bar.is_unmatched == is_unmatched]
        boxes = [
            [(bar.start, top), (bar.stop, top), (bar.stop, top - step), (bar.start, top - step)]
            for bar, top in group
        ]
        colors = [get_color(color_indices[bar.class_name]) for bar, _ in group]
        if is_unmatched:  # Unfilled, so that the hatch is visible in any color.
            band = PolyCollection(boxes, facecolors="white", edgecolors=colors, hatch=_HATCH)
        else:
            band = PolyCollection(boxes, facecolors=colors, edgecolors=colors)
        band.set_linewidth(0.7)
        axes.add_collection(band, autolim=False)
    ticks = [
        [(bar.action_point, top + 0.07), (bar.action_point, top - step / 2)]
        for bar, top in bar_tops
        if bar.action_point is not None
    ]
    axes.add_collection(LineCollection(ticks, colors="black", linewidths=1.2), autolim=False)


def _assign_rows(bars: Sequence[Bar]) -> list[int]:
    """Return for each bar the first row in which it overlaps no earlier bar, or the last row."""
    row_ends = [-math.inf] * _MAX_BAND_ROWS
    rows = []
    for bar in bars:
        row = next((i for i, end in enumerate(row_ends) if end <= bar.start), _MAX_BAND_ROWS - 1)
        row_ends[row] = max(row_ends[row], bar.stop)
        rows.append(row)
    return rows


def _list_legend_entries(timeline: SequenceTimeline, color_indices: _ColorIndices) -> LegendEntries:
    names = dict.fromkeys(bar.class_name for bar in (*timeline.instances, *timeline.detections))
    entries: LegendEntries = [
        (escape_label(name), Patch(color=get_color(color_indices[name])))
        for name in sorted([*names][:_MAX_LEGEND_CLASSES], key=color_indices.__getitem__)
    ]
    if len(names) > _MAX_LEGEND_CLASSES:
        entries.append((f"and {len(names) - _MAX_LEGEND_CLASSES} more", Patch(color="none")))
    if any(bar.action_point is not None for bar in timeline.instances):
        tick = Line2D([], [], color="black", marker="|", markersize=10, linestyle="")
        entries.append(("action point", tick))
    if any(bar.is_unmatched for bar in timeline.detections):
        hatched_patch = Patch(facecolor="white", edgecolor="0.3", hatch=_HATCH)
        entries.append((f"false positive at {timeline.match_rule}", hatched_patch))
    return entries


FIGURES = TaskFigures(
    modes={
        "BOD_F1": FigureMode(draw_threshold_curve, {"BOD_F1": "bod"}),
        "BOffD_F1": FigureMode(draw_threshold_curve, {"BOffD_F1": "boffd"}),
    }
)
