"""The `pred_*` options, and the notices that suggest them."""

import json
from pathlib import Path

import numpy as np
import pytest


def apply_to_key(key, transform):
    return lambda prediction: prediction | {key: transform(prediction[key])}


def convert_to_durations(rows, end_offset):
    return np.column_stack([rows[:, :-1], rows[:, -1] - rows[:, -2] + end_offset])


@pytest.mark.parametrize(
    ("format_name", "transform", "option"),
    [
        ("oad", apply_to_key("bounds", lambda rows: rows - [1, 0, 0]), "pred_class_offset=1"),
        ("oad", apply_to_key("bounds", lambda rows: rows - [-1, 0, 0]), "pred_class_offset=-1"),
        ("oad", apply_to_key("bounds", lambda rows: rows[:, [1, 2, 0]]), "pred_class_last=true"),
        (
            "oad",
            apply_to_key("bounds", lambda r: convert_to_durations(r, 1)),
            "pred_durations=true",
        ),
        ("oad", apply_to_key("frames", lambda labels: labels - 1), "pred_label_offset=1"),
        ("oad", apply_to_key("scores", np.transpose), "pred_transpose=true"),
        ("framewise", lambda labels: labels[::2], "pred_stride=2"),
        ("perframe", lambda scores: np.roll(scores, -1, 1), "pred_background=last"),
        ("perframe", lambda scores: scores[:, 1:], "pred_background=none"),
        ("activitynet", apply_to_key("segments", lambda times: times * 25), "pred_fps=25"),
        (
            "activitynet",
            apply_to_key("segments", lambda times: convert_to_durations(times, 0)),
            "pred_durations=true",
        ),
    ],
)
def test_diagnostics_suggest_option_that_restores_scores(
    format_name, transform, option, generate_samples, write_samples, run_eval
):
    samples = generate_samples(format_name)
    if format_name == "framewise":  # With these labels, a stride of 2 loses nothing.
        samples = {name: (pred[::2].repeat(2), gt) for name, (pred, gt) in samples.items()}
    expected = run_eval(*write_samples(format_name, samples)).values()
    transformed = {name: (transform(pred), gt) for name, (pred, gt) in samples.items()}
    flags = write_samples(format_name, transformed)

    assert f"`--set {option}`" in run_eval(*flags).err
    assert run_eval(*flags, "--set", option).values() == expected


def test_pred_frame_offset_shifts_bounds(score_action):
    files = {"gt/a": "1,0,2", "run/Bounds/a": "1,1,3"}

    assert score_action(files, pred_frame_offset=-1).values()["Jaccard"] == 1


def test_prediction_option_of_another_format_is_rejected(score_action):
    outcome = score_action({"gt/a": "1,0,2", "run/Bounds/a": "1,0,2"}, pred_fps=30)

    assert outcome.status == 2
    assert "unknown key 'pred_fps'" in outcome.err


@pytest.mark.parametrize("format_name", ["oad", "framewise", "perframe", "activitynet"])
def test_diagnostics_report_nothing_for_random_classes(
    format_name, generate_samples, write_samples, run_eval
):
    outcome = run_eval(*write_samples(format_name, generate_samples(format_name, True)))

    assert outcome.status == 0
    assert "--set pred_" not in outcome.err


def test_diagnostics_report_nothing_for_constant_background(
    generate_samples, write_samples, run_eval
):
    scores = np.eye(2)[[0] * 200]
    samples = {
        name: (scores, np.stack([target[:, 0], 1 - target[:, 0]], 1))
        for name, (_, target) in generate_samples("perframe").items()
    }

    outcome = run_eval(*write_samples("perframe", samples))

    assert outcome.status == 0
    assert "--set pred_" not in outcome.err


def test_absent_videos_lower_coverage_but_empty_lists_do_not(
    generate_samples, write_samples, write_files, run_eval
):
    flags = write_samples("activitynet", generate_samples("activitynet"))
    results = json.loads(Path("run.json").read_text())["results"]
    write_files({"run.json": {"results": {"s00": [], "s01": results["s01"], "s11": []}}})

    outcome = run_eval(*flags)

    assert "lack 9 of 12 videos" in outcome.err
    assert "9 are consecutive, which suggests a lost shard" in outcome.err
    assert outcome.results["pairs"][0]["coverage"]["predicted"] == 3
