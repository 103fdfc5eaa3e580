"""The readers of amodal panoptic segmentation, and their common options."""

from typing import Any, Literal

from msgspec import Struct, to_builtins

from ....utils.datasets import Classes, DatasetInfo
from ....utils.interfaces import DatasetReader
from ....utils.registry import Registry
from ...parsers.label_sets import DEFAULT_LABEL_SET, LabelSet
from ..structures import GroundTruth, Prediction

FORMATS: Registry[type[DatasetReader[GroundTruth, Prediction]]] = Registry(
    "format", {"ampano": ".ampano:AmpanoReader"}, __package__
)


class DatasetOptions(Struct, kw_only=True):
    """The dataset keys that files and arrays share."""

    format: Literal["ampano"] = "ampano"
    labels: str | dict[str, Any] = DEFAULT_LABEL_SET


def build_dataset_info(labels: LabelSet, **fields: Any) -> DatasetInfo:
    options = {"format": "ampano", "labels": to_builtins(labels)}
    return DatasetInfo(classes=Classes(labels.class_names), options=options, **fields)
