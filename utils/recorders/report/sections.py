"""The report's section for each dataset. Items are yielded lazily, the most important first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import msgspec

from ...errors import format_truncated_list
from ...results import ALL, DEVIATION, DatasetResult, MethodResult, Record, Results, ValueSpec
from ...visualizations import Gallery
from ..charts import COLORS, get_color
from ..drawings import TimelineDrawing
from ..figures.modes import Breakdown, RecordTable, TaskFigures
from ..method_rows import RowsByMethod, collect_rows, describe_marks, list_methods, list_value_specs
from ..settings import OutputSettings
from .plots import Plot, build_plots

_MAX_BREAKDOWN_CELLS = 50_000
"""Above this cell count, the tables by class and sequence have only the headline keys."""
_MAX_COLUMNS = 8


class ScoreTable(NamedTuple):
    title: str  # Empty for the headline table.
    blocks: list[dict[ValueSpec, list[float]]]
    """The columns, each with its best three values, in blocks that fit the page."""


class MethodGalleries(NamedTuple):
    method: str
    galleries: list[Gallery]
    legend: dict[str, str]
    mark_meaning: str
    caption: str  # Empty unless all drawings have the same caption.
    has_timelines: bool


@dataclass
class Section:
    name: str
    dataset: DatasetResult
    rows: RowsByMethod
    decimals: int
    method_indices: Mapping[str, int]  # The same in all sections. They determine the colors.
    figures: TaskFigures
    records: list[Record] = field(default_factory=list)
    method_results: dict[str, MethodResult] = field(default_factory=dict)
    galleries: dict[str, list[Gallery]] = field(default_factory=dict)

    @property
    def sample_count(self) -> int:
        """0 for a part of a dataset, whose coverage counts the entire dataset."""
        results = self.method_results.values()
        return max((r.coverage.total for r in results if r.coverage and r.samples), default=0)

    @property
    def has_partial_coverage(self) -> bool:
        return any(row.coverage for row in self.rows.values())

    @property
    def mark_descriptions(self) -> list[str]:
        return list(map(" ".join, describe_marks(self.rows.values()).items()))

    def get_color(self, method: str) -> str:
        return get_color(self.method_indices[method])

    def is_dashed(self, method: str) -> bool:
        return self.rows[method].is_quoted or self.method_indices[method] // len(COLORS) % 2 == 1

    def format_methods_without_gallery(self, rendered_count: int) -> str:
        """List the methods with sample values that are not in the first ``rendered_count``."""
        rendered_methods = list(self.galleries)[:rendered_count]
        results = (r for r in self.method_results.values() if r.method not in rendered_methods)
        methods = [r.method for r in results if any(map(r.get_sample_values, r.sample_values))]
        return format_truncated_list(methods)

    def iter_tables(self) -> Iterator[ScoreTable]:
        specs = list_value_specs(self.dataset, self.rows)
        headline_specs = [spec for spec in specs if spec.headline] or specs
        if headline_specs:
            yield self._build_table("", headline_specs)
        if len(headline_specs) < len(specs):
            specs_by_metric: dict[str, list[ValueSpec]] = {}
            for spec in specs:
                specs_by_metric.setdefault(spec.metric, []).append(spec)
            # One table is easier to read than several with one or two columns.
            if len(specs) <= 3 * len(specs_by_metric):
                specs_by_metric = {"": specs}
            for metric, metric_specs in specs_by_metric.items():
                yield self._build_table(metric or "all keys", metric_specs)

    def iter_notices(self) -> Iterator[tuple[str, str]]:
        """Yield the methods that each notice applies to, and its text."""
        yield from (("", text) for text in self.dataset.notices)
        methods_by_notice: dict[str, list[str]] = {}
        for method, result in self.method_results.items():
            for text in result.notices:
                methods_by_notice.setdefault(text, []).append(method)
        yield from ((", ".join(methods), text) for text, methods in methods_by_notice.items())

    def iter_provenance(self) -> Iterator[dict[str, str]]:
        options = self.dataset.options.items()
        yield {k: v if isinstance(v, str) else msgspec.json.encode(v).decode() for k, v in options}

    def iter_plots(self) -> Iterator[Plot]:
        return build_plots(self.dataset, self.rows, self.figures)

    def iter_breakdowns(self) -> Iterator[tuple[str, str]]:
        """Yield titles, and tables as JSON. The script builds only the selected table."""
        rows = {method: row for method, row in self.rows.items() if not row.is_quoted}
        by_class: RecordTable = {}
        by_sequence: RecordTable = {}
        for record in self.records:
            if record.class_name != ALL and record.sequence == ALL:
                by_class.setdefault(record.class_name, {})[record.method] = record
            elif record.class_name == ALL and record.sequence not in (ALL, DEVIATION):
                by_sequence.setdefault(record.sequence, {})[record.method] = record
        tables = {"class": by_class, "sequence": by_sequence}
        tables = {axis: table for axis, table in tables.items() if _has_distinct_rows(table)}
        yield from map(_encode_breakdown, self._build_breakdowns(tables, list(rows)))
        if self.figures.build_breakdowns:
            yield from map(_encode_breakdown, self.figures.build_breakdowns(rows, by_class))

    def iter_galleries(self) -> Iterator[MethodGalleries]:
        for method, galleries in self.galleries.items():
            drawings = [*item.drawings.values() for gallery in galleries for item in gallery.items]
            legend = {**drawing.legend for drawing in drawings}
            timelines = [drawing for drawing in drawings if isinstance(drawing, TimelineDrawing)]
            mark = timelines[0].mark_meaning if timelines else ""
            captions = {drawing.caption for drawing in drawings}
            caption = captions.pop() if len(captions) == 1 else ""
            yield MethodGalleries(method, galleries, legend, mark, caption, bool(timelines))

    def _build_table(self, title: str, specs: list[ValueSpec]) -> ScoreTable:
        ranked_rows = self.rows.values() if len(self.rows) > 1 else ()
        columns = []
        for spec in specs:
            values = (row.values.get(spec.key) for row in ranked_rows)
            columns.append((spec, spec.find_best_three(values, self.decimals)))
        block_width = math.ceil(len(specs) / math.ceil(len(specs) / _MAX_COLUMNS))
        return ScoreTable(title, list(map(dict, batched(columns, block_width, strict=False))))

    def _build_breakdowns(
        self, tables: Mapping[str, RecordTable], methods: Sequence[str]
    ) -> Iterator[Breakdown]:
        def format_cell(record: Record | None, spec: ValueSpec) -> str:
            value = record.values.get(spec.key) if record else None
            return "" if value is None else spec.format_value(value, self.decimals)

        keys = {
            axis: {*record.values for row in table.values() for record in row.values()}
            for axis, table in tables.items()
        }
        cell_count = sum(len(tables[axis]) * len(keys[axis]) for axis in tables) * len(methods)
        for spec in sorted(self.dataset.outputs.values, key=lambda spec: not spec.headline):
            for axis, table in tables.items():
                if spec.key in keys[axis] and (spec.headline or cell_count <= _MAX_BREAKDOWN_CELLS):
                    rows = [
                        [name, *(format_cell(row.get(method), spec) for method in methods)]
                        for name, row in table.items()
                    ]
                    yield Breakdown(f"{spec.key} by {axis}", [axis, *methods], rows, spec.better)


def build_sections(results: Results, settings: OutputSettings) -> list[Section]:
    rows = collect_rows(results)
    indices = {method: index for index, method in enumerate(list_methods(results, rows))}
    task_names = set(settings.task_figures)  # A failed lookup in a registry would load plugins.
    sections = {}
    # A dataset whose scores are all in its parts has no rows, but has notices and galleries.
    for name, dataset in results.datasets.items():
        task = dataset.task
        figures = settings.task_figures[task] if task in task_names else TaskFigures()
        method_rows = rows.get(name, {})
        sections[name] = Section(name, dataset, method_rows, settings.decimals, indices, figures)
    for record in results.scores:
        sections[record.dataset].records.append(record)
    for result in results.method_results:
        sections[result.dataset].method_results[result.method] = result
    for gallery in settings.galleries:
        sections[gallery.dataset].galleries.setdefault(gallery.method, []).append(gallery)
    return list(sections.values())


def _has_distinct_rows(table: RecordTable) -> bool:
    """False for a single class, with or without its total, which would repeat the main table."""
    values = [[record.values for record in row.values()] for row in table.values()]
    return any(row != values[0] for row in values)


def _encode_breakdown(table: Breakdown) -> tuple[str, str]:
    """Return the title and the JSON, with ``<`` escaped so that it cannot end a script element."""
    content = {"headings": table.headings, "rows": table.rows, "better": table.better}
    return table.title, msgspec.json.encode(content).decode().replace("<", "\\u003c")
