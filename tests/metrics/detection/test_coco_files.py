"""COCO files on which other tools crash or are silently wrong."""

import json
from pathlib import Path

import pytest

NAN = float("nan")


@pytest.fixture
def baseline_values(data, score):
    values = score(*data.write_files("coco")).values()
    assert 0.5 < values["AP"] < 0.95
    return values


@pytest.mark.parametrize(
    ("overrides", "expected_texts"),
    [
        ({"bbox": [1, NAN, 3, 4]}, ["[7].bbox", "NaN"]),
        ({"score": NAN}, ["[7].score", "NaN"]),
        ({"score": -float("inf")}, ["[7].score", "Infinity"]),
        ({"score": "0.5"}, ["[7].score", "str"]),
        ({"bbox": [1, 2, 3]}, ["[7].bbox", "has 3 numbers, expected 4"]),
        ({"bbox": []}, ["[7]", "needs the key `bbox` or `segmentation`"]),
        ({"image_id": 777}, ["[7].image_id", "no image 777"]),
        ({"image_id": "3"}, ["[7].image_id", "it is a string, and the listed id 3 is an integer"]),
        ({"category_id": 4}, ["[7].category_id", "4 is not among", "unknown_classes"]),
    ],
)
def test_invalid_result_error_names_record_and_key(data, score, overrides, expected_texts):
    data.results[7] |= overrides

    outcome = score(*data.write_files("coco"))

    assert outcome.status == 2
    assert [text for text in ["results.json", *expected_texts] if text not in outcome.err] == []
    assert "sanity score" not in outcome.err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"bbox": [NAN, 2, 3, 4]}, "annotations[4].bbox"),
        ({"image_id": 777}, "annotations[4].image_id: 777 is not listed"),
        ({"category_id": 4}, "annotations[4].category_id: 4 is not listed"),
        ({"iscrowd": 2}, "annotations[4].iscrowd: is 2"),
    ],
)
def test_invalid_annotation_error_names_record_and_key(data, score, overrides, message):
    data.annotations[4] |= overrides

    assert f"gt.json: {message}" in score(*data.write_files("coco")).err


@pytest.mark.parametrize(("id_step", "notice"), [(0, "a duplicate id"), (1, "has the id 0")])
def test_zero_or_duplicate_annotation_id_emits_notice_and_keeps_scores(
    data, score, baseline_values, id_step, notice
):
    for index, annotation in enumerate(data.annotations):
        annotation["id"] = index * id_step

    outcome = score(*data.write_files("coco"))

    assert outcome.values() == baseline_values
    assert notice in outcome.err


@pytest.mark.parametrize(
    "convert_id", [lambda i: 2**60 + i, lambda i: 2**70 + i, "{:03}".format, float]
)
def test_huge_string_or_float_image_ids_keep_scores(data, score, baseline_values, convert_id):
    dataset = data.write_dataset("coco")
    content = json.loads(Path("gt.json").read_bytes())
    for key, items in (("id", content["images"]), ("image_id", content["annotations"])):
        for item in items:
            item[key] = convert_id(item[key])
    Path("gt.json").write_text(json.dumps(content))

    method = data.write_results("coco", lambda result: {"image_id": convert_id(result["image_id"])})

    assert score(dataset, method).values() == baseline_values


def test_empty_result_list_scores_0(data, score):
    data.results = []

    outcome = score(*data.write_files("coco"), "--metric-names", "coco", "errors", "operating")

    assert [outcome.values()[key] for key in ("AP", "errors_AP", "F1", "FN")] == [0, 0, 0, 120]
    assert "there are no detections" in outcome.err


def test_missing_half_of_results_lowers_coverage_and_emits_shard_notice(data, score):
    data.results = [result for result in data.results if result["image_id"] <= 20]

    outcome = score(*data.write_files("coco"))

    coverage = outcome.results["pairs"][0]["coverage"]
    assert (coverage["predicted"], coverage["total"]) == (20, 40)
    assert "no image from 21 to 40 has a detection" in outcome.err


def test_scattered_images_without_detections_emit_no_shard_notice(data, score):
    data.results = [result for result in data.results if result["image_id"] % 7 in (0, 1, 3)]

    outcome = score(*data.write_files("coco"))

    assert "17 of 40 images have detections" in outcome.err
    assert "lost" not in outcome.err


def test_bom_is_accepted_and_truncated_file_error_names_line(data, score, baseline_values):
    dataset, method = data.write_files("coco")
    for path in map(Path, ("gt.json", "results.json")):
        path.write_text(path.read_text(), "utf-8-sig")
    assert score(dataset, method).values() == baseline_values

    Path("results.json").write_bytes(Path("results.json").read_bytes()[:-30])
    message = score(dataset, method).err
    assert "results.json: line 1" in message
    assert "not valid JSON" in message


@pytest.mark.parametrize(
    "counts", ["1\x7f", "PPPPPPPPPPPPPPPPPPPP0", "o", [5, -1], [1, 2], [2**62] * 4]
)
def test_malformed_rle_error_names_record(data, score, counts):
    for record in data.annotations + data.results:
        record["segmentation"] = {"size": [256, 512], "counts": [256 * 512]}
    data.results[7]["segmentation"]["counts"] = counts

    outcome = score(*data.write_files("coco", iou_type="segm"))

    assert "results.json: [7].segmentation" in outcome.err


def test_huge_polygon_coordinate_error_names_record_and_value(data, score):
    for record in data.annotations:
        record["segmentation"] = [[0, 0, 1e12, 0, 5, 5]]

    outcome = score(*data.write_files("coco", iou_type="segm"))

    assert "annotations[0].segmentation: the coordinate 1e+12" in outcome.err
