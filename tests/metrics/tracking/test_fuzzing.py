"""A corrupted input file gives scores or an InputError, and never another exception."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reference.box_tracking_data import format_rows
from reference.mask_tracking_data import WRITERS, write_dataset

from visionscore import InputError, evaluate

SETTINGS = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
GT_TEXT, PRED_TEXT = (
    format_rows(
        [frame, track_id, 100 * track_id, 10, 20, 50, *last_columns]
        for frame in (1, 2, 3)
        for track_id in (1, 2)
    )
    for last_columns in ((1, 1, 1), (0.9, -1, -1, -1))
)
NUMBER_TOKENS = ["nan", "inf", "1e308", "1e-320", "9" * 30, "9" * 5000]
TEXT_TOKENS = [*'0123456789,,;.-e \t\n\r"\0é\ufeff', *NUMBER_TOKENS]
TEXT_EDITS = st.lists(
    st.tuples(st.integers(0, 150), st.integers(0, 6), st.sampled_from(TEXT_TOKENS)), max_size=4
)
JSON_NUMBERS = [0, -1, 100, 0.5, 1e308, 2**31, 2**63, 10**40]
JSON_VALUES = [None, True, *JSON_NUMBERS, "", "1", "é", [], {}, [1], [[]]]
FIELD_TOKENS = [b"", *b"0 -1 10 101 0.5 1e308 nan".split(), b"9" * 30, b"\n", b"\xff", b"P"]


@settings(SETTINGS, max_examples=80)
@given(edits=TEXT_EDITS, edits_ground_truth=st.booleans())
@pytest.mark.filterwarnings("error")
def test_corrupted_mot_file_gives_scores_or_error_with_line(mot, edits, edits_ground_truth):
    text = GT_TEXT if edits_ground_truth else PRED_TEXT
    for start, length, token in edits:
        text = text[:start] + token + text[start + length :]
    mot.write_sequence(*((text, PRED_TEXT) if edits_ground_truth else (GT_TEXT, text)))
    datasets, methods = {"D": mot.dataset_entry}, {"M": {"D": {"path": "results"}}}
    metric_names = "hota clear identity vace ospa ospa2 ideucl"

    try:
        scores = evaluate(datasets, methods, metric_names, cache=False)
    except InputError as error:
        message = str(error)
    else:
        assert 0 <= scores.overall()["HOTA"] <= 1
        return
    assert re.match(r".*(gt|walk)\.txt: line \d+: .{1,500}$", message, re.DOTALL)


def replace_json_value(content, draw):
    container = root = [json.loads(content)]
    key = 0
    for _ in range(draw(st.integers(1, 7))):
        if isinstance(container[key], list | dict) and container[key]:
            container = container[key]
            keys = list(container) if isinstance(container, dict) else range(len(container))
            key = draw(st.sampled_from(keys))
    container[key] = draw(st.sampled_from(JSON_VALUES))
    return json.dumps(root[0]).encode()


def corrupt_content(content, suffix, draw):
    if suffix == ".json" and draw(st.integers(0, 9)):
        return replace_json_value(content, draw)
    if suffix != ".png" and draw(st.booleans()):
        fields = content.split(b" ")
        fields[draw(st.integers(0, len(fields) - 1))] = draw(st.sampled_from(FIELD_TOKENS))
        return b" ".join(fields)
    start = draw(st.integers(0, len(content)))
    stop = start + draw(st.sampled_from([1, 9999]))
    return content[:start] + draw(st.binary(max_size=2)) + content[stop:]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("format_name", WRITERS)
def test_corrupted_mask_dataset_gives_scores_or_input_error(format_name):
    dataset_entry, method_entry = write_dataset(format_name)
    datasets, methods = {"D": dataset_entry}, {"M": {"D": method_entry}}
    paths = sorted(path for path in Path().rglob("*") if path.is_file())

    @settings(SETTINGS, max_examples=int(os.environ.get("VISIONSCORE_EXAMPLES", "40")))
    @given(st.data())
    def check_corrupted_file(data):
        path = data.draw(st.sampled_from(paths))
        content = path.read_bytes()
        path.write_bytes(corrupt_content(content, path.suffix, data.draw))
        try:
            records = evaluate(datasets, methods, missing="empty", cache=False, num_workers=1)
        except InputError:
            return
        finally:
            path.write_bytes(content)
        assert all(0 <= record["values"]["HOTA"] <= 1 for record in records)

    check_corrupted_file()
