"""The ``pred_*`` options for boxes saved under another convention, and their hypotheses."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from ...utils.array_types import FloatArray
from ...utils.interfaces import Hypothesis
from ..core.boxes import BoxFormat, convert_box_format

type IdOffset = Annotated[int, Meta(ge=-(10**9), le=10**9)]

BOX_LAYOUT_OPTIONS = ("pred_box_format", "pred_transpose", "pred_swap_sides")


class BoxOptions(Struct, frozen=True):
    """The base of a task's prediction options. None stands for the format's own convention."""

    pred_box_format: BoxFormat | None = None
    pred_transpose: bool = False
    pred_swap_sides: bool = False
    pred_normalized: bool | None = None
    pred_class_offset: IdOffset = 0

    @property
    def changes_box_layout(self) -> bool:
        return bool(self.pred_box_format or self.pred_transpose or self.pred_swap_sides)

    def convert_boxes(
        self,
        boxes: FloatArray,
        default_format: BoxFormat,
        target_format: BoxFormat,
        image_sizes: FloatArray | None = None,
    ) -> FloatArray:
        """Apply the layout options to boxes of shape (box_count, 4), and convert their format.

        ``pred_box_format`` overrides ``default_format``. ``image_sizes`` (width and height, for
        all boxes or for each) scale the coordinates before the conversion.
        """
        source_format = self.pred_box_format or default_format
        if self.pred_transpose:
            boxes = boxes[:, [1, 0, 3, 2]]
        if image_sizes is not None:
            boxes = boxes * np.tile(image_sizes, 2)
        if self.pred_swap_sides:
            if source_format == "xyxy":
                boxes, source_format = convert_box_format(boxes, "xyxy", "xywh"), "xywh"
            boxes = boxes[:, [0, 1, 3, 2]]
        return convert_box_format(boxes, source_format, target_format)


_XYXY, _CXCYWH = frozendict(pred_box_format="xyxy"), frozendict(pred_box_format="cxcywh")
_NORMALIZED, _PIXELS = frozendict(pred_normalized=True), frozendict(pred_normalized=False)

# Of two hypotheses with equal sanity scores the earlier is reported, so simple ones come first.
BOX_HYPOTHESES = (
    Hypothesis("boxes appear to be two corners (xyxy)", _XYXY),
    Hypothesis("boxes appear to be corner and size (xywh)", {"pred_box_format": "xywh"}),
    Hypothesis("boxes appear to be center and size (cxcywh)", _CXCYWH),
    Hypothesis("boxes appear to have x and y swapped", {"pred_transpose": True}),
    Hypothesis("boxes appear to have width and height swapped", {"pred_swap_sides": True}),
    Hypothesis("box coordinates appear to be normalized to [0, 1]", _NORMALIZED),
    Hypothesis("boxes appear to be two corners, normalized to [0, 1]", _XYXY | _NORMALIZED),
    Hypothesis("boxes appear to be center and size, normalized to [0, 1]", _CXCYWH | _NORMALIZED),
)
PIXEL_HYPOTHESES = (
    Hypothesis("box coordinates appear to be in pixels", _PIXELS),
    Hypothesis("boxes appear to be two corners, in pixels", _XYXY | _PIXELS),
)
"""For a task with a format whose coordinates are normalized."""
CLASS_OFFSET_HYPOTHESES = (
    Hypothesis("class ids appear to be too low by 1", {"pred_class_offset": 1}),
    Hypothesis("class ids appear to be too high by 1", {"pred_class_offset": -1}),
)
