"""Scores for vision models: the official tools' numbers, fast, and ready for a paper."""

from .utils.version import __version__ as __version__
lazy from .api import Evaluator, Scores, evaluate, register_format, register_metric
lazy from .metrics.detection.detection_eval import dataset_filters
lazy from .metrics.detection.detection_eval.evaluator import DetectionEval
lazy from .metrics.detection.detection_eval.filters import (
    ClassFilter,
    CombinedFilter,
    DetectionFilter,
    KITTIFilter,
    RangeFilter,
    build_class_filters,
    build_kitti_filters,
)
lazy from .metrics.detection.metrics.box_list import BoxInfo, BoxList, combine_box_lists
lazy from .metrics.tracking.formats.library import (
    clear_mot,
    hota,
    id_euclidean,
    identity,
    ospa,
    ospa2,
    vace,
)
lazy from .utils.additive_metric import AdditiveMetric
lazy from .utils.datasets import Classes, DatasetInfo, PredictionFiles, Sample
lazy from .utils.errors import InputError
lazy from .utils.interfaces import DatasetReader, Metric
lazy from .utils.io.files import InputFile
lazy from .utils.results import CurveSpec, ValueSpec
lazy from .utils.scores import ScoreArrays

__all__ = [
    "AdditiveMetric",
    "BoxInfo",
    "BoxList",
    "ClassFilter",
    "Classes",
    "CombinedFilter",
    "CurveSpec",
    "DatasetInfo",
    "DatasetReader",
    "DetectionEval",
    "DetectionFilter",
    "Evaluator",
    "InputError",
    "InputFile",
    "KITTIFilter",
    "Metric",
    "PredictionFiles",
    "RangeFilter",
    "Sample",
    "ScoreArrays",
    "Scores",
    "ValueSpec",
    "build_class_filters",
    "build_kitti_filters",
    "clear_mot",
    "combine_box_lists",
    "dataset_filters",
    "evaluate",
    "hota",
    "id_euclidean",
    "identity",
    "ospa",
    "ospa2",
    "register_format",
    "register_metric",
    "vace",
]
