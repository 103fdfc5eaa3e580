"""Results under another convention get a hypothesis, which only its option applies."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import unpack_case

from visionscore.utils.io import json_columns


def change_boxes(change):
    return lambda result: {"bbox": [float(number) for number in change(*result["bbox"])]}


def change_classes(change):
    return lambda result: {"category_id": change(result["category_id"])}


def format_options(options):
    return "`" + ", ".join(f"{key}: {str(value).lower()}" for key, value in options.items()) + "`"


BOX_SCALES = np.array([512, 256, 512, 256])
COCO_DEVIATIONS = [
    (change_boxes(lambda x, y, w, h: (x, y, x + w, y + h)), {"pred_box_format": "xyxy"}),
    (change_boxes(lambda x, y, w, h: (x + w / 2, y + h / 2, w, h)), {"pred_box_format": "cxcywh"}),
    (change_boxes(lambda x, y, w, h: (y, x, h, w)), {"pred_transpose": True}),
    (change_boxes(lambda x, y, w, h: (x, y, h, w)), {"pred_swap_sides": True}),
    (change_boxes(lambda *box: box / BOX_SCALES), {"pred_normalized": True}),
    (
        change_boxes(lambda x, y, w, h: (x, y, x + w, y + h) / BOX_SCALES),
        {"pred_box_format": "xyxy", "pred_normalized": True},
    ),
    (change_classes(lambda class_id: class_id - 1), {"pred_class_offset": 1}),
    (change_classes(lambda class_id: class_id + 1), {"pred_class_offset": -1}),
    (change_classes([1, 2, 5, 9].index), {"pred_class_ids": "consecutive"}),
]


@pytest.mark.parametrize(
    ("change", "options"), COCO_DEVIATIONS, ids=[str(o) for _, o in COCO_DEVIATIONS]
)
def test_coco_deviation_is_reported_and_its_option_restores_scores(data, score, change, options):
    dataset = data.write_dataset("coco")
    baseline = score(dataset, data.write_results("coco"))

    deviating = score(dataset, data.write_results("coco", change))
    corrected = score(dataset, data.write_results("coco", change, **options))

    assert format_options(options) in deviating.err
    assert deviating.status == 2 or deviating.values()["AP"] < 0.1
    assert corrected.values() == baseline.values()
    assert "sanity score" not in baseline.err + corrected.err


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda c, x, y, w, h, s: (c, s, x, y, w, h), {"pred_score_first": True}),
        (lambda c, *rest: (c + 1, *rest), {"pred_class_offset": -1}),
        (lambda c, *rest: (c, *rest * np.append(BOX_SCALES, 1)), {"pred_normalized": False}),
    ],
)
def test_yolo_deviation_is_reported_and_its_option_restores_scores(data, score, change, options):
    dataset, method = data.write_files("yolo")
    baseline = score(dataset, method)
    for path in Path("yolo").iterdir():
        np.savetxt(path, [change(*row) for row in np.loadtxt(path)])

    assert format_options(options) in score(dataset, method).err
    assert score(dataset, method | options).values() == baseline.values()


def test_kitti_size_order_is_reported_and_its_option_restores_scores(score):
    unpack_case("detection/kitti-mixed")
    dataset, method = {"task": "detection", "format": "kitti", "path": "label_2"}, {"path": "pred"}
    baseline = score(dataset, method)
    for path in Path("pred").iterdir():
        rows = map(str.split, filter(str.strip, path.read_text().splitlines()))
        path.write_text("\n".join(" ".join([*r[:8], r[10], r[8], r[9], *r[11:]]) for r in rows))

    assert "`pred_size_order: lhw`" in score(dataset, method).err
    assert score(dataset, method | {"pred_size_order": "lhw"}).values() == baseline.values()


def test_centered_3d_box_is_reported_and_its_option_restores_scores(score):
    box = [0, 0, 1, 4, 2, 2, 0.3]
    Path("gt.json").write_text(json.dumps({"a": {"labels": [1], "boxes": [box]}}))
    box[2] += 1
    Path("p.json").write_text(json.dumps({"a": {"labels": [1], "boxes": [box], "scores": [1]}}))
    dataset = {"task": "detection", "format": "boxes", "path": "gt.json"}
    dataset |= {"criterion": "iou_3d", "thresholds": 0.7}

    assert "`pred_centered: true`" in score(dataset, {"path": "p.json"}).err
    assert score(dataset, {"path": "p.json", "pred_centered": True}).values()["mAP"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_low_ap_with_valid_files_reports_no_hypothesis(data, score, seed):
    rng = np.random.default_rng(seed)
    add_noise = change_boxes(lambda *box: box + rng.normal(size=4) * [25, 12, 9, 3])

    outcome = score(data.write_dataset("coco"), data.write_results("coco", add_noise))

    assert outcome.values()["AP50"] < 0.2
    assert "sanity score" not in outcome.err


def test_option_of_another_result_format_is_rejected(data, score):
    outcome = score(data.write_dataset("voc"), data.write_results("voc", pred_class_offset=1))

    assert outcome.status == 2
    assert "voc: pred_class_offset: does not apply" in outcome.err


def test_diagnosis_decodes_results_once_for_all_hypotheses(data, score, monkeypatch):
    decoded_chunks, read_chunk = [], json_columns._read_chunk

    def record_chunk(content, span):
        decoded_chunks.append(span)
        return read_chunk(content, span)

    monkeypatch.setattr(json_columns, "_read_chunk", record_chunk)
    method = data.write_results("coco", change_boxes(lambda x, y, w, h: (y, x, h, w)))

    outcome = score(data.write_dataset("coco"), method)

    assert "`pred_transpose: true`" in outcome.err
    assert len(decoded_chunks) == 2  # Once to score, and once to diagnose.


def test_negative_box_sizes_and_dropped_detections_are_counted(data, score):
    data.annotations[0]["bbox"][2] = -1
    for result in data.results[:2]:
        result["bbox"][3] = -1
    for result in data.results[2:5]:
        result["category_id"] = 77

    outcome = score(*data.write_files("coco", unknown_classes="ignore"))

    assert "1 object with a negative width" in outcome.results["datasets"]["D"]["notices"][0]
    assert "2 detections with a negative width" in outcome.err
    assert "dropped 3 detections" in outcome.err
