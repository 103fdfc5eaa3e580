"""Scores of a binary prediction, from its confusion matrix. A quotient by 0 is 0."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ....utils.array_types import FloatArray
from ....utils.results import ValueSpec
from ...core.arrays import EPS, divide_or_default

divide_or_zero = partial(divide_or_default, default=0)


class Confusion(NamedTuple):
    """Pixel counts of equal shape. They are floats, since a pooled N² overflows int64."""

    tp: FloatArray
    fp: FloatArray
    tn: FloatArray
    fn: FloatArray

    @property
    def pixel_count(self) -> FloatArray:
        return self.tp + self.fp + self.tn + self.fn

    def compute_precision(self) -> FloatArray:
        return divide_or_zero(self.tp, self.tp + self.fp)

    def compute_recall(self) -> FloatArray:
        return divide_or_zero(self.tp, self.tp + self.fn)

    def compute_f_measure(self, beta_squared: float) -> FloatArray:
        """(1 + β²)·P·R / (β²·P + R), with β² = 0.3 in Achanta et al., CVPR 2009."""
        tp, fp, _, fn = self
        return divide_or_zero((1 + beta_squared) * tp, beta_squared * (tp + fn) + (tp + fp))

    def compute_iou(self) -> FloatArray:
        return divide_or_zero(self.tp, self.tp + self.fp + self.fn)

    def compute_specificity(self) -> FloatArray:
        return divide_or_zero(self.tn, self.tn + self.fp)

    def compute_false_positive_rate(self) -> FloatArray:
        return divide_or_zero(self.fp, self.tn + self.fp)

    def compute_balanced_error_rate(self) -> FloatArray:
        return 1 - (self.compute_recall() + self.compute_specificity()) / 2

    def compute_accuracy(self) -> FloatArray:
        return divide_or_zero(self.tp + self.tn, self.pixel_count)

    def compute_kappa(self, is_legacy: bool = False) -> FloatArray:
        """Cohen's kappa. ``is_legacy`` has TP for FP in one factor, as PySODMetrics does."""
        tp, fp, tn, fn = self
        negatives = tn + (tp if is_legacy else fp)
        chance = divide_or_zero((tp + fp) * (tp + fn) + (tn + fn) * negatives, self.pixel_count**2)
        return divide_or_zero(self.compute_accuracy() - chance, 1 - chance)

    def compute_e_measure(self) -> FloatArray:
        """The enhanced alignment measure (Fan et al., IJCAI 2018).

        The authors' code divides by N − 1, so a perfect prediction scores slightly above 1.
        """
        tp, fp, tn, fn = self
        # The areas are constant along a curve, and broadcasting them halves the time.
        first = Confusion(*(count[:, :1] for count in self)) if tp.ndim == 2 else self
        pixel_count = first.pixel_count
        pred_mean, gt_mean = (tp + fp) / pixel_count, (first.tp + first.fn) / pixel_count

        def compute_alignment(pred_bias: FloatArray, gt_bias: FloatArray) -> FloatArray:
            return (1 + 2 * gt_bias * pred_bias / (gt_bias**2 + EPS + pred_bias**2)) ** 2

        alignment_sum = (
            tp * compute_alignment(1 - pred_mean, 1 - gt_mean)
            + fp * compute_alignment(1 - pred_mean, -gt_mean)
            + fn * compute_alignment(pred_mean, gt_mean - 1)
            + tn * compute_alignment(pred_mean, gt_mean)
        ) / 4
        numerator = np.where(gt_mean == 0, tn, np.where(gt_mean == 1, tp, alignment_sum))
        return numerator / (pixel_count - 1 + EPS)


class Ratio(NamedTuple):
    """A function of the confusion matrix, with its label in plots."""

    compute: Callable[[Confusion], FloatArray]
    label: str
    better: Literal["higher", "lower"] = "higher"
    min_value: float | None = 0

    def declare_value(self, key: str, **fields: Any) -> ValueSpec:
        return ValueSpec(key, better=self.better, value_range=(self.min_value, 1), **fields)


_compute_legacy_kappa = partial(Confusion.compute_kappa, is_legacy=True)
RATIOS = frozendict(
    precision=Ratio(Confusion.compute_precision, "Precision"),
    recall=Ratio(Confusion.compute_recall, "Recall"),
    fmeasure=Ratio(partial(Confusion.compute_f_measure, beta_squared=0.3), r"F$_{\beta}$"),
    f1=Ratio(partial(Confusion.compute_f_measure, beta_squared=1), "F$_{1}$"),
    iou=Ratio(Confusion.compute_iou, "IoU"),
    dice=Ratio(partial(Confusion.compute_f_measure, beta_squared=1), "Dice"),
    specificity=Ratio(Confusion.compute_specificity, "Specificity"),
    fpr=Ratio(Confusion.compute_false_positive_rate, "False positive rate", better="lower"),
    ber=Ratio(Confusion.compute_balanced_error_rate, "Balanced error rate", better="lower"),
    oa=Ratio(Confusion.compute_accuracy, "Overall accuracy"),
    kappa=Ratio(Confusion.compute_kappa, "Kappa", min_value=-1),
    legacykappa=Ratio(_compute_legacy_kappa, "Legacy kappa", min_value=None),
)
