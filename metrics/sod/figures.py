"""PySODEvalToolkit's charts, with its axis limits."""

lazy from matplotlib.figure import Figure

from ...utils.recorders.charts import Chart
from ...utils.recorders.figures.modes import FigureMode, TaskFigures
lazy from ...utils.recorders.figures.curves import draw_chart
lazy from ...utils.recorders.figures.selection import Selection

_CHARTS = frozendict(
    pr=Chart("precision", "Recall", "Precision", "recall", (0.5, 0.7)),
    fm=Chart("fmeasure", "Threshold", r"F$_{\beta}$", origin=(0, 0.6)),
    em=Chart("em", "Threshold", "E$_{m}$", origin=(0, 0.7)),
    iou=Chart("iou", "Threshold", "IoU", origin=(0, 0.4)),
    dice=Chart("dice", "Threshold", "Dice", origin=(0, 0.4)),
)


def draw_mode_chart(selection: Selection, mode: str) -> Figure:
    return draw_chart(selection, _CHARTS[mode])


FIGURES = TaskFigures(
    # Each curve has the name of the metric that computes it.
    modes={
        mode: FigureMode(draw_mode_chart, {key: key for key in (chart.key, chart.x_key) if key})
        for mode, chart in _CHARTS.items()
    },
    first_charts={"precision–recall" if c.x_key else c.key: c for c in _CHARTS.values()},
    abbreviations={"f": "fmeasure", "e": "em"},
)
