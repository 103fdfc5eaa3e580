"""Detection figures: AP loss by error type, operating points, calibration and confusion."""

from collections.abc import Iterator
from copy import replace

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ...utils.array_types import FloatArray
from ...utils.errors import InputError
from ...utils.recorders.charts import Chart
from ...utils.recorders.figures.modes import Breakdown, FigureMode, RecordTable, TaskFigures
from ...utils.recorders.method_rows import RowsByMethod
from ...utils.results import ALL
lazy from ...utils.recorders.figures.grid import Grid
lazy from ...utils.recorders.figures.selection import Panel, Selection
lazy from ...utils.recorders.figures.style import escape_label

_ERROR_LABELS = frozendict(
    dAP_cls="Class",
    dAP_loc="Location",
    dAP_both="Both",
    dAP_dupe="Duplicate",
    dAP_bkg="Background",
    dAP_miss="Missed",
)
_F1_CHART = Chart("F1_curve", "Confidence", "F1")
_CALIBRATION_CHART = Chart("bin_precision", "Mean confidence", "Precision", "bin_confidence")
_MAX_FIGURE_CLASSES, _MAX_TABLE_CLASSES = 20, 100  # The size limits of a confusion matrix.


def draw_errors(selection: Selection, mode: str) -> Figure:
    """Draw a bar per method and error type: the AP gained by correcting those errors."""
    panels = selection.build_panels(
        lambda row: any(row.values.get(key) is not None for key in _ERROR_LABELS)
    )
    grid = Grid(selection, panels)
    positions = np.arange(len(_ERROR_LABELS))
    for panel, axes in grid:
        width = 0.8 / len(panel.rows)
        for index, (method, row) in enumerate(panel.rows.items()):
            gains = 100 * np.array([row.values.get(key) for key in _ERROR_LABELS], float)
            centers = positions - 0.4 + (index + 0.5) * width
            bars = axes.bar(centers, gains, width, color=grid.styles[method]["color"])
            grid.handles[method] = bars[0]
        axes.set_xticks(positions, list(_ERROR_LABELS.values()), rotation=30, ha="right")
        axes.grid(visible=False, axis="x")
    grid.label_axes("", "AP points lost")
    grid.add_legends()
    return grid.figure


def draw_operating_points(selection: Selection, mode: str) -> Figure:
    """Draw F1 against confidence, with a marker at each method's maximum."""
    grid = _create_unit_grid(selection, _F1_CHART)
    for panel, axes in grid:
        for method, row in panel.rows.items():
            style = grid.styles[method]
            x, y = np.array([row.values.get("best_confidence"), row.values.get("best_F1")], float)
            axes.plot(x, y, "o", color=style["color"], ms=9, markeredgecolor="white", zorder=4)
            (grid.handles[method],) = axes.plot(*_F1_CHART.get_points(row), **style)
    grid.add_legends()
    return grid.figure


def draw_calibration(selection: Selection, mode: str) -> Figure:
    """Draw a reliability diagram, in which a calibrated detector lies on the diagonal."""
    grid = _create_unit_grid(selection, _CALIBRATION_CHART)
    for panel, axes in grid:
        axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
        for method, row in panel.rows.items():
            points = _CALIBRATION_CHART.get_points(row)
            x, y = points[:, np.isfinite(points[0])]
            (grid.handles[method],) = axes.plot(x, y, marker="o", **grid.styles[method])
    grid.add_legends()
    return grid.figure


def _create_unit_grid(selection: Selection, chart: Chart) -> Grid:
    """Return labeled panels for the computed methods, with axes from 0 to 1."""
    panels = selection.build_panels(lambda row: chart.is_drawable(row) and not row.is_quoted)
    grid = Grid(selection, panels)
    for _, axes in grid:
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
    grid.label_axes(chart.x_label, chart.y_label)
    return grid


def draw_confusion(selection: Selection, mode: str) -> Figure:
    """Draw a matrix per dataset and method, colored by the fraction of each row."""
    panels, matrices = [], []
    for panel in replace(selection, classes=()).build_panels(lambda row: "confusion" in row.curves):
        for method in panel.rows:
            title = f"{selection.format_label(method, [panel])}\n{panel.title}"
            panels.append(replace(panel, title=title))
            matrices.append(_build_confusion_matrix(selection, panel, method))
    inches = 2.6 + 0.42 * max(len(labels) for labels, _ in matrices)
    layout = replace(selection.layout, separate_legend=False, share_y=False)
    grid = Grid(replace(selection, layout=layout), panels, (inches, inches))
    for axes, (labels, counts) in zip(grid.axes, matrices, strict=True):
        _draw_matrix(axes, labels, counts)
    grid.label_axes("Detected as", "True class")
    return grid.figure


def _build_confusion_matrix(
    selection: Selection, panel: Panel, method: str
) -> tuple[list[str], FloatArray]:
    """Return the labels and counts of the selected or most frequent classes, and of the rest."""
    key = panel.dataset_name, method, ALL
    records = [r for r in selection.results.scores if (r.dataset, r.method, r.sequence) == key]
    records.sort(key=lambda record: record.class_name == ALL)  # `all` holds the background row.
    names = [record.class_name for record in records[:-1]]
    counts = np.array([record.curves["confusion"] for record in records], float)
    if counts.shape != (len(records), len(records)):
        raise InputError("--mode", "confusion", "needs all classes; pass the --record-json file")
    shown_indices = np.flatnonzero([name in selection.classes for name in names])
    if not len(shown_indices):
        by_frequency = np.argsort(-counts[:-1].sum(axis=1), kind="stable")
        shown_indices = np.sort(by_frequency[:_MAX_FIGURE_CLASSES])
    labels = [escape_label(names[index]) for index in shown_indices]
    if len(shown_indices) < len(names):
        labels.append("(other)")
    merged_indices = np.full(len(counts), len(shown_indices))
    merged_indices[shown_indices], merged_indices[-1] = np.arange(len(shown_indices)), len(labels)
    merged_counts = np.zeros((len(labels) + 1, len(labels) + 1))
    np.add.at(merged_counts, (merged_indices[:, None], merged_indices), counts)
    return labels, merged_counts


def _draw_matrix(axes: Axes, labels: list[str], counts: FloatArray) -> None:
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts).tolist():
        color = "white" if fractions[row, column] > 0.55 else "black"
        text = f"{counts[row, column]:.0f}"
        axes.text(column, row, text, ha="center", va="center", color=color, fontsize=9)
    ticks = np.arange(len(counts))
    axes.set_xticks(ticks, [*labels, "(missed)"], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, [*labels, "(background)"])
    axes.grid(visible=False)


def build_confusion_tables(method_rows: RowsByMethod, by_class: RecordTable) -> Iterator[Breakdown]:
    """Yield each method's confusion matrix for the report."""
    if not 0 < len(by_class) <= _MAX_TABLE_CLASSES:
        return
    headings = ["true class \\ detected as", *by_class, "(missed)"]
    for method, method_row in method_rows.items():
        if background := method_row.curves.get("confusion"):
            counts = {name: row[method].curves["confusion"] for name, row in by_class.items()}
            labeled_counts = [*counts.items(), ("(background)", background.y)]
            rows = [[name, *(f"{count:.0f}" for count in row)] for name, row in labeled_counts]
            yield Breakdown(f"Confusion of {method}", headings, rows)


FIGURES = TaskFigures(
    modes={
        "errors": FigureMode(draw_errors, {"dAP_loc": "errors"}),
        "operating": FigureMode(draw_operating_points, {"F1_curve": "operating"}),
        "calibration": FigureMode(draw_calibration, {"bin_confidence": "operating"}),
        "confusion": FigureMode(draw_confusion, {"confusion": "operating"}),
    },
    last_charts={"calibration": _CALIBRATION_CHART},
    hidden_curves=("confusion", "bin_count"),
    build_breakdowns=build_confusion_tables,
)
