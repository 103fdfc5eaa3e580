"""The format ``ampano``: a 16-bit ``<stem>_ampano.png`` with ``<stem>_ampano.json`` beside it."""

import json
import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import product
from typing import Any
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Struct

from ....utils.array_types import AnyArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Files, MissingPolicy, PredictionFiles, RequiredInputs, Sample
from ....utils.errors import InputError, format_count
from ....utils.interfaces import DatasetReader
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile, decode_text
from ....utils.io.images import GRAY_16, read_label_image
from ....utils.io.json_reader import decode_json
from ...parsers import label_sets
from ...parsers.label_sets import LABEL_DIVISOR, MAX_PIXEL_VALUE, LabelSet, extract_class_ids
from ..diagnostics import PredictionOptions
from ..structures import Entries, Frame, GroundTruth, Prediction, build_frame, check_size
from . import DatasetOptions, build_dataset_info

_PNG_SUFFIX, _JSON_SUFFIX = "_ampano.png", "_ampano.json"


class AmpanoOptions(DatasetOptions, kw_only=True):
    path: str


class _MethodOptions(Struct):
    path: str


class AmpanoReader(DatasetReader[GroundTruth, Prediction]):
    """Reads a directory or zip of frames. A sample's name is its relative path without suffix."""

    default_metrics = ("apq", "apq_ref", "apc", "pq")
    options_type = AmpanoOptions
    prediction_options_type = PredictionOptions
    holds_gil = True
    min_samples_for_processes = 200  # Each process imports SciPy, which threads do once.
    max_batch_samples = 12

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        options = config.parse_options(AmpanoOptions)
        self._labels = label_sets.resolve_label_set(config, options.labels)
        tree = FileTree.from_path(config.resolve_path(options.path))
        png_files, json_files = _list_files(tree)
        if not png_files:
            raise InputError(tree, "", f"contains no *{_PNG_SUFFIX} file at any depth")
        names = sorted(png_files, key=lambda name: name + _PNG_SUFFIX)
        self._gt_prefixes = _list_prefixes(names, tree.is_zipped)

        # A directory holds the frames of one drive, which are not independent.
        has_drives = 1 < len(set(map(posixpath.dirname, names))) < len(names)
        samples = []
        for name in names:
            files = _pair_files(png_files[name], json_files.get(name))
            unit = (posixpath.dirname(name) or ".") if has_drives else name
            samples.append(Sample(name, files, resampling_unit=unit))
        self.dataset = build_dataset_info(
            self._labels, samples=samples, has_image_samples=not has_drives
        )

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        tree = FileTree.from_path(method.resolve_path(method.parse_options(_MethodOptions).path))
        png_files, json_files = _list_files(tree)
        gt_names = [sample.name for sample in self.dataset.samples]
        pred_names = png_files.keys() | json_files.keys()
        pred_prefixes = _list_prefixes(pred_names, tree.is_zipped)
        for pred_prefix, gt_prefix in product(pred_prefixes, self._gt_prefixes):
            names = [pred_prefix + name.removeprefix(gt_prefix) for name in gt_names]
            if not pred_names.isdisjoint(names):
                break
        else:
            names = gt_names
            if missing != "empty":
                raise InputError(tree, "", _describe_disjoint_names(gt_names, pred_names))
        return PredictionFiles(
            location=tree,
            sample_files=[_pair_files(png_files.get(name), json_files.get(name)) for name in names],
            missing_names=[name + _PNG_SUFFIX for name in names if name not in pred_names],
        )

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        return GroundTruth([self._read_gt_frame(*sample.files) for sample in samples], self._labels)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        return [
            self._read_pred_frame(frame_files, gt_frame.size, files.options)
            for frame_files, gt_frame in zip(files.sample_files, ground_truth.frames, strict=True)
        ]

    def split_batches(self) -> list[range]:
        # The first batch is one frame, so that its worker imports SciPy while the others decode.
        # The last batches shrink, so that all workers finish together.
        batches = [range(1)]
        while remaining_count := len(self.dataset.samples) - batches[-1].stop:
            start, size = batches[-1].stop, min(self.max_batch_samples, 1 + remaining_count // 6)
            batches.append(range(start, start + size))
        return batches

    def _read_gt_frame(self, png_file: InputFile, json_file: InputFile) -> Frame:
        image, entries = read_label_image(png_file, [GRAY_16]), _read_entries(json_file)
        return build_frame(image, entries, self._labels, json_file, is_ground_truth=True)

    def _read_pred_frame(
        self, files: Files, gt_size: tuple[int, int], options: PredictionOptions
    ) -> Frame:
        if not files:
            return Frame.create_empty(gt_size)
        png_file, json_file = files
        image = read_label_image(png_file, [GRAY_16])
        check_size(image.T.shape if options.pred_transpose else image.shape, gt_size, png_file)
        entries = _read_entries(json_file)
        if options.pred_class_offset or options.pred_class_ids is not None:
            image, entries = self._remap_classes(image, entries, options, json_file)
        frame = build_frame(image, entries, self._labels, json_file, is_ground_truth=False)
        return frame.transpose() if options.pred_transpose else frame

    def _remap_classes(
        self, image: AnyArray, entries: Entries, options: PredictionOptions, source: object
    ) -> tuple[IntArray, Entries]:
        """Apply ``pred_class_offset`` and ``pred_class_ids`` to a label image and its entries."""
        lookup_table = _build_lookup_table(options, self._labels)
        old_values = np.flatnonzero(np.bincount(image.ravel()))
        new_values = lookup_table[old_values]
        is_thing = np.isin(new_values // LABEL_DIVISOR, list(self._labels.things.values()))
        if len(np.unique(new_values[is_thing])) < is_thing.sum():
            raise InputError(source, "", "pred_class_ids maps two instances to the same value")
        value_pairs = zip(old_values, new_values, strict=True)
        return lookup_table[image], {str(new): entries.get(str(old)) for old, new in value_pairs}


def _build_lookup_table(options: PredictionOptions, labels: LabelSet) -> IntArray:
    """Return the new value of each pixel value. A class without a mapping becomes unlabeled."""
    if options.pred_class_ids is None:
        target_ids = np.arange(LABEL_DIVISOR)
    elif options.pred_class_ids == "consecutive":
        target_ids = np.sort(labels.class_ids)
    else:
        target_ids = np.array(options.pred_class_ids, np.int64)
    values = np.arange(MAX_PIXEL_VALUE + 1)
    indices = extract_class_ids(values) + options.pred_class_offset
    is_mapped = (indices >= 0) & (indices < len(target_ids))
    class_ids = np.full(len(values), labels.unlabeled_value)
    class_ids[is_mapped] = target_ids[indices[is_mapped]]
    has_instances = (class_ids >= 1) & (class_ids * LABEL_DIVISOR <= MAX_PIXEL_VALUE)
    instance_values = class_ids * LABEL_DIVISOR + values % LABEL_DIVISOR
    return np.where(has_instances & (values >= LABEL_DIVISOR), instance_values, class_ids)


def _read_entries(file: InputFile) -> Entries:
    content = file.read()
    try:
        return dict(decode_json(content, dict[str, Any], file))
    except InputError:
        # msgspec rejects NaN, which Python's json module writes and an ignored field may hold.
        with suppress(ValueError, RecursionError):
            if isinstance(entries := json.loads(decode_text(content, file)), dict):
                return entries
        raise


def _list_files(tree: FileTree) -> tuple[dict[str, InputFile], dict[str, InputFile]]:
    """Return the PNG files and the JSON files, each by sample name."""
    files: dict[str, dict[str, InputFile]] = {_PNG_SUFFIX: {}, _JSON_SUFFIX: {}}
    for (path, file), suffix in product(tree.walk_files().items(), files):
        if path[-len(suffix) :].lower() == suffix:
            first_file = files[suffix].setdefault(path[: -len(suffix)], file)
            if first_file is not file:
                raise InputError(file, "", f"is the same frame as {first_file}; remove one")
    return files[_PNG_SUFFIX], files[_JSON_SUFFIX]


def _pair_files(png_file: InputFile | None, json_file: InputFile | None) -> Files:
    """Return both files of a frame, or none. Raise InputError if only one exists."""
    if png_file and json_file:
        return png_file, json_file
    if png_file:
        missing_path = png_file.path[: -len(_PNG_SUFFIX)] + _JSON_SUFFIX
    elif json_file:
        missing_path = json_file.path[: -len(_JSON_SUFFIX)] + _PNG_SUFFIX
    else:
        return ()
    raise InputError(missing_path, "", "does not exist; a frame requires both its PNG and its JSON")


def _list_prefixes(names: Collection[str], is_zipped: bool) -> list[str]:
    """Return "", and the top-level directory of a zip if it contains all ``names``."""
    prefix = next(iter(names), "").partition("/")[0] + "/"
    return ["", prefix] if is_zipped and all(name.startswith(prefix) for name in names) else [""]


def _describe_disjoint_names(gt_names: Sequence[str], pred_names: Collection[str]) -> str:
    actual = min(pred_names) + _PNG_SUFFIX if pred_names else f"no *{_PNG_SUFFIX} file"
    return (
        f"is missing {format_count(len(gt_names), 'prediction')}: frames pair by relative path; "
        f"expected {gt_names[0]}{_PNG_SUFFIX}, found {actual}"
    )
