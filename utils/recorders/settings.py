"""What every recorder receives besides its path and the results."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

lazy from ..visualizations import Gallery
lazy from .figures.modes import TaskFigures

# A class evaluates its annotations, but not an alias, so the imports stay lazy.
type Galleries = Sequence[Gallery]
type FiguresByTask = Mapping[str, TaskFigures]


class OutputSettings(Struct):
    decimals: int
    overwrite_txt: bool  # If False, the text log is appended to.
    galleries: Galleries = ()
    task_figures: FiguresByTask = frozendict()  # The tasks' own charts and tables for the report.
