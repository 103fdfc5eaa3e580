"""Notices about maps that were saved with another convention."""

from pathlib import Path

import cv2
import numpy as np
import pytest

PATH_FLAGS = "--gt", "gt/A", "--pred", "Net=good/A"


def transform_images(directory, transform):
    for path in Path(directory).iterdir():
        cv2.imwrite(str(path), transform(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)))


@pytest.mark.parametrize(
    ("transform", "option"),
    [(np.invert, "pred_invert=true"), (np.transpose, "pred_transpose=true")],
)
def test_hypothesis_is_reported_with_option_and_not_applied(masks, run_eval, transform, option):
    transform_images("good/A", transform)

    without_option, with_option = run_eval(*PATH_FLAGS), run_eval(*PATH_FLAGS, "--set", option)

    assert f"`--set {option}`" in without_option.err
    assert without_option.values()["mae"] > 0.4
    assert with_option.values()["mae"] == pytest.approx(0.1)
    assert with_option.results["pairs"][0]["notices"] == []


def test_random_maps_emit_no_notice(masks, run_eval):
    masks.write(["A"], {"noise": 0}, images=20)
    rng = np.random.default_rng(0)
    transform_images("noise/A", lambda image: rng.integers(256, size=image.shape, dtype=np.uint8))

    outcome = run_eval(*masks.flags)

    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.parametrize(("size", "changes_aspect_ratio"), [((20, 16), False), ((20, 8), True)])
def test_resized_maps_emit_one_notice(masks, run_eval, size, changes_aspect_ratio):
    transform_images("good/A", lambda image: cv2.resize(image, size))

    (notice,) = run_eval(*PATH_FLAGS).results["pairs"][0]["notices"]

    assert "resized 3 of 3" in notice
    assert ("aspect ratio" in notice) == changes_aspect_ratio


@pytest.mark.parametrize(("metric_name", "notice_count"), [("msiou", 1), ("bimsiou", 0)])
def test_maps_of_0_and_1_emit_notice_only_for_msiou(masks, run_eval, metric_name, notice_count):
    transform_images("good/A", lambda image: image // 255)

    outcome = run_eval(*PATH_FLAGS, "--metric-names", metric_name)

    assert len(outcome.results["pairs"][0]["notices"]) == notice_count
