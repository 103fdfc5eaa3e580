#!/usr/bin/env python3
"""Write a salient object detection workload.

At scale 1: 1000 masks of about 400x300 and the saliency maps of 4 methods. The last method
saves its maps at the network's 352x352, so they have to be resized.
"""

import json

import cv2
import numpy as np
from common import create_parent_directory, create_parser, scale_count, write_text
from numpy.random import Generator
from numpy.typing import NDArray

MASK_COUNT = 1000
EMPTY_MASK_PROBABILITY = 0.01
# name: (blur sigma in pixels, noise level, side length of the output or None)
METHODS = {
    "Sharp": (1.5, 1.6, None),
    "Typical": (2.5, 2.2, None),
    "Hazy": (5.0, 3.0, None),
    "Square": (2.5, 2.0, 352),
}


def generate_noise(rng: Generator, shape: tuple[int, ...], cell_size: int) -> NDArray[np.float32]:
    """Return Gaussian noise that is smooth at the scale of `cell_size` pixels."""
    grid_shape = shape[0] // cell_size + 2, shape[1] // cell_size + 2
    grid = rng.standard_normal(grid_shape, dtype=np.float32)
    return np.asarray(cv2.resize(grid, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def generate_mask(rng: Generator) -> NDArray[np.uint8]:
    short_side = int(rng.integers(240, 361))
    height, width = (short_side, 400) if rng.random() < 0.75 else (400, short_side)
    mask = np.zeros((height, width), np.uint8)
    if rng.random() < EMPTY_MASK_PROBABILITY:
        return mask
    object_count = int(rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1]))
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    orders = np.arange(2, 20)[:, None]
    for _ in range(object_count):
        harmonics = np.cos(orders * angles + rng.uniform(0, 2 * np.pi, orders.shape))
        contour = np.exp((rng.normal(0, 0.3, orders.shape) / orders * harmonics).sum(axis=0))
        radii = contour * rng.uniform(0.12, 0.42) * short_side / object_count**0.5
        center = rng.uniform(0.25, 0.75, 2) * (width, height)
        points = center + (radii * np.array([np.cos(angles), np.sin(angles)])).T
        cv2.fillPoly(mask, [points.astype(np.int32)], (255,))
    return mask


def generate_prediction(
    rng: Generator, mask: NDArray[np.uint8], blur_sigma: float, noise_level: float
) -> NDArray[np.uint8]:
    """Return a mostly saturated sigmoid map with soft edges, false positive blobs and holes."""
    shifted_mask = np.roll(mask, rng.integers(-2, 3, 2), axis=(0, 1)).astype(np.float32)
    blurred_mask = np.asarray(cv2.GaussianBlur(shifted_mask, (0, 0), blur_sigma), np.float32)
    logits = blurred_mask * (15 / 255) - 8
    logits += noise_level * rng.uniform(0.5, 1.5) * generate_noise(rng, mask.shape, 60)
    logits += 0.25 * noise_level * generate_noise(rng, mask.shape, 9)
    return np.asarray(np.rint(255 / (1 + np.exp(-logits))), np.uint8)


def main() -> None:
    args = create_parser(__doc__).parse_args()

    def write_image(subdirectory: str, index: int, image: cv2.typing.MatLike) -> None:
        path = create_parent_directory(args.output_directory / subdirectory / f"{index:05d}.png")
        path.write_bytes(cv2.imencode(".png", image)[1].tobytes())

    rng = np.random.default_rng(args.seed)
    for index in range(scale_count(MASK_COUNT, args.scale)):
        mask = generate_mask(rng)
        write_image("masks", index, mask)
        for name, (blur_sigma, noise_level, side_length) in METHODS.items():
            prediction = generate_prediction(rng, mask, blur_sigma, noise_level)
            if side_length:
                prediction = cv2.resize(prediction, (side_length, side_length))
            write_image(name, index, prediction)

    datasets = {"Synthetic": {"mask": {"path": "masks", "suffix": ".png"}}}
    methods = {name: {"Synthetic": {"path": name, "suffix": ".png"}} for name in METHODS}
    for name, config in (("datasets.json", datasets), ("methods.json", methods)):
        write_text(args.output_directory / name, json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    main()
