"""Styles and saves figures, without pyplot or a display."""

import io
import logging
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from ...errors import InputError
from ...io.files import read_text, write_file
from ..escape import escape_latex

type Notifier = Callable[[str], None]

HIGHLIGHT_COLOR = "#e41a1c"

_PAPER_STYLE = frozendict(
    {
        "font.size": 12,
        "axes.titleweight": "bold",
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.alpha": 0.3,
        "legend.fontsize": 10,
        "legend.handlelength": 2.6,
        "lines.linewidth": 3,
        "savefig.format": "pdf",
        "savefig.dpi": 200,
        "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
        "ps.fonttype": 42,
    }
)
_IGNORED_LINE = re.compile(r"^(---|[^#\n]*axes\.prop_cycle)[^\r\n]*", re.MULTILINE)
"""A YAML document marker, or a property cycle, which Matplotlib would evaluate as code."""
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Microsoft YaHei", "PingFang SC", "Arial Unicode MS"),
)


@contextmanager
def use_style(sheet: Path | None = None, notify: Notifier = lambda _: None) -> Iterator[None]:
    """Apply the paper style, overridden by ``sheet``, and report warnings through ``notify``."""
    overrides = _read_style_sheet(sheet, notify) if sheet else {}
    with (
        matplotlib.style.context(["default", dict(_PAPER_STYLE), overrides]),
        warnings.catch_warnings(record=True) as caught_warnings,
    ):
        warnings.simplefilter("always", UserWarning)
        installed_fonts = {font.name for font in fontManager.ttflist}
        fallback_fonts = [name for name in _EAST_ASIAN_FONTS if name in installed_fonts]
        mpl.rcParams["font.family"] = [*mpl.rcParams["font.family"], *fallback_fonts[:1]]
        font_log = logging.getLogger("matplotlib.font_manager")
        font_log.addFilter(_filter_font_weight)
        try:
            yield
        finally:
            font_log.removeFilter(_filter_font_weight)
    messages = [str(item.message) for item in caught_warnings if item.category is UserWarning]
    glyph_notice = "no installed font has all glyphs of the names; set font.family, or use aliases"
    for message in dict.fromkeys(glyph_notice if "Glyph" in text else text for text in messages):
        notify(message)


def _filter_font_weight(record: logging.LogRecord) -> bool:
    """Drop font-weight warnings: the fallback fonts often have no bold face."""
    return "font weight" not in record.getMessage()


def escape_label(name: str) -> str:
    """Escape ``name``, so that it is not parsed as mathtext or LaTeX."""
    return escape_latex(name) if mpl.rcParams["text.usetex"] else name.replace("$", r"\$")


def has_custom_size() -> bool:
    return list(mpl.rcParams["figure.figsize"]) != list(mpl.rcParamsDefault["figure.figsize"])


def add_figure_suffix(name: Path) -> Path:
    """Append the style's file format, unless ``name`` ends in a supported one."""
    if name.suffix[1:].lower() in FigureCanvasBase.get_supported_filetypes():
        return name
    return name.with_name(f"{name.name}.{mpl.rcParams['savefig.format']}")


def save_figure(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower())
    write_file(path, content.getvalue())


def _read_style_sheet(sheet: Path, notify: Notifier) -> dict[Any, Any]:
    """Parse a cleaned copy, as Matplotlib rejects a byte-order mark, and raise what it logs."""
    log, log_handler = logging.getLogger("matplotlib"), BufferingHandler(capacity=10**6)
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "style")
        copy_path.write_text(_IGNORED_LINE.sub("", read_text(sheet)), encoding="utf-8", newline="")
        log.addHandler(log_handler)
        try:
            settings = dict(mpl.rc_params_from_file(copy_path, use_default_template=False))
        except ValueError as error:
            raise InputError(sheet, "", f"not a Matplotlib style sheet: {error}") from None
        finally:
            log.removeHandler(log_handler)
    for log_record in log_handler.buffer:
        first_line = log_record.getMessage().strip().splitlines()[0]
        if match := re.match(r"(.*?) in file .*?, (line \d+) (.*)", first_line):
            problem, location, detail = match.groups()
            input_error = InputError(sheet, location, f"{problem[0].lower()}{problem[1:]} {detail}")
            if "key" not in problem:  # An unknown key may come from another version.
                raise input_error
            notify(str(input_error))
    return settings
