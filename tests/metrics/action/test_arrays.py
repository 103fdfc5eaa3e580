"""The array form of each format, in `Evaluator` and in plain-function metrics."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from visionscore import Evaluator, register_metric


def index_records(records):
    return {(r["class"], r["sequence"]): r["values"] | r["curves"] for r in records}


@pytest.mark.parametrize(
    ("format_name", "metrics"),
    [
        ("oad", []),
        ("framewise", ["frame", "segmental", "bod"]),
        ("perframe", ["framemap", "stagemap", "startap"]),
        ("activitynet", ["tioumap", "startap"]),
    ],
)
def test_merged_evaluators_in_any_order_match_files(
    format_name, metrics, generate_samples, write_samples, run_eval
):
    samples = generate_samples(format_name)
    options = {"format": format_name, "fps": 2, "per_sequence": True}
    evaluators = [Evaluator("action", metrics, **options) for _ in range(3)]
    for index, name in enumerate([*reversed(samples), "s03"]):
        evaluators[index % 3].update(name, *samples[name])

    records = evaluators[0].merge(*pickle.loads(pickle.dumps(evaluators[1:]))).compute()

    flags = [*write_samples(format_name, samples), "--set", "fps=2", "per_sequence=true"]
    outcome = run_eval(*flags, *(["--metric-names", *metrics] if metrics else []))
    assert index_records(records) == index_records(outcome.results["scores"])


@pytest.mark.usefixtures("remove_plugins")
@pytest.mark.parametrize("format_name", ["oad", "framewise", "perframe", "activitynet"])
def test_function_metric_receives_evaluator_arrays_from_files(
    format_name, generate_samples, write_samples, run_eval
):
    samples, calls = generate_samples(format_name), []

    def record_call(prediction, ground_truth):
        calls.append((prediction, ground_truth))
        return len(calls)

    register_metric("action", "call_count", record_call, better="higher")
    flags = write_samples(format_name, samples)

    outcome = run_eval(*flags, "--metric-names", "call_count", "--record-html", "report.html")

    assert outcome.values() == {"call_count": 6.5}
    np.testing.assert_equal(calls, list(samples.values()))
    assert Path("report.html").exists()


@pytest.mark.usefixtures("remove_plugins")
def test_function_metric_receives_every_background_name(score_action):
    def count_end_frames(prediction, ground_truth):
        return list(prediction).count("end") + 10 * list(ground_truth).count("idle")

    register_metric("action", "end_frames", count_end_frames, better="higher")
    files = {"gt/a": "idle\ncut\nend", "run/a": "stir end end"}

    outcome = score_action(
        files, "--metric-names", "end_frames", format="framewise", background=["idle", "end"]
    )

    assert outcome.values() == {"end_frames": 12}


def test_evaluator_accepts_sequences_without_segments():
    in_frames, in_seconds = Evaluator("action"), Evaluator("action", format="activitynet")
    empty, jump = {"segments": [], "labels": []}, {"segments": [[1, 2]], "labels": ["jump"]}
    in_frames.update("a", {"bounds": []}, [[1, 2, 3]])
    in_frames.update("b", {"bounds": [[1, 2, 3]]}, [])
    in_frames.update("c", {"bounds": [[1, 0, 0]]}, [[1, 0, 0]])
    in_seconds.update("a", empty | {"scores": []}, jump)
    in_seconds.update("b", jump | {"scores": [1]}, jump)

    assert in_frames.compute().overall()["BOD_F1@0"] == 0.5
    assert in_seconds.compute().overall()["mAP"] == 0.5


@pytest.mark.parametrize(
    ("options", "prediction", "ground_truth", "message"),
    [
        ({}, [[1, 2, 3]], [], "a dict with any of bounds, frames, scores"),
        ({}, {"bounds": [[1, 2, 3], [1, 5, 4]]}, [], "row 1: end 4 is before start 5"),
        ({}, {"bounds": [[1, 2.5, 3]]}, [], "bounds.*2.5"),
        ({}, {"bounds": [[1, 2, 3, 2]]}, [], r"bounds.*\(1, 4\)"),
        ({"num_classes": 2}, {"frames": [0, 3]}, [], "class 3 is above num_classes"),
        ({}, {"scores": np.ones((3, 2))}, [[1, 0, 3]], "too few for frame 3"),
        ({"metric_names": "frame"}, {"bounds": []}, [], "frame requires frames or scores"),
        ({"format": "framewise"}, ["a"], ["a", "a"], "has 1 labels, but truth has 2"),
        ({"format": "perframe"}, [[0, np.nan]], [[0, 1]], "prediction contains nan"),
        ({"format": "perframe"}, [[0, 1]], [[0, 2]], "truth has values other than 0 and 1"),
        ({"format": "activitynet"}, {}, {"segments": [], "labels": []}, "prediction.*'segments'"),
        (
            {"format": "activitynet"},
            {"segments": [], "labels": [], "scores": []},
            {"segments": [1, 2], "labels": ["a"]},
            r"truth\['segments'\] has shape \(2,\)",
        ),
    ],
)
def test_update_rejects_invalid_arrays(options, prediction, ground_truth, message):
    with pytest.raises(ValueError, match=f"sample 7: .*{message}"):
        Evaluator("action", **options).update(7, prediction, ground_truth)


def test_compute_rejects_sequences_with_different_prediction_keys():
    evaluator = Evaluator("action")
    evaluator.update("a", {"frames": [0, 1]}, [[1, 1, 1]])
    evaluator.update("b", {"bounds": []}, [[1, 1, 1]])

    with pytest.raises(ValueError, match="sample b: has bounds, but sample a has frames"):
        evaluator.compute()
