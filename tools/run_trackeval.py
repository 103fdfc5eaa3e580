#!/usr/bin/env python3
"""Score trackers with TrackEval's flags, directory layout and result files."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from visionscore.tools._trackeval_flags import BENCHMARKS, TrackEvalConfig, add_flags
from visionscore.utils import cli
from visionscore.utils.io.files import check_outputs
lazy from visionscore.api import RunSettings, run_evaluation
lazy from visionscore.metrics.tracking.export import group_tracking_records, write_reports
lazy from visionscore.metrics.tracking.figures import write_alpha_plots
lazy from visionscore.utils.engine.progress import TerminalProgress
lazy from visionscore.utils.engine.runner import Run
lazy from visionscore.utils.recorders.console import format_results
lazy from visionscore.utils.recorders.figures.style import escape_label, use_style
lazy from visionscore.utils.recorders.json import write_json
lazy from visionscore.utils.results import ALL, Results


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="FORMAT", help=", ".join(BENCHMARKS)
    )
    for format_name, benchmark in BENCHMARKS.items():
        add_flags(subparsers.add_parser(format_name, aliases=benchmark.aliases), format_name)
    return parser


def evaluate_trackers(args: argparse.Namespace) -> int:
    config = TrackEvalConfig(args)
    trackers = config.find_trackers()
    directories = {method: config.get_output_directory(name) for method, name in trackers.items()}
    if args.OUTPUT_SUMMARY or args.OUTPUT_DETAILED or args.PLOT_CURVES:
        # The file names depend on the classes, so check a placeholder in each directory.
        check_outputs([directory / "_" for directory in directories.values()])
    if args.RECORD_JSON:
        check_outputs([args.RECORD_JSON])
    dataset = config.dataset_name
    datasets = {dataset: config.build_dataset_entry()}
    methods = {key: {dataset: config.build_method_entry(name)} for key, name in trackers.items()}
    worker_count = 1 if args.USE_PARALLEL is False else args.NUM_PARALLEL_CORES
    settings = RunSettings(
        metric_names=args.METRICS, num_workers=worker_count, allows_processes=True
    )
    run = Run(TerminalProgress())
    try:
        run_evaluation(run, datasets, methods, settings)
    finally:  # Keep the finished scores after an error or an interrupt.
        if run.results.scores:
            _write_outputs(args, run.results, dataset, directories)
    return cli.EXIT_BAD_INPUT if run.results.failures else 0


def _write_outputs(
    args: argparse.Namespace, results: Results, dataset_name: str, directories: dict[str, Path]
) -> None:
    if args.PRINT_RESULTS:
        print(format_results(results, 3, verbose=not args.PRINT_ONLY_COMBINED))
    if args.RECORD_JSON:
        write_json(args.RECORD_JSON, results)
    for (dataset, method), classes in group_tracking_records(results).items():
        # RobMOTS has a dataset <dataset_name>/<benchmark> for each benchmark.
        directory = directories[method] / dataset.removeprefix(dataset_name).lstrip("/")
        if not args.OUTPUT_EMPTY_CLASSES:
            classes = {name: r for name, r in classes.items() if r[ALL].values.get("Dets") != 0}
        write_reports(directory, results, classes, args.OUTPUT_SUMMARY, args.OUTPUT_DETAILED)
        if args.PLOT_CURVES:
            label = escape_label(method)
            with use_style(notify=cli.print_notice):
                write_alpha_plots(directory, label, results.datasets[dataset], classes)


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(evaluate_trackers, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
