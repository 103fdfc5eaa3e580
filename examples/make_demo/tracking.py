"""Pedestrians in MOTChallenge's format, and trackers with misses and id switches."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from visionscore.utils.array_types import FloatArray

WIDTH, HEIGHT = 640, 480
SEQUENCE_COUNT, FRAME_COUNT, PEDESTRIAN_COUNT = 10, 40, 5
NOISE_LEVELS = frozendict(Baseline=1.0, Strong=0.65, Ours=0.4)
PEDESTRIAN, STATIC_PERSON = 1, 7

type Row = tuple[int, ...]
type Trajectory = dict[int, FloatArray]
"""The box in each frame."""


def write_dataset(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    for index in range(SEQUENCE_COUNT):
        name = f"square-{index + 1}"
        trajectories = [_generate_trajectory(rng, is_static=True)]
        trajectories += [_generate_trajectory(rng) for _ in range(PEDESTRIAN_COUNT)]
        _write_ground_truth(output_directory / "truth" / name, trajectories)
        for method, noise_level in NOISE_LEVELS.items():
            false_positives = [
                dict(itertools.islice(_generate_trajectory(rng).items(), 6))
                for _ in range(rng.poisson(2 * noise_level))
            ]
            track_ids = itertools.count(1)
            rows = [
                *_generate_pred_rows(rng, trajectory, noise_level, track_ids)
                for trajectory in trajectories + false_positives
            ]
            _write_rows(output_directory / method / f"{name}.txt", sorted(rows))


def _generate_trajectory(rng: Generator, is_static: bool = False) -> Trajectory:
    start = int(rng.integers(1, FRAME_COUNT // 2))
    stop = min(start + int(rng.integers(15, FRAME_COUNT)), FRAME_COUNT + 1)
    size = np.array([0.4, 1]) * rng.uniform(70, 140)
    corner = rng.uniform(0.2, 0.8, 2) * ((WIDTH, HEIGHT) - size)
    velocity = rng.uniform(-1, 1, 2) * (0 if is_static else (3, 1.5))
    return {
        frame: np.append(corner + velocity * (frame - start), size) for frame in range(start, stop)
    }


def _generate_pred_rows(
    rng: Generator, trajectory: Trajectory, noise_level: float, track_ids: Iterator[int]
) -> Iterator[Row]:
    """Yield noisy boxes with random occlusions, after each of which the id may switch."""
    track_id, occluded_frame_count = next(track_ids), 0
    for frame, box in trajectory.items():
        if not occluded_frame_count and rng.random() < 0.06 * noise_level:
            occluded_frame_count = int(rng.integers(1, 6))
            if rng.random() < 0.3 + 0.5 * noise_level:
                track_id = next(track_ids)
        if occluded_frame_count:
            occluded_frame_count -= 1
        else:
            noise = (0.03 + 0.04 * noise_level) * rng.normal(size=4) * np.tile(box[2:], 2)
            yield frame, track_id, *(box + noise).round().astype(int), 1, -1, -1, -1


def _write_ground_truth(directory: Path, trajectories: list[Trajectory]) -> None:
    """Write one sequence, whose first trajectory is a static person (a distractor)."""
    rows: list[Row] = []
    for track_id, trajectory in enumerate(trajectories, 1):
        consider_flag, class_id = (0, STATIC_PERSON) if track_id == 1 else (1, PEDESTRIAN)
        for frame, box in trajectory.items():
            rows.append((frame, track_id, *box.round().astype(int), consider_flag, class_id, 1))
    _write_rows(directory / "gt" / "gt.txt", rows)
    sequence_info = (
        f"[Sequence]\nname={directory.name}\nseqLength={FRAME_COUNT}\n"
        f"imWidth={WIDTH}\nimHeight={HEIGHT}\n"
    )
    (directory / "seqinfo.ini").write_text(sequence_info, newline="\n")


def _write_rows(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), newline="\n")
