"""The tracking metrics against values derived from their definitions."""

import math
import re
import tracemalloc

import numpy as np
import pytest
from reference.box_tracking_data import GT_ROWS, generate_sequence
from reference.mask_tracking_data import (
    METHOD_ENTRY,
    build_dataset_entry,
    format_column_line,
    write_dataset,
    write_file,
    write_mots_sequence,
    write_png,
)
from reference.tracking import compute_ospa, compute_ospa2

import visionscore


@pytest.mark.parametrize(
    ("function_name", "key", "expected"),
    [
        ("hota", "HOTA", (1 / 2) ** 0.5),
        ("clear_mot", "MOTA", 3 / 4),
        ("identity", "IDF1", 1 / 2),
        ("vace", "ATA", (1 / 2) / 1.5),
        ("ospa", "OSPA", 0),
        ("ospa2", "OSPA2", (1 + 1 / 2) / 2),
        ("id_euclidean", "IDEucl", 1 / 3),
    ],
)
def test_id_switch_at_track_midpoint_gives_expected_score(function_name, key, expected):
    gt_rows = [[frame, 1, frame, 0, 10, 10] for frame in (1, 2, 3, 4)]
    pred_rows = [[frame, frame // 3, frame, 0, 10, 10] for frame in (1, 2, 3, 4)]

    scores = getattr(visionscore, function_name)(pred_rows, gt_rows)

    assert scores[key] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_ospa_and_ospa2_match_definition_on_random_sequence(seed):
    gt_rows, pred_rows = (rows[:, :6] for rows in generate_sequence(seed))

    ospa = visionscore.ospa(pred_rows, gt_rows, length=40)["OSPA"]
    ospa2 = visionscore.ospa2(pred_rows, gt_rows)["OSPA2"]

    assert ospa == pytest.approx(compute_ospa(pred_rows, gt_rows, frame_count=40))
    assert ospa2 == pytest.approx(compute_ospa2(pred_rows, gt_rows))


def test_ospa_alone_accepts_duplicate_ids(score):
    gt_lines = [format_column_line(1, -1, 2, 0, 10), format_column_line(1, -1, 2, 10, 20)]
    entries = write_mots_sequence(gt_lines, [format_column_line(1, -1, 2, 0, 5)])

    outcome = score(*entries, "--metric-names", "ospa")

    assert outcome.values()["OSPA"] == pytest.approx((0.5 + 1) / 2 / 2)  # frame 2 is empty


def test_peak_memory_is_linear_in_box_count_with_large_ids_and_frames():
    box_count = 20_000
    indices = np.arange(box_count)
    rows = np.c_[indices * 4000 + 1, indices + 2**60, np.tile([0, 0, 10, 10], (box_count, 1))]
    visionscore.clear_mot(rows[:2], rows[:2])  # keep imports out of the measurement

    tracemalloc.start()
    scores = visionscore.clear_mot(rows, rows)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert scores["MT"] == box_count
    assert peak_bytes < 2000 * box_count


@pytest.mark.parametrize(
    ("format_name", "metric", "reported_name"),
    [
        ("tao", "jf", "tao"),
        ("mots", "trackmap", "mots"),
        ("davis", "ideucl", "davis"),
        ("robmots", "jf", "waymo"),
    ],
)
def test_metric_unavailable_for_format_gives_error(format_name, metric, reported_name, score):
    outcome = score(*write_dataset(format_name), "--metric-names", metric)

    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert reported_name in outcome.err
    assert metric in outcome.err


def test_jf_gives_error_above_track_pair_limit(score, monkeypatch):
    monkeypatch.setattr("visionscore.metrics.tracking.metrics.jf.MAX_TRACK_PAIRS", 1)
    lines = [format_column_line(1, 1, 2, 0, 9), format_column_line(2, 2, 2, 0, 9)]

    outcome = score(*write_mots_sequence(lines[:1], lines), "--metric-names", "jf")

    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert re.search(r"pred/s\.txt.*1 × 2", outcome.err)


def test_jf_matches_example_in_docs(score):
    gt_labels, pred_labels = np.zeros((2, 4, 6), int)
    gt_labels[1:3, 1:3], pred_labels[1:3, 2:] = 1, 1
    write_png("gt/s/0.png", gt_labels)
    write_png("pred/s/0.png", pred_labels)

    values = score(build_dataset_entry("davis"), METHOD_ENTRY).values()

    assert (values["J-Mean"], values["F-Mean"]) == pytest.approx((2 / 10, 7 / 9))


@pytest.mark.parametrize("decimals", [1, 5])
def test_robmots_final_score_is_mean_of_geometric_means_and_is_printed(score, decimals):
    outcome = score(*write_dataset("robmots"), "--num-bits", decimals)

    benchmark_scores = [
        math.sqrt(
            outcome.values(dataset=dataset)["HOTA"]
            * outcome.values(dataset=dataset, class_name="agnostic")["HOTA"]
        )
        for dataset in ("D/ovis", "D/waymo")
    ]
    expected = np.mean(benchmark_scores)
    assert outcome.values(dataset="D", class_name="final")["HOTA"] == pytest.approx(expected)
    assert re.search(rf"M: final +\| +{100 * expected:.{decimals}f} ", outcome.out)


def test_300_classes_are_averaged_into_one_console_row(score):
    boxes = [
        {"image_id": 0, "track_id": n, "category_id": n, "bbox": [0, 0, 9, 9], "score": 1}
        for n in range(300)
    ]
    video = {"id": 0, "name": "v", "neg_category_ids": [], "not_exhaustive_category_ids": []}
    ground_truth = {
        "videos": [video],
        "images": [{"id": 0, "video_id": 0, "frame_index": 0}],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(300)],
        "annotations": boxes,
    }
    write_file("gt/a.json", ground_truth)
    write_file("pred/a.json", boxes[:150])

    outcome = score(build_dataset_entry("tao"), METHOD_ENTRY)

    assert (outcome.values()["HOTA"], outcome.values()["AP_all"]) == (0.5, 0.5)
    assert len(outcome.out.strip().splitlines()) == 4


def test_three_copies_of_each_mot17_video_are_one_resampling_unit(mot):
    def write_copies(detector):
        for index in range(1, 7):
            name = f"MOT17-{index:02}-{detector}"
            mot.write_sequence(GT_ROWS, GT_ROWS[: 3 * index], name, length=8)

    write_copies("DPM")
    expected = mot.evaluate("--intervals", "--resamples", 100).record()["intervals"]["MOTA"]
    write_copies("FRCNN")
    write_copies("SDP")

    interval = mot.evaluate("--intervals", "--resamples", 100).record()["intervals"]["MOTA"]

    assert expected[0] < expected[1]
    assert interval == pytest.approx(expected)
