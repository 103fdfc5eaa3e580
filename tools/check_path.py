#!/usr/bin/env python3
"""Find and read the files that configs name, and list every error that eval.py would report."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from visionscore.eval import add_reader_flags, apply_reader_flags
from visionscore.utils import cli
from visionscore.utils.errors import InputError, format_count
lazy from visionscore.api import RunSettings
lazy from visionscore.metrics import TASKS
lazy from visionscore.utils.config import read_datasets, read_methods
lazy from visionscore.utils.engine.checker import find_input_errors


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_files = partial(
        parser.add_argument, type=cli.parse_path, nargs="+", action="extend", required=True
    )
    add_files("-m", "--method-jsons", metavar="F", help="method configs")
    add_files("-d", "--dataset-jsons", metavar="F", help="one dataset config each, or one for all")
    parser.add_argument("--names-only", action="store_true", help="pair files without reading them")
    add_reader_flags(parser)
    return parser


def check_configs(args: argparse.Namespace) -> int:
    method_paths, dataset_paths = args.method_jsons, args.dataset_jsons
    if len(dataset_paths) == 1:
        dataset_paths = dataset_paths * len(method_paths)
    if len(dataset_paths) != len(method_paths):
        counts = (
            f"has {len(dataset_paths)} files for {format_count(len(method_paths), 'method file')}"
        )
        raise InputError("--dataset-jsons", "", f"{counts}; pass one, or one for each")
    settings, exit_status = apply_reader_flags(args), 0
    for method_path, dataset_path in zip(method_paths, dataset_paths, strict=True):
        messages = _list_errors(method_path, dataset_path, settings, args.names_only)
        for message in messages:
            cli.print_error(message)
            exit_status = cli.EXIT_BAD_INPUT
        outcome = format_count(len(messages), "error") if messages else "no errors"
        print(f"{method_path} with {dataset_path}: {outcome}")
    return exit_status


def _list_errors(
    method_path: Path, dataset_path: Path, settings: RunSettings, names_only: bool
) -> list[str]:
    messages: list[str] = []
    try:
        datasets = read_datasets(dataset_path)
        methods = read_methods([method_path], cli.print_notice)
        for error in find_input_errors(datasets, methods, TASKS, settings, names_only):
            messages.append(str(error))
    except InputError as error:
        messages.append(str(error))
    return list(dict.fromkeys(messages))


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(check_configs, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
