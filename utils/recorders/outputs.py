"""The registry of recorders, and the functions that check and write a run's result files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..io.files import check_outputs
from ..registry import Registry
from ..results import Results
from .settings import OutputSettings
lazy from .xlsx import check_xlsx

type Recorder = Callable[[Path, Results, OutputSettings], None]

RECORDERS: Registry[Recorder] = Registry(
    "recorder",
    {
        "record_json": ".json:write_json",
        "record_html": ".html:write_html",
        "record_samples": ".csv:write_sample_csv",
        "record_csv": ".csv:write_csv",
        "record_txt": ".txt:write_txt",
        "record_xlsx": ".xlsx:write_xlsx",
        "metric_npy": ".npy:write_values_npy",
        "curves_npy": ".npy:write_curves_npy",
    },
    __package__,
)
"""By the name of the flag that requests each file."""


def check_output_paths(
    paths: Mapping[str, Path], inputs: Sequence[Path], directory_kinds: Collection[str] = ()
) -> None:
    """Raise InputError if one of ``paths``, by flag name, is not writable or is an input."""
    # A directory is tested through a file in it.
    files = [path / "_" if kind in directory_kinds else path for kind, path in paths.items()]
    check_outputs(files, inputs)
    if "record_xlsx" in paths:
        check_xlsx(paths["record_xlsx"])


def write_outputs(
    paths: Mapping[str, Path],
    results: Results,
    settings: OutputSettings,
    recorders: Mapping[str, Recorder],
    report_error: Callable[[InputError], None],
) -> bool:
    """Run the recorder of each path, even after a failure. Return whether all succeeded."""
    succeeded = True
    # The report is last: it is the slowest, and so the most likely to be interrupted.
    for kind, path in sorted(paths.items(), key=lambda item: item[0] == "record_html"):
        # A run without scores must not overwrite earlier results.
        if results.scores or (kind == "record_json" and not path.exists()):
            try:
                recorders[kind](path, results, settings)
            except InputError as error:
                report_error(error)
                succeeded = False
    return succeeded
