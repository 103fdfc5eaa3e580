"""The rules that TAO, TAO-OW and BURST share. Their annotation is federated: each video verifies
the presence or absence of only a few categories."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from ....utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ....utils.datasets import Sample
from ...core.arrays import factorize_labels, find_indices, mark_members, split_by_group
from ...core.average_precision import argsort_by_confidence, rank_within_groups
from ...core.ragged import compute_offsets
from .. import structures
from ..metrics.conventions import TRACK_CONFIDENCES
from ..structures import MAX_FRAME_COUNT, Detections, GroundTruth, Prediction, ScoredTracks
from .base import NO_DETECTIONS, Options, create_classes
from .single_json import Category, Int32, SingleJsonReader, index_unique_keys

_UNKNOWN_CATEGORY = "predictions of a category that the ground truth does not list: {count}"


class FederatedOptions(Options, kw_only=True):
    similarity: str | None = None
    max_detections: Annotated[int, Meta(ge=0, le=10**9)] = 300


class CategoryLists(Struct, gc=False):
    """A video's categories that are verified as absent, and those that are partly annotated."""

    neg_category_ids: list[Int32]
    not_exhaustive_category_ids: list[Int32]


@dataclass(frozen=True, kw_only=True)
class FederatedGroundTruth(GroundTruth):
    annotated_image_keys: IntArray  # the images with an annotation of any class
    negative_keys: IntArray  # sequence-class keys of ``neg_category_ids``
    non_exhaustive_keys: IntArray


@cache
def load_tao_classes() -> Any:
    """Return the category ids that are ``known`` or a ``distractor``, and BURST's ``merged``."""
    return json.loads(Path(__file__).with_name("tao-classes.json").read_bytes())


def mark_subset(category_ids: IntArray, subset: str) -> BoolArray:
    tao_classes = load_tao_classes()
    if subset in ("known", "distractor"):
        return np.isin(category_ids, tao_classes[subset])
    excluded_ids = tao_classes["known"] + tao_classes["distractor"] if subset == "unknown" else []
    return ~np.isin(category_ids, excluded_ids)


class FederatedReader(SingleJsonReader[FederatedGroundTruth]):
    """A subclass parses detections with their category ids, and this class applies the rules.

    Attributes:
        is_open_world: Whether there is a single class, and the category lists are unused.
        is_exemplar_guided: Whether predictions are dropped only in frames without annotations.
    """

    is_open_world = False
    is_exemplar_guided = False
    merged_ids: Mapping[float, float]  # the category id that replaces each of these
    similarity: structures.Similarity

    def set_classes(
        self, categories: Sequence[Category], track_categories: IntArray, options: FederatedOptions
    ) -> None:
        """Score the categories that have a ground-truth track, after applying ``merged_ids``."""
        self.options["max_detections"] = options.max_detections
        if self.is_open_world:
            self.classes = create_classes(self.select_classes(["object"], options.classes))
            self.class_ids, self.has_sparse_classes = [0], False
            self.headline_keys = ("OWTA", "DetRe")
            return
        ids = index_unique_keys([each.id for each in categories], self.file, "categories", "id")
        self.known_ids = [*ids, *self.merged_ids]
        unique_ids = set(track_categories.tolist())
        present_ids = {self.merged_ids.get(category_id, category_id) for category_id in unique_ids}
        scored_categories = [category for category in categories if category.id in present_ids]
        names = self.select_categories(scored_categories, options.classes)
        self.classes = create_classes(names)

    def build_ground_truth(
        self, annotations: Detections, samples: Sequence[Sample], videos: Sequence[CategoryLists]
    ) -> FederatedGroundTruth:
        annotations, tracks = self._convert_category_ids(annotations), None
        if TRACK_CONFIDENCES in self.required_inputs:
            tracks = _build_tracks(annotations, lambda _, class_indices: class_indices >= 0)
        non_exhaustive_ids = [video.not_exhaustive_category_ids for video in videos]
        return FederatedGroundTruth(
            samples=samples,
            detections=annotations.filter_rows(annotations.class_indices >= 0),
            frame_counts=self.get_frame_counts(samples),
            similarity=self.similarity,
            dense_class_count=self.dense_class_count,
            tracks=tracks,
            annotated_image_keys=factorize_labels(annotations.image_keys)[1],
            negative_keys=self._encode_lists([video.neg_category_ids for video in videos]),
            non_exhaustive_keys=self._encode_lists(non_exhaustive_ids),
        )

    def build_prediction(
        self, detections: Detections, confidences: FloatArray, ground_truth: FederatedGroundTruth
    ) -> Prediction:
        is_covered = detections.count_by_sample(len(ground_truth.samples)) > 0
        notices: dict[str, AnyArray] = {NO_DETECTIONS: ~is_covered}
        if not self.is_open_world:
            is_unknown = find_indices(self.known_ids, detections.class_indices) < 0
            sample_indices = detections.sample_indices[is_unknown]
            notices[_UNKNOWN_CATEGORY] = np.bincount(sample_indices, minlength=len(is_covered))
        if max_count := self.options["max_detections"]:
            order = _limit_detections(detections, confidences, max_count)
            detections, confidences = detections.take_rows(order), confidences[order]
        detections = self._convert_category_ids(detections)
        tracks = self._build_predicted_tracks(detections, confidences, ground_truth)

        # An excused row cannot be matched in a frame without annotations of its class, so drop it
        # now. With a thousand classes, that is nearly every row.
        detections = detections.filter_rows(detections.class_indices >= 0)
        is_kept = mark_members(detections.image_keys, ground_truth.annotated_image_keys)
        is_excused = np.zeros(len(detections), bool)
        if not (self.is_open_world or self.is_exemplar_guided):
            targets = ground_truth.detections
            keys = self._encode_keys(detections.sample_indices, detections.class_indices)
            gt_keys = self._encode_keys(targets.sample_indices, targets.class_indices)
            gt_frame_keys = gt_keys * MAX_FRAME_COUNT + targets.frames
            is_excused = mark_members(keys, ground_truth.non_exhaustive_keys)
            is_kept &= mark_members(keys, ground_truth.negative_keys) & ~is_excused
            is_kept |= mark_members(keys * MAX_FRAME_COUNT + detections.frames, gt_frame_keys)
        kept, excused = detections.filter_rows(is_kept), is_excused[is_kept]
        return Prediction(kept, excused, tracks=tracks, is_covered=is_covered, notices=notices)

    def _build_predicted_tracks(
        self, detections: Detections, confidences: FloatArray, ground_truth: FederatedGroundTruth
    ) -> ScoredTracks | None:
        if (gt_tracks := ground_truth.tracks) is None:
            return None
        positive_keys = self._encode_keys(gt_tracks.sample_indices, gt_tracks.class_indices)
        verified_keys = np.append(positive_keys, ground_truth.negative_keys)

        def mark_verified(sample_indices: IntArray, class_indices: IntArray) -> BoolArray:
            is_verified = mark_members(
                self._encode_keys(sample_indices, class_indices), verified_keys
            )
            return np.asarray((class_indices >= 0) & (is_verified | self.is_open_world))

        tracks = _build_tracks(detections, mark_verified, confidences)
        keys = self._encode_keys(tracks.sample_indices, tracks.class_indices)
        return replace(tracks, is_ignored=mark_members(keys, ground_truth.non_exhaustive_keys))

    def _convert_category_ids(self, detections: Detections) -> Detections:
        """Replace category ids by class indices, or by -1."""
        if self.is_open_world:
            return detections.with_class(0)
        index_by_id = {class_id: index for index, class_id in enumerate(self.class_ids)}
        index_by_id |= {old: index_by_id.get(new, -1) for old, new in self.merged_ids.items()}
        entry_indices = find_indices(list(index_by_id), detections.class_indices)
        class_indices = np.array([*index_by_id.values(), -1])[entry_indices]
        return replace(detections, class_indices=class_indices)

    def _encode_keys(self, sample_indices: IntArray, class_indices: IntArray) -> IntArray:
        return sample_indices * len(self.class_ids) + class_indices

    def _encode_lists(self, id_lists: Sequence[Sequence[float]]) -> IntArray:
        """Published scores depend on ``merged_ids`` not being applied to these lists."""
        id_lists = [] if self.is_open_world else id_lists
        sample_indices = np.repeat(np.arange(len(id_lists)), np.array([*map(len, id_lists)], int))
        class_indices = find_indices(self.class_ids, np.array([*ids for ids in id_lists], int))
        return self._encode_keys(sample_indices, class_indices)[class_indices >= 0]


def group_within_samples(sample_indices: IntArray, labels: AnyArray) -> tuple[IntArray, IntArray]:
    """Group the rows by sample and label. Return each row's group and each group's first row."""
    label_indices, unique_labels = factorize_labels(labels)
    groups, unique_keys = factorize_labels(sample_indices * len(unique_labels) + label_indices)
    first_rows = np.full(len(unique_keys), len(groups))
    np.minimum.at(first_rows, groups, np.arange(len(groups)))
    return groups, first_rows


def _limit_detections(detections: Detections, confidences: FloatArray, max_count: int) -> IntArray:
    """Return the rows grouped by image, in order of first appearance. An image with more than
    ``max_count`` rows keeps the most confident ones, in descending order."""
    images, first_rows = group_within_samples(detections.sample_indices, detections.frames)
    is_over_limit = np.bincount(images) > max_count
    sort_keys = np.where(is_over_limit[images], confidences, 0)
    order = argsort_by_confidence(first_rows[images], sort_keys)
    return order[rank_within_groups(images[order]) < max_count] if is_over_limit.any() else order


def _build_tracks(
    detections: Detections,
    mark_selected: Callable[[IntArray, IntArray], BoolArray],
    confidences: FloatArray | None = None,
) -> ScoredTracks:
    """Give each track the class of its first row, and its mean area and confidence.
    ``mark_selected`` selects tracks by their sample and class indices."""
    tracks, first_rows = group_within_samples(detections.sample_indices, detections.track_ids)
    samples, classes = detections.sample_indices[first_rows], detections.class_indices[first_rows]
    order = np.flatnonzero(mark_selected(samples, classes))
    order = order[np.lexsort([first_rows[order], samples[order]])]
    new_indices = np.full(len(first_rows), -1)
    new_indices[order] = np.arange(len(order))
    samples, classes = samples[order], classes[order]
    rows = np.flatnonzero(new_indices[tracks] >= 0)
    tracks = new_indices[tracks[rows]]
    selected = replace(detections.take_rows(rows), track_ids=tracks, class_indices=classes[tracks])
    means = np.zeros(len(order))
    if confidences is not None:
        means = _compute_track_means(selected, confidences[rows])
    areas = structures.compute_track_volumes(selected, len(order)) / np.bincount(tracks)
    return ScoredTracks(selected, samples, classes, areas, means, np.zeros(len(order), bool))


@np.errstate(over="ignore", invalid="ignore")
def _compute_track_means(detections: Detections, values: FloatArray) -> FloatArray:
    """Return each track's mean in frame order, bit-identical to ``numpy.mean``, since rounding
    ranks tracks of nominally equal confidence. Matrix rows are summed in the same order."""
    values = values[np.argsort((detections.track_ids << 32) + detections.frames)]
    lengths = np.bincount(detections.track_ids)
    offsets, means = compute_offsets(lengths), np.zeros(len(lengths))
    for length, tracks in split_by_group(lengths):
        means[tracks] = values[offsets[tracks, None] + np.arange(length)].mean(axis=1)
    return means
