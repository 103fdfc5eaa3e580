#!/usr/bin/env python3
"""Score methods on datasets, print a table for each dataset, and write result files."""

import argparse
import sys
from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any
lazy import json

from visionscore import __version__
from visionscore.utils import cli
from visionscore.utils.errors import InputError
lazy from visionscore.api import RunSettings, run_evaluation
lazy from visionscore.metrics import FIGURES, TASKS
lazy from visionscore.metrics.action.formats.protocol import read_protocol
lazy from visionscore.metrics.tracking.export import write_record_directory
lazy from visionscore.utils import config
lazy from visionscore.utils.datasets import MissingPolicy
lazy from visionscore.utils.engine.discovery import InferredConfigs, infer_configs
lazy from visionscore.utils.engine.gallery import build_galleries
lazy from visionscore.utils.engine.progress import TerminalProgress
lazy from visionscore.utils.engine.regression import RegressionGate
lazy from visionscore.utils.engine.runner import Run
lazy from visionscore.utils.engine.saved_configs import save_configs
lazy from visionscore.utils.io.yaml_reader import parse_yaml
lazy from visionscore.utils.plugins import Plugin, load_plugins
lazy from visionscore.utils.recorders import console, outputs
lazy from visionscore.utils.recorders.drawings import draw_visualization
lazy from visionscore.utils.recorders.json import read_json
lazy from visionscore.utils.recorders.settings import OutputSettings

type _Datasets = dict[str, config.ConfigEntry]

OUTPUT_FLAGS = frozendict(
    record_json=(cli.parse_path, "all scores and curves, with their options and declarations"),
    record_html=(cli.parse_path, "a report in one file: tables, curves and the worst samples"),
    record_samples=(cli.parse_path, "CSV: each image's or sequence's own headline values"),
    record_csv=(cli.parse_path, "one row per dataset, method, class, sequence and key"),
    record_dir=(cli.parse_path, "a directory for TrackEval's summary and detail files"),
    record_txt=(cli.parse_path, "a text log; appended to"),
    record_xlsx=(cli.parse_path, "a workbook; updated"),
    metric_npy=(cli.parse_npy_path, "the values, as a pickled dict"),
    curves_npy=(cli.parse_npy_path, "the curves, as a pickled dict"),
)


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", action="version", version=f"visionscore {__version__}")
    path, integer = cli.parse_path, cli.create_integer_parser
    repeatable: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}

    add = parser.add_argument_group("two paths, without configs").add_argument
    add("--gt", type=path, metavar="PATH", help="a ground truth, or a directory of datasets")
    add(
        "--pred", metavar="[NAME=]PATH", help="predictions, or a directory of methods", **repeatable
    )
    add("--task", help="sod, detection, amodal, tracking or action, if it is not inferred")
    add("--format", help="the task's format, if it is not inferred")
    add("--set", metavar="KEY=VALUE", help="dataset options", **repeatable)
    add("--save-configs", type=path, metavar="DIR", help="write the inferred configs as YAML")

    add = parser.add_argument_group("what to score").add_argument
    add("--dataset-json", type=path, metavar="F", help="JSON or YAML")
    add("--method-json", type=path, metavar="F", help="likewise; later files win", **repeatable)
    add_names = partial(add, metavar="NAME", **repeatable)
    for kind in ("methods", "datasets"):
        add_names(f"--include-{kind}", help="only these, in this order")
        add_names(f"--exclude-{kind}", help="all but these")
    add_names("--metric-names", type=str.lower, help="default: each format's own")
    add(
        "--missing",
        choices=["error", "empty", "skip"],
        help="for missing predictions: reject the method (default), score them as empty, or "
        "score the rest",
    )
    add_reader_flags(parser)

    add = parser.add_argument_group("action detection").add_argument
    add("--protocol", type=path, metavar="F", help="adds a dataset and its methods")
    add("--approach-name", default="OURS", metavar="NAME", help="the protocol's method")

    add = parser.add_argument_group("how to run").add_argument
    add("--num-workers", type=integer(1), metavar="N", help="default: the cores, up to 16")
    add("--no-cache", action="store_true", help="neither read nor write the result cache")
    add("--scheduler", metavar="ADDRESS", help="score on this Dask cluster")

    add = parser.add_argument_group("comparing methods").add_argument
    add("--intervals", action="store_true", help="add 95%% confidence intervals")
    add("--compare-to", metavar="METHOD", help="test the others against it, and add p-values")
    add("--resamples", type=integer(100), default=1000, metavar="N", help="default: 1000")
    add("--seed", type=integer(0), default=0, metavar="N", help="of the draws (default: 0)")
    add("--baseline-json", type=path, metavar="F", help="an earlier --record-json")
    add(
        "--max-drop",
        metavar="KEY=AMOUNT",
        help="exit with 1 if KEY is worse than in the baseline by more than AMOUNT (0.01, or 1%%)",
        **repeatable,
    )

    add = parser.add_argument_group("output").add_argument
    for kind, (path_type, content) in OUTPUT_FLAGS.items():
        add(f"--{kind.replace('_', '-')}", type=path_type, metavar="F", help=content)
    add("--to-overwrite", action="store_true", help="replace the text log")
    add("--num-bits", type=integer(0, 15), default=3, metavar="N", help="decimals (default: 3)")
    add("--verbose", action="store_true", help="show every key, class and sequence")
    return parser


def add_reader_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that tools/check_path.py has too."""
    parser.add_argument_group("plugins").add_argument(
        "--plugin",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE_OR_MODULE",
        help="Python code that calls visionscore.register_metric or register_format",
    )
    add = parser.add_argument_group("video segmentation").add_argument
    add("--data-type", choices=["image", "video"], help="video: each subdirectory is a group")
    add("--valid-frame-start", type=int, default=0, metavar="I", help="1 drops each first frame")
    add("--valid-frame-end", type=int, default=0, metavar="I", help="-1 drops each last frame")


def apply_reader_flags(args: argparse.Namespace) -> RunSettings:
    """Load the plugins, and return the settings that ``add_reader_flags`` determines."""
    plugins = list(map(Plugin.from_argument, dict.fromkeys(args.plugin)))
    load_plugins(plugins)
    task_defaults = {"sod": _get_video_options(args)}
    return RunSettings(task_defaults=task_defaults, plugins=plugins, allows_processes=True)


def evaluate(args: argparse.Namespace) -> int:
    _check_flags(args)
    settings, run = apply_reader_flags(args), Run(TerminalProgress())
    datasets, methods, missing = read_configs(args, run.add_notice)
    settings = replace(
        settings,
        metric_names=args.metric_names,
        missing=missing,
        intervals=args.intervals,
        compare_to=args.compare_to,
        resamples=args.resamples,
        seed=args.seed,
        num_workers=args.num_workers,
        uses_cache=not args.no_cache,
        scheduler=args.scheduler,
    )
    gate = None
    if args.baseline_json:
        baseline = read_json(args.baseline_json)
        gate = RegressionGate.from_arguments(baseline, args.baseline_json, args.max_drop)
    paths = {kind: getattr(args, kind) for kind in OUTPUT_FLAGS if getattr(args, kind)}
    outputs.check_output_paths(paths, _list_input_files(args, datasets, methods), ["record_dir"])
    output_settings = OutputSettings(args.num_bits, args.to_overwrite, task_figures=FIGURES)
    try:
        run_evaluation(run, datasets, methods, settings)
        if args.record_html:
            galleries = build_galleries(run, args.compare_to, draw_visualization)
            output_settings = replace(output_settings, galleries=galleries)
    finally:  # Whatever stops the run, the finished scores are kept.
        is_written = run.is_planned and _write_outputs(paths, run, output_settings)
        if run.results.scores:
            print(console.format_results(run.results, args.num_bits, args.verbose))
    if not is_written or run.results.failures:
        return cli.EXIT_BAD_INPUT
    if gate is None:
        return 0
    reasons = gate.find_regressions(run.results, partial(_is_excluded, args))
    lines = [f"regression: {reason}" for reason in reasons] or ["the gate found no drop"]
    print(*lines, sep="\n", file=sys.stderr)
    return cli.EXIT_REGRESSION if reasons else 0


def _write_outputs(paths: dict[str, Path], run: Run, settings: OutputSettings) -> bool:
    recorders = {
        kind: write_record_directory if kind == "record_dir" else outputs.RECORDERS[kind]
        for kind in paths
    }
    return outputs.write_outputs(paths, run.results, settings, recorders, cli.print_error)


def _check_flags(args: argparse.Namespace) -> None:
    if bool(args.gt) != bool(args.pred):
        raise InputError("--gt", "", "and --pred require each other")
    if args.gt and (args.dataset_json or args.method_json):
        raise InputError("--gt", "", "cannot be combined with --dataset-json or --method-json")
    if not (args.gt or args.protocol or (args.dataset_json and args.method_json)):
        raise InputError("", "", "pass --gt and --pred, or --dataset-json and --method-json")
    for flag in ("task", "format", "set", "save_configs"):
        if getattr(args, flag) and not args.gt:
            raise InputError(f"--{flag.replace('_', '-')}", "", "requires --gt")
    if bool(args.baseline_json) != bool(args.max_drop):
        raise InputError("--baseline-json", "", "and --max-drop require each other")
    if args.to_overwrite and not args.record_txt:
        cli.print_notice("--to-overwrite has no effect without --record-txt")


def read_configs(
    args: argparse.Namespace, notify: Callable[[str], None]
) -> tuple[_Datasets, config.MethodEntries, dict[str, MissingPolicy]]:
    """Return the selected datasets and methods, and each dataset's ``--missing`` policy."""
    if args.gt:
        inferred = _infer_configs(args, notify)
        datasets = config.read_datasets(inferred.datasets, "--gt")
        methods = config.read_methods([inferred.methods], notify, "--pred")
    else:
        datasets = config.read_datasets(args.dataset_json) if args.dataset_json else {}
        methods = config.read_methods(args.method_json, notify)
    missing: dict[str, MissingPolicy] = dict.fromkeys(datasets, args.missing or "error")
    if args.protocol:
        new_datasets, new_methods = read_protocol(args.protocol, args.approach_name, notify)
        if duplicates := new_datasets.keys() & datasets.keys():
            raise InputError(args.protocol, "", f"dataset {duplicates.pop()!r} already exists")
        datasets |= new_datasets
        methods |= {name: methods.get(name, {}) | runs for name, runs in new_methods.items()}
        for name in new_datasets:  # Its label directory usually holds the training sequences too.
            missing[name] = args.missing or "skip"
    datasets = config.select_entries(
        datasets, "dataset", args.include_datasets, args.exclude_datasets
    )
    methods = config.select_entries(methods, "method", args.include_methods, args.exclude_methods)
    if args.scheduler:  # Workers have their own working directories.
        datasets = _use_absolute_paths(datasets)
        methods = {name: _use_absolute_paths(entries) for name, entries in methods.items()}
    return datasets, methods, missing


def _infer_configs(args: argparse.Namespace, notify: Callable[[str], None]) -> InferredConfigs:
    options = dict(map(_parse_setting, args.set))
    task = options.pop("task", args.task)
    if format_name := args.format or ("video" if args.data_type == "video" else None):
        options["format"] = format_name
    if options.get("format") == "video":
        options = _get_video_options(args) | options
    tasks = {task: TASKS.resolve_name(task, "--task")} if task else TASKS
    inferred = infer_configs(args.gt, args.pred, tasks, options)
    for kind, entries in (("dataset", inferred.datasets), ("method", inferred.methods)):
        for name, entry in entries.items():
            notify(f"inferred {kind} {name}: {json.dumps(entry, ensure_ascii=False)}")
    for assumption in inferred.assumptions:
        notify(assumption)
    if args.save_configs:
        save_configs(args.save_configs, inferred)
    return inferred


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, separator, value = setting.partition("=")
    if not key or not separator:
        raise InputError("--set", setting, "expected KEY=VALUE")
    try:
        return key, parse_yaml(value, Path(f"--set {key}"))
    except InputError:
        if value.startswith(("[", "{")) and value.endswith(("]", "}")):
            raise
        return key, value  # A pattern, such as {seq}/gt.txt or [a-z]+


def _get_video_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {
        "format": args.data_type,
        "valid_frame_start": args.valid_frame_start,
        "valid_frame_end": args.valid_frame_end,
    }
    return {key: value for key, value in options.items() if value}


def _use_absolute_paths(entries: _Datasets) -> _Datasets:
    return {name: replace(entry, has_absolute_paths=True) for name, entry in entries.items()}


def _list_input_files(
    args: argparse.Namespace, datasets: _Datasets, methods: config.MethodEntries
) -> list[Path]:
    paths = [args.dataset_json, *args.method_json, args.protocol, args.baseline_json]
    paths += map(cli.parse_path, args.plugin)
    for entries in (datasets, *methods.values()):
        paths += [*entry.list_input_files() for entry in entries.values()]
    return list(filter(None, paths))


def _is_excluded(args: argparse.Namespace, dataset: str, method: str) -> bool:
    return any(
        name in excluded or name not in (included or [name])
        for name, included, excluded in (
            (dataset, args.include_datasets, args.exclude_datasets),
            (method, args.include_methods, args.exclude_methods),
        )
    )


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_command(evaluate, create_parser(), argv)


if __name__ == "__main__":
    sys.exit(main())
