"""TrackEval's summary and detail files, which users' scripts read."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...utils.errors import InputError
from ...utils.io.files import wrap_os_errors, write_text
from ...utils.recorders.csv import write_table
from ...utils.recorders.escape import escape_file_name
from ...utils.recorders.method_rows import ClassRecords, group_records
from ...utils.recorders.settings import OutputSettings
from ...utils.results import ALL, DatasetResult, Record, Results, Value, ValueSpec

_COMBINED_CLASS_NAMES = frozendict({ALL: "cls_comb_cls_av", "all_detections": "cls_comb_det_av"})
_NOTES_FILE_NAME = "visionscore_notes.txt"
_SUMMARY_KEY_ORDER = """
    OSPA2 OSPA2_CARD OSPA2_LOC HOTA DetA AssA DetRe DetPr AssRe AssPr LocA OWTA HOTA(0) LocA(0)
    HOTALocA(0) MOTA MOTP MODA CLR_Re CLR_Pr MTR PTR MLR CLR_TP CLR_FN CLR_FP IDSW MT PT ML Frag
    sMOTA IDF1 IDR IDP IDTP IDFN IDFP Dets GT_Dets IDs GT_IDs OSPA OSPA_CARD OSPA_LOC SFDA ATA
    IDEucl J-Mean J-Recall J-Decay F-Mean F-Recall F-Decay J&F
"""
_DETAIL_METRIC_ORDER = "ospa2 ospa hota clear identity vace ideucl count jf trackmap"


def write_record_directory(path: Path, results: Results, settings: OutputSettings) -> None:
    """Write each method's files into ``<path>/<dataset>/<method>``."""
    records = group_tracking_records(results)
    if not records:
        raise InputError(path, "--record-dir", "is for tracking, and no such dataset was scored")
    for (dataset, method), classes in records.items():
        directory = join_escaped_path(path, dataset, method)
        write_reports(directory, results, classes, summary=True, details=True)


def group_tracking_records(results: Results) -> dict[tuple[str, str], ClassRecords]:
    """Group the records by dataset and method, and give combined classes TrackEval's names."""
    records = (r for r in results.scores if results.datasets[r.dataset].task == "tracking")
    # `all` has single sequences only if there is one class, which TrackEval does not combine.
    return {
        pair: {
            _COMBINED_CLASS_NAMES.get(name, name): sequences
            for name, sequences in classes.items()
            if name not in _COMBINED_CLASS_NAMES or len(classes.get(ALL, ())) == 1
        }
        for pair, classes in group_records(records).items()
    }


def join_escaped_path(root: Path, *names: str) -> Path:
    """Return a path below ``root``. A ``/`` in a name starts a subdirectory."""
    return root.joinpath(*(escape_file_name(part) for name in names for part in name.split("/")))


def write_reports(
    directory: Path, results: Results, classes: ClassRecords, summary: bool, details: bool
) -> None:
    """Write one method's summary and detail files for each class."""
    for name, sequences in classes.items():
        dataset, overall = results.datasets[sequences[ALL].dataset], sequences[ALL]
        specs = [spec for spec in dataset.outputs.values if spec.key in overall.values]
        stem = escape_file_name(name)
        if summary:
            write_text(directory / f"{stem}_summary.txt", _format_summary(specs, overall.values))
        if details:
            _write_details(directory / f"{stem}_detailed.csv", dataset, specs, sequences)
    if classes and (summary or details):
        _write_notes(directory / _NOTES_FILE_NAME, results, overall)


def _format_summary(specs: Sequence[ValueSpec], values: dict[str, Value]) -> str:
    specs_by_key = {spec.key: spec for spec in specs}
    columns = [specs_by_key[key] for key in _SUMMARY_KEY_ORDER.split() if key in specs_by_key]
    columns += [spec for spec in specs if spec.metric == "trackmap"]
    cells = [
        f"{values[c.key]}" if c.scale == "count" else f"{100 * _replace_none(values[c.key]):.5g}"
        for c in columns
    ]
    return f"{' '.join(spec.key for spec in columns)}\r\n{' '.join(cells)}\r\n"


def _write_details(
    path: Path, dataset: DatasetResult, specs: Sequence[ValueSpec], sequences: dict[str, Record]
) -> None:
    """Write a row per sequence. A key with a curve has a column per alpha, and then its mean."""
    alphas = {
        curve.key: range(round(100 * curve.x[0]), round(100 * curve.x[1]) + 1, 5)
        for curve in dataset.outputs.curves
    }
    ranks = {metric: rank for rank, metric in enumerate(_DETAIL_METRIC_ORDER.split())}
    specs = sorted(specs, key=lambda spec: (ranks.get(spec.metric, len(ranks)), spec.key in alphas))
    keys = [spec.key for spec in specs]

    def iter_cells(record: Record) -> Iterator[float]:
        for key in keys:
            if key in alphas:
                yield from map(_replace_none, record.curves.get(key) or [None] * len(alphas[key]))
            yield _replace_none(record.values.get(key))

    headings = ["seq"]
    for key in keys:
        headings += [f"{key}___{x}" for x in [*alphas[key], "AUC"]] if key in alphas else [key]
    rows = [[name, *iter_cells(sequences[name])] for name in sorted(sequences) if name != ALL]
    write_table(path, headings, [*rows, ["COMBINED", *iter_cells(sequences[ALL])]])


def _write_notes(path: Path, results: Results, record: Record) -> None:
    """Record any departure from the official protocol, for which TrackEval has no field."""
    notes = []
    if variant := results.datasets[record.dataset].variant:
        notes.append(f"similarity: {variant}\n")
    if coverage := results.get_partial_coverage().get((record.dataset, record.method)):
        notes.append(f"sequences with a result: {coverage} (--missing {coverage.missing})\n")
    if notes:
        write_text(path, "".join(notes))
    else:
        with wrap_os_errors(path, "removed"):
            path.unlink(missing_ok=True)


def _replace_none(value: Value) -> float:
    return math.nan if value is None else value
