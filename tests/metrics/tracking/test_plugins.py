"""Metrics and formats that users register for tracking."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from reference.box_tracking_data import GT_ROWS, format_rows
from reference.mask_tracking_data import (
    HEIGHT,
    METHOD_ENTRY,
    SIZE_COLUMNS,
    WIDTH,
    build_dataset_entry,
    create_column_mask,
    encode_rle,
    format_mots_line,
    write_file,
    write_png,
)

import visionscore
from visionscore.metrics.core.shapes import BoxShapes
from visionscore.metrics.tracking.formats import FORMATS
from visionscore.metrics.tracking.metrics.box_similarity import compute_box_iou
from visionscore.metrics.tracking.structures import (
    Detections,
    GroundTruth,
    Prediction,
    SourceLocation,
)
from visionscore.utils.datasets import Classes, DatasetInfo, PredictionFiles, Sample
from visionscore.utils.io.files import InputFile

# Every dataset below has one sequence of three frames, and one object, in the second frame.
GT_ID, PRED_ID = 3, 7
GT_BOX, PRED_BOX = [10, 20, 30, 40], [12, 20, 30, 50]
GT_MASK, PRED_MASK = create_column_mask(0, 10), create_column_mask(2, 14)
BOX_INPUTS = (("gt", GT_ID, GT_BOX), ("pred", PRED_ID, PRED_BOX))
MASK_INPUTS = (("gt", GT_ID, GT_MASK), ("pred", PRED_ID, PRED_MASK))
RENUMBERING_FORMATS = ("bdd100k", "youtube_vis", "burst")
CATEGORIES = [{"id": 4, "name": "airplane"}]
CATEGORY_LISTS = {"neg_category_ids": [], "not_exhaustive_category_ids": []}


def write_mot():
    for role, track_id, box in BOX_INPUTS:
        write_file(f"{role}/s.txt", format_rows([[2, track_id, *box, 1, 1, 1]]))


def write_kitti():
    for role, track_id, (x, y, w, h) in BOX_INPUTS:
        write_file(f"{role}/s.txt", f"1 {track_id} Car 0 0 0 {x} {y} {x + w} {y + h}\n")


def write_bdd100k():
    for role, track_id, (x, y, w, h) in BOX_INPUTS:
        corners = {"x1": x, "y1": y, "x2": x + w, "y2": y + h}
        frames = [{"index": index, "labels": []} for index in range(3)]
        frames[1]["labels"].append({"id": track_id, "category": "pedestrian", "box2d": corners})
        write_file(f"{role}/s.json", frames)


def write_tao():
    gt_record, pred_record = (
        {"image_id": 1, "track_id": track_id, "category_id": 4, "bbox": box, "score": 1}
        for _, track_id, box in BOX_INPUTS
    )
    ground_truth = {
        "videos": [{"id": 1, "name": "s", **CATEGORY_LISTS}],
        "images": [{"id": index, "video_id": 1, "frame_index": index} for index in range(3)],
        "categories": CATEGORIES,
        "annotations": [gt_record],
    }
    write_file("gt/a.json", ground_truth)
    write_file("pred/a.json", [pred_record])


def write_mots():
    for role, track_id, mask in MASK_INPUTS:
        write_file(f"{role}/s.txt", format_mots_line(2, track_id, 2, mask))
    return {"sequences": {"s": 3}}


def write_kitti_mots():
    for role, track_id, mask in MASK_INPUTS:
        write_file(f"{role}/s.txt", format_mots_line(1, track_id, 2, mask))
    return {"sequences": {"s": 3}}


def write_robmots(benchmark="ovis"):
    write_file(f"gt/{benchmark}/clsmap.txt", "1\n")
    write_file(f"gt/{benchmark}/seqmap.txt", f"s 3 {SIZE_COLUMNS}\n")
    paths = {"gt": f"gt/{benchmark}/data/s.txt", "pred": f"pred/{benchmark}/s.txt"}
    for role, track_id, mask in MASK_INPUTS:
        write_file(paths[role], f"1 {track_id} 1 1 {SIZE_COLUMNS} {encode_rle(mask)}\n")


def write_davis():
    for role, track_id, mask in MASK_INPUTS:
        for frame, labels in enumerate(build_label_video(track_id, mask)):
            write_png(f"{role}/s/{frame}.png", labels)


def write_youtube_vis():
    gt_track, pred_track = (
        {"id": track_id, "video_id": 1, "category_id": 4, "score": 1}
        | {"segmentations": [None, {"size": [HEIGHT, WIDTH], "counts": encode_rle(mask)}, None]}
        for _, track_id, mask in MASK_INPUTS
    )
    videos = [{"id": 1, "file_names": ["s/0.jpg", "s/1.jpg", "s/2.jpg"]}]
    write_file("gt/a.json", {"videos": videos, "categories": CATEGORIES, "annotations": [gt_track]})
    write_file("pred/a.json", [pred_track])


def write_burst():
    for role, track_id, mask in MASK_INPUTS:
        sequence = {
            "dataset": "set",
            "seq_name": "s",
            "height": HEIGHT,
            "width": WIDTH,
            "annotated_image_paths": ["frame0.jpg", "frame1.jpg", "frame2.jpg"],
            "track_category_ids": {track_id: 4},
            "segmentations": [{}, {track_id: {"rle": encode_rle(mask)}}, {}],
            **CATEGORY_LISTS,
        }
        document = {"split": "val", "categories": CATEGORIES, "sequences": [sequence]}
        write_file(f"{role}/a.json", document)


def build_label_video(track_id, mask):
    video = np.zeros((3, HEIGHT, WIDTH), int)
    video[1, mask] = track_id
    return video


@pytest.fixture
def get_plugin_arguments(register_metric, score):
    """Score the files with only a function metric, and return the arrays that it was given."""
    calls = []

    def record_arguments(prediction, ground_truth):
        calls.append((prediction, ground_truth))
        return 0.25

    def run_plugin(format_name, options=None):
        flags = ["--metric-names", "constant", "--num-workers", 1, "--record-html", "report.html"]
        outcome = score(build_dataset_entry(format_name, **options or {}), METHOD_ENTRY, *flags)
        assert outcome.status == 0, outcome.err
        assert outcome.values()["constant"] == 0.25
        assert "constant" in Path("report.html").read_text()
        return calls[0]

    register_metric("constant", record_arguments, better="higher")
    return run_plugin


@pytest.mark.parametrize(
    ("format_name", "write_files"),
    [
        ("motchallenge", write_mot),
        ("headtracking", write_mot),
        ("personpath22", write_mot),
        ("kitti", write_kitti),
        ("bdd100k", write_bdd100k),
        ("tao", write_tao),
        ("tao_ow", write_tao),
    ],
)
def test_function_metric_gets_mot_rows_in_box_format(
    format_name, write_files, get_plugin_arguments
):
    write_files()

    prediction, ground_truth = get_plugin_arguments(format_name)

    pred_id, gt_id = (0, 0) if format_name in RENUMBERING_FORMATS else (PRED_ID, GT_ID)
    assert prediction.tolist() == [[2, pred_id, *PRED_BOX, 1, 1]]
    assert ground_truth.tolist() == [[2, gt_id, *GT_BOX, 1, 1]]


def test_function_metric_gets_3d_boxes_in_cmc(get_plugin_arguments):
    gt_row, pred_row = [2, GT_ID, 1, 2, 0, 3, 4, 5, 1, 1], [2, PRED_ID, 1, 2, 0, 3, 4, 6, 1, 1]
    write_file("gt/s.txt", format_rows([gt_row]))
    write_file("pred/s.txt", format_rows([pred_row]))

    prediction, ground_truth = get_plugin_arguments("cmc")

    assert (prediction.tolist(), ground_truth.tolist()) == ([pred_row], [gt_row])


@pytest.mark.parametrize(
    ("format_name", "write_files"),
    [
        ("mots", write_mots),
        ("kitti_mots", write_kitti_mots),
        ("robmots", write_robmots),
        ("davis", write_davis),
        ("youtube_vis", write_youtube_vis),
        ("burst", write_burst),
    ],
)
def test_function_metric_gets_label_videos_in_mask_format(
    format_name, write_files, get_plugin_arguments
):
    options = write_files()

    prediction, ground_truth = get_plugin_arguments(format_name, options)

    pred_id, gt_id = (1, 1) if format_name in RENUMBERING_FORMATS else (PRED_ID, GT_ID)
    np.testing.assert_array_equal(prediction, build_label_video(pred_id, PRED_MASK))
    np.testing.assert_array_equal(ground_truth, build_label_video(gt_id, GT_MASK))


def test_function_metric_gets_bounding_boxes_in_robmots_box_benchmark(get_plugin_arguments):
    write_robmots("waymo")
    write_file("gt/waymo/data/s.txt", f"1 {GT_ID} 1 1 0 0 10 {HEIGHT}\n")

    prediction, ground_truth = get_plugin_arguments("robmots")

    class_columns = (1, 2)  # agnostic and person
    assert prediction.tolist() == [[2, PRED_ID, 2, 0, 12, HEIGHT, 1, n] for n in class_columns]
    assert ground_truth.tolist() == [[2, GT_ID, 0, 0, 10, HEIGHT, 1, n] for n in class_columns]


def test_function_metric_gets_rows_after_preprocessing(get_plugin_arguments):
    pedestrian, static_person = [1, 1, *GT_BOX, 1, 1], [1, 2, 100, 0, 10, 10, 0, 7]
    write_file("gt/s.txt", format_rows([pedestrian, static_person]))
    write_file("pred/s.txt", format_rows([pedestrian[:6], static_person[:6]]))

    prediction, ground_truth = get_plugin_arguments("motchallenge")

    assert prediction.tolist() == ground_truth.tolist() == [pedestrian]


def test_function_metric_that_modifies_its_arrays_changes_no_other_score(mot, register_metric):
    def clear_arrays(prediction, ground_truth):
        prediction[:] = ground_truth[:] = 0
        return 0

    register_metric("cleared", clear_arrays, better="higher")
    mot.write_sequence(GT_ROWS, GT_ROWS[:7], length=8)

    values = mot.evaluate("--metric-names", "cleared", "clear").values()

    assert (values["cleared"], values["MOTA"]) == pytest.approx((0, 1 / 3))


FORMAT_SOURCE = """\
from dataclasses import replace

from visionscore.metrics.tracking.formats.mot_family import MotFamily


class Nearby(MotFamily):
    name = "nearby"

    def apply_rules(self, annotations, sequence):
        return replace(annotations, target=sequence.table["id"] >= {min_id})
"""


@pytest.fixture
def _unregister_nearby():
    yield
    FORMATS.pop("nearby", None)


@pytest.mark.usefixtures("_unregister_nearby")
def test_format_assigned_to_formats_is_not_cached_after_its_code_changes(mot, monkeypatch):
    mot.write_sequence(GT_ROWS, GT_ROWS, length=8)
    for min_id, target_count in ((0, 21), (2, 7)):
        Path(f"rules_{min_id}.py").write_text(FORMAT_SOURCE.format(min_id=min_id))
        monkeypatch.syspath_prepend(Path.cwd())
        FORMATS["nearby"] = import_module(f"rules_{min_id}").Nearby

        assert mot.evaluate(format="nearby").values()["GT_Dets"] == target_count


@pytest.mark.usefixtures("_unregister_nearby")
def test_plugin_flag_loads_registered_format(mot):
    registration = 'import visionscore\nvisionscore.register_format("tracking", "nearby", Nearby)\n'
    Path("nearby.py").write_text(FORMAT_SOURCE.format(min_id=2) + registration)
    mot.write_sequence(GT_ROWS, GT_ROWS, length=8)

    outcome = mot.evaluate("--plugin", "nearby.py", format="nearby")

    assert (outcome.values()["GT_Dets"], outcome.values()["CLR_FP"]) == (7, 14)


class MinimalReader(visionscore.DatasetReader):
    """One target in three frames, and a prediction that is `x` pixels to its right."""

    default_metrics = ("clear",)

    def __init__(self, config, required_inputs):
        self.dataset = DatasetInfo(samples=[Sample("walk")], classes=Classes(["person"]))

    def find_predictions(self, method, missing):
        file = InputFile("x.txt")
        return PredictionFiles(location=file, sample_files=[(file,)])

    def read_ground_truth(self, samples):
        return GroundTruth(
            samples=samples,
            detections=self.build_track(0),
            frame_counts=np.array([3]),
            similarity=compute_box_iou,
            dense_class_count=1,
        )

    def read_prediction(self, files, ground_truth, executor):
        return Prediction(self.build_track(float(files.sample_files[0][0].read())))

    def build_track(self, x):
        zeros, boxes = np.zeros(3, int), BoxShapes(np.tile([[x], [0.0], [10], [10]], 3), True)
        location = SourceLocation("x.txt", "", 0, 0)
        return Detections(zeros, np.arange(3), zeros, zeros, boxes, lambda row: location)


@pytest.mark.usefixtures("_unregister_nearby")
@pytest.mark.parametrize(("x", "miss_count"), [(1, 0), (50, 3)])
def test_reader_without_first_frame_or_threshold_gets_timeline(score, x, miss_count):
    visionscore.register_format("tracking", "nearby", MinimalReader)
    Path("x.txt").write_text(str(x))
    dataset_entry = {"task": "tracking", "format": "nearby", "path": "."}

    outcome = score(dataset_entry, {"path": "x.txt"}, "--record-html", "report.html")

    assert outcome.status == 0, outcome.err
    assert outcome.values()["CLR_FN"] == miss_count
    caption = f"1 target. Switches: 0, false negatives: {miss_count}"
    assert caption in Path("report.html").read_text(encoding="utf-8")
