"""Generates random amodal frames, and writes them with pycocotools' RLE encoder."""

import json
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco

STUFF, THINGS = [0, 7, 300], [1, 26, 65]
DATASET = {
    "task": "amodal",
    "path": "gt",
    "labels": {"stuff": {str(c): c for c in STUFF}, "things": {str(c): c for c in THINGS}},
}
BACKGROUNDS = [0, 7, 7001, 300, 26, 1, 4, 263]
"""Stuff, stuff with an instance number, crowd and void."""


def generate_frame(rng, size, boxes):
    """Draw a random subset of `boxes` with jitter. The grid is small, so that ties are common."""

    def draw_box(box, jitter):
        top, left, height, width = np.maximum(box + rng.integers(-jitter, jitter + 1, 4), 0)
        mask = np.zeros(size, bool)
        mask[top : top + height, left : left + width] = True
        return mask

    image = np.kron(rng.choice(BACKGROUNDS, (3, 3)), np.ones((5, 5), int))[: size[0], : size[1]]
    entries, keep_probability = {}, rng.choice([0, 0.3, 0.8, 1])
    for class_id, box in boxes:
        if rng.random() < keep_probability:
            value = int(1000 * class_id + rng.integers(4))
            image[draw_box(box, rng.integers(2))] = value
            entries[value] = {"amodal_mask": draw_box(box, rng.integers(3))}
            entries[value]["occluded"] = [None, True, False][rng.integers(3)]
            if rng.random() < 0.5:
                entries[value]["occlusion_mask"] = draw_box(box, 2) & (image != value)
    return image, entries


def write_frame(stem, image, entries):
    def encode_rle(mask):
        encoded = coco.encode(np.asfortranarray(mask, np.uint8))
        return encoded | {"counts": encoded["counts"].decode()}

    stem.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(f"{stem}_ampano.png", image.astype(np.uint16))
    Path(f"{stem}_ampano.json").write_text(json.dumps(entries, default=encode_rle))
