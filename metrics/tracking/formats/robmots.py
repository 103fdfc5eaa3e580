"""RobMOTS, the Robust Multi-Object Tracking and Segmentation challenge of CVPR 2021: eight
benchmarks in one format, each scored by class and class-agnostically."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import replace
from functools import partial
from pathlib import Path
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import BoolArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Classes, DatasetInfo, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_truncated_list, format_unknown_name
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile
from ....utils.io.table_reader import ColumnSchema
from ....utils.results import ALL
from ....utils.scores import ScoreArrays, Values, compute_macro_average, stack_values
from ...core.arrays import EPS, argsort_stable, find_indices
from ...core.masks import Masks
from ...core.matching import iter_group_pairs
from ...core.ragged import concatenate_ranges
from ...core.shapes import BoxShapes, MaskShapes
from ..metrics import mask_similarity
from ..metrics.conventions import DENSE_MASKS
from ..structures import BoxAnnotations, Detections, FrameIndex, GroundTruth, Pairs, Prediction
from .base import Options, TrackingReader, create_classes, detect_empty_files, resolve_method_path
from .file_search import find_files, select_sequences
from .masks import MAX_MASK_SIDE, MaskTextReader, count_empty_masks, require_disjoint
from .sequences import SequenceInfo, parse_frame_count, split_lines
from .text import SequenceTable

_BENCHMARKS = (
    *("mots_challenge", "kitti_mots", "bdd_mots", "davis_unsupervised"),
    *("youtube_vis", "ovis", "waymo", "tao"),
)
_BOX_BENCHMARKS = ("waymo", "tao")
_CAR, _WAYMO_VEHICLES = 3, (4, 6, 8)
_MIN_REGION_CLASS = 100
_AGNOSTIC_INDEX = 0  # The index of every other class is its id.
_MAX_EXCUSED_FRACTION = 1 / 8  # of the shorter image side
_AGNOSTIC, _FINAL = "agnostic", "final"
_FINAL_KEYS = ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA")

_CONFIDENCE = ColumnSchema("confidence", "skipped")
_BOX_COLUMNS = tuple(map(ColumnSchema, ("x0", "y0", "x1", "y1")))
_MASK_SCHEMA = MaskTextReader.create_schema(_CONFIDENCE, *MaskTextReader.mask_columns)
_BOX_SCHEMA = MaskTextReader.create_schema(_CONFIDENCE, *_BOX_COLUMNS)


class RobMotsOptions(Options, kw_only=True):
    benchmarks: list[str] | None = None


class RobMots(MaskTextReader):
    """A sample is named ``<benchmark>/<sequence>``, and has the benchmark as its group."""

    options_type = RobMotsOptions
    default_metrics = ("hota",)
    first_frame = 0
    has_sparse_classes = True
    headline_classes = (_AGNOSTIC, _FINAL)

    def configure_dataset(self, options: RobMotsOptions) -> None:
        coco_names = json.loads(Path(__file__).with_name("robmots-classes.json").read_bytes())
        self.classes = Classes([_AGNOSTIC, *coco_names.values()])
        self._class_ids: dict[str, list[int]] = {}
        self._ignored_ids: dict[str, list[int]] = {}
        sequences: dict[str, SequenceInfo] = {}
        for benchmark, tree in _select_benchmarks(self, options.benchmarks).items():
            for name, info, ignored_ids in _read_seqmap(benchmark, tree, options.sequences):
                sequences[name], self._ignored_ids[name] = info, ignored_ids
            self._class_ids[benchmark] = _read_clsmap(tree, len(coco_names))
        names = {*sequences, *(name.partition("/")[2] for name in sequences)}
        select_sequences(options.sequences or None, names, self.path, "a line of seqmap.txt")
        self.set_sequences(dict(sorted(sequences.items())))
        self.samples = [each._replace(group=each.name.partition("/")[0]) for each in self.samples]
        self._scored_ids = self._select_class_ids(options.classes)
        self.parts = {name: self._create_part(ids) for name, ids in self._scored_ids.items()}
        self.options |= {
            "benchmarks": {name: self._class_ids[name] for name in self.parts},
            "ignored_classes": self._ignored_ids,
            "sizes": {name: info.image_size for name, info in sequences.items()},
        }
        box_benchmarks = [name for name in self.parts if name in _BOX_BENCHMARKS]
        if DENSE_MASKS in self.required_inputs and box_benchmarks:
            message = (
                f"{self.required_inputs.metric_by_input[DENSE_MASKS]} requires masks, which "
                f"{format_truncated_list(box_benchmarks)} lacks; list only the other benchmarks"
            )
            raise self.config.create_error(message, "benchmarks")

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        root, files = FileTree.from_path(resolve_method_path(method)), {}
        for benchmark, tree in _find_benchmarks(root).items():
            samples = [sample for sample in self.samples if sample.group == benchmark]
            names = [sample.name.partition("/")[2] for sample in samples]
            for name, file in find_files(tree, ".txt", names)[1].items():
                files[f"{benchmark}/{name}"] = file
        return self.pair_files(root, files)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        has_boxes = np.array([sample.group in _BOX_BENCHMARKS for sample in samples])
        mask_rows = self.read_files(_MASK_SCHEMA, _select_files(samples, ~has_boxes))
        image_sizes = np.array([info.image_size for info in mask_rows.sequences])[:, ::-1]
        masks, _ = self.parse_masks(mask_rows, image_sizes)
        box_rows = self.read_files(_BOX_SCHEMA, _select_files(samples, has_boxes))
        annotations = masks.append_rows(_rasterize_regions(box_rows, image_sizes))
        is_object = annotations.class_indices < _MIN_REGION_CLASS
        objects = require_disjoint(annotations.filter_rows(is_object))
        self.check_ids(objects)

        is_waymo = np.array([sample.group == "waymo" for sample in samples])[objects.sample_indices]
        is_vehicle = is_waymo & np.isin(objects.class_indices, _WAYMO_VEHICLES)
        rows, class_indices = self._expand_classes(objects, samples, is_vehicle)
        corners = box_rows.build_boxes(_BOX_COLUMNS, has_side_lengths=False).coordinates
        corners = np.hstack([np.zeros((4, len(masks))), corners])[:, is_object][:, rows]
        box_annotations = BoxAnnotations(has_boxes, BoxShapes(corners, has_side_lengths=False))
        mask_objects = objects.filter_rows(~has_boxes[objects.sample_indices])
        return GroundTruth(
            samples=samples,
            detections=objects.take_rows(rows).assign_classes(class_indices),
            frame_counts=box_rows.frame_counts,
            similarity=partial(_compute_similarity, box_annotations),
            dense_class_count=self.dense_class_count,
            ignore_regions=annotations.filter_rows(~is_object),
            box_annotations=box_annotations,
            image_sizes=image_sizes,
            notices=count_empty_masks(mask_objects, len(samples)),
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        assert ground_truth.ignore_regions is not None
        samples = ground_truth.samples
        table = self.read_files(_MASK_SCHEMA, samples, files)
        masks, _ = self.parse_masks(table, ground_truth.image_sizes)
        self.check_ids(masks)
        objects = require_disjoint(masks.filter_rows(masks.class_indices < _MIN_REGION_CLASS))
        masks = objects if len(objects) == len(masks) else masks
        annotated_ids = [
            {*self._class_ids[sample.group]} - {*self._ignored_ids[sample.name]}
            for sample in samples
        ]
        is_excused = _mark_small_masks(masks.shapes) | ~_mark_classes(masks, annotated_ids)
        rows, class_indices = self._expand_classes(masks, samples, np.zeros(len(masks), bool))
        detections = masks.take_rows(rows).assign_classes(class_indices)
        is_excused = is_excused[rows] | _mark_in_regions(detections, ground_truth.ignore_regions)
        notices = detect_empty_files(files, table.count_rows())
        notices |= count_empty_masks(masks, len(samples))
        return Prediction(detections, excused=is_excused, notices=notices)

    @staticmethod
    def combine_groups(
        groups: Mapping[str, ScoreArrays], dataset: DatasetInfo, count_keys: Collection[str]
    ) -> dict[str, ScoreArrays]:
        """Add the geometric mean ``final`` to each benchmark's HOTA, and average the benchmarks.
        The challenge combines no other metric."""
        if dataset.resampled_keys is not None:
            return TrackingReader.combine_groups(groups, dataset, count_keys=())
        if not all("HOTA" in scores.overall for scores in groups.values()):
            return {ALL: ScoreArrays({}), **groups}
        finals = {name: _compute_final_scores(scores) for name, scores in groups.items()}
        means = {}
        for name in (ALL, _AGNOSTIC, _FINAL):
            values = stack_values([part[name] for part in finals.values()])
            means[name] = compute_macro_average(values, 0, ())
        combined = {ALL: ScoreArrays(means.pop(ALL), class_groups=means)}
        for name, scores in groups.items():
            class_groups = {**scores.class_groups, _FINAL: finals[name][_FINAL]}
            combined[name] = replace(scores, class_groups=class_groups)
        return combined

    def _select_class_ids(self, requested: Sequence[str] | None) -> dict[str, list[int]]:
        """Return the scored classes of each benchmark that has a sequence."""
        names, groups = self.classes.names, {sample.group for sample in self.samples}
        listed_ids = {group: ids for group, ids in self._class_ids.items() if group in groups}
        listed_names = [names[index] for index in sorted({*ids for ids in listed_ids.values()})]
        selected_names = self.select_classes(listed_names, requested)
        scored_ids = {}
        for benchmark, ids in listed_ids.items():
            scored_ids[benchmark] = [index for index in ids if names[index] in selected_names]
            if not scored_ids[benchmark]:
                message = f"{benchmark} has none of these classes; exclude it with `benchmarks`"
                raise self.config.create_error(message, "classes")
        return scored_ids

    def _create_part(self, class_ids: Sequence[int]) -> Classes:
        recorded = {_AGNOSTIC_INDEX, *class_ids}
        names = [name if index in recorded else "" for index, name in enumerate(self.classes.names)]
        return create_classes(names, averaged=class_ids)

    def _expand_classes(
        self, masks: Detections, samples: Sequence[Sample], is_vehicle: BoolArray
    ) -> tuple[IntArray, IntArray]:
        """Return each row, in file order, once for every scored class that it counts for."""
        scored_ids = [self._scored_ids[sample.group] for sample in samples]
        class_rows = np.flatnonzero(_mark_classes(masks, scored_ids))
        car_rows = np.flatnonzero(_mark_classes(masks.with_class(_CAR), scored_ids) & is_vehicle)
        rows = np.concatenate([class_rows, car_rows, np.arange(len(masks))])
        added_classes = np.repeat([_CAR, _AGNOSTIC_INDEX], [len(car_rows), len(masks)])
        order = argsort_stable(rows)
        return rows[order], np.append(masks.class_indices[class_rows], added_classes)[order]


def _select_files(samples: Sequence[Sample], is_kept: BoolArray) -> list[Sample]:
    return [each if is_kept[index] else Sample(each.name) for index, each in enumerate(samples)]


def _compute_final_scores(scores: ScoreArrays) -> dict[str, Values]:
    """Average one benchmark's HOTA curves over the alphas, before the geometric mean."""
    by_class = {key: scores.overall[key].mean(-1) for key in _FINAL_KEYS}
    agnostic = {key: scores.by_class[key][:, _AGNOSTIC_INDEX].mean(-1) for key in _FINAL_KEYS}
    final = {key: np.sqrt(by_class[key] * agnostic[key]) for key in _FINAL_KEYS}
    return {ALL: by_class, _AGNOSTIC: agnostic, _FINAL: final}


def _compute_similarity(
    annotations: BoxAnnotations, gt_index: FrameIndex, pred_index: FrameIndex
) -> Pairs:
    """Mask IoU, or for a ground-truth box its IoU with the mask's bounding box."""
    pairs = mask_similarity.compute_mask_iou(gt_index, pred_index)
    if not annotations.is_box_sequence.any():
        return pairs
    # No pair is in both: a box annotation has an empty mask, and a mask a degenerate box.
    box_index = gt_index.with_shapes(annotations.boxes)
    box_pairs = mask_similarity.compute_bounding_box_iou(box_index, pred_index)
    pairs = Pairs.from_parts([pairs, box_pairs])
    return pairs.take_rows(argsort_stable(pairs.gt_rows))


def _mark_classes(masks: Detections, ids_by_sample: Sequence[Collection[int]]) -> BoolArray:
    """Flag the rows whose class is among the ids of their sequence, which are all below 100."""
    stride = _MIN_REGION_CLASS + 1
    keys = [index * stride + each for index, ids in enumerate(ids_by_sample) for each in ids]
    row_keys = masks.sample_indices * stride + masks.class_indices.clip(0, _MIN_REGION_CLASS)
    return find_indices(keys, row_keys) >= 0


def _mark_small_masks(masks: MaskShapes) -> BoolArray:
    longer_sides = masks.compute_bounding_boxes().side_lengths.max(axis=0)
    return np.asarray(longer_sides <= masks.sizes.min(axis=1) * _MAX_EXCUSED_FRACTION + EPS)


def _rasterize_regions(rows: SequenceTable, image_sizes: IntArray) -> Detections:
    """Rasterize each ignore box as pycocotools does. Other boxes get an empty mask."""
    sizes, classes = image_sizes[rows.sample_indices], rows.table["class"]
    corners = rows.build_boxes(_BOX_COLUMNS, has_side_lengths=False).coordinates
    corners = np.clip(corners, 0, np.tile(sizes.T[::-1], (2, 1)))
    left, top, right, bottom = (np.floor(5 * corners + 0.5).astype(np.int64) + 2) // 5
    is_region = (classes >= _MIN_REGION_CLASS) & (top < bottom)
    widths = np.where(is_region, np.maximum(right - left, 0), 0)
    mask_indices = np.repeat(np.arange(len(sizes)), widths)
    column_starts = concatenate_ranges(left, widths) * sizes[mask_indices, 0]
    edges = np.append(column_starts + top[mask_indices], column_starts + bottom[mask_indices])
    masks = Masks.from_edges(edges, np.tile(mask_indices, 2), sizes)
    return rows.build_detections(MaskShapes.from_masks(masks), classes)


def _mark_in_regions(detections: Detections, regions: Detections) -> BoolArray:
    """A region of class 100 applies to every class, and one of 100 + c to c and ``agnostic``."""
    keys = detections.factorize_images() * _MIN_REGION_CLASS + detections.class_indices
    _, first_rows = np.unique(keys, return_index=True)
    blocks = iter_group_pairs(detections.image_keys[first_rows], regions.image_keys)
    frame_indices, region_rows = map(np.concatenate, zip(*blocks, strict=True))
    classes = detections.class_indices[first_rows[frame_indices]]
    region_classes = regions.class_indices[region_rows] - _MIN_REGION_CLASS
    applies = (region_classes == 0) | (region_classes == classes) | (classes == _AGNOSTIC_INDEX)
    class_regions = regions.take_rows(region_rows[applies]).assign_classes(classes[applies])
    merged_regions = mask_similarity.merge_regions(class_regions)
    return mask_similarity.mark_masks_in_regions(detections, merged_regions)


def _find_benchmarks(root: FileTree) -> dict[str, FileTree]:
    """Look in ``root``, ``data/``, ``data.zip``, and the first directory of a zip."""
    directories = root.list_directories()
    if benchmarks := {name: directories[name] for name in _BENCHMARKS if name in directories}:
        return benchmarks
    nested = next(iter(directories.values()), None) if root.is_zipped else directories.get("data")
    if nested:
        return _find_benchmarks(nested)
    if not root.is_zipped and root.find_file("data.zip"):
        return _find_benchmarks(FileTree.from_path(root.path / "data.zip"))
    return {}


def _select_benchmarks(reader: RobMots, requested: Sequence[str] | None) -> dict[str, FileTree]:
    trees = _find_benchmarks(FileTree.from_path(reader.path))
    if not trees:
        message = f"has no benchmark directory ({', '.join(_BENCHMARKS)})"
        raise InputError(reader.path, "", f"{message}; expected the directory of a split")
    for name in requested or ():
        if name not in trees:
            message = format_unknown_name("benchmark", name, trees)
            raise reader.config.create_error(message, "benchmarks")
    return {name: tree for name, tree in trees.items() if requested is None or name in requested}


def _read_seqmap(
    benchmark: str, tree: FileTree, requested: Sequence[str] | None
) -> Iterator[tuple[str, SequenceInfo, list[int]]]:
    """Yield each requested sequence's full name, its metadata and its ignored class ids."""
    seqmap, entries = _require_file(tree, "seqmap.txt"), {}
    for location, (name, *fields) in split_lines(seqmap, r"[\s,;]+"):
        fields = list(filter(None, fields))
        if len(fields) >= 3 and (requested is None or {name, f"{benchmark}/{name}"} & {*requested}):
            height, width, *ignored_ids = _parse_integers(fields[1:], seqmap, location)
            if not (1 <= height <= MAX_MASK_SIDE and 1 <= width <= MAX_MASK_SIDE):
                message = f"height is {height} and width is {width}, expected 1..{MAX_MASK_SIDE}"
                raise InputError(seqmap, location, message)
            frame_count = parse_frame_count(fields[0], seqmap, location)
            entries[name] = frame_count, (width, height), ignored_ids
    directory, files = find_files(tree.list_directories().get("data", tree), ".txt", entries)
    if entries or requested is None:
        select_sequences(entries, files, directory, "data/{seq}.txt", seqmap)
    for name, (frame_count, image_size, ignored_ids) in entries.items():
        info = SequenceInfo(files[name], frame_count, str(seqmap), image_size)
        yield f"{benchmark}/{name}", info, ignored_ids


def _read_clsmap(tree: FileTree, class_count: int) -> list[int]:
    file, class_ids = _require_file(tree, "clsmap.txt"), []
    for location, fields in split_lines(file, r"[\s,;]+"):
        for class_id in _parse_integers(fields, file, location):
            if not 1 <= class_id <= class_count:
                raise InputError(file, location, f"class {class_id} is outside 1..{class_count}")
            class_ids.append(class_id)
    if not class_ids:
        raise InputError(file, "", "lists no class")
    return list(dict.fromkeys(class_ids))


def _require_file(tree: FileTree, name: str) -> InputFile:
    if not (file := tree.find_file(name)):
        raise InputError(tree, "", f"has no {name}")
    return file


def _parse_integers(tokens: Sequence[str], file: InputFile, location: str) -> Iterator[int]:
    for token in filter(None, tokens):
        if not (digits := re.fullmatch(r"([0-9]{1,12})(\.0*)?", token)):
            raise InputError(file, location, f"{token!r:.40} is not a non-negative integer")
        yield int(digits[1])
