"""Notices that suggest a `pred_*` option, and the options' effect."""

from pathlib import Path

import pytest
from reference.box_tracking_data import FRAME, GT_ROWS, H, W, X, Y, build_rows

IMAGE_SIZE = "imWidth=2000\nimHeight=1000\n"
NORMALIZED_ROWS = build_rows(x=X / 2000, y=Y / 1000, w=W / 2000, h=H / 1000)


@pytest.mark.parametrize(
    ("pred_rows", "key", "value"),
    [
        (build_rows(w=X + W, h=Y + H), "pred_box_format", "xyxy"),
        (build_rows(x=X + W / 2, y=Y + H / 2), "pred_box_format", "cxcywh"),
        (build_rows(w=H, h=W), "pred_swap_sides", True),
        (build_rows(x=Y, y=X, w=H, h=W), "pred_transpose", True),
        (NORMALIZED_ROWS, "pred_normalized", True),
        (build_rows(frame=FRAME - 1), "pred_frame_offset", 1),
        (build_rows(frame=FRAME + 1), "pred_frame_offset", -1),  # an error: frame 9 of 8
        (build_rows(class_id=0), "pred_class_offset", 1),
    ],
)
def test_notice_suggests_option_that_restores_score(mot, pred_rows, key, value):
    mot.write_sequence(GT_ROWS, pred_rows, length=8, metadata=IMAGE_SIZE)

    without_option = mot.evaluate(class_names={1: "person"})
    with_option = mot.evaluate(pred_options={key: value}, class_names={1: "person"})

    assert f"`{key}: {str(value).lower()}`" in without_option.err
    assert without_option.status == 2 or without_option.values()["HOTA"] < 0.2
    assert with_option.values()["HOTA"] == pytest.approx(1)
    assert not with_option.err


def test_normalized_boxes_without_image_size_suggest_pred_image_size(mot):
    mot.write_sequence(GT_ROWS, NORMALIZED_ROWS, length=8)

    assert "pred_image_size: [width, height]" in mot.evaluate().err
    outcome = mot.evaluate(pred_options={"pred_image_size": [2000, 1000]})
    assert (outcome.values()["MOTA"], outcome.err) == (1, "")


def test_xywh_boxes_in_kitti_file_suggest_pred_box_format(mot):
    Path("gt").mkdir()
    Path("results").mkdir()
    Path("gt/0000.txt").write_text("0 1 Car 0 0 0 500 200 560 240\n")
    Path("results/0000.txt").write_text("0 1 Car 0 0 0 500 200 60 40\n")

    assert "`pred_box_format: xywh`" in mot.evaluate(format="kitti").err
    outcome = mot.evaluate(format="kitti", pred_options={"pred_box_format": "xywh"})
    assert outcome.values(class_name="car")["MOTA"] == 1


@pytest.mark.parametrize("pred_rows", [GT_ROWS[:2], build_rows(x=X + 14), build_rows(y=0)])
def test_low_mota_with_valid_files_emits_no_notice(mot, pred_rows):
    outcome = mot.write_sequence(GT_ROWS, pred_rows, length=8, metadata=IMAGE_SIZE).evaluate()

    assert outcome.values()["MOTA"] < 0.2
    assert not outcome.err


def test_option_unsupported_by_format_gives_error(mot):
    mot.write_sequence(GT_ROWS, GT_ROWS, length=8)

    outcome = mot.evaluate(pred_options={"pred_class_offset": 1})

    assert outcome.status == 2
    assert "'pred_class_offset'" in outcome.err
