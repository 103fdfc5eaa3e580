"""The metrics against their reference implementations, on random inputs with ties and overlaps."""

import random

import numpy as np
import pytest
from reference import action as reference

from visionscore import Evaluator
from visionscore.metrics.action import FORMATS

CLASSES = (1, 2, 3)
OVERLAPS, OFFSETS = [0.5, 0, 0.25], [0, 0.5, 2]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for name in ("oad", "framewise", "perframe"):
        monkeypatch.setattr(FORMATS[name], "max_batch_samples", 2)


def generate_segments(rng, length, max_count):
    starts = [rng.randrange(length) for _ in range(rng.randint(0, max_count))]
    return [(rng.choice(CLASSES), s, min(s + rng.randrange(12), length - 1)) for s in starts]


def generate_scores(rng, length):
    rows = []
    while len(rows) < length:
        rows += [[rng.randrange(5) / 4 for _ in range(4)]] * rng.randint(1, 4)
    return rows[:length]


def generate_labels(rng, length):
    return [row.index(max(row)) for row in generate_scores(rng, length)]


def assert_record_equals(outcome, expected, **selector):
    assert outcome.status == 0, outcome.err
    record = outcome.record(**selector)
    actual = record["values"] | record["curves"]
    for key, value in expected.items():
        assert actual[key] == pytest.approx(value, abs=1e-12), (key, selector)
    return actual.keys() - expected.keys()


def assert_all_records(outcome, compute_expected, names):
    """`compute_expected` takes the names of some sequences, and a class or None."""
    unchecked_keys = assert_record_equals(outcome, compute_expected(names, None))
    for name in names:
        unchecked_keys |= assert_record_equals(
            outcome, compute_expected([name], None), sequence=name
        )
    for name in {record["class"] for record in outcome.results["scores"]} - {"all"}:
        unchecked_keys |= assert_record_equals(
            outcome, compute_expected(names, int(name)), class_name=name
        )
    assert unchecked_keys <= {"BOD_F1", "BOffD_F1"}


@pytest.mark.parametrize("seed", range(15))
def test_oad_metrics_match_reference_on_random_inputs(score_action, seed):
    rng, files, sequences = random.Random(seed), {}, {}
    for name in "abcde"[: rng.randint(1, 5)]:
        length = rng.randint(1, 40)
        instances = [
            (*s, max(s[1] + rng.randint(-6, 9), 0)) for s in generate_segments(rng, length, 6)
        ]
        detections, labels = generate_segments(rng, length, 9), generate_labels(rng, length)
        sequences[name] = reference.SequenceData(
            instances, detections, labels, generate_scores(rng, length)
        )
        files |= {f"gt/{name}": instances, f"run/Bounds/{name}.txt": detections}
        files |= {f"run/Frames/{name}": [labels], f"run/Scores/{name}.csv": sequences[name].scores}
    can_correct, from_start, legacy = (rng.random() < 0.5 for _ in range(3))

    outcome = score_action(
        files,
        overlaps=OVERLAPS,
        can_correct=can_correct,
        start_tolerance=2,
        latency_delta=3,
        latency_from_start=from_start,
        point_frames=6,
        legacy_last_segment=legacy,
        fps=2,
        start_offsets=OFFSETS,
        per_sequence=True,
    )

    def get_latency_window(instance):
        return instance[1] if from_start else instance[3] - 3, instance[3] + 3

    def compute_expected(names, class_id):
        selected, classes = [sequences[name] for name in names], [class_id] if class_id else CLASSES
        values = reference.score_bounded(selected, class_id, OVERLAPS, can_correct)
        values |= reference.score_windows(
            selected, class_id, "Action", lambda i: (i[1] - 2, i[1] + 2)
        )
        values |= reference.score_windows(selected, class_id, "Latency", get_latency_window)
        values |= reference.score_frames(selected, class_id)
        values |= reference.score_segmental(selected, class_id, [0.1, 0.25, 0.5], legacy)
        values |= reference.score_frame_ap(selected, classes)
        values |= reference.score_start_ap_from_matrices(selected, classes, OFFSETS, 2)
        if class_id is None:
            values |= (
                reference.score_points(selected, 6)
                | reference.score_jaccard(selected)
                | reference.score_early(selected)
            )
        return values

    assert_all_records(outcome, compute_expected, list(sequences))
    overall = outcome.record()
    by_rising_overlap = [overall["values"][f"BOD_F1@{alpha}"] for alpha in sorted(OVERLAPS)]
    assert overall["curves"]["BOD_F1"] == by_rising_overlap


@pytest.mark.parametrize("seed", range(10))
def test_perframe_metrics_with_ignore_class_match_reference(score_action, seed):
    rng, files, sequences = random.Random(seed), {}, {}
    for name in "abc":
        length = rng.randint(1, 50)
        target = np.zeros((length, 4), rng.choice([bool, np.uint8, np.float32]))
        for label, start, end in generate_segments(rng, length, 8):
            target[start : end + 1, label] = 1
        instances = [run for c in CLASSES for run in reference.find_runs((target[:, c] > 0) * c)]
        sequences[name] = reference.SequenceData(
            instances, [], [0] * length, generate_scores(rng, length)
        )
        scores = np.array(sequences[name].scores, rng.choice(["f2", "f4", ">f8"]), order="F")
        files |= {f"gt/{name}.npy": target, f"run/{name}.npy": scores}

    outcome = score_action(
        files,
        *("--metric-names", "framemap", "stagemap", "startap"),
        format="perframe",
        ignore_class=2,
        fps=3,
        start_offsets=OFFSETS,
        per_sequence=True,
    )

    def compute_expected(names, class_id):
        selected, classes = [sequences[name] for name in names], [class_id] if class_id else (1, 3)
        starts = reference.score_start_ap_from_matrices(selected, classes, OFFSETS, 3)
        return starts | reference.score_frame_ap(selected, classes, ignored=2)

    assert_all_records(outcome, compute_expected, list(sequences))


@pytest.mark.parametrize("seed", range(12))
def test_activitynet_metrics_match_reference_on_random_inputs(score_action, seed):
    rng = random.Random(seed)

    def generate_rows(videos, max_count):
        starts = [
            (v, rng.randrange(12) / 2) for v in videos for _ in range(rng.randint(0, max_count))
        ]
        return [(rng.choice(CLASSES), s, s + rng.randint(-1, 8) / 2, v) for v, s in starts]

    def list_annotations(segments, video):
        rows = [s for s in segments if s[3] == video]
        return [{"label": str(s[0]), "segment": s[1:3], "score": s[-1]} for s in rows]

    gt = generate_rows("abc", 8)
    pred = [(*segment, rng.randrange(4) / 4) for segment in generate_rows("cxab", 20)]
    database = {v: {"subset": "validation", "annotations": list_annotations(gt, v)} for v in "abc"}
    thresholds = [0.3, 0.5, 1] + [0] * (seed % 2)

    outcome = score_action(
        {
            "gt": {"database": database},
            "run": {"results": {v: list_annotations(pred, v) for v in "cxab"}},
        },
        *("--metric-names", "tioumap", "startap"),
        format="activitynet",
        class_names=CLASSES,
        tiou_thresholds=thresholds,
        start_offsets=OFFSETS,
        per_sequence=True,
    )

    def compute_expected(names, class_id):
        videos, classes = names if len(names) == 1 else "abcx", [class_id] if class_id else CLASSES
        rows_by_role = [[s for s in rows if s[3] in videos] for rows in (gt, pred)]
        return reference.score_tiou_ap(
            *rows_by_role, classes, thresholds
        ) | reference.score_start_ap(*rows_by_role, classes, OFFSETS)

    assert_all_records(outcome, compute_expected, list("abc"))


@pytest.mark.parametrize("seed", range(5))
def test_framewise_metrics_match_reference_on_random_inputs(score_action, seed):
    rng, files, sequences = random.Random(seed), {}, {}
    for name in "abcde":
        length = rng.randint(1, 30)
        gt, pred = generate_labels(rng, length), generate_labels(rng, length)
        sequences[name] = reference.SequenceData(
            reference.find_runs(gt), reference.find_runs(pred), pred, []
        )
        files[f"gt/{name}.txt"] = [[label or "background"] for label in gt]
        files[f"run/{name}"] = "### recognition\n" + " ".join(str(n or "background") for n in pred)

    outcome = score_action(
        files,
        *("--metric-names", "frame", "segmental", "bod", "boffd"),
        format="framewise",
        overlaps=OVERLAPS,
        per_sequence=True,
    )

    def compute_expected(names, class_id):
        selected = [sequences[name] for name in names]
        values = reference.score_bounded(
            selected, class_id, OVERLAPS, False
        ) | reference.score_frames(selected, class_id)
        return values | reference.score_segmental(selected, class_id, [0.1, 0.25, 0.5], False)

    assert_all_records(outcome, compute_expected, list(sequences))


def test_edit_score_matches_dynamic_programming():
    rng = random.Random(0)
    evaluator = Evaluator(
        "action", "segmental", format="framewise", background=0, per_sequence=True
    )
    expected = {}
    for index in range(200):
        transcripts = [rng.choices(CLASSES, k=rng.randrange(90)) for _ in range(2)]
        labels = np.zeros((2, 180), int)
        for row, transcript in zip(labels, transcripts, strict=True):
            row[: 2 * len(transcript) : 2] = transcript
        evaluator.update(index, *labels)
        expected[str(index)] = reference.compute_edit_score(*transcripts)

    records = [record for record in evaluator.compute() if record["sequence"] != "all"]

    assert {record["sequence"]: record["values"]["Edit"] for record in records} == expected
