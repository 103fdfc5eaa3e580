#!/usr/bin/env python3
"""Add the entries of one metrics.npy or curves.npy file to those of another."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from visionscore.utils import cli
from visionscore.utils.cli import parse_npy_path, parse_path
from visionscore.utils.errors import InputError, check_known_names
lazy from visionscore.utils.recorders import npy


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--old-npy", type=parse_path, required=True, metavar="F")
    add("--new-npy", type=parse_path, required=True, metavar="F")
    add("--out-npy", type=parse_npy_path, required=True, metavar="F", help="may be an input file")
    add_names = partial(add, nargs="+", action="extend", default=[], metavar="NAME")
    add_names("--method-names", help="take only these from the new file")
    add_names("--dataset-names", help="take only these from the new file")
    add("--overwrite", action="store_true", help="where both files have an entry, take the new one")
    return parser


def append_results(args: argparse.Namespace) -> int:
    merged_scores, new_scores = map(npy.read_nested_scores, (args.old_npy, args.new_npy))
    old_type, new_type = map(npy.detect_content_type, (merged_scores, new_scores))
    if old_type and new_type and old_type != new_type:
        raise InputError(args.new_npy, "", f"holds {new_type}, but {args.old_npy} holds {old_type}")
    methods = list(dict.fromkeys(method for entries in new_scores.values() for method in entries))
    check_known_names("dataset", args.dataset_names, new_scores, args.new_npy, "--dataset-names")
    check_known_names("method", args.method_names, methods, args.new_npy, "--method-names")
    for dataset in args.dataset_names or new_scores:
        for method, scores in new_scores[dataset].items():
            if method not in (args.method_names or methods):
                continue
            entries = merged_scores.setdefault(dataset, {})
            if not entries.get(method):
                entries[method] = scores
            elif args.overwrite and scores:
                entries[method] = scores
                cli.print_notice(f"{method} on {dataset}: taking the new entry")
            else:
                cli.print_notice(f"{method} on {dataset}: keeping the old entry (see --overwrite)")
    npy.write_nested_scores(args.out_npy, merged_scores)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(append_results, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
