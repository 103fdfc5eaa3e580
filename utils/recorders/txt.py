"""The text log of PySODEvalToolkit: a dated block per run."""

from datetime import datetime
from pathlib import Path

from ..io.files import InputFile, write_file
from ..results import Results
from .settings import OutputSettings


def write_txt(path: Path, results: Results, settings: OutputSettings) -> None:
    lines = ["", _format_banner(f"Date: {datetime.now():%Y-%m-%d %H:%M:%S.%f}")]
    name_width = max(map(len, results.methods))
    partial_coverage = results.get_partial_coverage()
    for name, records in results.get_overall_records().items():
        dataset = results.datasets[name]
        for method, record in records.items():
            items: dict[str, object] = {}
            for key, value in record.values.items():
                spec = dataset.get_value_spec(key)
                items[key] = "nan" if value is None else spec.round_value(value, settings.decimals)
            if (name, method) in partial_coverage:
                items["coverage"] = partial_coverage[name, method]
            scores = "".join(f"{key}: {item!s:<6} " for key, item in items.items())
            lines.append(_format_banner(f"Dataset: {dataset.format_title(name)}"))
            lines.append(f"[{method:<{name_width}}] {scores}")
    old_content = InputFile(path).read() if path.is_file() and not settings.overwrite_txt else b""
    write_file(path, old_content + "\n".join([*lines, ""]).encode(errors="backslashreplace"))


def _format_banner(text: str) -> str:
    return f" ========>> {text} <<======== "
