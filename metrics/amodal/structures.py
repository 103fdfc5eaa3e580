"""The ground truth and prediction of a frame, and their validation for both files and arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, IntArray
from ...utils.errors import InputError
from ..core.contingency import SegmentRuns
from ..core.masks import Masks, encode_label_runs
from ..parsers.label_sets import LABEL_DIVISOR, LabelSet, extract_class_ids
from ..parsers.rle_records import decode_rle_records

MASK_KEYS = AMODAL_MASK, OCCLUSION_MASK = "amodal_mask", "occlusion_mask"
MAX_INSTANCES = 5000
"""Per frame, since the contingency table and the cost matrix grow quadratically."""
UNLABELED = -1
"""The only segment value of a missing prediction."""
_ABSENT_VALUES: tuple[object, ...] = (None, [], {}, "")


@dataclass(frozen=True)
class Frame:
    """The ground truth or the prediction of one image.

    Attributes:
        size: Height and width.
        segment_values: Each segment's pixel value, ascending, so that instances come last.
            A stuff class is one segment, whose value is its class id.
        runs: The label image in column-major order, as indices into ``segment_values``.
        amodal_masks: Each instance's full shape.
        occlusion_masks: Each instance's occluded part.
        is_occluded: Shape (instance_count,).
    """

    size: tuple[int, int]
    segment_values: IntArray
    runs: SegmentRuns
    amodal_masks: Masks
    occlusion_masks: Masks
    is_occluded: BoolArray

    @classmethod
    def create_empty(cls, size: tuple[int, int]) -> Frame:
        runs = SegmentRuns(np.array([0]), np.array([0]), 1)
        no_masks = Masks.create_empty()
        return cls(size, np.array([UNLABELED]), runs, no_masks, no_masks, np.zeros(0, bool))

    @property
    def instances(self) -> slice:
        """The segments that are instances."""
        return slice(len(self.segment_values) - len(self.is_occluded), None)

    def decode_segment_indices(self) -> IntArray:
        """Return each pixel's index into ``segment_values``, shape (height, width)."""
        lengths = np.diff(self.runs.starts, append=self.size[0] * self.size[1])
        return np.repeat(self.runs.segment_indices, lengths).reshape(self.size, order="F")

    def transpose(self) -> Frame:
        runs = encode_label_runs(self.decode_segment_indices().T)
        return replace(
            self,
            size=self.size[::-1],
            runs=SegmentRuns(*runs, self.runs.segment_count),
            amodal_masks=_transpose_masks(self.amodal_masks),
            occlusion_masks=_transpose_masks(self.occlusion_masks),
        )


class GroundTruth(NamedTuple):
    frames: Sequence[Frame]
    labels: LabelSet


type Prediction = Sequence[Frame]
type Entries = dict[str, Any]  # by instance value, as in the JSON file


def check_size(size: Sequence[int], gt_size: Sequence[int], source: object) -> None:
    """Raise InputError if a prediction's height and width differ from the ground truth's."""
    actual, expected = (f"{width}x{height}" for height, width in (size, gt_size))
    if actual != expected:
        raise InputError(source, "", f"image size is {actual}, but the ground truth is {expected}")


def build_frame(
    image: AnyArray, entries: Entries, labels: LabelSet, source: object, *, is_ground_truth: bool
) -> Frame:
    """Validate a label image with its instance entries. Errors name ``source``."""
    size = image.shape[0], image.shape[1]
    run_starts, run_values = encode_label_runs(image)
    pixel_values = np.flatnonzero(np.bincount(run_values))
    is_stuff = labels.is_stuff(labels.find_class_indices(pixel_values))
    merged_values = np.where(is_stuff, extract_class_ids(pixel_values), pixel_values)
    segment_values, segment_indices = np.unique(merged_values, return_inverse=True)
    segment_index_by_value = np.zeros(pixel_values[-1] + 1, np.int64)
    segment_index_by_value[pixel_values] = segment_indices
    runs = SegmentRuns(run_starts, segment_index_by_value[run_values], len(segment_values))

    instance_values = segment_values[segment_values >= LABEL_DIVISOR].tolist()
    if len(instance_values) > MAX_INSTANCES:
        message = f"has {len(instance_values):,} instances, over the limit of {MAX_INSTANCES:,}"
        raise InputError(source, "", message)
    instances = [
        _parse_entry(entries.get(str(value)), f"instance {value}", source, is_ground_truth)
        for value in instance_values
    ]
    amodal = _decode_masks(instances, AMODAL_MASK, size, source)
    occlusion = _decode_masks(instances, OCCLUSION_MASK, size, source)

    # An entry without an occlusion mask is completed from the instance's visible pixels.
    is_incomplete = np.array([OCCLUSION_MASK not in entry.records for entry in instances], bool)
    if is_incomplete.any():
        _, visible = Masks.from_label_runs(run_starts, run_values, size)
        visible = visible.take(np.searchsorted(pixel_values, instance_values))
        is_unoccluded = np.array([entry.occluded is False for entry in instances], bool)
        amodal = _replace_masks(amodal, is_unoccluded, visible.take(is_unoccluded))
        if (is_derived := is_incomplete & ~is_unoccluded).any():
            derived = amodal.take(is_derived).subtract_masks(visible.take(is_derived))
            occlusion = _replace_masks(occlusion, is_derived, derived)
    is_flagged = np.array([entry.occluded is True for entry in instances], bool)
    return Frame(size, segment_values, runs, amodal, occlusion, is_flagged | (occlusion.areas > 0))


class _Instance(NamedTuple):
    location: str
    occluded: bool | None
    records: dict[str, Any]  # The RLE of each mask field. Empty if occluded is false.


def _parse_entry(entry: Any, location: str, source: object, is_ground_truth: bool) -> _Instance:
    if entry is None:
        raise InputError(source, location, "is in the image, but has no entry")
    if not isinstance(entry, dict):
        raise InputError(source, location, f"entry is {entry!r:.40}, expected an object")
    occluded = entry.get("occluded") if is_ground_truth else None
    if occluded not in (None, False, True):
        raise InputError(source, location, f"occluded is {occluded!r:.40}, expected true or false")
    if occluded is not None and not occluded:
        return _Instance(location, False, {})
    records = {key: entry[key] for key in MASK_KEYS if entry.get(key) not in _ABSENT_VALUES}
    if AMODAL_MASK not in records:
        raise InputError(source, location, f"has no {AMODAL_MASK}")
    return _Instance(location, True if occluded else None, records)


def _decode_masks(
    instances: Sequence[_Instance], field: str, size: tuple[int, int], source: object
) -> Masks:
    """Decode ``field`` of each entry. An entry without it gets an empty mask."""
    has_field = np.array([field in entry.records for entry in instances], bool)
    entries = [entry for entry in instances if field in entry.records]

    def create_error(index: int, message: str) -> InputError:
        return InputError(source, f"{entries[index].location}, {field}", message)

    masks = decode_rle_records([entry.records[field] for entry in entries], size, create_error)
    return _replace_masks(Masks.create_empty([size] * len(instances)), has_field, masks)


def _replace_masks(masks: Masks, is_replaced: BoolArray, replacements: Masks) -> Masks:
    if not is_replaced.any():
        return masks
    if is_replaced.all():
        return replacements
    indices = np.arange(len(masks))
    indices[is_replaced] = len(masks) + np.arange(len(replacements))
    return Masks.concatenate([masks, replacements]).take(indices)


def _transpose_masks(masks: Masks) -> Masks:
    # One mask at a time, since the pixels of all masks may not fit in memory.
    parts = [Masks.from_pixels([masks.to_pixels(index).T]) for index in range(len(masks))]
    return Masks.concatenate(parts)
