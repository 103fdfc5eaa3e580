"""Filters select the boxes that an evaluation counts.

A filter is any callable ``(gt, pred)`` that returns three masks, each of which may be ``None``:
ground-truth boxes to *ignore*, ground-truth boxes to *discard*, and detections to discard. The
first may be omitted. A detection on an ignored box is ignored too; one on a discarded box is
ignored only if it has that box's label.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
lazy from numpy.typing import ArrayLike

from ....utils.array_types import AnyArray, BoolArray
from ....utils.errors import format_unknown_name
from ..metrics.kitti_rules import CLASSES, LEVELS, NEIGHBOR_TYPES
from ..metrics.outcomes import FilterMasks, SampleBoxes

type Processor = Callable[[Any], Any] | None
type Mask = BoolArray | None
type Filter = Callable[[Any, Any], Any]


class DetectionFilter:
    """The base class. It applies its own processors to the raw sample, and then calls the three
    ``get_`` methods, which filter nothing by default."""

    def __init__(
        self, name: str, gt_processor: Processor = None, pred_processor: Processor = None
    ) -> None:
        check_callable("gt_processor", gt_processor)
        check_callable("pred_processor", pred_processor)
        self.name, self.gt_processor, self.pred_processor = name, gt_processor, pred_processor

    def __call__(self, gt: Any, pred: Any) -> tuple[Mask, ...]:
        gt, pred = self._apply_processors(gt, pred)
        return self.get_ignored_gt(gt), self.get_discarded_gt(gt), self.get_discarded_pred(pred)

    def __str__(self) -> str:
        return str(self.name)

    def get_ignored_gt(self, gt: Any) -> Mask:
        return None

    def get_discarded_gt(self, gt: Any) -> Mask:
        return None

    def get_discarded_pred(self, pred: Any) -> Mask:
        return None

    def _apply_processors(self, gt: Any, pred: Any) -> tuple[Any, Any]:
        gt = self.gt_processor(gt) if self.gt_processor else gt
        return gt, self.pred_processor(pred) if self.pred_processor else pred


class ClassFilter(DetectionFilter):
    """Discards the ground-truth boxes and detections of other labels."""

    def __init__(
        self,
        name: str,
        label: int | str,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
    ) -> None:
        super().__init__(name, gt_processor, pred_processor)
        self.label = label

    def get_discarded_gt(self, gt: Any) -> Mask:
        return np.asarray(np.ravel(gt[0]) != self.label)

    def get_discarded_pred(self, pred: Any) -> Mask:
        return np.asarray(np.ravel(pred[0]) != self.label)


class RangeFilter(DetectionFilter):
    """Ignores ground-truth boxes whose value from ``gt_processor`` is outside a closed range."""

    def __init__(
        self,
        name: str,
        value_range: Sequence[float],
        gt_processor: Processor = None,
        pred_processor: Processor = None,
    ) -> None:
        low, high = self.value_range = value_range
        super().__init__(f"{name}:{low}-{high}", gt_processor, pred_processor)

    def get_ignored_gt(self, gt: Any) -> Mask:
        values = np.asarray(gt, float).ravel()
        return (values < self.value_range[0]) | (values > self.value_range[1])


class CombinedFilter(DetectionFilter):
    """Keeps the boxes that all parts keep (``and``), or that any part keeps (``or``)."""

    def __init__(
        self,
        filters: Iterable[Filter],
        mode: str = "and",
        gt_processor: Processor = None,
        pred_processor: Processor = None,
    ) -> None:
        self.filters, self.mode = list(filters), str(mode).lower()
        if self.mode not in ("and", "or"):
            raise ValueError(f"mode must be 'and' or 'or', not {mode!r}")
        for part in self.filters:
            check_callable("a filter", part)
        super().__init__("_".join(map(get_filter_name, self.filters)), gt_processor, pred_processor)

    def __call__(self, gt: Any, pred: Any) -> tuple[Mask, ...]:
        gt, pred = self._apply_processors(gt, pred)
        results = [_normalize_filter_result(part(gt, pred)) for part in self.filters]
        return tuple(self._combine_masks([masks[index] for masks in results]) for index in range(3))

    def _combine_masks(self, masks: list[Any]) -> Mask:
        arrays = [np.asarray(mask, bool).ravel() for mask in masks if mask is not None]
        if not arrays:
            return None
        length = min(map(len, arrays))
        # The masks mark removed boxes, so keeping by "and" is removing by "or".
        operator = np.logical_or if self.mode == "and" else np.logical_and
        return np.asarray(operator.reduce([mask[:length] for mask in arrays]))


class KITTIFilter(ClassFilter):
    """One class at one of KITTI's levels. It reads the ground truth as ``(names, image boxes,
    occlusions, truncations)``, and the prediction's names at ``[0]``."""

    def __init__(
        self,
        class_name: str = "Car",
        difficulty: str | int = "moderate",
        gt_processor: Processor = None,
        pred_processor: Processor = None,
    ) -> None:
        self.class_name = class_name
        self.difficulty = resolve_level_name(difficulty, list(LEVELS))
        name = f"kitti_{class_name.lower()}_{self.difficulty}"
        super().__init__(name, class_name, gt_processor, pred_processor)

    def get_ignored_gt(self, gt: Any) -> Mask:
        names, is_class = convert_to_lowercase(gt[0]), np.ravel(gt[0]) == self.label
        is_neighbor = names == NEIGHBOR_TYPES.get(self.class_name.lower())
        is_outside = ~LEVELS[self.difficulty].select_objects(*gt[1:4])
        return np.asarray((is_class & is_outside) | is_neighbor)


def build_class_filters(
    names: Iterable[str],
    labels: Iterable[int | str],
    gt_processor: Processor = None,
    pred_processor: Processor = None,
) -> list[ClassFilter]:
    pairs = zip(names, labels, strict=True)
    return [ClassFilter(name, label, gt_processor, pred_processor) for name, label in pairs]


def build_kitti_filters(
    class_names: Iterable[str] = CLASSES,
    difficulty_levels: Sequence[str | int] = tuple(LEVELS),
    gt_processor: Processor = None,
    pred_processor: Processor = None,
) -> list[KITTIFilter]:
    pairs = product(class_names, difficulty_levels)
    return [KITTIFilter(name, level, gt_processor, pred_processor) for name, level in pairs]


def check_callable(name: str, function: object) -> None:
    if function is not None and not callable(function):
        raise ValueError(f"{name} must be callable, not {function!r:.60}")


def apply_filter(
    box_filter: Any, gts: Sequence[Any], preds: Sequence[Any], samples: SampleBoxes
) -> FilterMasks:
    """Call ``box_filter``, unless it is None, on each raw sample, and concatenate its masks."""
    gt_offsets, pred_offsets = samples.gt_offsets.tolist(), samples.pred_offsets.tolist()
    mask_offsets = gt_offsets, gt_offsets, pred_offsets
    masks = FilterMasks(*(np.zeros(offsets[-1], bool) for offsets in mask_offsets))
    if box_filter is None:
        return masks
    for index, (gt, pred) in enumerate(zip(gts, preds, strict=True)):
        sample_masks = _normalize_filter_result(box_filter(gt, pred))
        for sample_mask, mask, offsets in zip(sample_masks, masks, mask_offsets, strict=True):
            if sample_mask is not None:
                flags, target = np.ravel(sample_mask), mask[offsets[index] : offsets[index + 1]]
                if len(flags) < len(target):
                    message = f"a mask of {len(flags)} entries for {len(target)} boxes"
                    raise ValueError(f"a filter returned {message}")
                target[:] = flags[: len(target)]
    return masks


def _normalize_filter_result(masks: Any) -> tuple[Any, ...]:
    """Return three masks. A filter may omit the first, ``ignored_gt``."""
    if not isinstance(masks, tuple | list) or len(masks) not in (2, 3):
        raise ValueError("a filter must return (ignored_gt, discarded_gt, discarded_pred)")
    return (None, *masks)[-3:]


def get_filter_name(box_filter: Any) -> str:
    if (name := getattr(box_filter, "name", None)) is None:
        name = getattr(box_filter, "__name__", type(box_filter).__name__)
    return str(name)


def resolve_level_name(difficulty: str | int, levels: list[str]) -> str:
    """Return the name of the level that ``difficulty`` names or indexes."""
    if not isinstance(difficulty, str) and difficulty in range(len(levels)):
        return levels[int(difficulty)]
    if str(difficulty).lower() not in levels:
        raise ValueError(format_unknown_name("difficulty", str(difficulty), levels))
    return str(difficulty).lower()


def convert_to_lowercase(names: ArrayLike) -> AnyArray:
    return np.array([str(name).lower() for name in np.ravel(names).tolist()], object)
