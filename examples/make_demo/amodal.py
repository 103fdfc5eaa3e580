"""Street scenes of vehicles and people that occlude each other, and noisy predictions of them."""

import json
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from visionscore.metrics.core.masks import Masks
from visionscore.utils.array_types import FloatArray

HEIGHT, WIDTH = 96, 192
FRAME_COUNT = 8
NOISE_LEVELS = frozendict(Baseline=3.0, Strong=1.9, Ours=1.2)
SKY, BUILDING, SIDEWALK, ROAD, PERSON, CAR, BUS = 23, 11, 8, 7, 24, 26, 28
STUFF_CLASS_IDS = frozendict(sky=SKY, building=BUILDING, sidewalk=SIDEWALK, road=ROAD)
THING_CLASS_IDS = frozendict(person=PERSON, car=CAR, bus=BUS)
SEMI_AXES = frozendict({PERSON: (5, 14), CAR: (20, 9), BUS: (32, 15)})


class Thing(NamedTuple):
    class_id: int
    ellipse: FloatArray
    """The center (x, y) and the semi-axes (x, y) of a superellipse."""


def write_dataset(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    labels = {"stuff": STUFF_CLASS_IDS, "things": THING_CLASS_IDS}
    (output_directory / "labels.json").write_text(json.dumps(labels, indent=2) + "\n")
    for index in range(FRAME_COUNT):
        gt_boundaries = np.array([20, 50, 62]) + rng.normal(0, 3, 3)
        gt_things = [_generate_thing(rng) for _ in range(7)]
        gt_things.sort(key=lambda thing: thing.ellipse[1])
        _write_frame(output_directory / "truth", index, gt_boundaries, gt_things)
        for method, noise_level in NOISE_LEVELS.items():
            pred_things = [
                Thing(class_id, ellipse + rng.normal(0, noise_level, 4) * [1, 0.6, 0.5, 0.5])
                for class_id, ellipse in gt_things
            ]
            pred_things = [thing for thing in pred_things if rng.random() > 0.06 * noise_level]
            pred_things += [_generate_thing(rng) for _ in range(rng.poisson(0.3 * noise_level))]
            pred_boundaries = gt_boundaries + rng.normal(0, noise_level, 3)
            _write_frame(output_directory / method, index, pred_boundaries, pred_things)


def _generate_thing(rng: Generator) -> Thing:
    class_id = int(rng.choice([PERSON, CAR, BUS], p=[0.35, 0.5, 0.15]))
    x, y = rng.uniform(10, WIDTH - 10), rng.uniform(48, 82)
    return Thing(class_id, np.array([x, y, *np.multiply(SEMI_AXES[class_id], y / 65)]))


def _write_frame(directory: Path, index: int, boundaries: FloatArray, things: list[Thing]) -> None:
    """Rasterize `things` in order, over horizontal bands of stuff split at `boundaries`."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    band_class_ids = np.array(list(STUFF_CLASS_IDS.values()), np.uint16)
    image = band_class_ids[np.digitize(y, np.sort(boundaries))]
    entries = {}
    for instance_id, (class_id, (center_x, center_y, radius_x, radius_y)) in enumerate(things):
        mask = ((x - center_x) / radius_x) ** 4 + ((y - center_y) / radius_y) ** 4 < 1
        segment_id = 1000 * class_id + instance_id
        image[mask] = segment_id
        rle = {"size": [HEIGHT, WIDTH], "counts": Masks.from_pixels([mask]).to_rle(0)}
        entries[segment_id] = {"amodal_mask": rle}
    directory.mkdir(exist_ok=True)
    path = directory / f"{index:03d}_ampano.png"
    cv2.imwrite(str(path), image, [cv2.IMWRITE_PNG_COMPRESSION, 9])
    path.with_suffix(".json").write_text(json.dumps(entries) + "\n")
