"""Command-line flags and file writers that the workload generators share.

The generators run in the peers' environment, so this directory must be valid Python 3.13.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type JsonObject = dict[str, Any]
type ConfigEntries = tuple[JsonObject, dict[str, str]]
"""The dataset's config entry, and each method's prediction path."""


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the workload's size")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def scale_count(count: float, scale: float, min_count: int = 1) -> int:
    return max(min_count, round(count * scale))


def create_parent_directory(path: Path) -> Path:
    """Create the directory that contains `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_text(path: Path, text: str) -> None:
    create_parent_directory(path).write_text(text, encoding="utf-8")


def write_configs(directory: Path, dataset_name: str, entries: ConfigEntries) -> None:
    """Write datasets.json and methods.json for one dataset."""
    dataset, pred_paths = entries
    methods = {method: {dataset_name: {"path": path}} for method, path in pred_paths.items()}
    write_text(directory / "datasets.json", json.dumps({dataset_name: dataset}))
    write_text(directory / "methods.json", json.dumps(methods))
