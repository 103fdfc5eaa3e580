"""Valid, irregular and invalid files in each format."""

import io
from pathlib import Path

import numpy as np
import pytest

OAD = {"gt/a.txt": "1,2,5\n", "run/Bounds/a.txt": "1,2,5\n"}
FRAMEWISE = {"gt/a.txt": "background\ncut\ncut\n", "run/a": "background cut cut"}
TARGET = np.array([[1, 0], [0, 1], [0, 1]])
PERFRAME = {"gt/a.npy": TARGET, "run/a.npy": TARGET * 0.5}
JUMP = {"label": "jump", "segment": [1, 2]}
ACTIVITYNET = {
    "gt": {"database": {"v1": {"subset": "validation", "annotations": [JUMP]}}},
    "run": {"results": {"v1": [JUMP | {"score": 1}]}},
}
VALID_FILES = {"oad": OAD, "framewise": FRAMEWISE, "perframe": PERFRAME, "activitynet": ACTIVITYNET}


def build_results(**changes):
    return {"run": {"results": {"v1": [JUMP | {"score": 1} | changes]}}}


def encode_npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


INVALID_INPUTS = {
    "oad": [
        ({"gt/a.txt": "\n1,2\n"}, {}, "a.txt: line 2: has 2 fields"),
        ({"run/Bounds/a.txt": "1,2,5,3\n"}, {}, "a.txt: line 1: has 4 fields"),
        ({"run/Bounds/a.txt": "1,2.5,5\n"}, {}, "line 1: start 2.5"),
        ({"run/Bounds/a.txt": "1,-2,5\n"}, {}, "line 1: start -2 is negative"),
        ({"run/Bounds/a.txt": "0,2,5\n"}, {}, "line 1: class 0 is below 1"),
        ({"run/Bounds/a.txt": "3,2,5\n"}, {"num_classes": 2}, "class 3 is above num_classes, 2"),
        ({"gt/a.txt": "1,2,5000000000\n"}, {}, "end 5000000000 is not below 100,000,000"),
        ({"gt/a.txt": "1,2,5,-2\n"}, {}, "action point -2"),
        ({"run/Frames/a": "0\n\n0\n1.5\n"}, {}, "line 4 (frame 2): class '1.5'"),
        ({"run/Frames/a": "0 -1"}, {}, "(frame 1): class -1 is negative"),
        ({"run/Frames/a": "0,1,3"}, {"num_classes": 2}, "(frame 2): class 3 is above"),
        ({"run/Frames/a": "0,0\n1,0\n2,1\n3,1\n"}, {}, "a frame number and a class"),
        ({"run/Frames/a.npy": np.eye(6)}, {}, "a.npy: has shape (6, 6)"),
        ({"run/Scores/a.npy": np.ones((5, 2))}, {}, "has 5 frames: too few for frame 5"),
        (
            {"run/Scores/a.npy": np.ones((6, 2))},
            {"num_classes": 2},
            "a.npy: has 2 columns, expected 3",
        ),
        ({"gt/a.txt": "2,0,0", "run/Scores/a": "0,1"}, {}, "too few for class 2"),
        ({"run/Bounds/b": ""}, {}, "the sequence 'b' has no ground-truth file"),
        ({"run/Bounds/a.csv": ""}, {}, "two files for the sequence 'a'"),
        ({"gt/all.txt": ""}, {}, "all.txt: the sequence name 'all'"),
        ({"list": "a\n\nb.txt"}, {"sequences": "list"}, "list: line 3: the sequence 'b' has no"),
        ({}, {"class_names": ["all"]}, "class_names: the class name 'all'"),
        ({}, {"class_names": ["x", "x"]}, "the name 'x' appears twice"),
        ({"names": "1;x\nwave"}, {"class_names": "names"}, "names: line 2: expected id;name"),
        (
            {"names": "1.0;x\n2;y\0"},
            {"class_names": "names"},
            "line 2: expected id;name, found '2;y",
        ),
        ({}, {"overlap": [0]}, "did you mean 'overlaps'"),
        ({}, {"overlaps": [50]}, "overlaps[0]: expected `float` <= 1"),
        ({}, {"overlaps": [0.5, 0.5]}, "overlaps: metric 'bod' has the key BOD_F1@0.5"),
        ({}, {"segmental_overlaps": [0]}, "> 0"),
        ({}, {"ignore_class": 1}, "ignore_class: applies to perframe, activitynet"),
        ({}, {"results_dir": "bounds"}, "is also bounds_dir"),
        ({}, {"results_dir": "../elsewhere"}, "found '../elsewhere'"),
        ({}, {"method": "gt"}, "gt: is neither an output"),
        ({}, {"format": "mstcn"}, "unknown format 'mstcn'"),
    ],
    "framewise": [
        ({"run/a": "cut cut"}, {}, "frame 2: ends after 2 labels"),
        ({"run/a": "# header\ncut all cut"}, {}, "line 2 (frame 1): the class name 'all'"),
        ({"gt/a.txt": "cut\npour milk\n"}, {}, "line 2: expected one name"),
    ],
    "perframe": [
        ({"gt/a.npy": TARGET * 2}, {}, "frame 0: 2 for class 0 is neither 0 nor 1"),
        ({"gt/b": "1,0\n\n0,0.5", "run/b": "1,0\n0,1"}, {}, "line 3 (frame 1): 0.5 for class 1"),
        ({"gt/b": "1,0\n0,1", "run/b": "1,0\n\n0,inf"}, {}, "line 3 (frame 1): column 2 'inf'"),
        ({"gt/b": "1,0,0", "run/b": "1,0,0"}, {}, "b: has 3 columns, expected 2"),
        ({"run/a.npy": TARGET.T}, {}, "transpose it"),
        ({"run/a.npy": np.ones(3)}, {}, "a.npy: has shape (3,)"),
        ({"run/a.npy": TARGET.astype(object)}, {}, "a.npy: has dtype object"),
        ({"run/a.npy": encode_npy(TARGET)[:-1]}, {}, "a.npy: is truncated"),
        ({"run/a.npy": "0,1\n"}, {}, "is not a .npy file"),
        ({}, {"ignore_class": 2}, "unknown column '2'"),
    ],
    "activitynet": [
        (build_results(score=float("nan")), {}, "run: v1: score nan is not a finite number"),
        (build_results(segment=[1, "inf"]), {}, "run: v1: end inf is not a finite number"),
        (
            build_results(segment=[1, "soon"]),
            {},
            "v1[0].segment[1]: expected `float`, got `str` ('soon')",
        ),
        (build_results(segment=[1]), {}, "v1[0].segment: expected `array` of length 2"),
        ({"run": {"results": {"v1": [JUMP]}}}, {}, "v1[0]: object missing required field `score`"),
        ({"run": '{"results": {'}, {}, "not valid JSON"),
        ({"run": "[]"}, {}, "run: expected the key 'results'"),
        ({}, {"subset": "test"}, "'test' (known: 'validation')"),
        ({}, {"sequences": ["v1"]}, "not to activitynet"),
    ],
}


@pytest.mark.parametrize(
    ("format_name", "files", "options", "message"),
    [
        pytest.param(format_name, *row, id=row[2])
        for format_name, rows in INVALID_INPUTS.items()
        for row in rows
    ],
)
def test_invalid_input_exits_2_with_location_and_value(
    score_action, format_name, files, options, message
):
    outcome = score_action(VALID_FILES[format_name] | files, **{"format": format_name} | options)

    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert message in outcome.err


@pytest.mark.parametrize(
    ("format_name", "metric", "message"),
    [
        ("oad", "frame", "frame requires labels, but there is no Frames/ or Scores/"),
        ("oad", "framemap", "framemap requires scores, but there is no Scores/"),
        ("oad", "latency", "a.txt: line 1: latency requires action points"),
        ("perframe", "startap", "startap requires fps"),
        ("perframe", "bod", "requires segments (formats: oad, framewise)"),
    ],
)
def test_explicit_metric_without_required_input_exits_2(score_action, format_name, metric, message):
    outcome = score_action(VALID_FILES[format_name], "--metric-names", metric, format=format_name)

    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    "files",
    [
        {"run/Frames/a.TXT": "\ufeff0\r\n0\r\n\r\n1\r\n1\r\n1\r\n1"},
        {"run/Frames/a.csv": "0, 0.0,1\t1 1.000e+00 1,"},
        {"run/Scores/a.csv": "0.5;0.5\n" * 2 + "0;1\n" * 4},
        {"run/Frames/a.npy": np.array([0, 0, 1, 1, 1, 1], np.uint8)},
        {"run/Scores/a": "1 1\n" * 2 + "0 1\n" * 4, "run/Scores/.DS_Store": "x"},
    ],
)
def test_detections_default_to_label_runs_in_any_encoding(score_action, files):
    values = score_action({"gt/a.txt": "1 2 5"} | files).values()

    assert (values["Acc"], values["BOffD_F1@0.95"]) == (1, 1)


@pytest.mark.parametrize("row", ["1;2;5", "1 2,5", "\ufeff1, 2,\t5.0\r\n\r\n"])
def test_segment_rows_accept_any_separator(score_action, row):
    assert score_action(OAD | {"gt/a.txt": row}).values()["Jaccard"] == 1


@pytest.mark.parametrize("content", ["# header\rcaf\u00e9\r", "cafe\u0301"])
def test_framewise_labels_normalize_unicode_and_line_endings(score_action, content):
    assert (
        score_action({"gt/a": "caf\u00e9", "run/a": content}, format="framewise").values()["Acc"]
        == 1
    )


def test_default_metrics_depend_on_available_inputs(score_action):
    values = score_action(OAD | {"gt/b": "1,0,3,2", "run/Bounds/b": ""}).values()

    assert {"BOD_F1@0", "Action_F1", "Jaccard"} <= values.keys()
    assert not {"Latency_F1", "Acc", "Frame_mAP"} & values.keys()


def test_skipped_sequences_need_no_action_points(score_action):
    files = OAD | {"gt/a.txt": "1,2,5,3", "gt/training": "1,2,5"}

    assert score_action(files, "--missing", "skip").values()["Latency_F1"] == 1
    assert score_action(files, "--missing", "skip", "--metric-names", "latency").status == 0


def test_sequence_is_missing_only_if_absent_from_required_directory(score_action):
    files = OAD | {"gt/b": "1,0,1", "run/Bounds/b": "1,0,1", "run/Frames/a": "0 0 1 1 1 1"}

    assert "missing 1 prediction: b" in score_action(files).err
    assert score_action(files, "--missing", "empty").values()["BOD_R@0"] == 0.5
    assert score_action(files, "--metric-names", "bod").values()["BOD_R@0"] == 1


def test_missing_matrix_ranks_below_every_score(score_action):
    files = PERFRAME | {"gt/b.npy": np.array([[0, 1], [1, 0]]), "run/a.npy": TARGET - 9}

    outcome = score_action(files, "--missing", "empty", format="perframe")

    assert outcome.values()["Frame_mAP"] == pytest.approx((1 + 1 + 3 / 5) / 3)
    assert outcome.results["pairs"][0]["coverage"] == {
        "predicted": 1,
        "total": 2,
        "missing": "empty",
    }


def test_mixed_score_dtypes_keep_highest_precision(score_action):
    close_scores = np.array([[0, 0.5], [0, 0.5 + 1e-12], [0, 0.5 + 1e-12]])
    files = PERFRAME | {
        "run/a.npy": close_scores,
        "gt/0.npy": TARGET,
        "run/0.npy": TARGET.astype("f2"),
    }

    assert score_action(files, format="perframe").values()["Frame_mAP"] == 1


def test_missing_framewise_prediction_is_first_background_name(score_action):
    files = {"gt/a": "cut", "run/a": "cut", "gt/b": "idle\nidle\nend"}

    outcome = score_action(
        files, "--missing", "empty", format="framewise", background=["idle", "end"]
    )

    assert outcome.values()["Acc"] == 3 / 4


def test_sequence_at_frame_limit_is_padded_and_scored(score_action):
    outcome = score_action({"gt/a": "1,99999990,99999999", "run/Frames/a": "0 1"})

    assert outcome.values()["Acc"] == (10**8 - 11) / 10**8
    assert "padded 1 label list" in outcome.err


@pytest.mark.parametrize(
    ("format_name", "files", "notice"),
    [
        ("oad", {"run/Scores/a.npy": np.ones((7, 2)), "run/Frames/a": "0 " * 6}, "differ in their"),
        ("framewise", {"run/a": "stir cut cut"}, "1 label only in the predictions"),
        ("framewise", {"run/a": "cut " * 4}, "1 prediction longer than the ground truth"),
        ("activitynet", build_results(segment=[2, 1]), "1 detection with end <= start"),
        (
            "activitynet",
            {"run": {"results": {"v9": [JUMP | {"score": 1}]}}},
            "1 detection outside the subset, counted as false positives, in v9",
        ),
    ],
)
def test_irregular_prediction_is_scored_with_notice(score_action, format_name, files, notice):
    outcome = score_action(VALID_FILES[format_name] | files, format=format_name)

    assert outcome.status == 0
    assert notice in outcome.err


def test_ignore_class_may_be_absent_from_ground_truth(score_action):
    detections = [JUMP | {"score": 0.5}, JUMP | {"label": "Ambiguous", "score": 1}]
    files = ACTIVITYNET | {"run": {"version": float("nan"), "results": {"v1": detections}}}

    outcome = score_action(files, format="activitynet", ignore_class="Ambiguous")

    assert [(r["class"], r["values"]["mAP"]) for r in outcome.results["scores"]] == [
        ("all", 1),
        ("jump", 1),
    ]


def test_missing_empty_scores_sequences_of_a_batch_without_any_file(score_action):
    files = {"gt/a": "1,0,2", "run/Bounds/notes/a": ""}

    assert score_action(files, "--missing", "empty").values()["BOD_FN@0"] == 1


def test_matrices_of_different_widths_can_be_compared(generate_samples, write_samples, run_eval):
    samples = generate_samples("oad")
    flags = write_samples("oad", samples)
    Path("wide/Scores").mkdir(parents=True)
    for name, (prediction, _) in samples.items():
        np.save(f"wide/Scores/{name}.npy", np.pad(prediction["scores"], [(0, 0), (0, 1)]))

    for baseline, method in (("run", "wide"), ("wide", "run")):
        outcome = run_eval(*flags, "wide", "--compare-to", baseline, "--metric-names", "framemap")

        assert outcome.record(method=method)["p_values"] == {"Frame_mAP": 1, "Frame_mcAP": 1}


def test_framewise_reader_merges_runs_across_different_separators(score_action):
    files = {"gt/a": "cut\ncut\ncut\ncuts\ncuts", "run/a": "cut cut\tcut  cuts\r\ncuts"}

    values = score_action(files, format="framewise").values()

    assert (values["Acc"], values["Edit"], values["Seg_TP@0.5"]) == (1, 1, 2)
