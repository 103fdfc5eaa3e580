"""The amodal metrics, against their definitions on full pixel masks."""

from pathlib import Path

import numpy as np
import pytest
from reference.amodal import compute_scores
from reference.amodal_frames import DATASET, STUFF, THINGS, generate_frame, write_frame


@pytest.mark.parametrize("seed", range(18))
def test_scores_of_random_frames_equal_reference(seed, score):
    rng, frames = np.random.default_rng(seed), []
    for index in range(rng.integers(1, 14)):
        size = rng.integers(6, 16, 2)
        boxes = [(rng.choice([*THINGS, 26, 30]), rng.integers(0, 9, 4)) for _ in range(9)]
        frames.append([generate_frame(rng, size, boxes) for _ in range(2)])
        for directory, frame in zip(("gt", "pred"), frames[-1], strict=True):
            write_frame(Path(directory, f"{index:02d}"), *frame)

    outcome = score(DATASET, {"path": "pred"})

    for class_id, expected in compute_scores(frames, STUFF, THINGS).items():
        assert outcome.values(class_name=str(class_id)) == pytest.approx(expected), class_id
    expected = compute_scores(frames[:1], STUFF, THINGS)["all"]
    sample_values = outcome.results["pairs"][0]["sample_values"]
    assert list(sample_values) == ["APQ", "APQ_ref", "APC", "PQ"]
    for key, values in sample_values.items():
        assert values[0] == pytest.approx(expected[key])


def test_frames_with_thousands_of_instances_count_every_match(score):
    # From 14 frames on, a batch has several, and these are too large to be scored together.
    image = np.arange(24000, 25500)[None]
    labels = {"things": {"person": 24, "rider": 25}}
    rles = {
        str(value): {"amodal_mask": {"size": [1, 1500], "counts": [index, 1, 1499 - index]}}
        for index, value in enumerate(image[0])
    }
    for index in range(14):
        write_frame(Path("gt", f"{index:02d}"), image, rles)

    outcome = score(DATASET | {"labels": labels}, {"path": "gt"}, "--metric-names", "pq")

    assert outcome.values(class_name="person")["PQ_TP"] == 14 * 1000
    assert outcome.values(class_name="rider")["PQ_TP"] == 14 * 500
    assert outcome.results["pairs"][0]["sample_values"]["PQ"] == [1] * 14
