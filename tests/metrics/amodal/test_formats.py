"""The format ampano, its input errors, and tools/run_amodal.py."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from visionscore.metrics.amodal import FORMATS
from visionscore.tools import run_amodal
from visionscore.utils.config import ConfigEntry
from visionscore.utils.datasets import RequiredInputs

DATASET, METHOD = {"task": "amodal", "path": "gt"}, {"path": "pred"}
PNG, JSON = Path("pred/drive/a_ampano.png"), Path("pred/drive/a_ampano.json")
LEFT, RIGHT = ({"size": [2, 4], "counts": counts} for counts in ([0, 2, 6], [6, 2]))


def write_frame(stem, row, entries):
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(f"{stem}_ampano.png", np.array([row, row], np.uint16))
    Path(f"{stem}_ampano.json").write_text(json.dumps(entries))


@pytest.fixture(autouse=True)
def _frames_with_one_of_two_cars_predicted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cars = {"26001": {"amodal_mask": LEFT}, "26002": {"amodal_mask": RIGHT}}
    for name in "ab":
        write_frame(f"gt/drive/{name}", [26001, 7, 7, 26002], cars)
        write_frame(f"pred/drive/{name}", [26001, 7, 7, 0], cars)


def test_false_negative_lowers_apq_but_not_apq_ref_and_emits_notice(score):
    outcome = score(DATASET, METHOD)

    car = outcome.values(class_name="car")
    assert (car["APQ"], car["APQ_ref"]) == pytest.approx((0.5, 1))
    assert outcome.err.count("APQ and APQ_ref differ") == 1
    assert "nothing to score for sidewalk, building" in outcome.err


def test_reader_accepts_nan_in_ignored_field(score):
    JSON.write_text(json.dumps({"26001": {"amodal_mask": LEFT, "score": float("nan")}}))

    assert score(DATASET, METHOD).values(class_name="car")["APQ_TP"] == 2


@pytest.mark.parametrize("metric_name", ["apq", "apq_ref", "apc", "pq"])
def test_single_metric_equals_its_values_among_all_metrics(metric_name, score):
    values = score(DATASET, METHOD, "--metric-names", metric_name).values()

    assert metric_name in map(str.lower, values)
    assert values.items() < score(DATASET, METHOD).values().items()


@pytest.mark.parametrize("has_top_directory", [False, True])
@pytest.mark.parametrize("zipped_roles", [["gt"], ["pred"], ["gt", "pred"]])
def test_zip_scores_equal_directory_scores(zipped_roles, has_top_directory, score):
    paths = {"gt": "gt", "pred": "pred"}
    for role in zipped_roles:
        paths[role] = shutil.make_archive(
            role, "zip", *((".", role) if has_top_directory else [role])
        )

    outcome = score(DATASET | {"path": paths["gt"]}, {"path": paths["pred"]})

    assert outcome.values()["APQ"] == pytest.approx(0.75)


def test_reader_accepts_uppercase_suffix(score):
    PNG.rename(PNG.with_suffix(".PNG"))

    assert score(DATASET, METHOD).values()["APQ"] == pytest.approx(0.75)


@pytest.mark.parametrize(("missing", "apq"), [("skip", 1), ("empty", 0.5)])
def test_missing_prediction_has_no_pixel_of_class_0(missing, apq, score):
    for role in ("gt", "pred"):
        for name in "ab":
            write_frame(f"{role}/drive/{name}", [0], {})
    PNG.unlink()
    JSON.unlink()
    Path("labels.yaml").write_text("stuff:\n  floor: 0\n")

    outcome = score(DATASET | {"labels": "labels.yaml"}, METHOD, "--missing", missing)

    assert outcome.values()["APQ"] == pytest.approx(apq)


def create_entry_writer(**fields):
    return lambda: JSON.write_text(json.dumps({"26001": fields}))


def flip_png_bit():
    content = bytearray(PNG.read_bytes())
    content[-20] ^= 1
    PNG.write_bytes(content)


@pytest.mark.parametrize(
    ("corrupt_files", "expected_parts"),
    [
        (JSON.unlink, [f"{JSON}: does not exist"]),
        (PNG.unlink, [f"{PNG}: does not exist"]),
        (Path("gt/drive/b_ampano.json").unlink, ["b_ampano.json: does not exist"]),
        (lambda: shutil.rmtree("gt/drive"), ["gt: contains no *_ampano.png"]),
        (lambda: Path("pred/drive").rename("pred/x"), ["2 predictions", "x/a_ampano.png"]),
        (lambda: PNG.write_bytes(PNG.read_bytes()[:50]), [PNG.name, "16-bit", "truncated"]),
        (lambda: PNG.write_bytes(b"GIF89a"), [PNG.name, "16-bit", "not a PNG"]),
        (flip_png_bit, [PNG.name, "checksum"]),
        (lambda: JSON.write_text('{\n"26001": }'), [JSON.name, "line 2, column 10"]),
        (lambda: JSON.write_text("[]"), [JSON.name, "object"]),
        (lambda: JSON.write_text('{"26001": 3}'), ["26001", "is 3"]),
        (create_entry_writer(amodal_mask=""), ["26001", "has no amodal_mask"]),
        (
            create_entry_writer(amodal_mask=[[0, 0, 1, 0, 1, 1]]),
            ["26001, amodal_mask", "polygon", "RLE"],
        ),
        (
            create_entry_writer(amodal_mask=LEFT | {"size": [4, 2]}),
            ["26001, amodal_mask", "RLE", "[4, 2]"],
        ),
        (create_entry_writer(amodal_mask=LEFT, occlusion_mask=0), ["26001, occlusion_mask", "RLE"]),
        (
            create_entry_writer(amodal_mask=LEFT, occlusion_mask=LEFT | {"counts": "7"}),
            ["occlusion_mask", "RLE"],
        ),
        (
            lambda: write_frame("gt/drive/a", [26002], {"26002": {"occluded": "no"}}),
            ["26002", "'no'"],
        ),
    ],
)
def test_invalid_file_exits_2_and_names_file_and_location(corrupt_files, expected_parts, score):
    corrupt_files()

    outcome = score(DATASET, METHOD, "--missing", "skip")

    assert outcome.status == 2
    assert [part for part in expected_parts if part not in outcome.err] == []


@pytest.mark.parametrize(
    ("labels", "expected_part"),
    [
        ("amodalsynthdrive", "did you mean 'amodalSynthDrive'"),
        ({}, "no class"),
        ({"thing": {"car": 26}}, "did you mean 'things'"),
        ({"things": {"car": 66}}, "<= 65"),
        ({"stuff": {"all": 1}}, "'all'"),
        ({"stuff": {"a": 1}, "things": {"b": 1}}, "id 1"),
        ({"stuff": {"a": 1}, "things": {"a": 2}}, "name 'a'"),
    ],
)
def test_invalid_labels_error_names_offending_value(labels, expected_part, score):
    assert expected_part in score(DATASET | {"labels": labels}, METHOD).err


def create_reader():
    return FORMATS["ampano"](ConfigEntry(Path(), "", {"path": "gt"}), RequiredInputs())


def test_resampling_unit_is_frame_with_one_directory():
    dataset = create_reader().dataset

    assert dataset.has_image_samples
    assert [sample.resampling_unit for sample in dataset.samples] == ["drive/a", "drive/b"]


def test_resampling_unit_is_directory_with_several_directories():
    write_frame("gt/other/a", [7], {})

    dataset = create_reader().dataset

    assert not dataset.has_image_samples
    assert [sample.resampling_unit for sample in dataset.samples] == ["drive", "drive", "other"]


@pytest.mark.parametrize("flags", [[], ["--results_file", "r.json"], ["--results-file", "r.json"]])
def test_run_amodal_writes_reference_result_file(flags, capsys):
    input_flags = ["--gt-folder", "gt/", "--prediction-folder", "pred", "--cpu-num", "-1"]

    assert run_amodal.main([*input_flags, "--dataset-name", "amodalSynthDrive", *flags]) == 0

    file = json.loads(Path(flags[1] if flags else "result_amodal_panoptic.json").read_text())
    parts = ("results", "stuff_classes", "things_classes")
    assert list(file) == [f"{metric}_{part}" for metric in ("apc", "apq") for part in parts]
    assert file["apq_results"] == pytest.approx(
        {"apq": 2 / 17, "apq_stuff": 1 / 11, "apq_things": 1 / 6, "apq_vis": 1 / 6, "apq_occ": 0}
    )
    car = {"cov_tc": 0.5, "cov_vtc": 0.5, "cov_otc": 0}
    assert file["apc_things_classes"]["car"] == pytest.approx(car)
    assert file["apq_stuff_classes"]["sky"] == {"apq_sc": 0}
    assert "75.00" in capsys.readouterr().out
