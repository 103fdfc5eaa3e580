"""Predictions in other conventions: the hypotheses, and the pred_* options that read them."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from reference.amodal_frames import write_frame
from support import ROOT

from visionscore.metrics.core.masks import Masks

DEMO = ROOT / "examples" / "data" / "amodal"
DATASET = {"task": "amodal", "path": str(DEMO / "truth"), "labels": str(DEMO / "labels.json")}
CLASS_IDS = [7, 8, 11, 23, 24, 26, 28]


def write_converted_prediction(convert_id=int, convert_image=np.asarray):
    """Copy the demo method Ours to pred/, with other class ids or another orientation."""
    for png_path in (DEMO / "Ours").glob("*.png"):
        image = cv2.imread(str(png_path), cv2.IMREAD_UNCHANGED)
        entries = json.loads(png_path.with_suffix(".json").read_text())
        new_image, new_entries = np.zeros_like(image), {}
        for value in np.unique(image).tolist():
            if value < 1000:
                new_value = convert_id(value)
            else:
                new_value = convert_id(value // 1000) * 1000 + value % 1000
                rle = entries[str(value)]["amodal_mask"]
                mask = Masks.from_rle([rle["counts"]], rle["size"]).to_pixels(0)
                new_entries[new_value] = {"amodal_mask": convert_image(mask)}
            new_image[image == value] = new_value
        write_frame(Path("pred", png_path.name[:3]), convert_image(new_image), new_entries)


@pytest.mark.parametrize(
    ("conversion", "option", "value"),
    [
        ({"convert_id": CLASS_IDS.index}, "pred_class_ids", "consecutive"),
        ({"convert_id": lambda class_id: class_id - 1}, "pred_class_offset", 1),
        ({"convert_image": np.transpose}, "pred_transpose", True),
    ],
)
def test_diagnostics_name_option_that_restores_scores(conversion, option, value, score):
    write_converted_prediction(**conversion)

    assert f"`{option}: {value}`".lower() in score(DATASET, {"path": "pred"}).err
    corrected = score(DATASET, {"path": "pred", option: value})
    assert corrected.values() == score(DATASET, {"path": str(DEMO / "Ours")}).values()


def test_pred_class_ids_list_maps_training_ids_to_label_ids(score):
    label_ids = [0, *CLASS_IDS[::-1]]
    write_converted_prediction(label_ids.index)

    corrected = score(DATASET, {"path": "pred", "pred_class_ids": label_ids})

    assert corrected.values() == score(DATASET, {"path": str(DEMO / "Ours")}).values()


def test_pred_class_ids_that_merge_instances_exit_2(score):
    entry = {"amodal_mask": np.ones((1, 2))}
    write_frame(Path("gt/a"), np.array([[7, 7]]), {})
    write_frame(Path("pred/a"), np.array([[1001, 2001]]), {1001: entry, 2001: entry})

    outcome = score(
        {"task": "amodal", "path": "gt"}, {"path": "pred", "pred_class_ids": [7, 26, 26]}
    )

    assert outcome.status == 2
    assert "a_ampano.json: pred_class_ids" in outcome.err


def test_diagnostics_report_no_hypothesis_for_constant_class(score):
    write_converted_prediction(lambda class_id: 8)

    outcome = score(DATASET, {"path": "pred"})

    assert outcome.values()["PQ"] < 0.05
    assert "`pred_" not in outcome.err
