"""`Evaluator` for tracking."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from reference.box_tracking_data import FRAME, GT_ROWS, build_rows, generate_sequence
from support import unpack_case

from visionscore import Evaluator, InputError


@pytest.mark.parametrize("options", [{}, {"format": "headtracking"}, {"similarity": "giou"}])
def test_merged_evaluators_give_same_records_as_files(mot, options):
    evaluators = [Evaluator("tracking", **options) for _ in range(2)]
    for index, seed in enumerate([0, 3, 2, 1, 0]):  # the repeated sample counts once
        gt_rows, pred_rows = generate_sequence(seed, class_ids=(1, 1, 2, 3))
        mot.write_sequence(gt_rows, pred_rows, f"s{seed}", length=35)
        ground_truth = {"rows": gt_rows.tolist(), "length": 35}
        evaluators[index % 2].update(f"s{seed}", pred_rows.astype(np.float32), ground_truth)

    records = evaluators[0].merge(pickle.loads(pickle.dumps(evaluators[1]))).compute()

    expected_records = mot.evaluate(**options).results["scores"]
    for record, expected in zip(records, expected_records, strict=True):
        assert (record["class"], record["sequence"]) == (expected["class"], expected["sequence"])
        assert record["values"] == pytest.approx(expected["values"], rel=1e-12)


@pytest.mark.parametrize(
    ("pred_rows", "pattern"),
    [
        (GT_ROWS[:, :5], "prediction.*5.*6"),
        (GT_ROWS[0], r"prediction.*\(8,\)"),
        (build_rows(frame=FRAME - 2), r"row 0: frame.* 0\b"),
        (build_rows(track_id=0), "row 1: .*id 0.*frame 2.*row 0"),
        (build_rows(x=np.nan), "row 0: left.*nan"),
    ],
)
def test_invalid_array_raises_and_leaves_evaluator_unchanged(pred_rows, pattern):
    evaluator = Evaluator("tracking")

    with pytest.raises(InputError, match=f"sample 'walk': .*{pattern}"):
        evaluator.update("walk", pred_rows, GT_ROWS)

    evaluator.update("walk", [], GT_ROWS)
    assert evaluator.compute().overall()["CLR_FN"] == len(GT_ROWS)


def test_label_videos_give_same_scores_as_davis_files(run_eval):
    def read_video(directory):
        return np.array([Image.open(path) for path in sorted(directory.glob("*.png"))], np.int64)

    expected = run_eval(*unpack_case("tracking-masks/davis-void-and-borders")).values()
    evaluator = Evaluator("tracking", format="davis")

    for gt_directory in Path("gt").iterdir():
        name = gt_directory.name
        evaluator.update(name, read_video(Path("pred", name)), read_video(gt_directory))

    assert evaluator.compute().overall() == pytest.approx(expected)


def test_compute_raises_if_only_some_sequences_have_classes():
    evaluator = Evaluator("tracking")
    evaluator.update("a", GT_ROWS, GT_ROWS)
    evaluator.update("b", GT_ROWS, GT_ROWS[:, :6])

    with pytest.raises(InputError, match=r"only some.*class"):
        evaluator.compute()


def test_compute_raises_for_mot20_sequences_without_benchmark_option():
    evaluator = Evaluator("tracking")
    evaluator.update("MOT20-01", GT_ROWS, GT_ROWS)

    with pytest.raises(InputError, match="benchmark='MOT20'"):
        evaluator.compute()
