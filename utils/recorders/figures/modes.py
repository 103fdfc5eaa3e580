"""What a task's figures.py declares, and the dispatch on plot.py's ``--mode``."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

lazy from matplotlib.figure import Figure

from ...errors import InputError, check_known_names, find_closest_name
from ...results import Record
from ..charts import Chart
from ..method_rows import RowsByMethod
lazy from .curves import draw_declared_curve
lazy from .scatter import draw_value_pair
lazy from .selection import Selection

# Aliases are evaluated on demand. As field annotations, these types would import Matplotlib.
type DrawFunction = Callable[[Selection, str], Figure]
type WriteFunction = Callable[[Path, Selection], None]
type RecordTable = dict[str, dict[str, Record]]
"""Class or sequence → method → record."""
type BreakdownBuilder = Callable[[RowsByMethod, RecordTable], Iterator[Breakdown]]
"""Takes each method's overall row, and the records by class."""


class FigureMode(NamedTuple):
    draw_figure: DrawFunction  # Takes the selection and the mode's name.
    required_keys: Mapping[str, str]  # The keys that it draws, each with the name of its metric.


class DirectoryMode(NamedTuple):
    """A mode that writes several figures into a directory."""

    write_figures: WriteFunction
    required_curve: str


class Breakdown(NamedTuple):
    """A table in the report's "In detail" menu."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    better: str = ""  # The direction in which each row is ranked, if any.


@dataclass(frozen=True)
class TaskFigures:
    """A task's additions to plot.py, converter.py and the report.

    A declared curve, or ``Y:X`` of two values, can be plotted without an entry here.
    """

    modes: Mapping[str, FigureMode] = frozendict()  # By the value of --mode.
    directory_modes: Mapping[str, DirectoryMode] = frozendict()
    # By title. In the report, they precede or follow the default charts of the other curves.
    first_charts: Mapping[str, Chart] = frozendict()
    last_charts: Mapping[str, Chart] = frozendict()
    hidden_curves: Collection[str] = ()  # Curves that get no default chart in the report.
    build_breakdowns: BreakdownBuilder | None = None  # Yields additional tables for the report.
    # In a table config, a key's last letter → the suffix that it stands for.
    abbreviations: Mapping[str, str] = frozendict()


def draw_mode(selection: Selection, mode: str, task_figures: Collection[TaskFigures]) -> Figure:
    """Draw a task's figure, a declared curve or ``Y:X``. Call it inside ``use_style``."""
    value_keys, curve_keys = selection.list_keys()
    keys = {*value_keys, *curve_keys}
    modes = {**figures.modes for figures in task_figures}
    available_modes = [name for name in modes if keys.issuperset(modes[name].required_keys)]
    if mode in available_modes:
        return modes[mode].draw_figure(selection, mode)
    if mode in curve_keys:
        return draw_declared_curve(selection, mode)
    if ":" in mode:
        check_known_names("value", mode.split(":", 1), value_keys, "--mode")
        return draw_value_pair(selection, mode)

    available_modes += [key for key in curve_keys if key not in available_modes]
    if value_keys:
        available_modes.append("Y:X")
    directory_modes = [*figures.directory_modes.items() for figures in task_figures]
    available_modes += [name for name, m in directory_modes if m.required_curve in curve_keys]
    if mode in modes:
        names = " ".join(dict.fromkeys(modes[mode].required_keys.values()))
        message = f"the files lack the keys of {mode!r}; add `--metric-names {names}` to eval.py"
    else:
        message = f"the files have no mode {mode!r}"
        if closest_mode := find_closest_name(mode, available_modes):
            message += f"; did you mean {closest_mode!r}?"
    raise InputError("--mode", "", f"{message} (available: {', '.join(available_modes) or 'none'})")
