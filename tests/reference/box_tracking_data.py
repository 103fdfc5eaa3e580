"""Rows of MOT files for the tracking tests, and one conformance case per tracking format."""

import itertools
import json
from pathlib import Path

import numpy as np
from support import read_case, unpack_case

# Three pedestrians in frames 2 to 8. No box overlaps its own box of the previous frame.
GT_ROWS = np.array(
    [
        [frame, track_id, 300 + 400 * track_id + 25 * frame, 500, 20, 80, 1, 1]
        for frame in range(2, 9)
        for track_id in range(3)
    ],
    float,
)
FRAME, ID, X, Y, W, H, _, _ = GT_ROWS.T

CASES_BY_FORMAT = frozendict(
    motchallenge="tracking/motchallenge-worked-example",
    headtracking="tracking/headtracking-ideucl",
    personpath22="tracking/personpath22-crowd",
    cmc="tracking/cmc-similarities",
    kitti="tracking/kitti-ignore-rules",
    bdd100k="tracking/bdd100k-classes",
    mots="tracking-masks/mots-ignore-regions",
    kitti_mots="tracking-masks/kitti_mots-two-classes",
    davis="tracking-masks/davis-void-and-borders",
    youtube_vis="tracking-masks/youtube_vis-crowd-and-ranges",
    tao="tracking-masks/tao-federated",
    tao_ow="tracking-masks/tao_ow-subsets",
    robmots="tracking-masks/robmots-eight-benchmarks",
    burst="tracking-masks/burst-class-guided",
)


def unpack_format_case(format_name):
    """Return the first ground-truth path, prediction path and expected HOTA of a format's case."""
    case_name = CASES_BY_FORMAT[format_name]
    unpack_case(case_name)
    name, dataset = next(iter(json.loads(Path("datasets.json").read_text()).items()))
    method, entries = next(iter(json.loads(Path("methods.json").read_text()).items()))
    selector = {"dataset": name, "method": method, "class": "all", "sequence": "all"}
    records = read_case(case_name)["scores"]
    (record,) = [record for record in records if selector.items() <= record.items()]
    return Path(dataset["path"]), Path(entries[name]["path"]), record["values"]["HOTA"]


def build_rows(frame=FRAME, track_id=ID, x=X, y=Y, w=W, h=H, class_id=1):
    """Return GT_ROWS with the given columns replaced."""
    return np.column_stack(np.broadcast_arrays(frame, track_id, x, y, w, h, 1, class_id))


def generate_sequence(seed, frame_count=30, class_ids=(1, 1, 1, 1, 1, 2, 3, 6, 7, 8)):
    """Return the ground-truth rows and the predicted rows of a random sequence.

    Boxes lie on a coarse grid and are duplicated, so that assignments tie and similarities equal
    thresholds. Some frames have no ground truth or no prediction.
    """
    rng = np.random.default_rng(seed)
    gt_rows, pred_rows = [], []
    is_gt_empty, is_pred_empty = rng.random((2, frame_count + 1)) < 0.12
    new_ids = itertools.count(1)
    for gt_id in range(1, rng.integers(3, 10)):
        box = np.append(rng.integers(0, 5, 2) * 10, rng.integers(2, 5, 2) * 10)
        class_id = rng.choice(class_ids) if gt_id > 1 else 1
        consider_flag = int(gt_id == 1 or rng.random() < 0.9)
        pred_ids = [next(new_ids), next(new_ids)]
        first_frame = rng.integers(1, frame_count // 2)
        for frame in range(first_frame, rng.integers(frame_count // 2, frame_count) + 1):
            box[:2] += rng.choice([-10, 0, 0, 0, 0, 10], 2)
            if rng.random() < 0.9 and not is_gt_empty[frame]:
                gt_rows.append([frame, gt_id, *box, consider_flag, class_id, 1])
            if rng.random() < 0.1:
                pred_ids = [pred_ids[1], next(new_ids) if rng.random() < 0.5 else pred_ids[0]]
            pred_box = box + rng.choice([-10, 0, 0, 0, 0, 10], 4)
            copy_count = 0 if is_pred_empty[frame] else rng.choice([0, 1, 1, 1, 2])
            for pred_id in pred_ids[:copy_count]:
                pred_rows.append([frame, pred_id, *pred_box, 1, -1, -1])
    return [rng.permutation(np.array(rows).reshape(-1, 9)) for rows in (gt_rows, pred_rows)]


def format_rows(rows):
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    return "".join(",".join(repr(value).removesuffix(".0") for value in row) + "\n" for row in rows)
