"""One sample's errors, as data that the report draws. Colors are ``#rrggbb``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .array_types import AnyArray

TRUE_POSITIVE_COLOR = "#2a9d5c"
FALSE_POSITIVE_COLOR = "#e4572e"
FALSE_NEGATIVE_COLOR = "#2b7de9"
IGNORED_COLOR = "#9aa0a6"

type Legend = Mapping[str, str]
"""Colors by meaning."""


@dataclass(frozen=True)
class ErrorMap:
    labels: AnyArray
    """(height, width) of small integers: 0 is transparent, and k the k-th entry of the legend."""
    legend: Legend
    image_path: str = ""
    """The path of the source image, if the config has one."""
    caption: str = ""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    color: str
    text: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class BoxOverlay:
    boxes: Sequence[Box]
    legend: Legend
    size: tuple[float, float] | None = None
    """Width and height in the boxes' units. By default the image's, or else the boxes' extent."""
    image_path: str = ""
    caption: str = ""


class Interval(NamedTuple):
    start: float
    stop: float
    color: str
    text: str = ""


class TimelineRow(NamedTuple):
    label: str
    intervals: Sequence[Interval]
    marks: Sequence[float] = ()
    """Times to mark, such as identity switches."""


@dataclass(frozen=True)
class Timeline:
    rows: Sequence[TimelineRow]
    span: tuple[float, float]
    unit: str
    legend: Legend
    mark_meaning: str = ""
    caption: str = ""


type Visualization = ErrorMap | BoxOverlay | Timeline


class GalleryItem(NamedTuple):
    """One sample under one method, or under a method and its baseline."""

    sample_name: str
    values: dict[str, float]
    """By method."""
    drawings: dict[str, Any]
    """By method."""


class Gallery(NamedTuple):
    dataset: str
    method: str
    title: str
    key: str
    items: list[GalleryItem]
