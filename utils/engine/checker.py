"""Finds every error that a run would report, with the run's own readers and without metrics."""

from collections.abc import Iterator, Mapping
from copy import replace
from functools import partial
from itertools import groupby

from ..config import ConfigEntry, MethodEntries
from ..errors import InputError, format_unknown_name
from ..interfaces import AnyTask
from . import planning
from .batches import BatchLoader, GroundTruthError
from .executors import Workers
from .planning import Plan, Request, RunSettings, create_plan, create_requests
from .progress import TerminalProgress


def find_input_errors(
    datasets: Mapping[str, ConfigEntry],
    methods: MethodEntries,
    tasks: Mapping[str, AnyTask],
    settings: RunSettings,
    names_only: bool,
) -> Iterator[InputError]:
    """With ``names_only``, files are paired by name and not read. An error may be repeated."""
    entries = [*by_dataset.items() for by_dataset in methods.values()]
    for name, entry in entries:
        if name not in datasets:
            yield entry.create_error(format_unknown_name("dataset", name, datasets))
    if entries and not any(name in datasets for name, _ in entries):
        return
    requests, errors = create_requests(datasets, methods, tasks, settings, lambda _: None)
    yield from errors.values()
    for request in requests:
        yield from _find_dataset_errors(request, None if names_only else settings.create_workers())


def _find_dataset_errors(request: Request, workers: Workers | None) -> Iterator[InputError]:
    try:
        # Missing predictions are reported below, so that the existing files are still read.
        plan = create_plan(replace(request, missing="empty"))
    except InputError as error:
        yield error
        return
    yield from plan.errors.values()
    for method, files in plan.predictions.items():
        if files.missing_names:
            yield planning.create_missing_error(method, files)
    if workers is None:
        return
    batches, progress = plan.reader.split_batches(), TerminalProgress()
    calls = (partial(_find_batch_errors, batch=batch) for batch in batches)
    with (
        progress.open_bar(len(plan.samples)),
        workers.open_pool(plan, plan.should_use_processes()) as pool,
    ):
        for batch, errors in zip(batches, pool.map_calls(calls), strict=True):
            progress.advance_bar(len(batch))
            yield from errors


def _find_batch_errors(plan: Plan, batch: range) -> list[InputError]:
    if not (errors := _read_inputs(plan, batch)):
        return []
    # A reader stops at its first error, so continue file by file to find the others.
    parts = [list(part) for _, part in groupby(batch, lambda index: plan.samples[index].files)]
    if len(parts) > 1:
        for part in parts:
            errors += _read_inputs(plan, range(part[0], part[-1] + 1))
    return errors


def _read_inputs(plan: Plan, batch: range) -> list[InputError]:
    loader, errors = BatchLoader(plan), []
    try:
        loader.read_ground_truth(batch)
        for files in plan.predictions.values():
            for _, fold, indices in planning.split_by_fold(files, batch):
                try:
                    loader.read_batch(fold, indices)
                except InputError as error:
                    errors.append(error)
    except GroundTruthError as error:
        errors.append(error.input_error)
    return errors
