"""How --gt and --pred recognize directories of masks and pair their files."""

import os
import shutil
from pathlib import Path

import pytest
from support import ROOT

SAVED_CONFIG_FLAGS = "--dataset-json", "datasets.yaml", "--method-json", "methods.yaml"


def rename_files(directory, pattern):
    for path in list(Path(directory).iterdir()):
        path.rename(path.with_name(pattern.format(path.stem)))


def test_prefixes_and_suffixes_are_inferred_and_saved(masks, run_eval, monkeypatch):
    rename_files("gt/A", "{}_gt.png")
    rename_files("good/A", "pred_{}_fuse.png")

    inferred = run_eval("--gt", "gt/A", "--pred", "Net=good/A", "--save-configs", "saved")
    monkeypatch.chdir("saved")
    configured = run_eval(*SAVED_CONFIG_FLAGS)

    assert inferred.values(dataset="A", method="Net")["mae"] == pytest.approx(0.1)
    assert configured.results["scores"] == inferred.results["scores"]


def test_two_predictions_per_mask_require_suffix_option(masks, run_eval):
    rename_files("good/A", "{}_side.png")
    rename_files("poor/A", "{}_fuse.png")
    shutil.copytree("poor/A", "good/A", dirs_exist_ok=True)
    flags = ["--gt", "gt/A", "--pred", "Net=good/A"]

    ambiguous, resolved = run_eval(*flags), run_eval(*flags, "--set", "suffix=_fuse.png")

    assert ambiguous.status == 2
    assert "--set prefix= suffix=_fuse.png or --set prefix= suffix=_side.png" in ambiguous.err
    assert resolved.values(dataset="A", method="Net")["mae"] == pytest.approx(0.3)


def test_png_masks_are_preferred_to_source_images_of_same_stem(masks, run_eval):
    for path in list(Path("gt/A").iterdir()):
        shutil.copy(Path("poor/A", path.name), path.with_suffix(".jpg"))

    assert run_eval("--gt", "gt/A", "--pred", "good/A").values()["mae"] == pytest.approx(0.1)


def test_video_masks_are_found_in_subdirectory_of_each_clip(masks, run_eval, monkeypatch):
    for clip in "AB":
        os.renames(f"gt/{clip}", f"clips/{clip}/GT")
    flags = ["--gt", "clips", "--pred", "good", "--data-type", "video"]

    inferred = run_eval(*flags, "--save-configs", "saved")
    monkeypatch.chdir("saved")
    configured = run_eval(*SAVED_CONFIG_FLAGS)

    assert inferred.values(dataset="clips", method="good")["mae"] == pytest.approx(0.1)
    assert configured.results["scores"] == inferred.results["scores"]


def test_amodal_frames_among_datasets_are_not_read_as_masks(masks, run_eval):
    amodal_directory = ROOT / "examples" / "data" / "amodal"
    shutil.copytree(amodal_directory / "truth", "gt/Street")
    shutil.copytree(amodal_directory / "Ours", "good/Street")
    shutil.copy(amodal_directory / "labels.json", "gt/Street")

    outcome = run_eval("--gt", "gt", "--pred", "good")

    tasks = {name: dataset["task"] for name, dataset in outcome.results["datasets"].items()}
    assert tasks == {"A": "sod", "B": "sod", "Street": "amodal"}
