"""The base class of metrics that average one score per image, and the mean absolute error."""

from typing import ClassVar, Literal

import numpy as np

from ....utils.additive_metric import CLASS_COUNT, SAMPLE_COUNT, AdditiveMetric
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ..batch import Histograms, SodBatch
from ..structures import Image, Mask
from .thresholds import Specs


class ImageMean(AdditiveMetric[SodBatch], frozen=True):
    """The mean of each term over the images. A subclass defines ``score_image``, or
    ``compute_terms`` if it is vectorized over the batch."""

    better: ClassVar[Literal["higher", "lower"]] = "higher"
    max_value: ClassVar[float | None] = 1

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        value_range = 0, self.max_value
        return [ValueSpec(self.name, better=self.better, headline=True, value_range=value_range)]

    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define score_image")

    def compute_terms(self, batch: SodBatch) -> Table:
        scores = [self.score_image(*image) for image in batch.iterate_images()]
        return {self.name: np.array(scores, np.float64)}

    def compute_values(self, sums: Values) -> Values:
        # Transposing broadcasts the image count over the threshold axis of a curve.
        keys = sums.keys() - {SAMPLE_COUNT, CLASS_COUNT}
        return {key: divide_or_default(sums[key].T, sums[SAMPLE_COUNT].T).T for key in keys}


class MeanAbsoluteError(ImageMean, frozen=True):
    """The mean of |p − G| (Perazzi et al., CVPR 2012)."""

    better = "lower"

    def compute_terms(self, batch: SodBatch) -> Table:
        histograms = batch.histograms
        return {self.name: histograms.absolute_errors / histograms.pixel_counts.sum(axis=1)}
