#!/usr/bin/env python3
"""Draw curves and other figures from the result files of eval.py."""

import argparse
import re
import sys
from collections.abc import Sequence
from functools import partial

from visionscore.utils import cli
from visionscore.utils.cli import create_integer_parser, parse_path
from visionscore.utils.errors import InputError
lazy from visionscore.metrics import FIGURES, declare_default_outputs
lazy from visionscore.utils.io.files import check_outputs
lazy from visionscore.utils.recorders.figures.modes import draw_mode
lazy from visionscore.utils.recorders.figures.selection import Layout, Selection
lazy from visionscore.utils.recorders.figures.style import add_figure_suffix, save_figure, use_style
lazy from visionscore.utils.recorders.reader import read_results


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument_group("what to draw").add_argument
    add_files = partial(add, type=parse_path, nargs="+", action="extend", metavar="F", dest="files")
    add_files("--curves-npys", help="files of --curves-npy; a later file overrides an earlier one")
    add_files("--records", help="files of --record-json")
    add(
        "--mode",
        default="pr",
        help="pr (default), fm, em, iou, dice, any curve's key, Y:X for two values, or a task's "
        "figure; trackeval writes TrackEval's plots into the directory --save-name; "
        "an unknown mode lists those available for the files",
    )
    add("--alias-yaml", type=parse_path, metavar="F", help="labels, which also select and order")
    add_names = partial(add, nargs="+", action="extend", default=[], metavar="NAME")
    add_names("--our-methods", help="drawn in red, on top")
    add_names("--classes", help="a panel for each of these classes, not for all together")

    add = parser.add_argument_group("how to draw it").add_argument
    add("--style-cfg", type=parse_path, metavar="F", help="a Matplotlib style sheet")
    add_count = partial(add, type=create_integer_parser(1), default=1, metavar="N")
    add_count("--num-rows", help="rows of panels")
    add_count("--num-col-legend", help="legend columns")
    add("--separated-legend", action="store_true", help="one legend, in a panel of its own")
    add("--sharey", action="store_true", help="one y axis for all panels")
    add("--save-name", type=parse_path, metavar="P", help="default: the mode, as PDF")
    return parser


def plot_results(args: argparse.Namespace) -> int:
    if not args.files:
        raise InputError("--records", "", "either this flag or --curves-npys is required")
    results = read_results(args.files, declare_default_outputs)
    directory_mode = {**figures.directory_modes for figures in FIGURES.values()}.get(args.mode)
    with use_style(args.style_cfg, cli.print_notice):
        path = args.save_name or parse_path(re.sub(r"[:/\\]", "_vs_", args.mode))
        path = path if directory_mode else add_figure_suffix(path)
        inputs = [*args.files, *filter(None, (args.alias_yaml, args.style_cfg))]
        check_outputs([path / "_" if directory_mode else path], inputs)
        selection = Selection.from_results(
            results,
            args.alias_yaml,
            highlighted_methods=args.our_methods,
            classes=args.classes,
            layout=Layout(args.num_rows, args.num_col_legend, args.separated_legend, args.sharey),
            notify=cli.print_notice,
        )
        try:
            if directory_mode:
                directory_mode.write_figures(path, selection)
            else:
                save_figure(draw_mode(selection, args.mode, FIGURES.values()), path)
        except (RuntimeError, ValueError) as error:  # For example, text.usetex without LaTeX.
            if isinstance(error, InputError) or not args.style_cfg:
                raise
            message = f"Matplotlib cannot draw in this style: {str(error).strip().splitlines()[0]}"
            raise InputError(args.style_cfg, "", message) from None
    print(path)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(plot_results, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
