"""The box formats against TrackEval, on random sequences with ties and empty frames."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trackeval
from reference.box_tracking_data import generate_sequence

METRIC_FLAGS = ("--metric-names", "hota", "clear", "identity")
QUIET = {"PRINT_CONFIG": False}
PYPI_ONLY_KEY = "Frames"  # a count that the PyPI package adds to TrackEval's


def run_trackeval(reader_type, threshold=0.5, with_vace=False, **config):
    shutil.copytree("results", "trackers/M/data")
    settings = {"PRINT_RESULTS": False, "PLOT_CURVES": False, "TIME_PROGRESS": False}
    evaluator = trackeval.Evaluator(QUIET | settings | {"LOG_ON_ERROR": None})
    metrics = [
        trackeval.metrics.HOTA(),
        trackeval.metrics.CLEAR(QUIET | {"THRESHOLD": threshold}),
        trackeval.metrics.Identity(QUIET | {"THRESHOLD": threshold}),
    ]
    if with_vace:
        metrics.append(trackeval.metrics.VACE())
    reader = reader_type(QUIET | {"GT_FOLDER": "gt", "TRACKERS_FOLDER": "trackers", **config})
    results, _ = evaluator.evaluate([reader], metrics)
    return results[reader.get_name()]["M"]


def assert_same_scores(outcome, expected_scores, class_aliases=frozendict()):
    for sequence, scores_by_class in expected_scores.items():
        for class_name, scores_by_metric in scores_by_class.items():
            record = outcome.record(
                class_aliases.get(class_name, class_name), sequence.replace("COMBINED_SEQ", "all")
            )
            expected_values = {**values for values in scores_by_metric.values()}
            expected_values.pop(PYPI_ONLY_KEY, None)
            for key, expected in expected_values.items():
                actual = record["curves" if np.ndim(expected) else "values"][key]
                assert actual == pytest.approx(expected, abs=1e-9), (class_name, sequence, key)


def read_exported_rows(file_name, delimiter):
    """Yield the rows of our file `file_name`, and then those of TrackEval's."""
    for directory in ("out/D/M", "trackers/M"):
        lines = Path(directory, file_name).read_text().splitlines()
        rows = csv.DictReader(lines, delimiter=delimiter)
        yield [{key: text for key, text in row.items() if key != PYPI_ONLY_KEY} for row in rows]


def assert_same_files(class_name):
    rows, expected_rows = read_exported_rows(f"{class_name}_summary.txt", " ")
    assert rows == expected_rows
    rows, expected_rows = read_exported_rows(f"{class_name}_detailed.csv", ",")
    for row, expected_row in zip(rows, expected_rows, strict=True):
        assert row.pop("seq") == expected_row.pop("seq")
        expected = {key: float(text) for key, text in expected_row.items()}
        assert {key: float(text) for key, text in row.items()} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("seed", "benchmark", "preprocess", "threshold"),
    [(0, "MOT17", True, 0.5), (1, "MOT20", True, 0.25), (2, "MOT17", False, 0.6)],
)
def test_motchallenge_scores_and_files_match_trackeval(mot, seed, benchmark, preprocess, threshold):
    lengths = {f"s{index}": 30 for index in range(12)}
    for index, (name, length) in enumerate(lengths.items()):
        gt_rows, pred_rows = generate_sequence([seed, index])
        mot.write_sequence(gt_rows, pred_rows if index else "", name, length)

    options = {"benchmark": benchmark, "preprocess": preprocess, "threshold": threshold}
    outcome = mot.evaluate(*METRIC_FLAGS, "vace", "--record-dir", "out", **options)

    config = {"BENCHMARK": benchmark, "DO_PREPROC": preprocess, "SKIP_SPLIT_FOL": True}
    expected_scores = run_trackeval(
        trackeval.datasets.MotChallenge2DBox, threshold, with_vace=True, SEQ_INFO=lengths, **config
    )
    assert_same_scores(outcome, expected_scores)
    assert_same_files("pedestrian")


def test_kitti_scores_match_trackeval(mot):
    Path("gt/label_02").mkdir(parents=True)
    Path("results").mkdir()
    rng = np.random.default_rng(0)
    class_names = ["Car", "Car", "Van", "Pedestrian", "Person", "DontCare"]
    for index in range(8):
        gt_rows, pred_rows = generate_sequence(index, class_ids=range(6))
        pred_rows[:, 7] = pred_rows[:, 1] % 2 * 3  # Car or Pedestrian
        for directory, rows in (("gt/label_02", gt_rows), ("results", pred_rows)):
            lines = [
                f"{frame - 1} {track_id} {class_names[class_id]} "
                f"{int(rng.random() < 0.1)} {rng.integers(4)} 0 {x} {y} {x + w} {y + h}{' 1' * 8}\n"
                for frame, track_id, x, y, w, h, _, class_id, _ in rows
            ]
            Path(directory, f"000{index}.txt").write_text("".join(lines))
    seqmap = "".join(f"000{index} empty 000000 000030\n" for index in range(8))
    Path("gt/evaluate_tracking.seqmap.training").write_text(seqmap)

    outcome = mot.evaluate(format="kitti")

    assert_same_scores(outcome, run_trackeval(trackeval.datasets.Kitti2DBox))


def test_bdd100k_and_multiclass_mot_files_match_trackeval_bdd100k(mot):
    class_names = {1: "pedestrian", 2: "car", 3: "bicycle"}
    Path("labels").mkdir()
    for index in range(4):
        gt_rows, pred_rows = generate_sequence(index, class_ids=list(class_names))
        gt_rows[:, 6], pred_rows[:, 7] = 1, pred_rows[:, 1] % 3 + 1
        mot.write_sequence(gt_rows, pred_rows, f"s{index}", length=30)
        for directory, rows in (("labels", gt_rows), ("results", pred_rows)):
            frames = [{"index": frame_index, "labels": []} for frame_index in range(30)]
            for frame, track_id, x, y, w, h, _, class_id, _ in rows.tolist():
                box = {"x1": x, "y1": y, "x2": x + w, "y2": y + h}
                label = {"id": track_id, "category": class_names[class_id], "box2d": box}
                frames[frame - 1]["labels"].append(label)
            Path(directory, f"s{index}.json").write_text(json.dumps(frames))
    classes = list(class_names.values())

    mot_outcome = mot.evaluate(*METRIC_FLAGS, "--record-dir", "out", class_names=class_names)
    bdd100k_outcome = mot.evaluate(format="bdd100k", path="labels", classes=classes)

    expected_scores = run_trackeval(
        trackeval.datasets.BDD100K, GT_FOLDER="labels", CLASSES_TO_EVAL=classes
    )
    class_aliases = {"cls_comb_cls_av": "all", "cls_comb_det_av": "all_detections"}
    assert_same_scores(bdd100k_outcome, expected_scores, class_aliases)
    for supercategory in ("HUMAN", "VEHICLE", "BIKE"):
        del expected_scores["COMBINED_SEQ"][supercategory]
    assert_same_scores(mot_outcome, expected_scores, class_aliases)
    for class_name in ("car", *class_aliases):
        assert_same_files(class_name)
