#!/usr/bin/env python3
"""Write a MOTChallenge workload: the ground truth, one tracker's predictions and the configs.

mot17: 21 sequences, 15,948 frames, about 20 pedestrians per frame, plus distractors and occluders.
mot20: 4 sequences, 8,931 frames, about 150 pedestrians per frame.
--scale multiplies the length of every sequence.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import FloatArray, create_parser, scale_count, write_configs, write_text
from numpy.random import Generator

WIDTH, HEIGHT = 1920, 1080
PEDESTRIAN = 1
MOVING_CLASSES = (1, 2, 3)
OTHER_CLASSES = (2, 3, 4, 6, 7, 7, 8, 9, 9, 10, 12)
DISTRACTOR_CLASSES = (2, 7, 8, 12)
GT_ROW_FORMAT = "%d," * 8 + "%.5g\n"
PRED_ROW_FORMAT = "%d,%d," + "%.2f," * 5 + "-1,-1,-1\n"


@dataclass(frozen=True)
class Profile:
    """The statistics of a benchmark that a workload imitates."""

    sequences: list[tuple[int, int]]  # frame count, pedestrians per frame
    other_tracks_per_pedestrian: float
    mean_track_length: int  # frames
    max_box_height: int  # pixels, at the bottom of the image


PROFILES = {
    "mot17": Profile(
        3 * [(600, 31), (1050, 45), (837, 8), (525, 10), (654, 20), (900, 10), (750, 15)],
        other_tracks_per_pedestrian=0.8,
        mean_track_length=200,
        max_box_height=300,
    ),
    "mot20": Profile(
        [(429, 55), (2782, 65), (2405, 150), (3315, 230)],
        other_tracks_per_pedestrian=0.08,
        mean_track_length=520,
        max_box_height=170,
    ),
}


def generate_gt_track(
    rng: Generator, profile: Profile, frame_count: int, track_id: int, class_id: int
) -> FloatArray:
    """Return a random walk as rows of frame, id, box, consider flag, class and visibility."""
    length = int(rng.gamma(2, profile.mean_track_length / 2)) + 2
    start = int(rng.integers(1 - length, frame_count))
    frames = np.arange(max(start, 0), min(start + length, frame_count)) + 1
    row_count = len(frames)
    velocities = rng.normal(0, (1.2, 0.3)) + rng.normal(0, 0.3, (row_count, 2))
    offsets = velocities.cumsum(0) * (class_id in MOVING_CLASSES)
    midpoint = rng.uniform((0, 0.25 * HEIGHT), (WIDTH, HEIGHT))
    x, y = (midpoint + offsets - offsets[row_count // 2]).T
    height = profile.max_box_height * rng.uniform(0.85, 1.15) * np.clip(y / HEIGHT, 0.2, 1.2)
    width = height * rng.uniform(0.33, 0.45)
    boxes = np.column_stack([x - width / 2, y - height, width, height]).round()
    phases = frames / rng.uniform(10, 40) + rng.uniform(0, 7)
    visibility = np.clip(rng.uniform(0.3, 1.1) + 0.45 * np.sin(phases), 0, 1)
    flags_and_classes = np.full((row_count, 2), (class_id == PEDESTRIAN, class_id))
    return np.c_[frames, np.full(row_count, track_id), boxes, flags_and_classes, visibility]


def generate_pred_track(rng: Generator, gt_rows: FloatArray, first_id: int) -> FloatArray:
    """Return rows of frame, id, box and confidence, with noise, occlusions and id switches."""
    rows = gt_rows[(gt_rows[:, 8] > 0.22) & (rng.random(len(gt_rows)) > 0.01)]
    frame_steps = np.diff(rows[:, 0], prepend=rows[:1, 0])
    is_id_switch = rng.random(len(rows)) < np.where(frame_steps > 5, 0.35, 0.001)
    noise = rng.normal(0, 0.025, 4) + rng.normal(0, 0.03, (len(rows), 4)) * (2 - rows[:, 8:9])
    boxes = rows[:, 2:6] + noise * rows[:, [4, 5, 4, 5]]
    confidences = rng.uniform(0.4, 1, len(rows))
    return np.column_stack([rows[:, 0], first_id + is_id_switch.cumsum(), boxes, confidences])


def generate_sequence(
    rng: Generator, profile: Profile, frame_count: int, pedestrians_per_frame: int
) -> tuple[FloatArray, FloatArray]:
    """Return the ground-truth rows, ordered by id, and the predicted rows, ordered by frame."""
    length = profile.mean_track_length
    pedestrian_count = max(1, round(pedestrians_per_frame * (frame_count + length) / length))
    other_count = round(pedestrian_count * profile.other_tracks_per_pedestrian)
    class_ids = [PEDESTRIAN] * pedestrian_count + rng.choice(OTHER_CLASSES, other_count).tolist()
    gt_tracks = [
        generate_gt_track(rng, profile, frame_count, track_id, class_id)
        for track_id, class_id in enumerate(class_ids, 1)
    ]
    false_positive_tracks = [
        generate_gt_track(rng, profile, frame_count, 0, PEDESTRIAN)[:25]
        for _ in range(pedestrian_count // 3)
    ]
    detected_distractors = [
        track
        for track in gt_tracks[pedestrian_count:]
        if track[0, 7] in DISTRACTOR_CLASSES and rng.random() < 0.3
    ]
    pred_tracks, next_id = [], 1
    for track in gt_tracks[:pedestrian_count] + detected_distractors + false_positive_tracks:
        pred_tracks.append(generate_pred_track(rng, track, next_id))
        next_id = int(pred_tracks[-1][:, 1].max(initial=next_id)) + 1
    pred_rows = np.concatenate(pred_tracks)
    return np.concatenate(gt_tracks), pred_rows[np.argsort(pred_rows[:, 0], kind="stable")]


def write_rows(path: Path, rows: FloatArray, row_format: str) -> None:
    write_text(path, "".join(row_format % tuple(row) for row in rows.tolist()))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--like", choices=sorted(PROFILES), default="mot17")
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    directory, profile, benchmark = args.output_directory, PROFILES[args.like], args.like.upper()
    split = f"{benchmark}-train"
    gt_path, pred_path = f"gt/{split}", f"trackers/{split}/Tracker/data"
    names = [f"{benchmark}-{index + 1:02d}" for index in range(len(profile.sequences))]
    for name, (length, pedestrians_per_frame) in zip(names, profile.sequences, strict=True):
        frame_count = scale_count(length, args.scale, min_count=2)
        gt_rows, pred_rows = generate_sequence(rng, profile, frame_count, pedestrians_per_frame)
        sequence_info = f"[Sequence]\nname={name}\nseqLength={frame_count}\n"
        write_text(directory / gt_path / name / "seqinfo.ini", sequence_info)
        write_rows(directory / gt_path / name / "gt/gt.txt", gt_rows, GT_ROW_FORMAT)
        write_rows(directory / pred_path / f"{name}.txt", pred_rows, PRED_ROW_FORMAT)
    write_text(directory / f"gt/seqmaps/{split}.txt", "\n".join(["name", *names, ""]))
    entry = {"task": "tracking", "format": "motchallenge", "path": gt_path, "benchmark": benchmark}
    write_configs(directory, benchmark, (entry, {"Tracker": pred_path}))


if __name__ == "__main__":
    main()
