"""Reads JSON and npy result files for a table or plot."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..results import DatasetResult, Results, merge_results
from .json import read_json
from .npy import OutputDeclarer, read_npy


def read_results(paths: Sequence[Path], declare_outputs: OutputDeclarer) -> Results:
    """Merge the files. For the same dataset and method, the later file takes precedence."""
    parts = [
        read_npy(p, declare_outputs) if p.suffix.lower() == ".npy" else read_json(p) for p in paths
    ]
    results = merge_results(zip(paths, parts, strict=True))
    for record in results.scores:
        results.datasets.setdefault(record.dataset, DatasetResult())
        if record.method not in results.methods:
            results.methods.append(record.method)
    if not results.get_overall_records():
        raise InputError(", ".join(map(str, paths)), "", "contains no scores")
    return results
