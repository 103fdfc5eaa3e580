"""Masks and maps as arrays, for ``Evaluator("sod")``."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from ....utils.config import ConfigEntry
from ....utils.datasets import RequiredInputs, Sample
from ....utils.interfaces import ArrayReader, SampleArrays, SampleId
from ....utils.validation import check_range, convert_array
from ..structures import Image, Mask, PredictedMap, check_mask_size, resize_to_mask
from .directories import get_frame_sort_key, get_group
from .readers import DEFAULT_MASK_THRESHOLD, DatasetOptions, MaskThreshold, build_dataset_info


class _ArrayOptions(Struct):
    format: Literal["image", "video"] = "image"
    mask_threshold: MaskThreshold | None = None


class SodArrayReader(ArrayReader[list[Mask], list[PredictedMap]]):
    max_batch_samples = 10

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        options = config.parse_options(_ArrayOptions)
        threshold = options.mask_threshold
        self._has_default_threshold = threshold is None
        self._threshold = DEFAULT_MASK_THRESHOLD if threshold is None else threshold
        self._is_video = options.format == "video"
        self.dataset = build_dataset_info(
            DatasetOptions(format=options.format), self._threshold, self._is_video, required_inputs
        )

    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        ground_truth = np.asarray(ground_truth)
        mask = _convert_image(ground_truth, "the mask")
        check_mask_size(mask)
        if self._has_default_threshold:
            if ground_truth.dtype.kind in "iu" and mask.max() == 1:
                mask *= 255  # A mask of 0 and 1 would be empty under the default threshold.
            elif 0 < mask.max() <= self._threshold:
                raise ValueError(
                    f"the mask's maximum is {mask.max()} of 255, expected a value above "
                    f"{self._threshold}; set mask_threshold"
                )
        return {"mask": mask, "map": _convert_image(prediction, "the map")}

    def build_inputs(
        self, samples: Sequence[SampleArrays]
    ) -> tuple[list[Mask], list[PredictedMap]]:
        masks = [Mask(sample["mask"], self._threshold) for sample in samples]
        pairs = zip(samples, masks, strict=True)
        maps = [resize_to_mask(sample["map"], mask, self._is_video) for sample, mask in pairs]
        return masks, maps

    def create_sample(self, sample_id: SampleId) -> Sample:
        group = get_group(str(sample_id)) if self._is_video else ""
        return Sample(str(sample_id), group=group, resampling_unit=group)

    def get_sort_key(self, sample_id: SampleId) -> Any:
        group = self.create_sample(sample_id).group
        frame_key = get_frame_sort_key(str(sample_id)) if group else ()
        return group, frame_key, super().get_sort_key(sample_id)


def _convert_image(values: Any, name: str) -> Image:
    """Remove batch and channel axes of length 1, and round to uint8 as saving an image does."""
    image = np.asarray(values)
    while image.ndim > 2 and 1 in (image.shape[0], image.shape[-1]):
        image = image[0] if image.shape[0] == 1 else image[..., 0]
    image = convert_array(image, name, ("height", "width"), allow_empty=False)
    if image.dtype.kind in "bf":
        check_range(image, name, 0, 1, "floats are probabilities, so apply the sigmoid first")
        image = np.rint(image * np.float64(255))
    elif image.dtype != np.uint8:
        check_range(image, name, 0, 255)
    return np.array(image, np.uint8, order="C")
