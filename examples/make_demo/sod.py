"""Masks of blobs, and saliency maps with blurred edges, holes and false positive regions."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from visionscore.utils.array_types import AnyArray

WIDTH, HEIGHT = 96, 72
IMAGE_COUNT = 12
DIFFICULTIES = frozendict(Salient=1.0, Camouflaged=1.35)
NOISE_LEVELS = frozendict(Baseline=3.4, Strong=2.7, Ours=2.1)


def write_dataset(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    for dataset, difficulty in DIFFICULTIES.items():
        for index in range(IMAGE_COUNT):
            mask = _generate_mask(rng)
            images = {"masks": mask * 255}
            for method, noise_level in NOISE_LEVELS.items():
                images[method] = _generate_prediction(rng, mask, noise_level * difficulty)
            for subdirectory, image in images.items():
                path = output_directory / subdirectory / dataset / f"{index:03d}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(path), image, [cv2.IMWRITE_PNG_COMPRESSION, 9])


def _generate_noise(rng: Generator) -> AnyArray:
    return cv2.resize(rng.standard_normal((5, 7)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _generate_mask(rng: Generator) -> AnyArray:
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    center_x, center_y = rng.uniform(0.35, 0.65, 2) * (WIDTH, HEIGHT)
    distances = np.hypot(x - center_x, y - center_y) + 4 * _generate_noise(rng)
    return np.asarray(distances < rng.uniform(16, 27), np.uint8)


def _generate_prediction(rng: Generator, mask: AnyArray, noise_level: float) -> AnyArray:
    blurred_mask = cv2.GaussianBlur(mask.astype(np.float64), (0, 0), noise_level)
    logits = 12 * np.asarray(blurred_mask, np.float64) - 7 + noise_level * _generate_noise(rng)
    return np.asarray(np.rint(255 / (1 + np.exp(-logits))), np.uint8)
