"""The report: one HTML file that needs no server and no network."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..io.files import write_text
from ..results import Results
from .report.sections import build_sections
from .settings import OutputSettings

BYTE_BUDGETS = frozendict(
    tables=4e6, notices=1e6, provenance=1e6, plots=3e6, breakdowns=3e6, galleries=6e6
)
"""The size limit of each part, over all sections. Together they keep the file under 20 MB.

``Section.iter_<part>`` yields a part's items, and ``render_<part>`` in parts.html renders one.
"""
_MAX_NOTICES = 100


@dataclass
class _RenderedPart:
    fragments: list[str] = field(default_factory=list)
    is_complete: bool = False


def write_html(path: Path, results: Results, settings: OutputSettings) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("report")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = build_sections(results, settings)
    macros = templates.get_template("parts.html").module
    section_parts: list[dict[str, _RenderedPart]] = [{} for _ in sections]
    for name, byte_budget in BYTE_BUDGETS.items():
        render_item = getattr(macros, f"render_{name}")
        sources = [map(partial(render_item, s), getattr(s, f"iter_{name}")()) for s in sections]
        for parts, part in zip(section_parts, _fill_budget(sources, byte_budget), strict=True):
            parts[name] = part
    # Grouped, so that an error in a ground truth is listed once.
    failed_methods: dict[tuple[str, str], list[str]] = {}
    for failure in results.failures:
        failed_methods.setdefault((failure.dataset, failure.reason), []).append(failure.method)
    page = templates.get_template("page.html").render(
        results=results,
        date=datetime.now(),
        sections=list(zip(sections, section_parts, strict=True)),
        failures=[(*key, methods) for key, methods in failed_methods.items()],
        max_notices=_MAX_NOTICES,
    )
    write_text(path, page)


def _fill_budget(sources: Sequence[Iterator[str]], byte_budget: float) -> list[_RenderedPart]:
    """Take fragments round-robin. A source stops at its first fragment that exceeds the budget."""
    parts = [_RenderedPart() for _ in sources]
    queue = deque(zip(sources, parts, strict=True))
    while queue:
        source, part = queue.popleft()
        if (fragment := next(source, None)) is None:
            part.is_complete = True
        elif (size := len(fragment.encode(errors="backslashreplace"))) <= byte_budget:
            byte_budget -= size
            part.fragments.append(fragment)
            queue.append((source, part))
    return parts
