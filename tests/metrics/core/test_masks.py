from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco

from visionscore.metrics.core import masks as masks_module
from visionscore.metrics.core.masks import Masks, encode_label_runs
from visionscore.metrics.core.packed_masks import PackedMasks
from visionscore.metrics.core.polygons import fill_polygons
from visionscore.metrics.core.rle import RleError, encode_counts


def create_random_images(rng, sizes):
    """Return noise offset several scales, including empty and full images."""
    images = []
    for height, width in sizes:
        scale = rng.choice([1, 3, 40])
        noise = rng.random((height // scale + 1, width // scale + 1))
        image = np.kron(noise, np.ones((scale, scale)))[:height, :width]
        images.append(image < rng.choice([0, 0.05, 0.5, 0.9, 1]))
    return images


def encode_with_pycocotools(image):
    return coco.encode(np.asfortranarray(image, np.uint8))["counts"].decode()


def create_padded_counts(rng, image):
    """Return the counts as a list, with zero-length runs inserted offset random."""
    edges = np.flatnonzero(np.diff(image.ravel(order="F"), prepend=False))
    extra = np.repeat(rng.integers(0, image.size + 1, 3), 2)
    return np.diff(np.sort(np.r_[0, edges, extra, image.size])).tolist()


def encode_masks(masks):
    return [masks.to_rle(index) for index in range(len(masks))]


@pytest.fixture(params=range(6))
def batch(request, monkeypatch):
    monkeypatch.setattr(masks_module, "_CHUNK_SIZE", 500)
    rng = np.random.default_rng(request.param)
    sizes = rng.integers(1, [[4], [30], [150]], (3, 2))[rng.integers(0, 3, 40)]
    return rng, sizes, create_random_images(rng, sizes)


def test_from_rle_decodes_mixed_strings_bytes_and_lists(batch):
    rng, sizes, images = batch
    encoders = [
        encode_with_pycocotools,
        lambda i: encode_with_pycocotools(i).encode(),
        lambda i: create_padded_counts(rng, i),
    ]

    masks = Masks.from_rle([encoders[rng.integers(3)](image) for image in images], sizes)

    assert all(np.array_equal(masks.to_pixels(k), image) for k, image in enumerate(images))
    assert encode_masks(masks) == [encode_with_pycocotools(image) for image in images]


def test_areas_and_boxes_agree_with_pycocotools(batch):
    _, _, images = batch
    boxes = np.array([coco.toBbox(coco.encode(np.asfortranarray(i, np.uint8))) for i in images])
    boxes[:, 2:] += boxes[:, :2]

    masks = Masks.from_pixels(images)

    assert masks.areas.tolist() == [image.sum() for image in images]
    assert masks.compute_boxes().tolist() == boxes.tolist()


def test_set_operations_agree_with_pixels(batch):
    rng, sizes, images = batch
    others = create_random_images(rng, sizes)
    a, b = Masks.from_pixels(images), Masks.from_pixels(others)
    indices, other_indices = np.nonzero((sizes[:, None] == sizes).all(axis=2))
    pairs = list(zip(images, others, strict=True))

    intersections = a.compute_intersections(indices, b, other_indices)
    unions = Masks.concatenate([a, b]).merge_groups(np.tile(np.arange(40), 2), sizes)

    expected = [(images[i] & others[j]).sum() for i, j in zip(indices, other_indices, strict=True)]
    assert intersections.tolist() == expected
    assert encode_masks(unions) == [encode_with_pycocotools(x | y) for x, y in pairs]
    assert encode_masks(a.subtract_masks(b)) == [encode_with_pycocotools(x & ~y) for x, y in pairs]


@pytest.mark.parametrize("order", "CF")
def test_from_label_runs_returns_one_mask_per_value(order):
    image = np.random.default_rng(0).choice([0, 3, 26001], (9, 7)).astype(np.uint16, order=order)

    values, masks = Masks.from_label_runs(*encode_label_runs(image), image.shape)

    assert values.tolist() == [0, 3, 26001]
    assert encode_masks(masks) == [encode_with_pycocotools(image == value) for value in values]


def test_operations_on_empty_batch_return_empty_results():
    masks = Masks.from_rle([], [])

    assert masks.compute_boxes().shape == (0, 4)
    assert len(masks.subtract_masks(masks).take([])) == 0
    assert masks.compute_intersections([], masks, []).size == 0
    assert masks.merge_groups([], [(3, 4)]).to_rle(0) == "<"


def test_intersections_are_exact_at_max_image_size():
    pixels = 2**31 - 1
    masks = Masks.from_rle([[1, pixels - 1], [0, pixels - 2, 2]], (1, pixels))

    decoded = Masks.from_rle(encode_masks(masks), (1, pixels))

    assert decoded.compute_intersections([0, 1], masks, [1, 1]).tolist() == [pixels - 3, pixels - 2]


@pytest.mark.parametrize(
    ("counts", "size", "message"),
    [
        ("42 O3", (3, 4), "' ' is out of range"),
        ("42é", (3, 4), "'é' is out of range"),
        ("b'421O3'", (3, 4), "bytes literal"),
        ("421Oe", (3, 4), "ends inside a number"),
        ("PPPPPPP0<", (3, 4), "over 7 characters"),
        ("421M7", (3, 4), "-1 is negative"),
        ("421O", (3, 4), "add up to 8 pixels, but the image has 12"),
        ("", (3, 4), "add up to 0"),
        ([13, -1], (3, 4), "-1 is negative"),
        ([5.5, 6.5], (3, 4), "5.5 is not an integer"),
        ([11, True], (3, 4), "True is not an integer"),
        (["12"], (3, 4), "not an integer"),
        ([10**30], (3, 4), "larger than any image"),
        ("<", (-3, -4), "height -3"),
        ("<", (2**32, 2**32), "2147483647 pixels"),
        ("<", (10**400, 1), "2147483647 pixels"),
    ],
)
def test_from_rle_reports_index_of_malformed_mask(counts, size, message):
    with pytest.raises(RleError) as caught:
        Masks.from_rle(["<", [12], counts, "0<"], [(3, 4), (3, 4), size, (3, 4)])

    assert caught.value.index == 2
    assert message in caught.value.message


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 12), max_size=8), st.integers(0, 8), st.text("01<MOPeoé ", max_size=8)
)
def test_from_rle_rejects_corrupted_string_or_matches_pycocotools(edges, offset, noise):
    valid_counts = encode_counts(np.diff([0, *sorted(edges), 12]))
    counts = valid_counts[:offset] + noise + valid_counts[offset:]

    with suppress(RleError) if noise else nullcontext():
        pixels = Masks.from_rle(["<", counts, [0, 12]], (3, 4)).to_pixels(1)
        assert (pixels == coco.decode({"size": [3, 4], "counts": counts})).all()


def test_packed_masks_match_decoded_masks(batch):
    _, sizes, images = batch
    strings = [encode_with_pycocotools(image) for image in images]
    masks = Masks.from_rle(strings, sizes)
    indices, other_indices = np.nonzero((sizes[:, None] == sizes).all(axis=2))

    packed = PackedMasks.from_strings(strings, masks)

    expected = [(images[i] & images[j]).sum() for i, j in zip(indices, other_indices, strict=True)]
    assert packed.compute_intersections(indices, masks, other_indices).tolist() == expected
    assert all((packed.to_pixels(index) == image).all() for index, image in enumerate(images))


def test_fill_polygons_matches_pycocotools_inside_and_outside_image():
    rng = np.random.default_rng(0)
    vertex_counts = rng.integers(3, 9, 200)
    polygons = [rng.uniform(-5, 45, (count, 2)).round(1) for count in vertex_counts]

    masks = fill_polygons(np.concatenate(polygons), vertex_counts, np.tile([30, 40], (200, 1)))

    rles = coco.frPyObjects([polygon.ravel().tolist() for polygon in polygons], 30, 40)
    assert encode_masks(masks) == [rle["counts"].decode() for rle in rles]
