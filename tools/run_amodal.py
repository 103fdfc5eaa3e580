#!/usr/bin/env python3
"""Score amodal panoptic segmentation with the flags and the result file of amodal_panoptic_eval."""

import argparse
import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from visionscore.utils import cli
from visionscore.utils.errors import InputError
lazy from visionscore.api import RunSettings, run_evaluation
lazy from visionscore.metrics.amodal.export import build_reference_results
lazy from visionscore.utils.config import ConfigEntry
lazy from visionscore.utils.engine.progress import TerminalProgress
lazy from visionscore.utils.engine.runner import Run
lazy from visionscore.utils.io.files import check_outputs, write_text
lazy from visionscore.utils.recorders import console


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_path = partial(add, type=cli.parse_path)
    for flag in ("--gt-folder", "--prediction-folder"):
        add_path(flag, required=True, metavar="D", help="a directory or zip")
    labels_help = "%(default)s (default), or a JSON or YAML file with a label set"
    add("--dataset-name", default="amodalSynthDrive", metavar="NAME", help=labels_help)
    workers_help = "the number of workers (default: -1, one per core)"
    add("--cpu-num", type=cli.create_integer_parser(-1), default=-1, metavar="N", help=workers_help)
    add_path(
        "--results-file",
        "--results_file",
        default="result_amodal_panoptic.json",
        metavar="F",
        help="the output file for APQ_ref and APC (default: %(default)s)",
    )
    return parser


def score_predictions(args: argparse.Namespace) -> int:
    input_paths = {"--gt-folder": args.gt_folder, "--prediction-folder": args.prediction_folder}
    for flag, path in input_paths.items():
        if not path.exists():
            raise InputError(flag, "", f"{path} does not exist")
    check_outputs([args.results_file], inputs=[*input_paths.values(), Path(args.dataset_name)])
    dataset_name, method_name = Path(args.dataset_name).stem, args.prediction_folder.resolve().name
    options = {"task": "amodal", "path": str(args.gt_folder), "labels": args.dataset_name}
    dataset = ConfigEntry(Path("--dataset-name"), "", options)
    method = ConfigEntry(Path("--prediction-folder"), "", {"path": str(args.prediction_folder)})

    run = Run(TerminalProgress())
    worker_count = args.cpu_num if args.cpu_num > 0 else None
    settings = RunSettings(num_workers=worker_count, allows_processes=True, uses_cache=False)
    run_evaluation(run, {dataset_name: dataset}, {method_name: {dataset_name: method}}, settings)
    if run.results.failures:
        return cli.EXIT_BAD_INPUT
    labels = run.results.datasets[dataset_name].options["labels"]
    content = build_reference_results(run.results.scores, labels)
    write_text(args.results_file, json.dumps(content, indent=4, sort_keys=True) + "\n")
    print(console.format_results(run.results, decimals=2, verbose=True))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(score_predictions, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
