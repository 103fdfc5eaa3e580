"""The ``pred_*`` options, their hypotheses, and the contrast of the maps as a sanity score."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from ...utils.interfaces import Diagnostics, Findings, Hypothesis, MethodScores
from ...utils.statistics import SAMPLE_INDEX, Statistics, Table
from .batch import LEVELS, SodBatch

_MAX_ASPECT_RATIO_CHANGE = 0.05


class PredictionOptions(Struct, frozen=True):
    pred_invert: bool = False
    pred_transpose: bool = False


class SodDiagnostics(Diagnostics[SodBatch]):
    def compute_statistics(self, batch: SodBatch) -> Statistics:
        counts = batch.histograms.counts
        images = {
            SAMPLE_INDEX: np.arange(batch.sample_count),
            "pixel_counts": batch.histograms.pixel_counts,
            "level_sums": counts @ LEVELS,
            "max_level": (counts.any(axis=1) * LEVELS).max(axis=1),
            "mask_shape": np.array([mask.pixels.shape for mask in batch.ground_truth]),
            "map_shape": np.array([predicted.original_shape for predicted in batch.prediction]),
        }
        return {"images": images}

    def compute_findings(self, method: MethodScores) -> Findings:
        (statistics,) = method.statistics.values()  # This task has no folds.
        images = statistics[self.statistics_name]["images"]
        notices = _describe_resizing(images)
        if "msiou" in method.scores and images["max_level"].max() == 1:
            notices.append(
                "the maximum value of the maps is 1, so msiou, which thresholds at 128, finds no "
                "foreground; bimsiou normalizes the maps first"
            )
        return Findings(_compute_contrast(images), notices)

    def list_hypotheses(self, reader: object) -> Iterable[Hypothesis]:
        yield Hypothesis("the maps appear to be inverted", {"pred_invert": True})
        yield Hypothesis("the maps appear to be transposed", {"pred_transpose": True})


def _describe_resizing(images: Table) -> list[str]:
    mask_shape, map_shape = images["mask_shape"], images["map_shape"]
    is_resized = (mask_shape != map_shape).any(axis=1)
    if not is_resized.any():
        return []
    notice = f"resized {is_resized.sum()} of {len(is_resized)} predictions to their masks' size"
    aspect_change = map_shape[:, 0] * mask_shape[:, 1] / (map_shape[:, 1] * mask_shape[:, 0]) - 1
    if swapped_count := (is_resized & (mask_shape == map_shape[:, ::-1]).all(axis=1)).sum():
        notice += f"; {swapped_count} had width and height swapped (see pred_transpose)"
    elif distorted_count := (abs(aspect_change) > _MAX_ASPECT_RATIO_CHANGE).sum():
        notice += f"; {distorted_count} had a different aspect ratio"
    return [notice]


def _compute_contrast(images: Table) -> float | None:
    """Return the mean foreground level minus the mean background level, over the maximum level."""
    pixel_counts = images["pixel_counts"].sum(axis=0)
    if not pixel_counts.all():
        return None
    background_mean, foreground_mean = images["level_sums"].sum(axis=0) / pixel_counts
    return max(float(foreground_mean - background_mean) / max(int(images["max_level"].max()), 1), 0)


DIAGNOSTICS = SodDiagnostics()
