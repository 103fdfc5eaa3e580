"""The metric that a plain function of one sample defines."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .additive_metric import AdditiveMetric
from .array_types import FloatArray
from .datasets import DatasetInfo
from .interfaces import Batch
from .results import ValueSpec
from .scores import Values
from .statistics import Table

type SampleFunction = Callable[[Any, Any], float]


class FunctionMetric(AdditiveMetric[Batch], frozen=True):
    """The mean of ``function(prediction, ground_truth)`` over the samples where it is not NaN."""

    function: ClassVar[SampleFunction]
    spec: ClassVar[ValueSpec]

    def declare_outputs(self, dataset: DatasetInfo) -> Sequence[ValueSpec]:
        return [self.spec]

    def compute_terms(self, batch: Batch) -> Table:
        values = np.array(
            [self._call_function(batch, index) for index in range(batch.sample_count)]
        )
        return {"sum": np.nan_to_num(values), "count": ~np.isnan(values)}

    def compute_values(self, sums: Mapping[str, FloatArray]) -> Values:
        if self.spec.scale == "count":
            return {self.spec.key: sums["sum"]}
        with np.errstate(invalid="ignore"):
            return {self.spec.key: sums["sum"] / sums["count"]}

    def _call_function(self, batch: Batch, sample_index: int) -> float:
        result = type(self).function(*batch.get_sample_arrays(sample_index))
        if np.ndim(result) or not hasattr(result, "__float__") or math.isinf(result):
            raise ValueError(f"returned {result!r:.40}, expected one finite number or NaN")
        return float(result)
