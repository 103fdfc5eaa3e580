"""eval.py --gt and --pred. Each task's own tests cover the discovery of its formats."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from visionscore.utils.engine.discovery import InferredConfigs
from visionscore.utils.engine.saved_configs import save_configs


def get_maes(outcome):
    return {
        (record["dataset"], record["method"]): round(record["values"]["mae"], 9)
        for record in outcome.results["scores"]
        if record["sequence"] == "all"
    }


def test_method_name_comes_from_path_unless_specified(masks, run_eval):
    outcome = run_eval("--gt", "gt/A", "--pred", "good/A", "poor/A", "Named=good/B")

    assert get_maes(outcome) == {("A", "good"): 0.1, ("A", "poor"): 0.3, ("A", "Named"): 0.1}
    assert 'inferred dataset A: {"task": "sod"' in outcome.err
    assert get_maes(run_eval("--gt", "gt/A", "--pred", "good/A")) == {("A", "good"): 0.1}


def test_directories_of_datasets_and_methods_score_every_pair(masks, run_eval):
    Path("runs").mkdir()
    for method in ("good", "poor"):
        shutil.move(method, "runs")

    outcome = run_eval("--gt", "gt", "--pred", "runs")

    assert get_maes(outcome) == {
        (dataset, method): mae for dataset in "AB" for method, mae in (("good", 0.1), ("poor", 0.3))
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gt gt/A", "--pred"),
        ("--gt gt/A --pred nowhere", "nowhere: --pred: does not exist"),
        ("--gt methods.json --pred good/A", "--task and --format"),
        ("--gt gt/A --pred good/A --task sodd", "did you mean 'sod'?"),
        ("--gt gt/A --pred good/A --set mask_treshold=3", "did you mean 'mask_threshold'?"),
        ("--gt gt/A --pred X=good/A X=poor/A", "'X'; use NAME=PATH"),
    ],
)
def test_invalid_flags_exit_2(masks, run_eval, flags, message):
    outcome = run_eval(*flags.split())

    assert outcome.status == 2
    assert message in outcome.err


def test_save_configs_does_not_overwrite_different_file(masks, run_eval):
    os.mkdir("saved")
    Path("saved/methods.yaml").write_text("edited")

    outcome = run_eval("--gt", "gt/A", "--pred", "good/A", "--save-configs", "saved")

    assert outcome.status == 2
    assert Path("saved/methods.yaml").read_text() == "edited"


def test_set_accepts_regex_without_yaml_quotes(masks, run_eval):
    flags = ["--gt", "gt/A", "--pred", "good/A", "--set"]

    assert run_eval(*flags, "sample_groups=[0-9]+").status == 0
    assert "YAML" in run_eval(*flags, "sample_groups=[[0-9]").err


def test_save_configs_makes_path_options_absolute():
    os.mkdir("images")
    Path("test.txt").touch()
    datasets = {"D": {"images": "images"}, "E": {"sequences": {"1": "test.txt", "2": ["a"]}}}
    path_keys = frozenset({"images", "sequences"})

    save_configs(Path("saved"), InferredConfigs(datasets, {}, [], path_keys))

    assert yaml.safe_load(Path("saved/datasets.yaml").read_text()) == {
        "D": {"images": os.path.abspath("images")},
        "E": {"sequences": {"1": os.path.abspath("test.txt"), "2": ["a"]}},
    }
