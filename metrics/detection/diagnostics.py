"""The ``pred_*`` options, their hypotheses, and the notices about a prediction's coverage."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import asdict

from ...utils.array_types import AnyArray, BoolArray, FloatArray
from ...utils.datasets import NO_FOLD, Sample
from ...utils.errors import format_truncated_list
from ...utils.interfaces import Diagnostics, Findings, Hypothesis, MethodScores
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics, compute_defined_mean
from ..parsers import box_options
from ..parsers.box_options import BOX_LAYOUT_OPTIONS, BoxOptions
from .batch import DetectionBatch
from .metrics import SANITY_SCORE
from .metrics.options import DEFAULT_IOU
from .structures import DetectionFiles
lazy from ..core.missing_runs import find_improbable_missing_run

PREDICTION_OPTION_NAMES = frozendict(
    coco=(*BOX_LAYOUT_OPTIONS, "pred_normalized", "pred_class_offset", "pred_class_ids"),
    yolo=(*BOX_LAYOUT_OPTIONS, "pred_normalized", "pred_class_offset", "pred_score_first"),
    voc=(*BOX_LAYOUT_OPTIONS, "pred_normalized"),
    kitti=(*BOX_LAYOUT_OPTIONS, "pred_size_order", "pred_centered"),
    boxes=(*BOX_LAYOUT_OPTIONS, "pred_class_offset", "pred_centered"),
)
"""The options that apply to each result format."""
MASK_OPTION_NAMES = ("pred_class_offset", "pred_class_ids")

_CONSECUTIVE = frozendict(pred_class_ids="consecutive")
# Of two hypotheses with equal sanity scores the earlier is reported, so simple ones come first.
_HYPOTHESES = (
    *box_options.BOX_HYPOTHESES,
    *box_options.PIXEL_HYPOTHESES,
    Hypothesis("the score appears to precede the box", {"pred_score_first": True}),
    *box_options.CLASS_OFFSET_HYPOTHESES,
    Hypothesis("classes appear to be numbered 0, 1, 2, ... instead of by id", _CONSECUTIVE),
    Hypothesis(
        "classes appear to be numbered 1, 2, 3, ... instead of by id",
        _CONSECUTIVE | {"pred_class_offset": -1},
    ),
    Hypothesis("3D sizes appear to be length, height, width", {"pred_size_order": "lhw"}),
    Hypothesis("3D sizes appear to be length, width, height", {"pred_size_order": "lwh"}),
    Hypothesis("3D sizes appear to be width, length, height", {"pred_size_order": "wlh"}),
    Hypothesis("3D positions appear to be centers, not bottom faces", {"pred_centered": True}),
)


class PredictionOptions(BoxOptions, frozen=True):
    """The options for results that were saved under another convention."""

    pred_class_ids: Literal["consecutive"] | None = None
    pred_score_first: bool = False
    pred_size_order: Literal["hwl", "hlw", "lhw", "lwh", "whl", "wlh"] = "hwl"
    pred_centered: bool = False

    def list_overridden_names(self) -> list[str]:
        defaults = asdict(PredictionOptions())
        return [name for name, value in asdict(self).items() if value != defaults[name]]

    def shift_class_ids(self, class_ids: AnyArray) -> AnyArray:
        offset = self.pred_class_offset
        if class_ids.dtype != object:
            return class_ids + offset if offset else class_ids
        return np.array([v + offset if type(v) is int else v for v in class_ids.tolist()], object)


class DetectionDiagnostics(Diagnostics[DetectionBatch]):
    """Uses the selected metrics' sanity scores, since a full matching would double the cost.

    If no metric has one, it uses the precision of each image's most confident detection.
    """

    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        detection_counts = batch.count_by_sample(batch.prediction) + batch.dropped_counts
        samples = {
            SAMPLE_INDEX: np.arange(batch.sample_count),
            "has_detections": detection_counts > 0,
            "top_precision": _compute_top_precision(batch),
            "has_annotations": batch.count_by_sample(batch.ground_truth) > 0,
        }
        if batch.class_ids is None:
            return {"samples": samples}
        # An open class gets a record even if every metric ignores its instances.
        keys = [batch.compute_group_keys(rows) for rows in (batch.ground_truth, batch.prediction)]
        indices = np.divmod(np.unique(np.concatenate(keys)), max(len(batch.class_names), 1))
        return {"samples": samples, "classes": {SAMPLE_INDEX: indices[0], CLASS_INDEX: indices[1]}}

    def compute_findings(self, method: MethodScores) -> Findings:
        table = method.statistics[NO_FOLD][self.statistics_name]["samples"]
        has_detections = table["has_detections"]
        predicted_count, sample_count = int(has_detections.sum()), len(has_detections)
        findings = Findings(ground_truth_notices=_find_similar_names(method.dataset.classes.names))
        files = method.files if isinstance(method.files, DetectionFiles) else None
        is_single_file = files is not None and files.is_single_file
        class_coverage = files.class_coverage if files else None
        findings.coverage = (predicted_count, sample_count) if is_single_file else class_coverage
        if not predicted_count:  # No hypothesis can explain this, so there is no sanity score.
            findings.notices.append("there are no detections")
            return findings
        if is_single_file and predicted_count < sample_count:
            findings.notices += [
                f"{predicted_count} of {sample_count} images have detections; "
                "the rest count as empty",
                *_find_lost_shard(has_detections, table["has_annotations"], method.dataset.samples),
            ]
        overall_scores = (scores.overall for scores in method.scores.values())
        values = [float(s[SANITY_SCORE][0]) for s in overall_scores if SANITY_SCORE in s]
        values = values or [float(compute_defined_mean(table["top_precision"]))]
        findings.sanity_score = max((v for v in values if not math.isnan(v)), default=None)
        return findings

    def list_hypotheses(self, reader: Any) -> Sequence[Hypothesis]:
        return _HYPOTHESES


DIAGNOSTICS = DetectionDiagnostics()


def _compute_top_precision(batch: DetectionBatch) -> FloatArray:
    """Return for each image whether its most confident detection overlaps an annotation of its
    class. NaN without a detection or a geometry, or if it is not needed."""
    pred, precisions = batch.prediction, np.full(batch.sample_count, np.nan)
    if batch.needs_sanity_score and batch.has_geometry:
        max_confidences = np.full(batch.sample_count, -np.inf)
        np.maximum.at(max_confidences, pred.sample_indices, pred.confidences)
        rows = np.flatnonzero(pred.confidences == max_confidences.take(pred.sample_indices))
        sample_indices, first_indices = np.unique(pred.sample_indices[rows], return_index=True)
        precisions[sample_indices] = 0
        pairs = batch.find_pairs(rows[first_indices], DEFAULT_IOU)
        precisions[sample_indices[pairs.pred_indices]] = 1
    return precisions


def _find_lost_shard(
    has_detections: BoolArray, has_annotations: BoolArray, samples: Sequence[Sample]
) -> list[str]:
    annotated_indices = np.flatnonzero(has_annotations)
    run = find_improbable_missing_run(has_detections[annotated_indices])
    if not run:
        return []
    first, last = (samples[i].name for i in annotated_indices[[run[0], run[-1]]].tolist())
    return [f"no image from {first} to {last} has a detection; a result shard may have been lost"]


def _find_similar_names(class_names: Sequence[str]) -> list[str]:
    """Return a notice if names differ only in case, Unicode form or surrounding dots."""
    variants: dict[str, list[str]] = {}
    for name in (name.removesuffix("#class") for name in class_names if name):
        normalized = unicodedata.normalize("NFKC", name).casefold().strip(" .")
        variants.setdefault(normalized, []).append(ascii(name))
    groups = [" and ".join(names) for names in variants.values() if len(names) > 1]
    if not groups:
        return []
    return [f"these are scored as different classes: {format_truncated_list(groups)}"]
