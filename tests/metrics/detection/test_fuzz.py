"""Random corruption of a file never causes an exception other than InputError."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from visionscore import InputError, evaluate

TOKENS = [
    *("", "-1", "0", "0.5", "1e308", "-1e308", "1e-320", "9" * 19, "9" * 30, "NaN", "null", "true"),
    *('"7"', "[]", "{}", "[[0,0,9,0,9,9]]", ",", '"', "\n", "\0", "é", "<a>", "&"),
]
EDITS = st.lists(st.tuples(st.integers(0, 500), st.sampled_from(TOKENS)), min_size=1, max_size=2)


def write_box_files(suffix):
    sample = {"labels": [1, 2], "boxes": [[1, 2, 3, 4], [5, 6, 7, 8]], "scores": [0.5, 0.25]}
    table = "sample,label,score,x,y,w,h\na,1,0.5,1,2,3,4\nb,2,0.25,5,6,7,8\n"
    for name in ("gt", "pred"):
        Path(name + suffix).write_text(table if suffix == ".csv" else json.dumps({"a": sample}))
    dataset = {"task": "detection", "format": "boxes", "path": f"gt{suffix}", "thresholds": 0.5}
    return dataset, {"path": f"pred{suffix}"}


def write_kitti_files():
    for directory, score in (("gt", ""), ("pred", 0.5)):
        Path(directory).mkdir()
        Path(directory, "0.txt").write_text(f"Car 0 0 0.1 10 10 90 90 1.5 1.6 4 2 1 20 0.3 {score}")
    return {"task": "detection", "format": "kitti", "path": "gt"}, {"path": "pred"}


def write_mask_files(data):
    for record in data.annotations:
        record["segmentation"] = [[1, 1, 40, 2, 30, 50]]
    for record in data.results:
        record["segmentation"] = {"size": [256, 512], "counts": [300, 20, 256 * 512 - 320]}
    return data.write_files("coco", iou_type="segm")


SETUPS = {
    "coco": lambda data: data.write_files("coco"),
    "masks": write_mask_files,
    "yolo": lambda data: data.write_files("yolo"),
    "voc": lambda data: data.write_files("voc"),
    "kitti": lambda _: write_kitti_files(),
    "csv": lambda _: write_box_files(".csv"),
    "json": lambda _: write_box_files(".json"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setup_name", SETUPS)
def test_corrupted_file_gives_scores_or_input_error(data, setup_name):
    data.image_ids, data.annotations, data.results = [1], data.annotations[:2], data.results[:3]
    dataset, method = SETUPS[setup_name](data)
    originals = {path: path.read_text() for path in sorted(Path().rglob("*.*"))}
    metric_names = {"coco": "coco errors operating", "voc": "voc operating"}.get(setup_name, "")

    @settings(
        max_examples=30,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(list(originals)), EDITS)
    def check_corrupted_file(path, edits):
        parts = re.split(r"([\w.]+)", originals[path])
        for index, token in edits:
            parts[(2 * index + 1) % len(parts)] = token
        path.write_text("".join(parts), "utf-8")
        try:
            with suppress(InputError):
                scores = evaluate(
                    {"D": dataset}, {"M": {"D": method}}, metric_names, cache=False, num_workers=1
                )
                assert all(0 <= (record["values"].get("AP") or 0) <= 1 for record in scores)
        finally:
            path.write_text(originals[path])

    check_corrupted_file()
