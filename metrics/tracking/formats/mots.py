"""MOTS Challenge and KITTI MOTS (Voigtlaender et al., CVPR 2019)."""

from collections.abc import Sequence
from typing import Any, ClassVar
lazy from concurrent.futures import Executor

from ....utils.datasets import PredictionFiles, Sample
from ...core.arrays import find_indices
from ..metrics.mask_similarity import compute_mask_iou, mark_masks_in_regions, merge_regions
from ..structures import Detections, GroundTruth, Prediction
from . import sequences
from .base import Options, create_classes, detect_empty_files
from .masks import MaskTextReader, count_empty_masks, require_disjoint

_CLASS_IDS = frozendict(car=1, pedestrian=2)
_IGNORE_REGION = 10
_SCHEMA = MaskTextReader.create_schema(*MaskTextReader.mask_columns)
_NO_SCORED_CLASS = "no row of the prediction has a class that is scored"


class Mots(MaskTextReader):
    """The masks set a sequence's size, which may differ from that in ``seqinfo.ini``."""

    default_metrics = ("hota", "clear", "identity")
    options_type: ClassVar[type[Options]] = sequences.MotLayoutOptions

    def configure_dataset(self, options: Any) -> None:
        self.classes = create_classes(self.select_classes(["pedestrian"], options.classes))
        self.set_sequences(sequences.list_mot_sequences(self, options))

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        rows = self.read_files(_SCHEMA, samples)
        masks, image_sizes = self.parse_masks(rows, known_sizes=None)
        is_region = masks.class_indices == _IGNORE_REGION
        objects = masks.filter_rows(~is_region)
        regions = merge_regions(masks.filter_rows(is_region).with_class(0))
        self.check_ids(objects)
        targets = self._select_scored_classes(require_disjoint(objects, regions))
        return GroundTruth(
            samples=samples,
            detections=targets,
            frame_counts=rows.frame_counts,
            similarity=compute_mask_iou,
            dense_class_count=self.dense_class_count,
            ignore_regions=regions,
            file_frame_counts=rows.count_file_frames(),
            image_sizes=image_sizes,
            notices=count_empty_masks(targets, len(samples)),
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        assert ground_truth.ignore_regions is not None
        sample_count = len(ground_truth.samples)
        rows = self.read_files(_SCHEMA, ground_truth.samples, files)
        masks, _ = self.parse_masks(rows, ground_truth.image_sizes)
        self.check_ids(masks)
        detections = self._select_scored_classes(require_disjoint(masks))
        is_unscored = (rows.count_rows() > 0) & (detections.count_by_sample(sample_count) == 0)
        notices = {**detect_empty_files(files, rows.count_rows()), _NO_SCORED_CLASS: is_unscored}
        return Prediction(
            detections,
            excused=mark_masks_in_regions(detections.with_class(0), ground_truth.ignore_regions),
            file_frame_counts=rows.count_file_frames(),
            notices={**notices, **count_empty_masks(detections, sample_count)},
        )

    def _select_scored_classes(self, masks: Detections) -> Detections:
        class_ids = [_CLASS_IDS[name] for name in self.classes.names]
        return masks.assign_classes(find_indices(class_ids, masks.class_indices))


class KittiMots(Mots):
    options_type = sequences.KittiLayoutOptions
    first_frame = 0
    frame_count_file = "seqmap"

    def configure_dataset(self, options: sequences.KittiLayoutOptions) -> None:
        self.classes = create_classes(self.select_classes(list(_CLASS_IDS), options.classes))
        self.set_sequences(sequences.list_kitti_sequences(self, options, sequences.KITTI_MOTS))
