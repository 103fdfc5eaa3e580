"""The error maps of the report."""

from copy import replace
from pathlib import Path

import numpy as np
from reference.amodal_frames import write_frame

from visionscore.metrics import amodal
from visionscore.utils.config import ConfigEntry
from visionscore.utils.datasets import RequiredInputs


def build_entry(*columns):
    return {"amodal_mask": np.isin(np.arange(8), columns)[None]}


def test_error_map_labels_visible_and_occluded_errors():
    gt_image = np.array([[26001, 26001, 7, 7, 7, 7, 0, 7]])
    pred_image = np.array([[26005, 7, 7, 7, 8, 24001, 7, 7]])
    write_frame(Path("gt/a"), gt_image, {26001: build_entry(0, 1, 2)})
    write_frame(Path("pred/a"), pred_image, {26005: build_entry(0, 3), 24001: build_entry(5)})
    reader = amodal.FORMATS["ampano"](ConfigEntry(Path(), "", {"path": "gt"}), RequiredInputs())
    files = reader.find_predictions(ConfigEntry(Path(), "", {"path": "pred"}), "error")
    files = replace(files, options=reader.prediction_options_type())
    ground_truth = reader.read_ground_truth(reader.dataset.samples)
    batch = amodal.build_batch(ground_truth, reader.read_prediction(files, ground_truth, None))

    (error_map,) = amodal.visualize_samples(batch, reader.dataset.samples, reader)

    assert [["", *error_map.legend][label] for label in error_map.labels[0]] == [
        "true positive",
        "false negative",
        "occluded false negative",
        "occluded false positive",
        "wrong stuff class",
        "false positive",
        "void",
        "",
    ]
