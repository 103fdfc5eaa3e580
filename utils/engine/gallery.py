"""Selects the samples that the report shows, and has their task visualize them."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..errors import InputError
from ..results import MethodResult, ValueSpec
from ..visualizations import Gallery, GalleryItem, Visualization
from .batches import read_batches
from .planning import Plan
from .runner import Run

type _Renderer = Callable[[Visualization], Any]
type _Drawings = dict[tuple[str, str], Any]
"""By method and sample name."""

_SMALL_GALLERY_SIZE, _LARGE_GALLERY_SIZE = 4, 8
_MAX_RESULTS_FOR_LARGE, _MIN_SAMPLES_FOR_LARGE = 12, 100
_MAX_SAMPLES_PER_JOB = 12
_MAX_READ_BYTES = 200e6
"""Visualizing reads files again, and one file may be a whole dataset. The datasets share this
budget. It is not a timeout, so that a run gives the same report on every machine."""
_MIN_BYTES_PER_FILE, _BYTES_PER_DRAWING = 50_000, 300_000
"""The minimum cost of a file, because masks compress well, and the cost of drawing a sample."""
_MIN_JOB_COUNT = 2
"""These may exceed the budget, so that one method and its reference are always shown."""


class _Job(NamedTuple):
    """Samples of one method that are read and drawn together."""

    method: str
    sample_indices: list[int]


class _Selection(NamedTuple):
    title: str
    sample_names: list[str]
    methods: list[str]
    """The gallery's own method, then any that is shown beside it."""


def build_galleries(run: Run, compare_to: str | None, draw: _Renderer) -> list[Gallery]:
    """Draw each method's worst samples, and its largest gains and losses against ``compare_to``."""
    results = run.results
    results_by_dataset: dict[str, list[MethodResult]] = {}
    for result in results.method_results:
        if result.sample_values:
            results_by_dataset.setdefault(result.dataset, []).append(result)
    plans = [plan for plan in run.plans if plan.request.name in results_by_dataset]
    galleries = []
    for plan in plans:
        name = plan.request.name
        spec = results.datasets[name].get_value_spec(_find_ranking_key(results_by_dataset[name]))
        # The newest method is usually listed last, so it gets the budget first.
        values = {
            result.method: result.get_sample_values(spec.key)
            for result in reversed(results_by_dataset[name])
        }
        is_large = len(results.method_results) <= _MAX_RESULTS_FOR_LARGE
        is_large &= len(plan.samples) >= _MIN_SAMPLES_FOR_LARGE
        size = _LARGE_GALLERY_SIZE if is_large else _SMALL_GALLERY_SIZE
        selections = [*_select_samples(values, method, compare_to, spec, size) for method in values]
        jobs = _limit_jobs(plan, _create_jobs(plan, selections), _MAX_READ_BYTES / len(plans))
        with run.workers.open_pool(plan, plan.should_use_processes()) as pool:
            drawings = {**part for part in pool.map_calls(partial(_run_job, j, draw) for j in jobs)}
        for title, sample_names, methods in selections:
            items = [
                GalleryItem(
                    sample,
                    {method: values[method][sample] for method in methods},
                    {method: drawings[method, sample] for method in methods},
                )
                for sample in sample_names
                if all((method, sample) in drawings for method in methods)
            ]
            if items:
                galleries.append(Gallery(name, methods[0], title, spec.key, items))
    return galleries


def _find_ranking_key(results: Sequence[MethodResult]) -> str:
    """Return the first headline key that is defined for any sample."""
    for result in results:
        for key in result.sample_values:
            if result.get_sample_values(key):
                return key
    return ""


def _select_samples(
    values: Mapping[str, Mapping[str, float]],
    method: str,
    reference: str | None,
    spec: ValueSpec,
    size: int,
) -> Iterator[_Selection]:
    scores = values[method]
    find_worst = heapq.nsmallest if spec.better == "higher" else heapq.nlargest
    yield _Selection("Worst samples", find_worst(size, scores, key=scores.__getitem__), [method])
    if reference is not None and reference != method and reference in values:
        gains = {
            name: spec.compute_gain(score, values[reference][name])
            for name, score in scores.items()
            if name in values[reference]
        }
        better = [n for n in heapq.nlargest(size, gains, key=gains.__getitem__) if gains[n] > 0]
        worse = [n for n in heapq.nsmallest(size, gains, key=gains.__getitem__) if gains[n] < 0]
        yield _Selection(f"Largest gains over {reference}", better, [method, reference])
        yield _Selection(f"Largest losses to {reference}", worse, [method, reference])


def _create_jobs(plan: Plan, selections: Sequence[_Selection]) -> list[_Job]:
    index_by_name = {sample.name: index for index, sample in enumerate(plan.samples)}
    is_one_batch = len(plan.reader.split_batches()) == 1
    max_samples = len(index_by_name) if is_one_batch else _MAX_SAMPLES_PER_JOB
    requested = dict.fromkeys(
        (method, name)
        for selection in selections
        for name in selection.sample_names
        for method in selection.methods
    )
    jobs: list[_Job] = []
    open_jobs: dict[str, _Job] = {}
    for method, name in requested:
        if method not in open_jobs or len(open_jobs[method].sample_indices) == max_samples:
            open_jobs[method] = _Job(method, [])
            jobs.append(open_jobs[method])
        open_jobs[method].sample_indices.append(index_by_name[name])
    return jobs


def _limit_jobs(plan: Plan, jobs: Sequence[_Job], byte_budget: float) -> Sequence[_Job]:
    for job_count, job in enumerate(jobs):
        byte_budget -= _estimate_bytes(plan, job)
        if byte_budget < 0 and job_count >= _MIN_JOB_COUNT:
            return jobs[:job_count]
    return jobs


def _estimate_bytes(plan: Plan, job: _Job) -> int:
    """A ground truth that is one file for all samples is in memory already, and adds no bytes."""
    files = {*plan.predictions[job.method].sample_files[index] for index in job.sample_indices}
    if plan.samples[0].files != plan.samples[-1].files:
        files |= {*plan.samples[index].files for index in job.sample_indices}
    byte_count = _BYTES_PER_DRAWING * len(job.sample_indices)
    with suppress(InputError):  # A file was deleted after it was scored.
        byte_count += sum(max(file.get_size(), _MIN_BYTES_PER_FILE) for file in files)
    return byte_count


def _run_job(job: _Job, draw: _Renderer, plan: Plan) -> _Drawings:
    """Read together only what scoring read together. A sample is drawn for its first fold."""
    batches = [
        indices
        for batch in plan.reader.split_batches()
        if (indices := sorted(filter(batch.__contains__, job.sample_indices)))
    ]
    drawings: _Drawings = {}
    with suppress(InputError):  # The files changed after they were scored.
        for _, samples, batch in read_batches(plan, job.method, batches):
            visualizations = plan.request.format.task.visualize_samples(batch, samples, plan.reader)
            for sample, visualization in zip(samples, visualizations, strict=False):
                if (job.method, sample.name) not in drawings:
                    drawings[job.method, sample.name] = draw(visualization)
    return drawings
