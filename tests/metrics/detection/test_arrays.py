"""``Evaluator("detection")`` gives the command line's records, and plugins get its arrays."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import unpack_case

from visionscore import Evaluator, InputError, register_metric


def index_records(scores):
    return {r["class"]: (r["values"], r["curves"]) for r in scores}


def get_arrays(records, image, convert_box):
    selected = [record for record in records if record["image_id"] == image]
    keys = {"labels": "category_id", "scores": "score", "iscrowd": "iscrowd"}
    arrays = {name: [t[key] for t in selected] for name, key in keys.items() if key in records[0]}
    return arrays | {
        "boxes": np.array([convert_box(*record["bbox"]) for record in selected], np.float32)
    }


def update_evaluator(evaluator, data, images, convert_box=lambda x, y, w, h: (x, y, x + w, y + h)):
    for image in images:
        evaluator.update(
            image,
            get_arrays(data.results, image, convert_box),
            get_arrays(data.annotations, image, convert_box),
        )
    return evaluator


def test_merged_ranks_with_repeated_sample_equal_coco_files(data, score):
    data.results = [result for result in data.results if result["image_id"] != 4]
    data.annotations = [
        t | {"iscrowd": t["id"] % 9 == 0} for t in data.annotations if t["image_id"] != 5
    ]
    metric_names = ["coco", "errors", "operating"]
    expected = score(*data.write_files("coco"), "--metric-names", *metric_names)

    first, second = (
        update_evaluator(Evaluator("detection", metric_names, classes=data.classes), data, images)
        for images in ([*data.image_ids[::-2], 1], data.image_ids[::2])
    )
    scores = first.merge(pickle.loads(pickle.dumps(second))).compute()

    assert index_records(scores) == index_records(expected.results["scores"])


def test_voc_arrays_equal_files(data, score):
    expected = score(*data.write_files("voc"))

    evaluator = Evaluator("detection", format="voc", classes=data.classes)
    update_evaluator(
        evaluator, data, data.image_ids, lambda x, y, w, h: (x + 1, y + 1, x + w, y + h)
    )

    assert index_records(evaluator.compute()) == index_records(expected.results["scores"])


def test_rectangular_masks_equal_box_files(data, score):
    def draw_mask(x, y, w, h):
        mask = np.zeros(data.size[::-1], bool)
        mask[y : y + h, x : x + w] = True
        return mask

    data.image_ids, data.annotations, data.results = (
        [1, 2, 3, 4],
        data.annotations[:12],
        data.results[:18],
    )
    evaluator = Evaluator("detection", iou_type="segm", classes=data.classes)
    for image in data.image_ids:
        arrays = [
            get_arrays(records, image, draw_mask) for records in (data.results, data.annotations)
        ]
        evaluator.update(
            image,
            *(selected | {"masks": selected.pop("boxes"), "boxes": None} for selected in arrays),
        )

    # A filled rectangle has the same IoU as its box.
    assert index_records(evaluator.compute()) == index_records(
        score(*data.write_files("coco")).results["scores"]
    )


def test_kitti_arrays_equal_files(score):
    unpack_case("detection/kitti-mixed")
    expected = score({"task": "detection", "format": "kitti", "path": "label_2"}, {"path": "pred"})

    def read_frame(path):
        rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
        table = np.array([[*row[1:], 0][:15] for row in rows], float).reshape(-1, 15)
        columns = {"truncations": 0, "occlusions": 1, "alphas": 2, "scores": 14}
        columns |= {"boxes": slice(3, 7), "cuboids": slice(7, 14)}
        return {"labels": [row[0] for row in rows]} | {
            k: table[:, index] for k, index in columns.items()
        }

    evaluator = Evaluator("detection", format="kitti")
    for path in Path("label_2").iterdir():
        evaluator.update(path.stem, read_frame("pred" / Path(path.name)), read_frame(path))

    assert index_records(evaluator.compute()) == index_records(expected.results["scores"])


def test_rotated_box_arrays_equal_files(score):
    unpack_case("detection/boxes-rotated-json")
    options = {"format": "boxes", "criterion": "iou_3d", "thresholds": 0.5}
    expected = score({"task": "detection", "path": "gt.json"} | options, {"path": "pred.json"})
    ground_truths, predictions = (
        json.loads(Path(f"{name}.json").read_bytes()) for name in ("gt", "pred")
    )

    evaluator = Evaluator("detection", **options)
    for index, (name, ground_truth) in enumerate(ground_truths.items()):
        evaluator.update(index, predictions.get(name, ([], [], [])), ground_truth)

    assert index_records(evaluator.compute()) == index_records(expected.results["scores"])


def test_labels_are_open_classes_by_default_and_arrays_are_copied():
    evaluator, boxes = Evaluator("detection"), np.array([[0.0, 0, 9, 9]])
    evaluator.update(0, ([], [], []), ([], []))
    evaluator.update(1, ([10], [0.9], boxes), ([10], boxes))
    evaluator.update(2, ([], [], []), ([9], boxes))
    boxes[:] = np.nan

    assert {r["class"]: r["values"]["AP"] for r in evaluator.compute()} == {
        "9": 0,
        "10": 1,
        "all": 0.5,
    }


BOX = [[0, 0, 9, 9]]


@pytest.mark.parametrize(
    ("prediction", "ground_truth", "message"),
    [
        (([0], [np.nan], BOX), ([0], BOX), "'scores'. contains nan"),
        (([0, 0], [1, 1], BOX), ([0], BOX), r"'boxes'. has shape \(1, 4\)"),
        ({"labels": [0], "boxes": BOX}, ([0], BOX), "needs the key 'scores'"),
        (([0], BOX), ([0], [1], BOX), "must be a dict of labels, boxes"),
        (([2], [1], BOX), ([0], BOX), "label 2 is not among the classes"),
        (([0], [1], BOX), ([0], [[50, 50, 9, 9]]), "set box_format"),
    ],
)
def test_invalid_sample_error_names_id_and_key(prediction, ground_truth, message):
    with pytest.raises(InputError, match=f"sample 7: .*{message}"):
        Evaluator("detection", classes=["a", "b"]).update(7, prediction, ground_truth)


@pytest.fixture
def received_arrays():
    calls = []

    def count_detections(prediction, ground_truth):
        calls.append((prediction, ground_truth))
        return len(prediction["scores"])

    register_metric("detection", "detection_count", count_detections, better="higher")
    return calls


@pytest.mark.parametrize(("format_name", "offset"), [("coco", 0), ("yolo", 0), ("voc", 1)])
def test_function_receives_corners_and_class_indices(
    data, score, received_arrays, format_name, offset
):
    flags = "--metric-names", "detection_count", "--record-html", "report.html"

    outcome = score(*data.write_files(format_name), *flags)

    prediction, ground_truth = received_arrays[0]
    expected = get_arrays(
        data.annotations, 1, lambda x, y, w, h: (x + offset, y + offset, x + w, y + h)
    )
    assert ground_truth["boxes"].tolist() == expected["boxes"].tolist()
    assert [list(data.classes)[index] for index in ground_truth["labels"]] == expected["labels"]
    assert not ground_truth["difficult" if format_name == "voc" else "iscrowd"].any()
    assert sorted(prediction["scores"]) == sorted(result["score"] for result in data.results[:6])
    assert outcome.values() == {"detection_count": 6}
    assert "detection_count" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("case", "paths", "options"),
    [
        ("kitti-mixed", ("label_2", "pred"), {"format": "kitti"}),
        ("boxes-rotated-json", ("gt.json", "pred.json"), {"format": "boxes", "thresholds": 0.5}),
        ("errors-breakdown", ("gt.json", "results.json"), {"format": "coco", "iou_type": "segm"}),
    ],
)
def test_arrays_of_function_give_scores_of_files_in_evaluator(
    score, received_arrays, case, paths, options
):
    unpack_case(f"detection/{case}")
    configs = {"task": "detection", "path": paths[0]} | options, {"path": paths[1]}
    score(*configs, "--metric-names", "detection_count")

    evaluator = Evaluator("detection", **options)
    for index, (prediction, ground_truth) in enumerate(received_arrays):
        evaluator.update(index, prediction, ground_truth)

    assert evaluator.compute().overall() == pytest.approx(score(*configs).values())


def test_function_alone_still_gets_hypothesis_for_transposed_boxes(data, score, received_arrays):
    method = data.write_results(
        "coco", lambda result: {"bbox": [result["bbox"][i] for i in (1, 0, 3, 2)]}
    )

    outcome = score(data.write_dataset("coco"), method, "--metric-names", "detection_count")

    assert "`pred_transpose: true`" in outcome.err
