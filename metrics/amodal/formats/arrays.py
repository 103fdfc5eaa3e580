"""Label images and instance masks as arrays, for ``Evaluator("amodal")``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....utils.config import ConfigEntry
from ....utils.datasets import RequiredInputs
from ....utils.interfaces import ArrayReader, SampleArrays
from ....utils.validation import check_binary, check_range, check_shape, convert_array
from ...core.contingency import SegmentRuns
from ...core.masks import Masks
from ...parsers.label_sets import MAX_PIXEL_VALUE, resolve_label_set
from ..structures import MASK_KEYS, Frame, GroundTruth, Prediction, build_frame, check_size
from . import DatasetOptions, build_dataset_info

_MASK_FIELDS = ("runs", "offsets", "sizes")


class AmodalArrayReader(ArrayReader[GroundTruth, Prediction]):
    """Reads pairs of a label image and a dict of instance entries, as in the two files."""

    max_batch_samples = 12

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        self._labels = resolve_label_set(config, config.parse_options(DatasetOptions).labels)
        self.dataset = build_dataset_info(self._labels, has_image_samples=True)

    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        gt_frame = self._convert_frame(ground_truth, "truth")
        pred_frame = self._convert_frame(prediction, "prediction")
        check_size(pred_frame.size, gt_frame.size, "prediction")
        return _pack_frame(gt_frame, "gt") | _pack_frame(pred_frame, "pred")

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        gt_frames = [_unpack_frame(sample, "gt") for sample in samples]
        pred_frames = [_unpack_frame(sample, "pred") for sample in samples]
        return GroundTruth(gt_frames, self._labels), pred_frames

    def _convert_frame(self, pair: Any, name: str) -> Frame:
        if not (isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise ValueError(f"{name} must be a pair of a label image and a dict of instances")
        image = convert_array(pair[0], f"{name}[0]", ("height", "width"), "iu", allow_empty=False)
        check_range(image, f"{name}[0]", 0, MAX_PIXEL_VALUE)
        if not np.can_cast(image.dtype, np.int64):
            image = image.astype(np.int64)
        entries = {}
        for key, entry in pair[1].items():
            value = np.asarray(key).tolist()  # The key may be a scalar tensor.
            entries[str(value)] = _convert_entry(entry, f"{name}[1][{value}]")
        return build_frame(image, entries, self._labels, name, is_ground_truth=name == "truth")


def _convert_entry(value: Any, name: str) -> dict[str, Any]:
    """Return the entry as a JSON file holds it. A bare mask or RLE is the amodal mask."""
    is_entry = isinstance(value, Mapping) and "counts" not in value
    entry = dict(value) if is_entry else {"amodal_mask": value}
    for field in entry.keys() & MASK_KEYS:
        mask = np.asarray(entry[field])
        # RLEs and absent masks pass through, and build_frame validates them.
        if mask.ndim == 2 or (mask.ndim and mask.size):
            check_shape(mask, f"{name}[{field!r}]", ("height", "width"))
            check_binary(mask, f"{name}[{field!r}]")
            entry[field] = {"size": mask.shape, "counts": Masks.from_pixels([mask]).to_rle(0)}
    return entry | {"occluded": np.asarray(entry.get("occluded")).tolist()}


def _pack_frame(frame: Frame, prefix: str) -> SampleArrays:
    arrays = {
        "size": np.array(frame.size),
        "segment_values": frame.segment_values,
        "run_starts": frame.runs.starts,
        "run_segment_indices": frame.runs.segment_indices,
        "is_occluded": frame.is_occluded,
    }
    for field in _MASK_FIELDS:
        arrays[f"amodal_{field}"] = getattr(frame.amodal_masks, field)
        arrays[f"occlusion_{field}"] = getattr(frame.occlusion_masks, field)
    return {f"{prefix}_{name}": array for name, array in arrays.items()}


def _unpack_frame(sample: SampleArrays, prefix: str) -> Frame:
    arrays = {name.removeprefix(f"{prefix}_"): array for name, array in sample.items()}
    segment_values = arrays["segment_values"]
    return Frame(
        tuple(arrays["size"].tolist()),
        segment_values,
        SegmentRuns(arrays["run_starts"], arrays["run_segment_indices"], len(segment_values)),
        Masks(*(arrays[f"amodal_{field}"] for field in _MASK_FIELDS)),
        Masks(*(arrays[f"occlusion_{field}"] for field in _MASK_FIELDS)),
        arrays["is_occluded"],
    )
