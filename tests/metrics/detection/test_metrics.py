"""The metrics and the visualization, on inputs whose results follow from the definitions."""

from copy import replace
from pathlib import Path

import numpy as np
import pytest
from support import unpack_case

from visionscore import Evaluator, plot
from visionscore.metrics import detection
from visionscore.utils.config import ConfigEntry
from visionscore.utils.datasets import RequiredInputs

ANT, BEE = 1, 2


def create_record(class_id, left, score=None, width=10, **fields):
    scored = {} if score is None else {"score": score}
    return {
        "image_id": 1,
        "category_id": class_id,
        "bbox": [left, 0, width, 10],
        **scored,
        **fields,
    }


@pytest.fixture
def one_image(data):
    data.image_ids = [1]
    data.annotations = [
        create_record(ANT, 0),
        create_record(ANT, 20),
        create_record(ANT, 40),
        create_record(BEE, 60),
    ]
    data.annotations.append(create_record(ANT, 100, width=50, iscrowd=1))
    data.results = [
        create_record(ANT, 0, 0.95),  # true positive
        create_record(ANT, 1, 0.85),  # duplicate
        create_record(BEE, 20, 0.75),  # wrong class
        create_record(ANT, 110, 0.65),  # on the crowd
        create_record(ANT, 40, 0.35),  # true positive below the confidence threshold
        create_record(BEE, 300, 0.15),  # on background
    ]
    return data


def test_operating_counts_at_fixed_and_best_confidence(one_image, score):
    outcome = score(*one_image.write_files("coco"), "--metric-names", "operating")

    fixed = {"TP": 1, "FP": 2, "FN": 3, "precision": 1 / 3, "recall": 1 / 4, "F1": 2 / 7}
    best = {"TP": 2, "FP": 2, "FN": 2, "precision": 0.5, "recall": 0.5, "F1": 0.5}
    expected = fixed | {f"best_{key}": value for key, value in best.items()}
    # Each of the five counted detections is in a separate bin.
    expected |= {"best_confidence": 0.35, "ECE": (0.05 + 0.85 + 0.75 + 0.65 + 0.15) / 5}
    assert outcome.values() == pytest.approx(expected)
    assert outcome.values(class_name="ant")["best_F1"] == pytest.approx(4 / 6)
    assert outcome.values(class_name="bee")["best_confidence"] is None
    assert outcome.record()["curves"]["F1_curve"][30:100:30] == pytest.approx([0.5, 2 / 7, 0.4])


def test_confusion_matrix_has_gt_classes_as_rows_and_background_last(one_image, score):
    outcome = score(*one_image.write_files("coco"), "--metric-names", "operating")

    rows = [outcome.record(name)["curves"]["confusion"] for name in ("ant", "bee", "all")]
    assert rows == [[1, 1, 0, 0, 1], [0, 0, 0, 0, 1], [1, 0, 0, 0, 0]]


def test_ece_is_undefined_for_confidence_above_1(one_image, score):
    one_image.results[0]["score"] = 4.2

    outcome = score(*one_image.write_files("coco"), "--metric-names", "operating")

    assert outcome.values()["ECE"] is None
    assert "outside 0 to 1" in outcome.err


@pytest.mark.parametrize(
    ("error_type", "results", "ap", "oracle_ap"),
    [
        ("bkg", [(ANT, 300), (ANT, 0), (ANT, 20)], 2 / 3, 1),
        ("dupe", [(ANT, 0), (ANT, 1), (ANT, 20)], (51 + 50 * 2 / 3) / 101, 1),
        ("loc", [(ANT, 0), (ANT, 26)], 51 / 101, 1),
        ("cls", [(ANT, 0), (BEE, 20)], 51 / 101, 1),
        ("both", [(BEE, 6), (ANT, 0), (ANT, 20)], 1, 1),
        ("miss", [(ANT, 0)], 51 / 101, 1),
    ],
)
def test_errors_gives_type_and_ap_gain_of_single_error(
    one_image, score, error_type, results, ap, oracle_ap
):
    one_image.annotations = one_image.annotations[:2]
    one_image.results = [
        create_record(*result, 0.9 - rank / 10) for rank, result in enumerate(results)
    ]

    values = score(*one_image.write_files("coco"), "--metric-names", "errors").values()

    assert {key: n for key, n in values.items() if key.startswith("n_") and n} == {
        f"n_{error_type}": 1
    }
    assert values["errors_AP"] == pytest.approx(ap)
    assert values[f"dAP_{error_type}"] == pytest.approx(oracle_ap - ap)


@pytest.mark.parametrize(
    ("options", "key", "expected"),
    [
        ({"format": "coco"}, "AP50", (51 + 50 * 2 / 3) / 101),
        ({"format": "voc"}, "AP", (1 + 2 / 3) / 2),
        ({"format": "voc"}, "AP11", (6 + 5 * 2 / 3) / 11),
        ({"format": "boxes", "thresholds": 0.5}, "AP", (50 + 51 * (1 / 2 + 2 / 3) / 2) / 101),
        ({"format": "kitti"}, "AP40_2D_easy", 2 / 3 / 40),
    ],
)
def test_ap_of_tp_fp_tp_follows_each_protocol(options, key, expected):
    def create_cars(*lefts):
        zeros = np.zeros(len(lefts))
        boxes = [[left, 0, left + 50, 50] for left in lefts]
        kitti = dict.fromkeys(["alphas", "truncations", "occlusions"], zeros)
        return kitti | {
            "labels": ["Car"] * len(lefts),
            "boxes": boxes,
            "cuboids": np.ones((len(lefts), 7)),
        }

    evaluator = Evaluator("detection", box_format="xyxy", **options)
    evaluator.update(0, create_cars(0, 500, 100) | {"scores": [0.9, 0.8, 0.7]}, create_cars(0, 100))

    assert evaluator.compute().overall()[key] == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["errors", "operating", "calibration", "confusion"])
def test_plot_mode_draws_expected_label(one_image, score, mode):
    outcome = score(*one_image.write_files("coco"), "--metric-names", "errors", "operating")

    status = plot.main(["--records", str(outcome.path), "--mode", mode, "--save-name", "a.svg"])

    labels = {"errors": "Duplicate", "operating": "F1", "calibration": "Mean", "confusion": "bee"}
    assert status == 0
    assert labels[mode] in Path("a.svg").read_text()


def read_batch(dataset, method, first_sample=0):
    """Read the samples from ``first_sample`` on, through the task's contract."""
    config = ConfigEntry.from_object(Path("datasets.json"), "D", dataset).without_keys(["task"])
    reader = detection.FORMATS[dataset["format"]](config, RequiredInputs())
    files = reader.find_predictions(ConfigEntry.from_object(Path("m.json"), "M", method), "empty")
    files = replace(files, options=reader.prediction_options_type())
    samples = reader.dataset.samples[first_sample:]
    ground_truth = reader.read_ground_truth(samples)
    files = files.select_samples(range(first_sample, len(reader.dataset.samples)))
    prediction = reader.read_prediction(files, ground_truth, None)
    return detection.build_batch(ground_truth, prediction), samples, reader


@pytest.mark.parametrize("metric_name", ["coco", "errors", "operating"])
def test_sample_weights_equal_repeated_images(data, score, metric_name):
    batch, _, reader = read_batch(*data.write_files("coco"))
    metric = detection.METRICS[metric_name]()
    weights = np.random.default_rng(0).integers(4, size=len(data.image_ids))

    statistics = metric.compute_statistics(batch)
    actual = metric.compute_scores(statistics, reader.dataset, weights[None].astype(float)).overall

    data.image_ids = [10 * id_ + copy for id_ in data.image_ids for copy in range(weights[id_ - 1])]
    data.annotations, data.results = (
        [r | {"image_id": i} for r in records for i in data.image_ids if i // 10 == r["image_id"]]
        for records in (data.annotations, data.results)
    )
    expected = score(*data.write_files("coco"), "--metric-names", metric_name).record()
    for key, value in (expected["values"] | expected["curves"]).items():
        assert actual[key][0] == pytest.approx(np.array(value, float), nan_ok=True), key


def list_outcomes(overlay):
    outcome_by_color = {color: outcome for outcome, color in overlay.legend.items()}
    return sorted((outcome_by_color[box.color], box.left) for box in overlay.boxes)


def test_visualization_has_box_outcomes_and_image_path(one_image):
    Path("images").mkdir()
    Path("images/0001.jpg").touch()

    arguments = read_batch(*one_image.write_files("coco", images="images"))
    (overlay,) = detection.visualize_samples(*arguments)

    assert list_outcomes(overlay) == [
        *[("false negative", 20), ("false negative", 60)],
        *[("false positive", 1), ("false positive", 20)],
        *[("ignored", 100), ("ignored", 110), ("true positive", 0), ("true positive", 40)],
    ]
    assert overlay.size == (512, 256)
    assert Path(overlay.image_path) == Path("images/0001.jpg").absolute()


def test_visualization_omits_image_outside_image_directory(one_image):
    dataset, method = one_image.write_files("coco", images="images")
    Path("images").mkdir()
    Path("other.jpg").touch()
    Path("gt.json").write_text(Path("gt.json").read_text().replace("0001.jpg", "../other.jpg"))

    assert detection.visualize_samples(*read_batch(dataset, method))[0].image_path == ""


@pytest.mark.parametrize(
    ("case", "dataset", "path"),
    [
        ("kitti-mixed", {"format": "kitti", "path": "label_2"}, "pred"),
        ("voc-difficult", {"format": "voc", "path": "Annotations"}, "results"),
        ("yolo-folders", {"format": "yolo", "path": "labels"}, "pred_all"),
        (
            "errors-breakdown",
            {"format": "coco", "path": "gt.json", "iou_type": "segm"},
            "results.json",
        ),
        (
            "boxes-rotated-json",
            {"format": "boxes", "path": "gt.json", "thresholds": 0.5},
            "pred.json",
        ),
    ],
)
def test_visualization_of_sample_subset_works_for_every_format(case, dataset, path):
    unpack_case(f"detection/{case}")
    batch, samples, reader = read_batch(dataset, {"path": path}, first_sample=1)

    overlays = detection.visualize_samples(batch, samples, reader)

    assert len(overlays) == len(reader.dataset.samples) - 1
    outcomes = {name for overlay in overlays for name, _ in list_outcomes(overlay)}
    assert {"true positive", "false positive", "false negative"} <= outcomes
