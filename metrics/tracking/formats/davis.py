"""The unsupervised task of DAVIS (Caelles et al., arXiv:1905.00737)."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Meta

from ....utils.array_types import AnyArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Files, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_count, format_truncated_list
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile
from ....utils.io.images import GRAY_8, GRAY_16, PALETTE, read_label_image
from ...core.masks import Masks, encode_label_runs
from ...core.shapes import MaskShapes
from ..metrics.conventions import DENSE_MASKS
from ..metrics.mask_similarity import compute_mask_iou
from ..structures import VOID_LABEL, Detections, GroundTruth, Prediction, SourceLocation
from . import base
from .file_search import select_sequences
from .sequences import resolve_seqmap, split_lines

_IMAGE_MODES = (PALETTE, GRAY_8, GRAY_16)
_FRAMES_PER_BATCH = 40


class DavisOptions(base.Options, kw_only=True):
    seqmap: str | None = None
    max_detections: Annotated[int, Meta(ge=0)] = 0


type _Image = tuple[int, int, object, AnyArray]  # sample index, frame, source, labels


class Davis(base.TrackingReader):
    available_inputs = frozenset({DENSE_MASKS})
    default_metrics = ("hota", "clear", "identity", "jf")
    options_type = DavisOptions

    def configure_dataset(self, options: DavisOptions) -> None:
        self.classes = base.create_classes(self.select_classes(["general"], options.classes))
        self.options["max_detections"] = options.max_detections
        if not self.has_files:
            return
        seqmap = resolve_seqmap(self, options.seqmap) if options.sequences is None else None
        names = options.sequences
        if seqmap:
            names = [fields[0] for _, fields in split_lines(seqmap, "[,;\t]")]
        directory, files = _find_frame_files(FileTree.from_path(self.path), names)
        names = select_sequences(names, files, directory, "{seq}/*.png", seqmap)
        self.samples = [Sample(name, tuple(files[name].values())) for name in names]
        all_files = (*sample.files for sample in self.samples)
        if not any(has_objects(read_label_image(file, _IMAGE_MODES)) for file in all_files):
            message = "no frame has an object; 255 is void, so save binary 0/255 masks as 0/1"
            raise InputError(self.path, "", message)

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        root = FileTree.from_path(base.resolve_method_path(method))
        directory, files_by_name = _find_frame_files(root, [sample.name for sample in self.samples])
        sample_files, missing_names, extra_names = [], [], []
        for name, gt_files, *_ in self.samples:
            files, frames = files_by_name.get(name, {}), _number_frames(gt_files)
            missing_frames = [f"{name}/{frame}" for frame in frames if frame not in files]
            missing_names += missing_frames if files else [name]
            extra_names += [f"{name}/{frame}" for frame in files if frame not in frames]
            matched_files = tuple(files[frame] for frame in frames if frame in files)
            sample_files.append(() if missing == "skip" and missing_frames else matched_files)
        extra_files = f"{format_count(len(extra_names), 'file')} without ground truth"
        notice = f"ignoring {extra_files}: {format_truncated_list(extra_names)}"
        return PredictionFiles(
            location=directory,
            sample_files=sample_files,
            missing_names=missing_names,
            notices=[notice] if extra_names else [],
        )

    def split_batches(self) -> list[range]:
        return base.split_by_size([len(sample.files) for sample in self.samples], _FRAMES_PER_BATCH)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        sizes = np.zeros((len(samples), 2), np.int64)
        images = _read_images([sample.files for sample in samples], samples, sizes)
        frame_counts = np.array([len(sample.files) for sample in samples])
        return _build_ground_truth(_build_detections(images), samples, frame_counts, sizes)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        assert ground_truth.image_sizes is not None
        images = _read_images(files.sample_files, ground_truth.samples, ground_truth.image_sizes)
        image_counts = np.array([*map(len, files.sample_files)])
        return self._build_prediction(_build_detections(images), image_counts, ground_truth)

    def convert_videos(self, gt: AnyArray, pred: AnyArray) -> tuple[GroundTruth, Prediction]:
        """Convert one sequence, given as two arrays of shape (frame_count, height, width)."""
        gt_masks, pred_masks = (
            _build_detections((0, frame, source, image) for frame, image in enumerate(video))
            for source, video in (("truth", gt), ("prediction", pred))
        )
        shape: IntArray = np.array([gt.shape], np.int64)
        ground_truth = _build_ground_truth(gt_masks, [Sample("")], shape[:, 0], shape[:, 1:])
        return ground_truth, self._build_prediction(pred_masks, shape[:, 0], ground_truth)

    def _build_prediction(
        self, masks: Detections, image_counts: IntArray, ground_truth: GroundTruth
    ) -> Prediction:
        max_count = self.options["max_detections"]
        for sample_index in range(len(image_counts)) if max_count else ():
            sample_masks = masks.filter_rows(masks.sample_indices == sample_index)
            ids, first_rows = np.unique(sample_masks.track_ids, return_index=True)
            if len(ids) > max_count:
                source = sample_masks.locate_row(np.sort(first_rows)[max_count]).source
                message = f"`max_detections` allows {max_count}"
                raise InputError(source, "", f"the sequence has {len(ids)} ids, but {message}")
        is_empty = (image_counts > 0) & (masks.count_by_sample(len(image_counts)) == 0)
        is_covered = image_counts == ground_truth.frame_counts
        return Prediction(masks, is_covered=is_covered, notices={base.NO_DETECTIONS: is_empty})


def has_objects(labels: AnyArray) -> bool:
    return bool(((labels != 0) & (labels != VOID_LABEL)).any())


def _get_frame_name(file: InputFile) -> str:
    """Return the file name, with its suffix in lower case."""
    return os.path.basename(file.path.replace("\\", "/"))[: -len(".png")] + ".png"


def _number_frames(gt_files: Files) -> dict[str, int]:
    return {_get_frame_name(file): frame for frame, file in enumerate(gt_files)}


def _find_frame_files(
    root: FileTree, names: Sequence[str] | None
) -> tuple[FileTree, dict[str, dict[str, InputFile]]]:
    """Find each sequence's PNG files in ``root``, in ``data/``, or in a zip's only directory."""
    directories, files_by_name = root.list_directories(), {}
    for name in directories if names is None else [name for name in names if name in directories]:
        files = directories[name].list_files().values()
        images = [file for file in files if file.path.lower().endswith(".png")]
        frames = {_get_frame_name(file): file for file in images}
        if len(frames) < len(images):
            raise InputError(directories[name], "", "has a frame both as .png and as .PNG")
        if frames:
            files_by_name[name] = frames
    nested = directories.get("data")
    if root.is_zipped and len(directories) == 1:
        (nested,) = directories.values()
    if not files_by_name and nested and (nested_result := _find_frame_files(nested, names))[1]:
        return nested_result
    return root, files_by_name


def _read_images(
    sample_files: Sequence[Files], samples: Sequence[Sample], sizes: IntArray
) -> Iterator[_Image]:
    """Where ``sizes`` has zeros, the sequence's first image fills in its height and width."""
    for index, (files, sample) in enumerate(zip(sample_files, samples, strict=True)):
        frames = _number_frames(sample.files)
        for file in files:
            labels = read_label_image(file, _IMAGE_MODES)
            if not sizes[index, 0]:
                sizes[index] = labels.shape
            if labels.shape != (size := tuple(sizes[index].tolist())):
                actual, expected = (f"{width}x{height}" for height, width in (labels.shape, size))
                raise InputError(file, "", f"size is {actual}, expected the sequence's {expected}")
            yield index, frames[_get_frame_name(file)], file, labels


def _build_detections(images: Iterable[_Image]) -> Detections:
    """Return one mask per id and image. Only the runs of an image stay in memory."""
    metadata, sources, runs = [], [], []
    for sample_index, frame, source, labels in images:
        metadata.append((sample_index, frame, *labels.shape))
        sources.append(source)
        runs.append(encode_label_runs(labels))
    table = np.array(metadata, np.int64).reshape(-1, 4)
    image_indices, ids, masks = Masks.from_label_images(runs, table[:, 2:])
    sample_indices, frames = table[image_indices, 0], table[image_indices, 1]

    def locate_row(row: int) -> SourceLocation:
        return SourceLocation(sources[image_indices[row]], "", frames[row], ids[row])

    shapes = MaskShapes.from_masks(masks, is_disjoint=True)
    return Detections(sample_indices, frames, ids, np.zeros_like(ids), shapes, locate_row)


def _build_ground_truth(
    masks: Detections, samples: Sequence[Sample], frame_counts: IntArray, image_sizes: IntArray
) -> GroundTruth:
    is_void = masks.track_ids == VOID_LABEL
    return GroundTruth(
        samples=samples,
        detections=masks.filter_rows(~is_void),
        frame_counts=frame_counts,
        similarity=compute_mask_iou,
        dense_class_count=1,
        void_masks=masks.filter_rows(is_void) if is_void.any() else None,
        image_sizes=image_sizes,
    )
