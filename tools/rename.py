#!/usr/bin/env python3
"""Rename or copy files by a regular expression. No file changes if any move is invalid."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from visionscore.utils import cli
from visionscore.utils.cli import parse_path
from visionscore.utils.errors import InputError
lazy from visionscore.utils.io.files import InputFile, wrap_os_errors, write_file


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--src-dir", type=parse_path, required=True, metavar="D", help="the root")
    add("--src-name", default="*/*.png", metavar="GLOB", help="files under it (default: */*.png)")
    add("--src-pattern", required=True, metavar="RE", help="matched in paths relative to the root")
    add("--dst-pattern", required=True, metavar="TEXT", help=r"replaces each match; \1 is a group")
    add("--dst-dir", type=parse_path, metavar="D", help="copy there (default: rename in place)")
    add("--dry-run", action="store_true", help="only print the plan")
    return parser


def rename_files(args: argparse.Namespace) -> int:
    destination = args.dst_dir or args.src_dir
    is_rename = destination.resolve() == args.src_dir.resolve()
    moves = _plan_moves(args, destination)
    _check_moves(moves)
    if not moves:
        cli.print_notice(f"no name matches {args.src_pattern!r}, so nothing changes")
    for source, target in moves.items():
        if not args.dry_run:
            with wrap_os_errors(target, "written"):
                target.parent.mkdir(parents=True, exist_ok=True)
                if is_rename:
                    shutil.move(source, target)
                else:  # An atomic write, so that an interruption leaves no partial copy.
                    write_file(target, InputFile(source).read())
                    shutil.copystat(source, target)
        print(f"{source} -> {target}")
    return 0


def _plan_moves(args: argparse.Namespace, destination: Path) -> dict[Path, Path]:
    try:
        files = sorted(path for path in args.src_dir.glob(args.src_name) if path.is_file())
    except (ValueError, NotImplementedError) as error:
        raise InputError("--src-name", "", str(error)) from None
    if not files:
        raise InputError(args.src_dir, "", f"has no file that matches {args.src_name!r}")
    moves = {}
    for source in files:
        old_name = source.relative_to(args.src_dir).as_posix()
        try:
            new_name = re.sub(args.src_pattern, args.dst_pattern, old_name)
        except (re.error, IndexError) as error:
            raise InputError("--src-pattern and --dst-pattern", "", str(error)) from None
        new_path = Path(new_name)
        if not new_name or new_name[-1] == "/" or new_path.is_absolute() or ".." in new_path.parts:
            message = f"would be renamed to {new_name!r}, which is not a file path under the root"
            raise InputError(source, "", message)
        if new_name != old_name:
            moves[source] = destination / new_path
    return moves


def _check_moves(moves: dict[Path, Path]) -> None:
    sources: dict[str, Path] = {}
    targets = set(moves.values())
    for source, target in moves.items():
        # On a case-insensitive file system, a.PNG may become a.png unless A.png is also a target.
        is_case_change = str(source).casefold() == str(target).casefold()
        if os.path.lexists(target) and not (is_case_change and source.samefile(target)):
            raise InputError(source, "", f"would replace {target}; nothing was changed")
        if (other_source := sources.setdefault(str(target).casefold(), source)) != source:
            raise InputError(target, "", f"both {other_source} and {source} would get this name")
        for directory in target.parents:
            if directory in targets or directory.is_file():
                raise InputError(source, "", f"would go into {directory}, which is a file")


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(rename_files, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
