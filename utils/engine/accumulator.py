"""Scores samples as a training loop produces them, with the code that scores files."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import xxhash

from ..datasets import NO_FOLD
from ..errors import InputError, format_count, format_truncated_list
from ..interfaces import ArrayReader, SampleArrays, SampleId
from ..statistics import sort_by_sample
from . import computation
from .aggregation import Aggregator
from .computation import FoldStatistics, compute_batch_statistics, renumber_fold
from .executors import Workers
from .records import MethodSummary, summarize_method
from .selection import MetricSet

_MAX_BUFFERED_BYTES = 4 << 20


class Accumulator:
    """The statistics of the samples so far, each once, in any order and from any process."""

    def __init__(
        self,
        reader: ArrayReader[Any, Any],
        metric_set: MetricSet,
        expected_ids: Iterable[object] | None,
    ) -> None:
        self._reader, self._metric_set = reader, metric_set
        self._expected_ids = None if expected_ids is None else set(map(_convert_id, expected_ids))
        self.reset()

    def __len__(self) -> int:
        return len(self._digests)

    def reset(self) -> None:
        self._digests: dict[SampleId, bytes] = {}
        self._descriptions: dict[SampleId, str] = {}
        self._buffer: dict[SampleId, SampleArrays] = {}
        self._buffered_bytes = 0
        self._batches: list[tuple[list[SampleId], FoldStatistics]] = []

    def update(self, raw_id: object, prediction: Any, ground_truth: Any) -> None:
        sample_id = _convert_id(raw_id)
        try:
            arrays = self._reader.convert_sample(prediction, ground_truth)
        except ValueError as error:
            raise InputError(f"sample {sample_id!r}", "", str(error)) from None
        digest, description = _compute_digest(arrays), self._reader.describe_sample(arrays)
        if not self._is_new_sample(sample_id, digest):
            return
        if self._buffer and description != self._descriptions[next(iter(self._buffer))]:
            self._flush_buffer()
        if self._reader.max_batch_samples == 1:
            self._add_single_sample(sample_id, arrays)
        else:
            self._buffer[sample_id] = arrays
            self._buffered_bytes += sum([array.nbytes for array in arrays.values()])
        self._digests[sample_id], self._descriptions[sample_id] = digest, description
        is_full = len(self._buffer) >= self._reader.max_batch_samples
        if is_full or self._buffered_bytes >= _MAX_BUFFERED_BYTES:
            self._flush_buffer()

    def merge(self, other: Accumulator) -> None:
        new_ids = [
            key for key, digest in other._digests.items() if self._is_new_sample(key, digest)
        ]
        if new_ids:
            other._flush_buffer()
            self._digests |= other._digests
            self._descriptions |= other._descriptions
            self._batches += other._batches

    def compute_summary(self) -> MethodSummary:
        if missing_ids := sorted((self._expected_ids or set()) - self._digests.keys(), key=str):
            count = format_count(len(missing_ids), "expected sample")
            raise InputError(
                "Evaluator", "", f"is missing {count}: {format_truncated_list(missing_ids)}"
            )
        if not self._digests:
            raise InputError("Evaluator", "", "has no sample yet; call update first")
        self._flush_buffer()
        sample_ids = sorted(self._digests, key=self._reader.get_sort_key)
        samples = list(map(self._reader.create_sample, sample_ids))
        self._reader.check_samples(samples, [self._descriptions[key] for key in sample_ids])
        # Popping drops the second copy of a sample that two merged evaluators both had.
        indices = {sample_id: index for index, sample_id in enumerate(sample_ids)}
        parts = [
            {NO_FOLD: renumber_fold(statistics, np.array([indices.pop(key, -1) for key in ids]))}
            for ids, statistics in self._batches
        ]
        fold = computation.concatenate_methods(parts)[NO_FOLD]
        statistics = {NO_FOLD: {name: sort_by_sample(tables) for name, tables in fold.items()}}
        return summarize_method(Aggregator(self._metric_set, statistics, samples), Workers(1))

    def _is_new_sample(self, sample_id: SampleId, digest: bytes) -> bool:
        if self._expected_ids is not None and sample_id not in self._expected_ids:
            raise InputError(f"sample {sample_id!r}", "", "is not among expected_ids")
        if self._digests.get(sample_id, digest) != digest:
            raise InputError(f"sample {sample_id!r}", "", "was added twice, with different content")
        return sample_id not in self._digests

    def _add_single_sample(self, sample_id: SampleId, arrays: SampleArrays) -> None:
        try:
            self._add_batch({sample_id: arrays})
        except ValueError as error:
            raise InputError(f"sample {sample_id!r}", "", str(error)) from error.__cause__

    def _flush_buffer(self) -> None:
        if self._buffer:
            self._add_batch(self._buffer)
            self._buffer, self._buffered_bytes = {}, 0

    def _add_batch(self, samples: dict[SampleId, SampleArrays]) -> None:
        ids, task = list(samples), self._metric_set.format.task

        def compute_statistics(indices: Sequence[int]) -> FoldStatistics:
            inputs = self._reader.build_inputs([samples[ids[index]] for index in indices])
            return compute_batch_statistics(self._metric_set, task.build_batch(*inputs), Workers(1))

        statistics = computation.call_and_locate_error(
            compute_statistics, range(len(ids)), lambda index: repr(ids[index])
        )
        self._batches.append((ids, statistics))


def _convert_id(raw_id: object) -> SampleId:
    """A data loader returns ids as NumPy or tensor scalars."""
    sample_id = raw_id if type(raw_id) in (int, str) else np.asarray(raw_id).tolist()
    if not isinstance(sample_id, int | str):
        raise InputError(f"sample {raw_id!r:.60}", "", "an id must be one integer or string")
    return sample_id


def _compute_digest(arrays: SampleArrays) -> bytes:
    shapes = [(name, array.shape) for name, array in arrays.items()]
    digest = xxhash.xxh3_128(msgspec.msgpack.encode(shapes))
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.digest()
