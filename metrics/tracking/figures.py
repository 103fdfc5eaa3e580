"""TrackEval's plots: HOTA and its components against alpha, and comparisons of trackers."""

import math
from collections.abc import Callable, Mapping
from copy import replace
from pathlib import Path

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ...utils.array_types import FloatArray
from ...utils.errors import InputError
from ...utils.recorders.escape import escape_file_name
from ...utils.recorders.figures.modes import DirectoryMode, FigureMode, TaskFigures
from ...utils.recorders.method_rows import ClassRecords
from ...utils.results import ALL, CurvePoints, DatasetResult, Record
from .export import group_tracking_records, join_escaped_path
lazy from ...utils.recorders.figures.grid import Grid, add_legend
lazy from ...utils.recorders.figures.scatter import Scatter, draw_scatter
lazy from ...utils.recorders.figures.selection import Selection
lazy from ...utils.recorders.figures.style import escape_label, save_figure

_MAX_METHODS, _MAX_PANELS, _PANELS_PER_ROW = 20, 24, 3
_COMPONENT_STYLES = frozendict(
    HOTA=("#e41a1c", "-"),
    DetA=("#1f5fd0", "-"),
    AssA=("#1a8f3c", "-"),
    DetRe=("#1f5fd0", "--"),
    DetPr=("#1f5fd0", ":"),
    AssRe=("#1a8f3c", "--"),
    AssPr=("#1a8f3c", ":"),
    LocA=("#c020c0", "-"),
)


def _compute_accuracy(recall: FloatArray, precision: FloatArray) -> FloatArray:
    return recall * precision / (recall + precision - recall * precision / 100)


_CONTOURS: Mapping[str, tuple[str, Callable[[FloatArray, FloatArray], FloatArray]]] = {
    "AssA:DetA": ("HOTA", lambda x, y: np.sqrt(x * y)),
    "AssPr:AssRe": ("AssA", _compute_accuracy),
    "DetPr:DetRe": ("DetA", _compute_accuracy),
    "HOTA(0):LocA(0)": ("HOTALocA(0)", lambda x, y: x * y / 100),
}
"""By mode, the key that its two values determine, and the formula. All are in percent."""
_COMPARISONS = (*_CONTOURS, "HOTA:LocA", "HOTA:MOTA", "HOTA:IDF1", "IDF1:MOTA")


def draw_alpha_curves(selection: Selection, mode: str) -> Figure:
    """Draw a panel per dataset and method."""
    panels = []
    for panel in selection.build_panels(lambda row: row.curves.keys() >= _COMPONENT_STYLES.keys()):
        for method, row in panel.rows.items():
            title = f"{selection.format_label(method, [panel])} - {panel.title}"
            panels.append(replace(panel, title=title, rows={method: row}))
    if len(panels) > _MAX_PANELS:
        message = f"would have {len(panels)} panels; select methods with --alias-yaml"
        raise InputError("--mode", mode, message)
    row_count = max(selection.layout.row_count, math.ceil(len(panels) / _PANELS_PER_ROW))
    layout = replace(selection.layout, row_count=row_count, separate_legend=False)
    grid = Grid(replace(selection, layout=layout), panels, (5.8, 3.8))
    for panel, axes in grid:
        (row,) = panel.rows.values()
        _draw_components(axes, row.curves)
    return grid.figure


def draw_comparison(selection: Selection, mode: str) -> Figure:
    """Draw the best methods by HOTA as points of ``mode``, which has the form ``Y:X``."""
    y_key, x_key = mode.split(":")
    contour_key, contours = _CONTOURS.get(mode, ("", None))
    scatter = Scatter(y_key, x_key, "HOTA", _MAX_METHODS, equal_axes=True, contours=contours)
    figure = draw_scatter(selection, scatter)
    contour_note = f". Contours: {contour_key}" if contour_key else ""
    figure.supxlabel(f"Numbers: rank by HOTA{contour_note}", size="small")
    return figure


def write_trackeval_plots(directory: Path, selection: Selection) -> None:
    """Write alpha plots into ``<dataset>/<method>``, and comparisons into ``<dataset>/<class>``."""
    results = selection.results
    class_records: dict[tuple[str, str], Record] = {}
    for (name, method), classes in group_tracking_records(results).items():
        if name in selection.datasets and method in selection.methods:
            classes = {
                key: sequences
                for key, sequences in classes.items()
                if "HOTA" in sequences[ALL].curves
                if not selection.classes or sequences[ALL].class_name in selection.classes
            }
            label = selection.methods[method]
            if coverage := results.get_partial_coverage().get((name, method)):
                label += f" ({coverage} samples)"
            method_directory = join_escaped_path(directory, name, method)
            write_alpha_plots(method_directory, label, results.datasets[name], classes)
            class_records |= {(name, key): sequences[ALL] for key, sequences in classes.items()}
    if not class_records:
        raise InputError("--mode", "trackeval", "needs HOTA's curves, from eval.py's --record-json")
    for (name, key), record in class_records.items():
        datasets = {name: selection.datasets[name]}
        class_selection = replace(selection, datasets=datasets, classes=[record.class_name])
        class_directory = join_escaped_path(directory, name) / escape_file_name(key)
        for mode in _COMPARISONS:
            if set(mode.split(":")) <= record.values.keys():
                suffix = f"_({_CONTOURS[mode][0]})" if mode in _CONTOURS else ""
                stem = mode.replace(":", "_vs_") + suffix
                _save_pdf_and_png(draw_comparison(class_selection, mode), class_directory, stem)


def write_alpha_plots(
    directory: Path, label: str, dataset: DatasetResult, classes: ClassRecords
) -> None:
    """Write one method's ``<class>_plot`` files. Call it inside ``use_style``."""
    for name, sequences in classes.items():
        curves = sequences[ALL].curves
        if curves.keys() >= _COMPONENT_STYLES.keys():
            # Fixed margins: a layout engine doubles the time for each of hundreds of classes.
            figure = Figure((6.4, 4.2))
            axes = figure.add_axes((0.1, 0.13, 0.62, 0.78))
            axes.set_title(dataset.format_title(f"{label} - {escape_label(name)}"), wrap=True)
            alphas = dataset.get_curve_spec("HOTA").get_x_values(len(curves["HOTA"]))
            _draw_components(axes, {key: CurvePoints(alphas, y) for key, y in curves.items()})
            _save_pdf_and_png(figure, directory, f"{escape_file_name(name)}_plot")


def _draw_components(axes: Axes, curves: Mapping[str, CurvePoints]) -> None:
    entries = []
    for key, (color, dash) in _COMPONENT_STYLES.items():
        x, y = curves[key].x, np.array(curves[key].y, np.float64)
        width, zorder = (2.6, 3) if key == "HOTA" else (1.6, 2)
        (line,) = axes.plot(x, y, dash, color=color, lw=width, zorder=zorder, clip_on=False)
        entries.append((f"{key} ({y.mean():.2f})", line))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="alpha", ylabel="score")
    add_legend(axes, entries, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _save_pdf_and_png(figure: Figure, directory: Path, stem: str) -> None:
    for suffix in ("pdf", "png"):
        save_figure(figure, directory / f"{stem}.{suffix}")


def _declare_comparison(mode: str) -> FigureMode:
    other_metrics = {"IDF1": "identity", "MOTA": "clear"}
    other_keys = {key: metric for key, metric in other_metrics.items() if key in mode.split(":")}
    return FigureMode(draw_comparison, {"HOTA": "hota", **other_keys})


FIGURES = TaskFigures(
    modes={
        "alpha": FigureMode(draw_alpha_curves, {"HOTA": "hota"}),
        **{mode: _declare_comparison(mode) for mode in _COMPARISONS},
    },
    directory_modes={"trackeval": DirectoryMode(write_trackeval_plots, "HOTA")},
)
