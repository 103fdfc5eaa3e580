"""Size-invariant metrics: each target (a connected component of the mask) has equal weight."""

import cv2
import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import CurveSpec, ValueSpec
from ....utils.scores import Values
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table
from ...core.arrays import mark_run_starts
from ..batch import Histograms, SodBatch, count_levels
from ..structures import Image, Mask
from . import thresholds
from .image_mean import ImageMean
from .ratios import divide_or_zero
from .thresholds import Specs, compute_areas, declare_curve

_MIN_TARGET_AREA = 50
_TARGET_COUNT = "target_count"


class _Targets:
    """The bounding boxes of a mask's targets. An empty mask has one that covers the image."""

    def __init__(self, mask: Image) -> None:
        self._mask = mask
        _, _, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
        components = statistics[1:]  # Row 0 is the background.
        areas = components[:, cv2.CC_STAT_AREA]
        # If all components are below the minimum, the largest ones are the targets.
        boxes = components[areas >= min(_MIN_TARGET_AREA, areas.max(initial=0)), :4].tolist()
        self._windows = [np.s_[y : y + height, x : x + width] for x, y, width, height in boxes]
        self._windows = self._windows or [np.s_[:, :]]
        self.labels = mask + 2  # G inside a box, and G + 2 outside all boxes.
        for window in self._windows:
            self.labels[window] = mask[window]

    def count_levels(self, levels: Image) -> IntArray:
        """Return the histogram of each box, in an array of shape (target_count, 2, 256)."""
        return np.stack([count_levels(self._mask[box], levels[box], 2) for box in self._windows])


class TargetMeanAbsoluteError(ImageMean, frozen=True):
    """The weighted mean of each box's MAE, with weight 1, and the MAE outside all boxes, weighted
    by that area divided by the area of the boxes' union."""

    better = "lower"

    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        targets = mask.get_derived(_Targets)
        inside_counts, outside_counts = count_levels(targets.labels, levels, 4).reshape(2, 1, 2, -1)
        boxes = Histograms(targets.count_levels(levels), histogram.level_ranges)
        outside = Histograms(outside_counts, histogram.level_ranges)
        union_area = inside_counts.sum()
        error_sum = (boxes.absolute_errors / boxes.pixel_counts.sum(axis=1)).sum()
        error_sum += outside.absolute_errors[0] / union_area
        return float(error_sum / (len(boxes.counts) + outside_counts.sum() / union_area))


class _TargetMetric(thresholds.ThresholdMetric, frozen=True):
    """Has one row per target: the whole image with p = G = 0 outside the target's box."""

    statistics_name = "target_thresholds"

    def compute_statistics(self, batch: SodBatch) -> Statistics:
        image_counts = []
        for mask, levels, histogram in batch.iterate_images():
            counts = mask.get_derived(_Targets).count_levels(levels)
            zero_level = histogram.level_ranges[0, 0]  # The level at which p = 0.
            counts[:, 0, zero_level] += levels.size - counts.sum(axis=(1, 2))
            image_counts.append(counts)
        sample_indices = np.repeat(np.arange(batch.sample_count), list(map(len, image_counts)))
        level_ranges = batch.histograms.level_ranges[sample_indices]
        histograms = Histograms(np.concatenate(image_counts), level_ranges)
        return thresholds.count_positives(histograms, sample_indices)


def _sum_targets(terms: Values, positives: Table) -> dict[str, FloatArray]:
    """Sum the rows of each image, and add its target count."""
    start_indices = np.flatnonzero(mark_run_starts(positives[SAMPLE_INDEX]))
    terms = {**terms, _TARGET_COUNT: np.ones(len(positives[SAMPLE_INDEX]))}
    return {key: np.add.reduceat(term, start_indices) for key, term in terms.items()}


def _divide_by_target_count(sums: Values) -> dict[str, FloatArray]:
    return {key: divide_or_zero(sums[key].T, sums[_TARGET_COUNT]).T for key in sums}


def _average_targets(terms: Values, positives: Table) -> dict[str, FloatArray]:
    return _divide_by_target_count(_sum_targets(terms, positives))


class PooledTargetRatio(_TargetMetric, thresholds.PooledRatio, frozen=True):
    """A ratio of the counts at p > 0.5, pooled over all targets."""

    def compute_terms(self, positives: Table) -> Values:
        return _sum_targets(super().compute_terms(positives), positives)


class MeanTargetRatio(_TargetMetric, frozen=True):
    """Each target's ratio at p > 0.5, averaged within its image."""

    def compute_terms(self, positives: Table) -> Values:
        return _average_targets({self.name: self.compute_ratio(positives, "binary")}, positives)


class TargetRatioSummary(_TargetMetric, frozen=True):
    """Each target's maximum, mean and adaptive ratio, averaged within its image."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        return [
            self.ratio.declare_value(f"si_{summary}{self.ratio_name}", headline=summary == "max")
            for summary in ("max", "avg", "adp")
        ]

    def compute_terms(self, positives: Table) -> Values:
        curves = self.compute_ratio(positives, "curve")
        terms = {
            f"si_max{self.ratio_name}": curves.max(axis=1),
            f"si_avg{self.ratio_name}": curves.mean(axis=1),
            f"si_adp{self.ratio_name}": self.compute_ratio(positives, "adaptive"),
        }
        return _average_targets(terms, positives)


class TargetRatioCurve(_TargetMetric, frozen=True):
    """A ratio's mean curve over the targets of all images."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        curve = CurveSpec(self.name, y_label=f"Size-invariant {self.ratio.label}")
        return declare_curve(self.ratio.declare_value(self.ratio_name), curve, "si_overall_")

    def compute_terms(self, positives: Table) -> Values:
        return _sum_targets({self.name: self.compute_ratio(positives, "curve")}, positives)

    def compute_values(self, means: Values) -> Values:
        return _divide_by_target_count(means)


class TargetAreaUnderCurve(_TargetMetric, thresholds.AreaUnderCurve, frozen=True):
    """Each target's AUCs, averaged within its image, and the AUCs of all targets' mean curves."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        keys = "si_overall_auc_pr", "si_overall_auc_roc"
        overall_specs = [ValueSpec(key, value_range=(0, 1)) for key in keys]
        return [*super().declare_outputs(dataset), *overall_specs]

    def compute_terms(self, positives: Table) -> Values:
        curves = super().compute_terms(positives)
        areas = _average_targets(compute_areas(curves, self.name), positives)
        return areas | _sum_targets(curves, positives)

    def compute_values(self, means: Values) -> Values:
        return {**means, **compute_areas(_divide_by_target_count(means), "si_overall_auc")}
