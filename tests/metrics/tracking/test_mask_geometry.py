"""IoU, overlap checks and boundary F on run-length encodings, against the same on pixels."""

import re

import numpy as np
import pytest
from reference.mask_tracking_data import (
    HEIGHT,
    METHOD_ENTRY,
    WIDTH,
    build_dataset_entry,
    encode_rle,
    format_mots_line,
    write_file,
)
from reference.tracking import compute_boundary_f

from visionscore.metrics import tracking
from visionscore.metrics.core import boundaries
from visionscore.metrics.core.masks import Masks
from visionscore.metrics.core.shapes import MaskShapes

FRAME_COUNT = 12


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr("visionscore.metrics.tracking.metrics.mask_similarity._RUNS_PER_CHUNK", 300)
    monkeypatch.setattr(boundaries, "_RUNS_PER_CHUNK", 3000)


def generate_labels(rng, shape, label_count):
    """Return an image of square blocks with random labels."""
    block_size = rng.choice([1, 7, 40])
    grid = rng.integers(0, label_count, (shape[0] // block_size + 1, shape[1] // block_size + 1))
    return np.kron(grid, np.ones((block_size, block_size), int))[: shape[0], : shape[1]]


def generate_disjoint_masks(rng):
    """Return 30 pairs of a frame and a mask, in random order."""
    images = [generate_labels(rng, (HEIGHT, WIDTH), 4) for _ in range(FRAME_COUNT)]
    frames, labels = np.divmod(rng.permutation(4 * FRAME_COUNT)[:30], 4)
    return [(frame, images[frame] == label) for frame, label in zip(frames, labels, strict=True)]


def write_mots(gt_masks, pred_masks):
    for path, masks in (("gt/s.txt", gt_masks), ("pred/s.txt", pred_masks)):
        lines = [
            format_mots_line(frame + 1, index, 2, mask) for index, (frame, mask) in enumerate(masks)
        ]
        write_file(path, "".join(lines))
    return build_dataset_entry("mots", sequences={"s": FRAME_COUNT}), METHOD_ENTRY


def write_youtube_vis(gt_masks, pred_masks):
    def build_track(frame, mask):
        rles = [None] * FRAME_COUNT
        rles[frame] = {"size": [HEIGHT, WIDTH], "counts": encode_rle(mask)}
        return {"video_id": 1, "category_id": 1, "score": 1, "segmentations": rles}

    file_names = [f"s/{frame}.jpg" for frame in range(FRAME_COUNT)]
    ground_truth = {
        "videos": [{"id": 1, "file_names": file_names}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [build_track(frame, mask) for frame, mask in gt_masks],
    }
    write_file("gt/a.json", ground_truth)
    write_file("pred/a.json", [build_track(frame, mask) for frame, mask in pred_masks])
    return build_dataset_entry("youtube_vis"), METHOD_ENTRY


# MOTS masks cannot overlap, which allows another algorithm than YouTube-VIS's.
@pytest.mark.parametrize("write_masks", [write_mots, write_youtube_vis])
@pytest.mark.parametrize("seed", range(5))
def test_batch_has_iou_of_every_overlapping_pair(seed, write_masks, score, monkeypatch):
    batches, build_batch = [], tracking.build_batch

    def record_batch(ground_truth, prediction):
        batches.append(build_batch(ground_truth, prediction))
        return batches[-1]

    monkeypatch.setattr(tracking, "build_batch", record_batch)
    rng = np.random.default_rng(seed)
    gt_masks, pred_masks = generate_disjoint_masks(rng), generate_disjoint_masks(rng)

    score(*write_masks(gt_masks, pred_masks), "--metric-names", "hota", "--num-workers", 1)

    batch = batches[0]
    gt_indices = batch.gt_index.source_rows[batch.pairs.gt_rows]
    pred_indices = batch.pred_index.source_rows[batch.pairs.pred_rows]
    assert sorted(zip(gt_indices, pred_indices, batch.pairs.similarities, strict=True)) == [
        (gt_index, pred_index, (gt_mask & pred_mask).sum() / (gt_mask | pred_mask).sum())
        for gt_index, (gt_frame, gt_mask) in enumerate(gt_masks)
        for pred_index, (pred_frame, pred_mask) in enumerate(pred_masks)
        if gt_frame == pred_frame and (gt_mask & pred_mask).any()
    ]


@pytest.mark.parametrize("seed", range(5))
def test_one_common_pixel_gives_overlap_error_and_adjacent_masks_do_not(seed, score):
    rng = np.random.default_rng(seed)
    masks = generate_disjoint_masks(rng)
    index = rng.choice(np.flatnonzero([mask.any() for _, mask in masks]))
    frame, mask = masks[index]
    one_pixel = np.zeros_like(mask)
    one_pixel.flat[rng.choice(np.flatnonzero(mask))] = True

    assert score(*write_mots(masks, masks)).status == 0
    outcome = score(*write_mots(masks, [*masks, (frame, one_pixel)]))

    assert outcome.status == 2
    for pattern in ("pred/s.txt", f"frame {frame + 1}", f"id {index}", "id 30", "overlap"):
        assert re.search(rf"{pattern}\b", outcome.err), outcome.err


@pytest.mark.parametrize("seed", range(3))
def test_boundary_f_matches_pixel_implementation(seed):
    rng = np.random.default_rng(seed)
    pairs = []
    for shape in [(1, 9), (9, 1), (2, 2), (5, 300), (400, 3), (90, 130), (60, 500)] * 4:
        pair = [generate_labels(rng, shape, rng.choice([2, 9, 200])) == 0 for _ in range(2)]
        if all(mask.any() and not mask.all() for mask in pair):
            pairs.append(pair)
    gt_shapes, pred_shapes = (
        MaskShapes.from_masks(Masks.from_pixels(masks)) for masks in zip(*pairs, strict=True)
    )

    scores = boundaries.compute_boundary_f(gt_shapes, pred_shapes)

    assert scores == pytest.approx([compute_boundary_f(*pair) for pair in pairs])
