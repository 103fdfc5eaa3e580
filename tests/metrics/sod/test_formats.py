"""Directory layouts and dataset options. Reference comparisons are in tests/cases/sod."""

from pathlib import Path

import numpy as np
import pytest

LEFT_HALF = np.array([[255, 255, 0, 0]] * 2)
EMPTY = np.zeros((2, 4))
MAE_FLAGS = "--metric-names", "mae"


@pytest.fixture
def score_mae(score):
    def score_directories(*flags, **options):
        return score({"path": "gt", **options}, {"path": "pred"}, *MAE_FLAGS, *flags)

    return score_directories


@pytest.fixture
def write_pair(write_image):
    def write_files(name, mask=LEFT_HALF, prediction=LEFT_HALF):
        write_image(f"gt/{name}.png", mask)
        write_image(f"pred/{name}.png", prediction)

    return write_files


def get_sample_names(outcome):
    return outcome.results["pairs"][0]["samples"]


def test_label_masks_use_threshold_0_with_notice(write_pair, score_mae):
    write_pair("a", mask=LEFT_HALF // 255 * 3)

    outcome = score_mae()

    assert outcome.values() == {"mae": 0}
    assert outcome.results["datasets"]["D"]["options"]["mask_threshold"] == 0
    assert "labels up to 3" in outcome.err


@pytest.mark.parametrize("skip_empty_masks", [False, True])
def test_mask_below_threshold_is_named_in_notice(write_pair, score_mae, skip_empty_masks):
    write_pair("above")
    write_pair("below", mask=LEFT_HALF // 3)
    write_pair("empty", mask=EMPTY)

    outcome = score_mae(skip_empty_masks=skip_empty_masks)

    assert outcome.values()["mae"] == pytest.approx(0 if skip_empty_masks else (0.5 + 0.5) / 3)
    (notice,) = [line for line in outcome.err.splitlines() if "mask_threshold 128" in line]
    assert notice.endswith(": below")
    assert ("2 empty masks" in outcome.err) == skip_empty_masks


@pytest.mark.parametrize(
    ("mask", "options", "expected_texts"),
    [
        ([[255]], {}, ["a.png", "1x1"]),
        (LEFT_HALF // 3, {"mask_threshold": 100}, ["gt", "mask_threshold is 100", "85"]),
        (EMPTY, {"skip_empty_masks": True}, ["D.skip_empty_masks"]),
        (LEFT_HALF, {"mask": {"path": "gt"}}, ["datasets.json: D", "`mask` and `path`"]),
        (LEFT_HALF, {"path": "g*"}, ["D.path", "video"]),
        (LEFT_HALF, {"format": "video"}, ["gt", "subdirectories"]),
        (LEFT_HALF, {"index_file": "index.txt"}, ["index.txt: line 3", "'b'"]),
    ],
)
def test_invalid_ground_truth_exits_2(write_pair, score_mae, mask, options, expected_texts):
    write_pair("a", mask)
    Path("index.txt").write_text("a.png\n\nb\n")

    outcome = score_mae(**options)

    assert outcome.status == 2
    assert [text for text in expected_texts if text not in outcome.err] == []


def test_duplicate_key_error_names_both_files(write_pair, write_image, score_mae):
    write_pair("a")
    write_image("pred/a.bmp", LEFT_HALF)

    outcome = score_mae()

    assert outcome.status == 2
    assert "a.bmp and a.png" in outcome.err


def test_no_matching_key_error_shows_one_key_of_each_directory(write_image, score_mae):
    write_image("gt/a.png", LEFT_HALF)
    write_image("pred/a_sal.png", LEFT_HALF)

    outcome = score_mae("--missing", "skip")

    assert outcome.status == 2
    assert "'a_sal'" in outcome.err
    assert "'a'" in outcome.err


def test_valid_frame_range_applies_in_numeric_order(write_pair, score_mae):
    for frame in (8, 9, 10, 11):
        write_pair(f"clip/{frame}")

    outcome = score_mae(format="video", valid_frame_start=1, valid_frame_end=-1)

    assert get_sample_names(outcome) == ["clip/9", "clip/10"]


def test_video_groups_have_equal_weight(write_pair, score_mae):
    for frame in range(3):
        write_pair(f"long/{frame}")
    write_pair("short/0", prediction=255 - LEFT_HALF)

    outcome = score_mae(format="video")

    mae_values = [outcome.values(sequence=name)["mae"] for name in ("long", "short", "all")]
    assert mae_values == [0, 1, 0.5]


def test_missing_skip_names_group_without_predictions(write_pair, write_image, score_mae):
    write_pair("first/0")
    write_image("gt/second/0.png", LEFT_HALF)

    outcome = score_mae("--missing", "skip", format="video")

    assert get_sample_names(outcome) == ["first/0"]
    assert "1 group without predictions: second" in outcome.err


def test_group_named_all_exits_2(write_pair, score_mae):
    write_pair("all/0")

    outcome = score_mae(format="video")

    assert outcome.status == 2
    assert "'all'" in outcome.err
