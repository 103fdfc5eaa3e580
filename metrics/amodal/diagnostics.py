"""The ``pred_*`` options, their hypotheses, the sanity metric, and notices about the scores."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from ...utils.datasets import NO_FOLD, DatasetInfo
from ...utils.errors import format_truncated_list
from ...utils.interfaces import Diagnostics, Findings, Hypothesis, MethodScores
from ...utils.scores import ScoreArrays
from ...utils.statistics import CLASS_INDEX, Statistics, Table, sum_by_group
from ..core.panoptic import find_thing_classes
from ..parsers.box_options import CLASS_OFFSET_HYPOTHESES
from ..parsers.label_sets import LABEL_DIVISOR
from .batch import AmodalBatch, FrameTerms, Overlaps

type _ClassId = Annotated[int, Meta(ge=0, lt=LABEL_DIVISOR)]


class PredictionOptions(Struct, frozen=True):
    pred_class_offset: Annotated[int, Meta(gt=-LABEL_DIVISOR, lt=LABEL_DIVISOR)] = 0
    pred_class_ids: Literal["consecutive"] | tuple[_ClassId, ...] | None = None
    pred_transpose: bool = False


class AmodalDiagnostics(Diagnostics[AmodalBatch]):
    def compute_statistics(self, batch: AmodalBatch) -> Statistics:
        return {"pixels": batch.build_table(_count_pixels)}

    def compute_findings(self, method: MethodScores) -> Findings:
        pixels = method.statistics[NO_FOLD][self.statistics_name]["pixels"]
        notices = list(_describe_apq_difference(method.scores))
        notices += _describe_undefined_classes(method)
        return Findings(_compute_sanity_score(pixels, method.dataset), notices)

    def list_hypotheses(self, reader: object) -> list[Hypothesis]:
        training_ids = "class ids appear to be training ids, numbered from 0 in label id order"
        return [
            Hypothesis(training_ids, {"pred_class_ids": "consecutive"}),
            *CLASS_OFFSET_HYPOTHESES,
            Hypothesis("width and height appear to be swapped", {"pred_transpose": True}),
        ]


DIAGNOSTICS = AmodalDiagnostics()


def _count_pixels(overlaps: Overlaps) -> FrameTerms:
    gt, pred = overlaps.gt, overlaps.pred
    intersections = (overlaps.intersections * overlaps.is_same_class).sum(axis=1)
    pred_areas = pred.areas - overlaps.void_intersections
    return {
        "intersection": overlaps.sum_by_class(gt.class_indices, intersections),
        "gt_area": overlaps.sum_by_class(gt.class_indices, gt.areas),
        "pred_area": overlaps.sum_by_class(pred.class_indices, pred_areas),
    }


def _compute_sanity_score(pixels: Table, dataset: DatasetInfo) -> float | None:
    """Return the lower of the mean IoUs of stuff and things, since a hypothesis must fit both."""
    intersections, gt_areas, pred_areas = (
        sum_by_group(pixels[CLASS_INDEX], pixels[name], len(dataset.classes))
        for name in ("intersection", "gt_area", "pred_area")
    )
    ious = intersections / np.maximum(gt_areas + pred_areas - intersections, 1)
    is_thing, is_present = find_thing_classes(dataset), gt_areas > 0
    stuff_and_things = ious[is_present & ~is_thing], ious[is_present & is_thing]
    return min((float(part.mean()) for part in stuff_and_things if part.size), default=None)


def _describe_apq_difference(scores: Mapping[str, ScoreArrays]) -> Iterator[str]:
    if "apq" not in scores or "apq_ref" not in scores:
        return
    apq, reference = scores["apq"], scores["apq_ref"]
    parts = (apq.overall, reference.overall), (apq.by_class, reference.by_class)
    if any(
        not np.array_equal(values[key.replace("APQ_ref", "APQ")], array, equal_nan=True)
        for values, reference_values in parts
        for key, array in reference_values.items()
    ):
        yield (
            "APQ and APQ_ref differ: APQ counts every error; APQ_ref reproduces the reference "
            "evaluator, which omits some errors and averages absent classes as 0"
        )


def _describe_undefined_classes(method: MethodScores) -> Iterator[str]:
    """Name the classes that each mean excludes. APQ_ref excludes none."""
    metric_scores = [method.scores[name] for name in method.scores if name in ("apq", "apc", "pq")]
    class_names_by_keys: dict[str, list[str]] = {}
    for class_index, class_name in enumerate(method.dataset.classes.names):
        # One key per metric suffices: an undefined headline implies the others.
        if keys := [*_find_undefined_keys(arrays, class_index)[:1] for arrays in metric_scores]:
            class_names_by_keys.setdefault(", ".join(keys), []).append(class_name)
    for key_list, class_names in class_names_by_keys.items():
        class_list = format_truncated_list(class_names, 20)
        yield f"nothing to score for {class_list}: excluded from the mean {key_list}"


def _find_undefined_keys(scores: ScoreArrays, class_index: int) -> list[str]:
    absent_keys = {key for key, has_key in scores.class_masks.items() if not has_key[class_index]}
    return [
        key
        for key, values in scores.by_class.items()
        if key not in absent_keys and np.isnan(values[0, class_index])
    ]
