"""The datasets, classes and methods that a figure shows, and their labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import matplotlib as mpl
from matplotlib.mathtext import MathTextParser
from msgspec import Struct

from ...errors import InputError, check_known_names, format_truncated_list
from ...io.json_reader import convert_mapping, read_mapping
from ...results import ALL, DatasetResult, Results
from ..charts import COLORS, get_color
from ..method_rows import QUOTED_SUFFIX, MethodRow, collect_rows, list_methods, select_labels
from .style import HIGHLIGHT_COLOR, Notifier, escape_label

_MAX_CLASS_PANELS = 12

type RowPredicate = Callable[[MethodRow], bool]
type _Labels = dict[str, str | None] | None


@dataclass(frozen=True)
class Layout:
    row_count: int = 1
    legend_columns: int = 1
    separate_legend: bool = False
    share_y: bool = False


@dataclass(frozen=True)
class Panel:
    """One dataset, or one class of it."""

    dataset_name: str
    class_name: str
    title: str
    dataset: DatasetResult
    rows: dict[str, MethodRow]


@dataclass(frozen=True)
class Selection:
    """``datasets`` and ``methods`` map stored names to labels, in drawing order."""

    results: Results
    datasets: dict[str, str]
    methods: dict[str, str]
    highlighted_methods: Sequence[str] = ()
    classes: Sequence[str] = ()
    layout: Layout = Layout()
    notify: Notifier = lambda _: None

    @classmethod
    def from_results(cls, results: Results, alias_path: Path | None = None, **fields: Any) -> Self:
        """Select everything, or what the alias file lists. Call it inside ``use_style``."""
        rows = collect_rows(results)
        datasets = {name: escape_label(name) for name in rows}
        methods = {name: escape_label(name) for name in list_methods(results, rows)}
        if alias_path:
            notify = fields.get("notify", cls.notify)
            aliases = convert_mapping(read_mapping(alias_path), _Aliases, alias_path)
            datasets = _apply_aliases(alias_path, "dataset", aliases.dataset, datasets, notify)
            methods = _apply_aliases(alias_path, "method", aliases.method, methods, notify)
        selection = cls(results, datasets, methods, **fields)
        check_known_names("method", selection.highlighted_methods, methods, "--our-methods")
        check_known_names("class", selection.classes, selection._list_class_names(), "--classes")
        return selection

    def list_keys(self) -> tuple[list[str], list[str]]:
        """Return the value keys and the curve keys of the selected records."""
        records = [
            record
            for record in self.results.scores
            if record.dataset in self.datasets and record.method in self.methods
            if record.sequence == ALL and (not self.classes or record.class_name in self.classes)
        ]
        value_keys = dict.fromkeys(key for record in records for key in record.values)
        curve_keys = dict.fromkeys(key for record in records for key in record.curves)
        return list(value_keys), list(curve_keys)

    def build_panels(self, is_drawable: RowPredicate) -> list[Panel]:
        """Return a panel per dataset and selected class, or per class if ``all`` has no data."""
        panels = self._build_class_panels(self.classes or [ALL], is_drawable)
        if not panels and not self.classes:
            panels = self._build_class_panels(self._list_class_names(), is_drawable)
        if not panels:
            raise InputError("--mode", "", "no selected method has scores for this figure")
        computed_methods = [name for name in self.methods if not name.endswith(QUOTED_SUFFIX)]
        for panel in panels:
            if absent_methods := [name for name in computed_methods if name not in panel.rows]:
                suffix = "" if panel.class_name == ALL else f", {panel.class_name}"
                names = format_truncated_list(absent_methods, 10)
                self.notify(f"{panel.dataset_name}{suffix}: nothing to draw for {names}")
        return panels

    def format_label(self, method: str, panels: Sequence[Panel]) -> str:
        """Return the label of ``method``, with its coverage if that is partial in ``panels``."""
        rows = [panel.rows[method] for panel in panels if method in panel.rows]
        coverages = dict.fromkeys(str(row.coverage) for row in rows if row.has_missing_files)
        return self.methods[method] + (f" ({', '.join(coverages)} samples)" if coverages else "")

    def assign_line_styles(self) -> dict[str, dict[str, Any]]:
        """Return each method's keyword arguments for ``Axes.plot``, the same in all panels."""
        styles: dict[str, dict[str, Any]] = {}
        other_methods = [name for name in self.methods if name not in self.highlighted_methods]
        for index, method in enumerate(other_methods):
            dashes = (":", "-.") if index // len(COLORS) % 2 else ("-", "--")
            styles[method] = {"color": get_color(index), "linestyle": dashes[index % 2]}
        width = mpl.rcParams["lines.linewidth"] * 1.4
        highlight = {"color": HIGHLIGHT_COLOR, "linewidth": width, "zorder": 3}
        for method, dash in zip(self.highlighted_methods, cycle(("-", "--", "-.", ":"))):
            styles[method] = highlight | {"linestyle": dash}
        return styles

    def _list_class_names(self) -> list[str]:
        """Return the classes of the selected datasets, with ``all`` last."""
        records = self.results.scores
        names = dict.fromkeys(r.class_name for r in records if r.dataset in self.datasets)
        return sorted(names, key=lambda name: name == ALL)

    def _build_class_panels(self, classes: Sequence[str], is_drawable: RowPredicate) -> list[Panel]:
        panels: dict[str, list[Panel]] = {name: [] for name in self.datasets}
        for class_name in dict.fromkeys(classes):
            class_rows = collect_rows(self.results, class_name)
            suffix = "" if class_name == ALL else f": {escape_label(class_name)}"
            for name in class_rows.keys() & panels.keys():
                dataset, rows = self.results.datasets[name], class_rows[name]
                if rows := {m: rows[m] for m in self.methods if m in rows and is_drawable(rows[m])}:
                    title = dataset.format_title(self.datasets[name]) + suffix
                    panels[name].append(Panel(name, class_name, title, dataset, rows))
            panel_count = sum(map(len, panels.values()))
            if not self.classes and class_name != ALL and panel_count > _MAX_CLASS_PANELS:
                raise InputError("--classes", "", f"choose among {format_truncated_list(classes)}")
        return [*dataset_panels for dataset_panels in panels.values()]


class _Aliases(Struct):
    dataset: _Labels = None
    method: _Labels = None


def _apply_aliases(
    path: Path, kind: str, aliases: _Labels, defaults: dict[str, str], notify: Notifier
) -> dict[str, str]:
    """Return the labels that ``aliases`` selects from ``defaults``, in its order."""
    labels = {name: label or escape_label(name) for name, label in (aliases or defaults).items()}
    if kind == "dataset":
        check_known_names(kind, labels, defaults, path, kind)
    for name, label in labels.items():
        _check_mathtext(label, path, f"{kind}.{name}")
    labels = select_labels(labels, defaults)
    if not labels:
        raise InputError(path, kind, f"lists none of {format_truncated_list(list(defaults), 10)}")
    if unlisted := [name for name in defaults if name not in labels]:
        notify(f"not drawn, as {path} does not list them: {format_truncated_list(unlisted, 10)}")
    return labels


def _check_mathtext(label: str, path: Path, location: str) -> None:
    dollar_count = label.count("$") - label.count(r"\$")
    if dollar_count and dollar_count % 2 == 0 and not mpl.rcParams["text.usetex"]:
        try:
            MathTextParser("path").parse(label)
        except ValueError as error:
            message = f"{label!r} is not valid mathtext: {str(error).splitlines()[-1]}"
            raise InputError(path, location, message) from None
