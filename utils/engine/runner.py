"""Scores plans batch by batch, and collects the results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import replace
from functools import partial
from typing import Any, NamedTuple, cast

import xxhash

from ..config import ConfigEntry, MethodEntries
from ..errors import InputError, format_count, format_truncated_list, format_unknown_name
from ..interfaces import AnyTask, ExportContext
from ..plugins import PluginError
from ..results import Coverage, DatasetResult, Failure, MethodResult, Results
from ..version import __version__
from .aggregation import Aggregator
from .batches import BatchLoader, BatchResult, process_batch, read_batches
from .cache import Cache
from .computation import MethodStatistics, concatenate_batches
from .diagnostics import explain_error, explain_low_score
from .executors import Workers
from .planning import Plan, RunSettings, create_plan, create_requests
from .progress import Progress
from .published_scores import read_published_scores
from .records import MethodSummary, summarize_method
lazy from .cluster import Cluster, connect_cluster
lazy from .comparison import Comparison


class _ScoredMethod(NamedTuple):
    summary: MethodSummary
    statistics: MethodStatistics  # Empty unless the method is resampled.


type _BatchOutcomes = dict[range, MethodStatistics | _ScoredMethod]


class _Job(NamedTuple):
    """The work that is sent to a worker. Only a run's single job has ``idle_workers``."""

    cache: Cache | None
    keeps_statistics: bool
    idle_workers: Workers | None = None

    def process_batch(self, batch: range, methods: Sequence[str], plan: Plan) -> BatchResult:
        """A batch that is the whole dataset is scored at once, to avoid pickling its statistics."""
        result = process_batch(BatchLoader(plan, self.idle_workers), batch, methods, self.cache)
        outcomes: dict[str, Any] = result.outcomes
        for method, outcome in outcomes.items():
            if len(batch) == len(plan.samples) and not isinstance(outcome, InputError):
                outcomes[method] = self.score_method(method, {batch: outcome}, plan)
        return result

    def score_method(
        self, method: str, batches: _BatchOutcomes, plan: Plan
    ) -> _ScoredMethod | InputError:
        if isinstance(first := next(iter(batches.values())), _ScoredMethod):
            return first
        statistics = concatenate_batches(cast(dict[range, MethodStatistics], batches))
        batches.clear()  # This frees the parts.
        aggregator = Aggregator(plan.metric_set, statistics, plan.samples, plan.predictions[method])
        try:
            summary = summarize_method(aggregator, self.idle_workers or Workers(1))
        except InputError as error:
            return type(error)(*error.args)
        summary.findings.notices += explain_low_score(plan, method, summary.findings.sanity_score)
        return _ScoredMethod(summary, statistics if self.keeps_statistics else {})


class Run:
    """One evaluation. ``results`` holds what is finished, also after an interruption."""

    _settings: RunSettings
    _job: _Job
    workers: Workers

    def __init__(self, progress: Progress) -> None:
        self.results = Results(visionscore=__version__)
        self.plans: list[Plan] = []
        self.is_planned = False
        self._progress = progress
        self._cluster: Cluster | None = None
        self._prefetched: object = None
        self._plugin_errors: dict[tuple[str, ...], tuple[PluginError, list[str]]] = {}

    def add_notice(self, text: str) -> None:
        self._add_notices(self.results.notices, "", [text])

    def score_datasets(
        self,
        datasets: Mapping[str, ConfigEntry],
        methods: MethodEntries,
        tasks: Mapping[str, AnyTask],
        settings: RunSettings,
    ) -> None:
        self._settings, self.workers = settings, settings.create_workers()
        with self.workers.chunk_executor, ExitStack() as stack:
            stack.callback(self._report_plugin_errors)
            self._create_plans(datasets, methods, tasks)
            if self.results.failures and settings.stops_at_failure:
                return
            if settings.compare_to is not None and settings.compare_to not in methods:
                message = format_unknown_name("method", settings.compare_to, methods)
                raise InputError("--compare-to", "", message)
            cache = Cache.from_environment() if settings.uses_cache else None
            self._job = _Job(cache, settings.intervals or settings.compare_to is not None)
            if address := settings.scheduler:
                self._cluster = stack.enter_context(connect_cluster(address, self.add_notice))
            sample_count = sum(len(plan.samples) * len(plan.predictions) for plan in self.plans)
            stack.enter_context(self._progress.open_bar(sample_count))
            try:
                for plan in self.plans:
                    self._score_dataset(plan)
            except KeyboardInterrupt:
                self._mark_interrupted()
                raise

    def _create_plans(
        self, datasets: Mapping[str, ConfigEntry], methods: MethodEntries, tasks: Mapping[str, Any]
    ) -> None:
        """Find the files of all datasets, so that errors show before the long work begins."""
        self.results.methods = list(methods)
        requests, errors = create_requests(
            datasets, methods, tasks, self._settings, self.add_notice
        )
        for name, error in errors.items():
            self._add_failures(name, [key for key in methods if name in methods[key]], error)
        for request in requests:
            if len(requests) == len(request.methods) == 1 and self.workers.can_fork:
                (entry,), executor = request.methods.values(), self.workers.chunk_executor
                prefetch = request.format.reader_type.prefetch_predictions
                with suppress(InputError), request.format.wrap_errors():  # Planning reports it.
                    self._prefetched = prefetch(request.config, entry, executor)
            try:
                plan = create_plan(request)
            except InputError as error:
                self._add_failures(request.name, request.methods, error)
                continue
            for method, method_error in plan.errors.items():
                self._add_failures(request.name, [method], method_error)
            if plan.predictions:
                self.plans.append(plan)
        self.is_planned = True

    def _score_dataset(self, plan: Plan) -> None:
        name, digests = plan.request.name, [b""] * len(plan.samples)
        outcomes: dict[str, _BatchOutcomes] = {method: {} for method in plan.predictions}
        try:
            for result in self._process_batches(plan, outcomes):
                digests[result.batch.start : result.batch.stop] = result.digests
                self._store_batch_result(plan, result, outcomes)
        except InputError as error:
            self._add_failures(name, outcomes, error)
            return
        if not (scored := self._score_methods(plan, outcomes)):
            return
        dataset = self._add_dataset(plan, digests)
        methods_by_notice: dict[str, list[str]] = {}
        for method, (summary, _) in scored.items():
            for text in self._add_method(plan, method, summary).notices:
                methods_by_notice.setdefault(text, []).append(method)
        for text, methods in methods_by_notice.items():
            self._progress.report_notice(f"{', '.join(methods)} on {name}: {text}")
        if self._job.keeps_statistics:
            statistics = {method: scored[method].statistics for method in scored}
            records = self.results.get_overall_records().get(name, {})
            comparison = Comparison(plan, statistics, records, self._settings, self.workers)
            self._add_notices(dataset.notices, f"{name}: ", comparison.add_to_records())
        if plan.reader.dataset.has_export:
            predictions = {method: plan.predictions[method] for method in scored}
            read = partial(read_batches, plan, batches=plan.reader.split_batches())
            context = ExportContext(self.results, name, plan.reader, predictions, read)
            notices, dataset.summaries = cast(Any, plan.request.format.task).export_results(context)
            self._add_notices(dataset.notices, f"{name}: ", notices)

    def _process_batches(self, plan: Plan, methods: Mapping[str, object]) -> Iterator[BatchResult]:
        """Process each batch for the methods that are still in ``methods`` when it starts."""
        batches, use_processes = plan.reader.split_batches(), plan.should_use_processes()
        groups = [list(methods)]
        if len(batches) == 1 and use_processes:  # Only the methods can run in parallel.
            groups = [[method] for method in methods]
        prefetched, self._prefetched = self._prefetched, None
        if len(batches) == len(groups) == 1 and not self._cluster:
            files = {key: replace(plan.predictions[key], prefetched=prefetched) for key in methods}
            job = self._job._replace(idle_workers=self.workers)
            yield job.process_batch(batches[0], groups[0], replace(plan, predictions=files))
            return
        calls = (
            partial(self._job.process_batch, batch, active_methods)
            for batch in batches
            for group in groups
            if (active_methods := [method for method in group if method in methods])
        )
        pool_context = self.workers.open_pool(plan, use_processes)
        if self._cluster:
            pool_context = self._cluster.open_pool(
                plan, plan.list_probe_paths(), self.workers.plugins
            )
        with pool_context as pool:
            yield from pool.map_calls(calls)

    def _store_batch_result(
        self, plan: Plan, result: BatchResult, outcomes: dict[str, _BatchOutcomes]
    ) -> None:
        """Remove a method that failed from ``outcomes``, so that it is not read any further."""
        for method, outcome in result.outcomes.items():
            if method in outcomes and isinstance(outcome, InputError):
                del outcomes[method]
                error = explain_error(plan, method, result.batch, outcome)
                self._add_failures(plan.request.name, [method], error)
            elif method in outcomes and not isinstance(outcome, InputError):
                outcomes[method][result.batch] = outcome
        self._progress.advance_bar(len(result.batch) * len(result.outcomes))

    def _score_methods(
        self, plan: Plan, outcomes: dict[str, _BatchOutcomes]
    ) -> dict[str, _ScoredMethod]:
        methods, job, workers = list(outcomes), self._job, self.workers
        if len(methods) == 1:
            job, workers = job._replace(idle_workers=workers), Workers(1)
        calls = (partial(job.score_method, method, outcomes.pop(method)) for method in methods)
        scored = {}
        with workers.open_pool(plan) as pool:
            for method, result in zip(methods, pool.map_calls(calls), strict=True):
                if isinstance(result, InputError):
                    self._add_failures(plan.request.name, [method], result)
                else:
                    scored[method] = result
        return scored

    def _add_dataset(self, plan: Plan, digests: Sequence[bytes]) -> DatasetResult:
        info, name = plan.reader.dataset, plan.request.name
        outputs = plan.metric_set.merge_outputs()
        sample_names = "\0".join([sample.name for sample in info.samples]).encode(errors="replace")
        published_scores, notices = read_published_scores(plan.request.config, outputs)
        dataset = self.results.datasets[name] = DatasetResult(
            task=plan.request.format.task_name,
            variant=info.variant,
            metric_names=list(plan.metric_set.selected_names),
            options=plan.metric_set.options,
            ground_truth_digest=xxhash.xxh3_128_hexdigest(b"".join([sample_names, *digests])),
            outputs=outputs,
            published_scores=published_scores,
            headline_classes=list(info.headline_classes),
        )
        self._add_notices(dataset.notices, f"{name}: ", [*info.notices, *notices])
        return dataset

    def _add_method(self, plan: Plan, method: str, summary: MethodSummary) -> MethodResult:
        name, files, missing = plan.request.name, plan.predictions[method], plan.request.missing
        findings, dataset = summary.findings, self.results.datasets[name]
        counts = findings.coverage or (sum(map(bool, files.sample_files)), len(plan.samples))
        notices = [*files.notices, *findings.notices]
        if files.missing_names:
            treatment = "skipped" if missing == "skip" else "scored as empty"
            count = format_count(len(files.missing_names), "missing prediction")
            notices.insert(0, f"{count} {treatment}: {format_truncated_list(files.missing_names)}")
        result = MethodResult(
            dataset=name,
            method=method,
            coverage=Coverage(*counts, missing if files.missing_names else "error"),
            notices=list(dict.fromkeys(notices)),
            samples=summary.sample_names,
            sample_values={key: values.tolist() for key, values in summary.sample_values.items()},
        )
        self._add_notices(dataset.notices, f"{name}: ", findings.ground_truth_notices)
        for record in summary.records:
            record.dataset = f"{name}/{record.dataset}" if record.dataset else name
            record.method = method
        self.results.scores += summary.records
        self.results.method_results.append(result)
        for part in dict.fromkeys(record.dataset for record in summary.records):
            if part != name:
                self.results.datasets[part] = replace(
                    dataset, notices=[], published_scores={}, summaries=[], headline_classes=[]
                )
                part_result = MethodResult(dataset=part, method=method, coverage=result.coverage)
                self.results.method_results.append(part_result)
        return result

    def _add_notices(self, recorded: list[str], prefix: str, notices: Iterable[str]) -> None:
        for text in notices:
            if text not in recorded:
                recorded.append(text)
                self._progress.report_notice(prefix + text)

    def _add_failures(self, dataset: str, methods: Iterable[str], error: InputError) -> None:
        if not (failures := [Failure(dataset, method, str(error)) for method in methods]):
            return
        self.results.failures += failures
        subject = f"{failures[0].method} on {dataset}" if len(failures) == 1 else dataset
        if isinstance(error, PluginError):
            self._plugin_errors.setdefault(error.args[:2], (error, []))[1].append(subject)
        else:
            self._progress.report_error(f"{error} [{subject} is not scored]")

    def _report_plugin_errors(self) -> None:
        """Report each failing line of a plugin once, with all that it left unscored."""
        for error, subjects in self._plugin_errors.values():
            self._progress.report_error(f"{error} [not scored: {format_truncated_list(subjects)}]")

    def _mark_interrupted(self) -> None:
        finished = {(result.dataset, result.method) for result in self.results.method_results}
        finished |= {(failure.dataset, failure.method) for failure in self.results.failures}
        for plan in self.plans:
            for method in plan.predictions:
                if (plan.request.name, method) not in finished:
                    self.results.failures.append(Failure(plan.request.name, method, "interrupted"))
