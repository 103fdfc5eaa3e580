import os
import shutil
from pathlib import Path

from support import ROOT

from visionscore.tools import check_path

CONFIG_FLAGS = ["-m", "methods.json", "-d", "datasets.json"]


def test_example_configs_pass(capsys):
    files = (
        ROOT / "examples" / f"config_{kind}_json_example.json" for kind in ("method", "dataset")
    )

    assert check_path.main([f"-{flag}={path}" for flag, path in zip("md", files, strict=True)]) == 0
    assert capsys.readouterr().out.endswith("no errors\n")


def test_check_path_lists_each_error_once(masks, capsys):
    os.remove("good/A/0.png")
    shutil.rmtree("poor/B")
    for path in ("good/A/1.png", "good/A/2.png", "gt/B/1.png"):
        Path(path).write_bytes(b"")

    assert check_path.main(CONFIG_FLAGS) == 2
    errors = capsys.readouterr().err.splitlines()
    assert check_path.main([*CONFIG_FLAGS, "--names-only"]) == 2

    locations = [
        "good/A: good is missing 1",
        "good/A/1.png",
        "good/A/2.png",
        "poor.B.path",
        "gt/B/1.png",
    ]
    assert all(location in error for location, error in zip(locations, errors, strict=True))
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_unequal_config_counts_exit_2(masks, capsys):
    assert check_path.main([*CONFIG_FLAGS, "datasets.json"]) == 2
    assert "--dataset-jsons: has 2 files for 1 method file" in capsys.readouterr().err
