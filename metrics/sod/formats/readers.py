"""The formats ``image`` and ``video``: directories of masks and of predicted maps."""

from collections.abc import Sequence
from copy import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Annotated, ClassVar
lazy from concurrent.futures import Executor

import cv2
import numpy as np
from msgspec import Meta, Struct

from ....utils.config import ConfigEntry
from ....utils.datasets import DatasetInfo, MissingPolicy, PredictionFiles, RequiredInputs, Sample
from ....utils.errors import InputError, find_closest_name, format_count, format_truncated_list
from ....utils.interfaces import DatasetReader
from ....utils.io.files import InputFile
from ....utils.io.images import read_gray_image
from ....utils.results import ALL
from ..batch import BELOW_THRESHOLD_NOTICE
from ..diagnostics import PredictionOptions
from ..metrics.ratios import RATIOS
from ..structures import Image, Mask, PredictedMap, check_mask_size, resize_to_mask
from .directories import ImageDirectory, get_frame_sort_key, get_group

DEFAULT_MASK_THRESHOLD = 128
type MaskThreshold = Annotated[int, Meta(ge=0, le=254)]


class DatasetOptions(Struct):
    mask: object = None
    path: str | None = None
    format: str = "image"
    index_file: str | None = None
    mask_threshold: MaskThreshold | None = None
    skip_empty_masks: bool = False
    valid_frame_start: int = 0
    valid_frame_end: int = 0


class ImageReader(DatasetReader[list[Mask], list[PredictedMap]]):
    """A directory with one mask per image."""

    default_metrics = ("sm", "wfm", "mae", "fmeasure", "em", "precision", "recall", "msiou")
    options_type = DatasetOptions
    prediction_options_type = PredictionOptions
    holds_gil = True
    max_batch_bytes = 24_000  # File size grows with the pixel count, so this bounds memory.
    is_video: ClassVar[bool] = False

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        self._config = config
        options = config.without_keys(_list_ignored_keys(config)).parse_options(DatasetOptions)
        masks = ImageDirectory(_get_mask_config(config, options), self.is_video)
        paths = masks.list_paths()
        if options.index_file:
            index_path = config.resolve_path(options.index_file, "index_file")
            paths = masks.filter_by_index(paths, index_path)
        samples, groups = _list_samples(paths, options), set(map(get_group, paths))
        if not samples:
            raise config.create_error("valid_frame_start and valid_frame_end exclude all frames")
        if ALL in groups:
            raise InputError(masks.path, "", f"the group name {ALL!r} is reserved; rename it")

        self._threshold, notices = _resolve_threshold(samples, options.mask_threshold, masks.path)
        if options.skip_empty_masks:
            samples = _skip_empty_masks(samples, self._threshold, notices)
            if not samples:
                raise config.create_error("all masks are empty", "skip_empty_masks")
        if empty_groups := groups - {sample.group for sample in samples}:
            notices.append(_describe_skipped_groups(empty_groups, "masks to score"))
        dataset = build_dataset_info(options, self._threshold, self.is_video, required_inputs)
        self.dataset = replace(dataset, samples=samples, notices=notices)

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        directory = ImageDirectory(method, self.is_video)
        paths, samples = directory.list_paths(), self.dataset.samples
        paired_groups = {sample.group for sample in samples if sample.name in paths}
        if not paired_groups:
            key, path = next(iter(paths.items()))
            message = (
                f"no prediction matches a mask: {path} has the key {key!r}, and "
                f"{samples[0].files[0]} has {samples[0].name!r}; check prefix and suffix"
            )
            raise InputError(directory.path, "", message)
        notices = []
        unpaired_groups = {sample.group for sample in samples} - paired_groups
        if missing == "skip" and unpaired_groups:
            notices.append(_describe_skipped_groups(unpaired_groups, "predictions"))
        files = {name: (InputFile(path),) for name, path in paths.items()}
        return PredictionFiles.from_names(directory.path, samples, files, notices=notices)

    def read_ground_truth(self, samples: Sequence[Sample]) -> list[Mask]:
        return [Mask(_read_mask(sample), self._threshold) for sample in samples]

    def read_prediction(
        self, files: PredictionFiles, ground_truth: list[Mask], executor: Executor
    ) -> list[PredictedMap]:
        maps = []
        for inputs, mask in zip(files.sample_files, ground_truth, strict=True):
            levels = _read_map(inputs[0], files.options) if inputs else np.zeros_like(mask.pixels)
            maps.append(resize_to_mask(levels, mask, self.is_video))
        return maps

    def find_source_images(self) -> dict[str, str]:
        """Return the paths under the config key ``image``, by sample name."""
        if not self._config.fields.get("image"):
            return {}
        config = self._config.get_child("image")
        if isinstance(config.content, str):
            config = replace(config, content={"path": config.content})
        try:
            return ImageDirectory(config, self.is_video).list_paths()
        except InputError:  # Shared configs often name images that were not downloaded.
            return {}


class VideoReader(ImageReader):
    """One directory of masks per video or co-saliency group."""

    is_video = True


def build_dataset_info(
    options: DatasetOptions, threshold: int, is_video: bool, required_inputs: RequiredInputs
) -> DatasetInfo:
    """Describe a dataset, without its samples. Raise InputError if a metric lacks its library."""
    if "hce" in required_inputs.metric_names and not find_spec("skimage"):
        raise InputError("--metric-names", "hce", "requires scikit-image: pip install scikit-image")
    resolved_options = {
        "format": options.format,
        "mask_threshold": threshold,
        "skip_empty_masks": options.skip_empty_masks,
    }
    if is_video and not options.index_file:
        resolved_options["valid_frame_start"] = max(options.valid_frame_start, 0)
        resolved_options["valid_frame_end"] = min(options.valid_frame_end, 0)
    # The default metrics include precision and recall only for their curves.
    curve_only_keys = () if required_inputs.is_explicit else ("maxprecision", "maxrecall")
    return DatasetInfo(
        options=resolved_options,
        has_image_samples=not is_video,
        headline_overrides=dict.fromkeys(curve_only_keys, False),
        metric_order=_sort_metrics(required_inputs.metric_names),
    )


def _sort_metrics(names: Sequence[str]) -> list[str]:
    """Move all ratio curves to the index of the first one, as PySODEvalToolkit does."""
    first_index = next((index for index, name in enumerate(names) if name in RATIOS), 0)
    return sorted(names, key=lambda name: first_index if name in RATIOS else names.index(name))


def _list_ignored_keys(config: ConfigEntry) -> list[str]:
    """List the keys with which PySODEvalToolkit's configs locate images, depth maps and edges."""
    keys = [
        key
        for key, value in config.fields.items()
        if isinstance(value, dict) and "path" in value
        if key not in DatasetOptions.__struct_fields__
    ]
    if not config.fields.keys() & {"mask", "path"}:
        # Keep a misspelled `mask`, so that it is reported as an unknown key.
        keys = [key for key in keys if not find_closest_name(key, ["mask"])]
    return ["root", "image", *keys]


def _get_mask_config(config: ConfigEntry, options: DatasetOptions) -> ConfigEntry:
    if (options.mask is None) == (options.path is None):
        raise config.create_error("expected exactly one of `mask` and `path`")
    if options.mask is None:
        return config.without_keys(config.fields.keys() - {"path"})
    return config.get_child("mask")


def _list_samples(paths: dict[str, str], options: DatasetOptions) -> list[Sample]:
    valid_frames = slice(max(options.valid_frame_start, 0), min(options.valid_frame_end, 0) or None)
    samples = []
    for group, group_names in groupby(paths, get_group):
        names = sorted(group_names, key=get_frame_sort_key if group else None)
        for name in names[valid_frames] if group and not options.index_file else names:
            samples.append(Sample(name, (InputFile(paths[name]),), group, resampling_unit=group))
    return samples


def _resolve_threshold(
    samples: Sequence[Sample], configured_threshold: int | None, directory: Path
) -> tuple[int, list[str]]:
    """Return the mask threshold and its notices. Reads masks until one has foreground."""
    threshold = DEFAULT_MASK_THRESHOLD if configured_threshold is None else configured_threshold
    max_value = 0
    for sample in samples:
        max_value = max(max_value, int(_read_mask(sample).max()))
        if max_value > threshold:
            return threshold, []
    if configured_threshold is not None:
        message = f"mask_threshold is {threshold}, but the maximum mask value is {max_value}"
        raise InputError(directory, "", message)
    if max_value == 0:
        return threshold, ["all masks are empty"]
    return 0, [f"the masks contain labels up to {max_value}, so every value above 0 is foreground"]


def _skip_empty_masks(
    samples: Sequence[Sample], threshold: int, notices: list[str]
) -> list[Sample]:
    """Return the samples that have foreground, and add ``notices`` about the others."""
    nonempty_samples, below_threshold_names = [], []
    for sample in samples:
        max_value = _read_mask(sample).max()
        if max_value > threshold:
            nonempty_samples.append(sample)
        elif max_value > 0:
            below_threshold_names.append(sample.name)
    if skipped_count := len(samples) - len(nonempty_samples):
        notices.append(f"skipped {format_count(skipped_count, 'empty mask')}")
    if below_threshold_names:
        names = format_truncated_list(below_threshold_names)
        notices.append(BELOW_THRESHOLD_NOTICE.format(threshold=threshold, samples=names))
    return nonempty_samples


def _describe_skipped_groups(groups: set[str], missing_input: str) -> str:
    names = format_truncated_list(sorted(groups))
    return f"skipped {format_count(len(groups), 'group')} without {missing_input}: {names}"


def _read_mask(sample: Sample) -> Image:
    gray = read_gray_image(sample.files[0])
    check_mask_size(gray, sample.files[0])
    return gray


def _read_map(file: InputFile, options: PredictionOptions) -> Image:
    levels = read_gray_image(file)
    levels = cv2.transpose(levels) if options.pred_transpose else levels
    return cv2.bitwise_not(levels) if options.pred_invert else levels
