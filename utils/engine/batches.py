"""The work on one batch, wherever it runs: look up the cache, or else read and compute."""

import os
from collections.abc import Iterator, Sequence
from copy import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..datasets import NO_FOLD, Files, PredictionFiles, Sample
from ..errors import InputError
from ..io.files import buffer_files
from . import computation
from .cache import Cache
from .computation import FoldStatistics, MethodStatistics, call_and_locate_error, renumber_fold
from .executors import InlineExecutor, Workers, wrap_worker_errors
from .planning import Plan, list_folds, split_by_fold


class GroundTruthError(Exception):
    """Carries an InputError of the ground truth past the handlers for a method's errors."""

    def __init__(self, error: InputError) -> None:
        super().__init__(error)
        self.input_error = error


class BatchLoader:
    """Reads batches of one plan, and keeps their ground truth for all methods."""

    def __init__(self, plan: Plan, idle_workers: Workers | None = None) -> None:
        self.plan, self._workers = plan, idle_workers or Workers(1)
        self._ground_truths: dict[tuple[int, ...], Any] = {}

    def read_ground_truth(self, sample_indices: Sequence[int]) -> Any:
        if (key := tuple(sample_indices)) not in self._ground_truths:
            try:
                self._ground_truths[key] = call_and_locate_error(
                    self._read_ground_truth, sample_indices, self._get_sample_name
                )
            except InputError as error:
                raise GroundTruthError(error) from None
        return self._ground_truths[key]

    def read_batch(self, fold: PredictionFiles, sample_indices: Sequence[int]) -> Any:
        reader, format = self.plan.reader, self.plan.request.format
        ground_truth = self.read_ground_truth(sample_indices)
        executor = self._workers.chunk_executor if reader.holds_gil else InlineExecutor()
        with format.wrap_errors():
            with wrap_worker_errors(), executor:
                files = fold.select_samples(sample_indices)
                prediction = reader.read_prediction(files, ground_truth, executor)
            return format.task.build_batch(ground_truth, prediction)

    def decode_files(self, files: PredictionFiles, batch: range) -> PredictionFiles:
        """Return ``files`` with ``decoded`` set, to read ``batch`` under several options."""
        folds = dict(list_folds(files))
        for name, fold, indices in split_by_fold(files, batch):
            arguments = fold.select_samples(indices), self.read_ground_truth(indices)
            with self.plan.request.format.wrap_errors():
                decoded = self.plan.reader.decode_predictions(*arguments, InlineExecutor())
            folds[name] = replace(fold, decoded=decoded)
        return replace(files, folds=folds) if files.folds else folds[NO_FOLD]

    def compute_statistics(self, files: PredictionFiles, batch: range) -> MethodStatistics:
        """Compute each fold's statistics, with sample indices that count from ``batch.start``."""
        statistics = {}
        for name, fold, indices in split_by_fold(files, batch):
            compute = partial(self._compute_fold, fold)
            fold_statistics = call_and_locate_error(compute, indices, self._get_sample_name)
            statistics[name] = renumber_fold(fold_statistics, np.array(indices) - batch.start)
        return statistics

    def _compute_fold(self, fold: PredictionFiles, sample_indices: Sequence[int]) -> FoldStatistics:
        batch = self.read_batch(fold, sample_indices)
        return computation.compute_batch_statistics(self.plan.metric_set, batch, self._workers)

    def _read_ground_truth(self, sample_indices: Sequence[int]) -> Any:
        with self.plan.request.format.wrap_errors():
            return self.plan.reader.read_ground_truth(get_samples(self.plan, sample_indices))

    def _get_sample_name(self, sample_index: int) -> str:
        return self.plan.samples[sample_index].name


class BatchResult(NamedTuple):
    batch: range
    digests: list[bytes]  # Of each sample's ground-truth files.
    outcomes: dict[str, MethodStatistics | InputError]  # By method name.


def process_batch(
    loader: BatchLoader, batch: range, methods: Sequence[str], cache: Cache | None
) -> BatchResult:
    """Compute each method's statistics. The ground truth is read once, or not at all."""
    plan = loader.plan
    cache = cache if plan.cache_keys else None
    gt_files = [sample.files for sample in plan.samples[batch.start : batch.stop]]
    outcomes: dict[str, MethodStatistics | InputError] = {}
    with buffer_files(_list_distinct_files(gt_files) if cache else ()):
        for method in methods:
            try:
                if cache:
                    outcomes[method] = _compute_cached(loader, method, batch, cache)
                else:
                    outcomes[method] = loader.compute_statistics(plan.predictions[method], batch)
            except InputError as error:
                outcomes[method] = type(error)(*error.args)  # Its traceback holds the batch.
            except GroundTruthError as error:
                raise error.input_error from None
    digests = {files: b"".join([file.compute_digest() for file in files]) for files in {*gt_files}}
    return BatchResult(batch, [digests[files] for files in gt_files], outcomes)


def read_batches(
    plan: Plan, method: str, batches: Sequence[Sequence[int]]
) -> Iterator[tuple[str, Sequence[Sample], Any]]:
    """Read a method's files again. Yield the fold name, the samples and the batch."""
    for batch in batches:
        loader = BatchLoader(plan)
        for name, fold, indices in split_by_fold(plan.predictions[method], batch):
            try:
                yield name, get_samples(plan, indices), loader.read_batch(fold, indices)
            except GroundTruthError as error:
                raise error.input_error from None


def get_samples(plan: Plan, sample_indices: Sequence[int]) -> list[Sample]:
    return list(map(plan.samples.__getitem__, sample_indices))


def _compute_cached(
    loader: BatchLoader, method: str, batch: range, cache: Cache
) -> MethodStatistics:
    plan, files = loader.plan, loader.plan.predictions[method]
    samples = plan.samples[batch.start : batch.stop]
    names = "\0".join([f"{sample.group}\0{sample.name}" for sample in samples])
    inputs, scored_indices = [[sample.files for sample in samples]], {}
    for name, fold, indices in split_by_fold(files, batch):
        inputs.append([fold.sample_files[index] for index in indices])
        scored_indices[name] = [index - batch.start for index in indices]
    with buffer_files(_list_distinct_files([*sample_files for sample_files in inputs[1:]])):
        fingerprints = list(map(_compute_fingerprint, inputs))
        key_parts = plan.cache_keys[method], names.encode(errors="replace"), scored_indices
        key = cache.compute_key(*key_parts, *fingerprints)
        if (statistics := cache.read_entry(key)) is None:
            statistics = loader.compute_statistics(files, batch)
            # A file may have changed between its digest and its reading.
            if fingerprints == list(map(_compute_fingerprint, inputs)):
                cache.write_entry(key, statistics)
    return statistics


def _list_distinct_files(sample_files: Sequence[Files]) -> Files:
    return tuple(dict.fromkeys([*files for files in dict.fromkeys(sample_files)]))


def _compute_fingerprint(sample_files: Sequence[Files]) -> bytes:
    """Encode each sample's files by content and by name, which may give a class or frame."""
    indices = {files: index for index, files in enumerate(dict.fromkeys(sample_files))}
    contents = [
        [(os.fsencode(os.path.basename(file.path)), file.compute_digest()) for file in files]
        for files in indices
    ]
    return msgspec.msgpack.encode((contents, [indices[files] for files in sample_files]))
