import numpy as np
import pytest

from visionscore.metrics.parsers.box_options import BoxOptions


@pytest.mark.parametrize(
    ("options", "box", "image_size"),
    [
        ({}, [10, 20, 40, 60], None),
        ({"pred_box_format": "xyxy"}, [10, 20, 50, 80], None),
        ({"pred_transpose": True}, [20, 10, 60, 40], None),
        ({"pred_swap_sides": True, "pred_box_format": "xyxy"}, [10, 20, 70, 60], None),
        ({"pred_swap_sides": True, "pred_box_format": "cxcywh"}, [30, 50, 60, 40], None),
        ({"pred_transpose": True}, [0.1, 0.1, 0.3, 0.4], np.array([100, 200])),
    ],
)
def test_convert_boxes_restores_xywh_in_pixels(options, box, image_size):
    boxes = BoxOptions(**options).convert_boxes(np.array([box], float), "xywh", "xywh", image_size)

    assert boxes[0] == pytest.approx([10, 20, 40, 60])
