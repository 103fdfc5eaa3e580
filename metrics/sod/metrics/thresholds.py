"""Metrics of thresholded maps: at 256 thresholds, at the adaptive threshold, and at p > 0.5."""

from collections.abc import Iterator, Sequence
from copy import replace
from itertools import pairwise

import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec
from ....utils.scores import ScoreArrays, Values, reduce_curves
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table, concatenate_tables, take_rows
from ...core.arrays import divide_or_default
from ..batch import Histograms, SodBatch
from .ratios import RATIOS, Confusion, Ratio

type Specs = Sequence[ValueSpec | CurveSpec]

_POSITIVES = "positives"
_AUC_RATIOS = "precision", "recall", "fpr"
_E_MEASURE = Ratio(Confusion.compute_e_measure, "E$_{m}$")
_IMAGES_PER_CHUNK = 64  # Their curves fit in the CPU cache.


def count_positives(histograms: Histograms, sample_indices: IntArray) -> Statistics:
    """Count the background and foreground pixels that are predicted as positive.

    The columns "adaptive" and "binary" have shape (row_count, 2). "curve" has a last axis of 256
    thresholds, and every pixel is positive at the first.
    """
    counts = histograms.counts
    bins = histograms.max_thresholds[:, None] + np.arange(0, counts.size, 256).reshape(-1, 2, 1)
    threshold_counts = np.bincount(bins.ravel(), counts.ravel(), counts.size).reshape(counts.shape)
    columns = {
        "curve": threshold_counts[..., ::-1].cumsum(axis=2)[..., ::-1],
        "adaptive": (counts * histograms.is_above_adaptive[:, None]).sum(axis=2),
        "binary": (counts * histograms.is_above_half[:, None]).sum(axis=2),
    }
    table = {name: column.astype(np.uint32) for name, column in columns.items()}
    return {_POSITIVES: {SAMPLE_INDEX: sample_indices, **table}}


def build_confusion(positives: Table, column_name: str) -> Confusion:
    """Complete a column of ``count_positives`` with the negatives."""
    fp, tp = (positives[column_name][:, label].astype(np.float64) for label in (0, 1))
    areas = positives["curve"][..., :1] if fp.ndim == 2 else positives["curve"][..., 0]
    areas = areas.astype(np.float64)  # Casting while broadcasting is slow.
    return Confusion(tp, fp, areas[:, 0] - fp, areas[:, 1] - tp)


def declare_curve(value: ValueSpec, curve: CurveSpec, prefix: str = "") -> Specs:
    """Declare ``curve``, and its maximum and mean with the direction and range of ``value``."""
    value = replace(value, curve=curve.key)
    return [
        replace(value, key=f"{prefix}max{value.key}", reduction="max", headline=True),
        replace(value, key=f"{prefix}avg{value.key}", reduction="mean"),
        replace(curve, x_label="Threshold"),
    ]


class ThresholdMetric(Metric[SodBatch], frozen=True):
    """A function of the mean over images of some terms.

    Unlike ``AdditiveMetric``, it derives the terms while scoring, so that any number of metrics
    share 2 KB of counts per image.
    """

    statistics_name = "thresholds"

    @property
    def ratio_name(self) -> str:
        """The longest key of ``RATIOS`` that is a suffix of the metric's name."""
        return max(filter(self.name.endswith, RATIOS), key=len)

    @property
    def ratio(self) -> Ratio:
        return _E_MEASURE if self.name == "em" else RATIOS[self.ratio_name]

    def compute_ratio(self, positives: Table, column_name: str) -> FloatArray:
        return self.ratio.compute(build_confusion(positives, column_name))

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        return [self.ratio.declare_value(self.name, headline=True)]

    def compute_terms(self, positives: Table) -> Values:
        """Return arrays with one row per image, from the rows of consecutive images."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_terms")

    def compute_values(self, means: Values) -> Values:
        return means

    def compute_statistics(self, batch: SodBatch) -> Statistics:
        return count_positives(batch.histograms, np.arange(batch.sample_count))

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        fractions = divide_or_default(sample_weights, sample_weights.sum(axis=1, keepdims=True))
        means: dict[str, FloatArray] = {}
        for chunk, terms in self._iterate_terms(statistics[_POSITIVES], len(dataset.samples)):
            for key, term in terms.items():
                means[key] = means.get(key, 0) + fractions[:, chunk] @ term
        return ScoreArrays(self.compute_values(means))

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        specs = [spec for spec in self.declare_outputs(dataset) if isinstance(spec, ValueSpec)]
        chunks = self._iterate_terms(statistics[_POSITIVES], len(dataset.samples))
        parts = [dict(reduce_curves(self.compute_values(terms), specs)) for _, terms in chunks]
        return concatenate_tables(parts)

    def _iterate_terms(self, table: Table, image_count: int) -> Iterator[tuple[slice, Values]]:
        starts = range(0, image_count, _IMAGES_PER_CHUNK)
        row_offsets = np.searchsorted(table[SAMPLE_INDEX], [*starts, image_count])
        for start, row_range in zip(starts, pairwise(row_offsets), strict=True):
            terms = self.compute_terms(take_rows(table, slice(*row_range)))
            yield slice(start, start + _IMAGES_PER_CHUNK), terms


class RatioCurve(ThresholdMetric, frozen=True):
    """The mean curve of a ratio or the E-measure, and its mean at the adaptive threshold."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        curve = CurveSpec(self.name, y_label=self.ratio.label)
        adaptive = self.ratio.declare_value(f"adp{self.name}")
        return [*declare_curve(self.ratio.declare_value(self.name), curve), adaptive]

    def compute_terms(self, positives: Table) -> Values:
        adaptive = self.compute_ratio(positives, "adaptive")
        return {self.name: self.compute_ratio(positives, "curve"), f"adp{self.name}": adaptive}


class PooledRatio(ThresholdMetric, frozen=True):
    """A ratio of the counts at p > 0.5, pooled over the images."""

    def compute_terms(self, positives: Table) -> Values:
        return build_confusion(positives, "binary")._asdict()

    def compute_values(self, means: Values) -> Values:
        counts = Confusion(*(means[key] for key in Confusion._fields))
        return {self.name: self.ratio.compute(counts)}


class MeanRatio(ThresholdMetric, frozen=True):
    """The mean over images of a ratio at p > 0.5."""

    def compute_terms(self, positives: Table) -> Values:
        return {self.name: self.compute_ratio(positives, "binary")}


class AreaUnderCurve(ThresholdMetric, frozen=True):
    """The areas under the mean precision-recall curve and the mean ROC curve."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        pr_spec = ValueSpec(f"{self.name}_pr", headline=True, value_range=(0, 1))
        return [pr_spec, ValueSpec(f"{self.name}_roc", value_range=(0, 1))]

    def compute_terms(self, positives: Table) -> Values:
        counts = build_confusion(positives, "curve")
        return {name: RATIOS[name].compute(counts) for name in _AUC_RATIOS}

    def compute_values(self, means: Values) -> Values:
        return compute_areas(means, self.name)


def compute_areas(curves: Values, prefix: str) -> dict[str, FloatArray]:
    """Integrate by the trapezoid rule without added end points, in order of rising recall."""
    precision, recall, fpr = (curves[key][:, ::-1] for key in _AUC_RATIOS)
    pr_area, roc_area = np.trapezoid(precision, recall), np.trapezoid(recall, fpr)
    return {f"{prefix}_pr": np.asarray(pr_area), f"{prefix}_roc": np.asarray(roc_area)}
