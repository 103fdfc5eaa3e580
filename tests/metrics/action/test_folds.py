"""Methods with several outputs."""

import numpy as np
import pytest

SEGMENT, EMPTY = "1,0,9\n", ""
GROUP = {f"gt/{name}": SEGMENT for name in "abc"} | {
    "run/one/Bounds/a": SEGMENT,
    "run/two/Bounds/b": SEGMENT,
    "run/two/Bounds/c": EMPTY,
    "run/notes.txt": "no fold",
    "run/logs/train.log": "no fold",
}


def get_recalls(outcome):
    records = [record for record in outcome.results["scores"] if record["class"] == "all"]
    return {record["sequence"]: record["values"]["BOD_R@0"] for record in records}


def test_folds_average_ratios_and_sum_counts(score_action):
    outcome = score_action(GROUP)

    assert get_recalls(outcome) == {"all": 0.75, "folds:std": 0.25, "fold:one": 1, "fold:two": 0.5}
    assert outcome.values()["BOD_TP@0"] == 2
    assert "BOD_TP@0" not in outcome.values(sequence="folds:std")
    assert "sequences in each: one 1, two 2" in outcome.err
    assert "±" in outcome.out


def test_undefined_fold_value_is_excluded_from_mean_and_deviation(score_action):
    outcome = score_action(GROUP | {"run/one/Bounds/a": EMPTY, "run/two/Bounds/b": "1,5,9"})

    assert outcome.values(sequence="fold:one")["NTtoD@0"] is None
    assert outcome.values()["NTtoD@0"] == 0.5
    assert outcome.values(sequence="folds:std")["NTtoD@0"] == 0


def test_sequence_in_no_fold_is_missing_from_every_fold(score_action):
    files = GROUP | {"gt/d": SEGMENT}

    assert "missing 1 prediction: d" in score_action(files).err
    assert get_recalls(score_action(files, "--missing", "skip"))["all"] == 0.75
    empty = get_recalls(score_action(files, "--missing", "empty"))
    assert (empty["fold:one"], empty["fold:two"]) == (1 / 2, 1 / 3)


def test_fold_lists_assign_missing_sequence_to_its_fold(score_action):
    lists = {"one": ["a", "b"], "two": "two.bundle"}
    files = GROUP | {"two.bundle": "b.txt\n"}

    assert "missing 1 prediction: one/b" in score_action(files, sequences=lists).err
    outcome = score_action(files, "--missing", "empty", sequences=lists)
    assert (get_recalls(outcome)["fold:one"], get_recalls(outcome)["fold:two"]) == (0.5, 1)
    assert outcome.results["pairs"][0]["coverage"] == {
        "predicted": 2,
        "total": 3,
        "missing": "empty",
    }
    assert "'two' has no list" in score_action(files, sequences={"one": ["a"]}).err
    assert (
        "prediction: three/c"
        in score_action(files, sequences=lists | {"one": ["a"], "three": ["c"]}).err
    )


def test_default_metrics_require_inputs_in_every_fold(score_action):
    outcome = score_action(GROUP | {"run/one/Frames/a": "1 " * 10})

    assert not any("Acc" in record["values"] for record in outcome.results["scores"])


def test_sample_value_is_mean_over_folds(score_action):
    files = {"gt/a": "cut\ncut", "run/seed1/a": "cut cut", "run/seed2/a": "cut stir"}

    outcome = score_action(
        files | {"run/README.md": "", "run/seed1-Results/a": ""}, format="framewise"
    )

    assert outcome.results["pairs"][0]["sample_values"]["Acc"] == [0.75]
    assert outcome.values(class_name="stir", sequence="fold:seed1")["Frame_FP"] == 0


def test_activitynet_directory_has_one_fold_per_json_file(score_action):
    jump = {"label": "jump", "segment": [1, 2], "score": 1}
    files = {
        "gt": {"database": {"v": {"subset": "validation", "annotations": [jump]}}},
        "run/good.json": {"results": {"v": [jump]}},
        "run/idle.json": {"results": {}},
    }

    outcome = score_action(files, format="activitynet")

    assert [outcome.values(sequence=s)["mAP"] for s in ("fold:good", "fold:idle")] == [1, 0]
    assert outcome.values()["mAP"] == outcome.values(sequence="folds:std")["mAP"] == 0.5


def test_frame_ap_ranks_each_fold_separately(score_action):
    target = np.array([[1, 0], [0, 1]])
    files = {"gt/a.npy": target, "gt/b.npy": target}

    outcome = score_action(
        files | {"run/x/a.npy": target, "run/y/b.npy": target + 5}, format="perframe"
    )

    assert outcome.values()["Frame_mAP"] == pytest.approx(1)


def test_directory_of_groups_as_method_is_rejected(score_action):
    assert (
        "it contains groups"
        in score_action({"gt/a": SEGMENT, "run/group/fold/Bounds/a": SEGMENT}).err
    )
