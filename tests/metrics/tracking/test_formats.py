"""MOT text files give the expected scores, or an error with the file and line."""

import re
from pathlib import Path

import pytest

GT_ROWS = [
    [frame, track_id, 100 * track_id, 10, 20, 50, 1, 1, 1]
    for frame in (1, 2, 3)
    for track_id in (1, 2)
]
# Track 1 is matched in every frame. Track 2 is missed in frame 2, and then has an id switch.
PRED_TEXT = (
    "1,5,100,10,20,50,0.9,-1,-1,-1\n1,6,200,10,20,50,0.9,-1,-1,-1\n"
    "2,5,100,10,20,50,0.9,-1,-1,-1\n"
    "3,5,100,10,20,50,0.9,-1,-1,-1\n3,7,200,10,20,50,0.9,-1,-1,-1\n"
)
EXPECTED_VALUES = {"CLR_TP": 5, "CLR_FN": 1, "CLR_FP": 0, "IDSW": 1, "IDs": 3, "IDTP": 4}


def offset_ids(offset):
    return re.sub(r"(?m)^(\d),(\d)", lambda row: f"{row[1]},{offset + int(row[2])}", PRED_TEXT)


TEXT_VARIANTS = {
    "CRLF": PRED_TEXT.replace("\n", "\r\n"),
    "CR CR LF": PRED_TEXT.replace("\n", "\r\r\n"),
    "CR and then LF": PRED_TEXT.replace("\n", "\r", 4),
    "BOM": "\ufeff" + PRED_TEXT,
    "blank lines": "\n" + PRED_TEXT + "\n",
    "no final newline": PRED_TEXT.strip(),
    "header": "frame,id,x,y,w,h,conf,x,y,z\n" + PRED_TEXT,
    "semicolons": PRED_TEXT.replace(",", ";"),
    "tabs": PRED_TEXT.replace(",", "\t"),
    "spaces": PRED_TEXT.replace(",", " , "),
    "six columns": PRED_TEXT.replace(",0.9,-1,-1,-1", ""),
    "savetxt": re.sub(r"[-.\d]+", lambda token: f"{float(token[0]):.18e}", PRED_TEXT),
    "ids near 1e10": offset_ids(10**10),
    "ids near 2^60": offset_ids(2**60),
    "negative ids": offset_ids(-6),
}


@pytest.mark.parametrize("text", TEXT_VARIANTS.values(), ids=TEXT_VARIANTS)
def test_text_variant_gives_same_scores_without_notice(mot, text):
    outcome = mot.write_sequence(GT_ROWS, text, length=3).evaluate()

    assert EXPECTED_VALUES.items() <= outcome.values().items()
    assert not outcome.err


@pytest.mark.parametrize(
    ("text", "line_number", "pattern"),
    [
        (PRED_TEXT.replace("2,5,100", "2,5,nan"), 3, "left.*'nan'"),
        (PRED_TEXT.replace("3,7", "3,5"), 5, "id 5.*frame 3.*line 4"),
        ("0" + PRED_TEXT[1:], 1, r"frame.* 0\b.*1\.\.3"),
        (PRED_TEXT.replace("3,7", "4,7"), 5, r"frame.* 4\b.*1\.\.3.*seqinfo.ini"),
        ("id,frame,x,y,w,h\n" + PRED_TEXT, 1, "header.*frame.*column 2"),
        (",frame,id,x,y,w,h\n" + PRED_TEXT, 1, "header.*frame.*column 2"),
        (PRED_TEXT[:-22], 5, "3 fields.*6"),
        (PRED_TEXT[:-15], 5, "6 fields.*10"),
        (PRED_TEXT.replace("2,5", "2,5.5"), 3, r"id.*5\.5"),
        (PRED_TEXT.replace("2,5", "2,1.2e18"), 3, r"id.*1\.2e18.*2\^53"),
        (PRED_TEXT.replace("0.9,-1", "0.9,3"), 1, r"class.* 3\b"),
        (PRED_TEXT.replace(",", ";").replace("100", "100,5"), 1, "'100,5'.*decimal comma"),
    ],
)
def test_invalid_row_gives_error_with_file_line_and_value(mot, text, line_number, pattern):
    outcome = mot.write_sequence(GT_ROWS, text, length=3).evaluate()

    assert outcome.status == 2
    assert re.search(rf"walk\.txt: line {line_number}: .*{pattern}", outcome.err), outcome.err


def test_empty_prediction_is_scored_with_notice(mot):
    outcome = mot.write_sequence(GT_ROWS, "", length=3).evaluate()

    assert outcome.values()["CLR_FN"] == 6
    assert re.search("no detections.*walk", outcome.err)


def test_ground_truth_without_targets_emits_notice(mot):
    car_rows = [[*row[:7], 3] for row in GT_ROWS]

    outcome = mot.write_sequence(car_rows, PRED_TEXT, length=3).evaluate()

    assert outcome.values()["GT_Dets"] == 0
    assert re.search("ground truth.*class.*walk", outcome.err)


def test_missing_prediction_file_gives_error_with_sequence_name(mot):
    for name in ("walk", "sprint"):
        mot.write_sequence(GT_ROWS, PRED_TEXT, name, length=3)
    Path("results/sprint.txt").unlink()

    outcome = mot.evaluate()

    assert outcome.status == 2
    assert re.search("1 prediction.*sprint", outcome.err)


def test_ground_truth_without_classes_is_scored_without_preprocessing(mot):
    gt_rows = [[*row[:7], -1, -1, -1] for row in GT_ROWS]

    outcome = mot.write_sequence(gt_rows, PRED_TEXT, length=3).evaluate()

    assert EXPECTED_VALUES.items() <= outcome.values().items()
    assert "preprocessing" in outcome.err


def test_classes_with_same_track_id_are_scored_separately(mot):
    car_and_bus = [[1, 1, 0, 0, 10, 10, 1, 3], [1, 1, 50, 0, 10, 10, 1, 4]]
    two_cars = [[1, 1, 0, 0, 10, 10, 1, 3], [1, 2, 50, 0, 10, 10, 1, 3]]
    mot.write_sequence(car_and_bus, two_cars, length=1)

    outcome = mot.evaluate(class_names={3: "car", 4: "bus"})

    class_names = ("car", "bus", "all", "all_detections")
    scores = [outcome.values(class_name=name)["DetA"] for name in class_names]
    assert scores == pytest.approx([1 / 2, 0, 1 / 4, 1 / 3])


def test_class_id_outside_class_names_gives_error(mot):
    outcome = mot.write_sequence(GT_ROWS, PRED_TEXT, length=3).evaluate(class_names={1: "person"})

    assert outcome.status == 2
    assert re.search(r"walk\.txt: line 1: class.* -1\b.*class_names", outcome.err)


def test_frame_above_limit_gives_error(mot):
    outcome = mot.write_sequence(GT_ROWS, [[10**8 + 1, 1, 0, 0, 5, 5]]).evaluate()

    assert outcome.status == 2
    assert re.search(r"walk\.txt: line 1: .*100000001.*1\.\.100000000", outcome.err)


def test_nan_class_in_ground_truth_is_rejected_with_its_line(mot):
    gt_text = "1,1,100,10,20,50,1,1,1\n2,1,100,10,20,50,1,nan,1\n"

    outcome = mot.write_sequence(gt_text, PRED_TEXT, length=3).evaluate(preprocess=True)

    assert outcome.status != 0
    assert re.search(r"gt\.txt: line 2: class nan", outcome.err)
