from itertools import product

import numpy as np
import pytest

from visionscore.metrics.core.boxes import (
    compute_rotated_intersections,
    convert_box_format,
    find_interval_candidates,
)

BOX_BY_FORMAT = {"xywh": [1, 2, 4, 6], "xyxy": [1, 2, 5, 8], "cxcywh": [3, 5, 4, 6]}


@pytest.mark.parametrize(("source", "target"), list(product(BOX_BY_FORMAT, repeat=2)))
def test_convert_box_format_converts_between_all_formats(source, target):
    boxes = np.array([BOX_BY_FORMAT[source]], float)

    assert convert_box_format(boxes, source, target).tolist() == [BOX_BY_FORMAT[target]]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e7])
def test_find_interval_candidates_includes_every_overlap_in_same_group(scale):
    rng = np.random.default_rng(0)
    groups, other_groups = rng.integers(3, size=(2, 60))
    lows, other_lows = rng.normal(size=(2, 60)) * scale
    highs, other_highs = np.stack([lows, other_lows]) + rng.random((2, 60)) * scale

    order, starts, counts = find_interval_candidates(
        groups, lows, highs, (other_groups, other_lows, other_highs)
    )

    for index, (start, count) in enumerate(zip(starts, counts, strict=True)):
        candidates = order[start : start + count]
        is_same_group = other_groups == groups[index]
        overlaps = (other_lows <= highs[index]) & (lows[index] <= other_highs)
        assert set(np.flatnonzero(is_same_group & overlaps)) <= set(candidates)
        assert is_same_group[candidates].all()


def test_rotated_intersection_of_square_and_its_45_degree_rotation_is_regular_octagon():
    squares = np.array([[5, 7, 2, 2, 0.3], [5, 7, 2, 2, 0.3 + np.pi / 4]])

    (area,) = compute_rotated_intersections(squares, np.array([0]), squares, np.array([1]))

    assert area == pytest.approx(8 * np.tan(np.pi / 8))
