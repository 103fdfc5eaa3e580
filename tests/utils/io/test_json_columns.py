"""Columns decoded from a JSON list in chunks."""

import json

import numpy as np
import pytest

from visionscore.utils.errors import InputError
from visionscore.utils.io.json_columns import Field, read_columns

FIELDS = [Field("id", identifier=True), Field("box", 4), Field("score", default=-1)]


@pytest.mark.parametrize("first_id", [0, 2**60 + 1, "a"])
@pytest.mark.parametrize("note", ["", "}, {" * 9, [{}, {}]])
def test_read_columns_is_exact_with_any_other_keys(first_id, note):
    boxes = np.random.default_rng(0).normal(size=(3000, 4)).tolist()
    records = [
        {"note": note, "box": box, "id": index or first_id} for index, box in enumerate(boxes)
    ]

    columns = read_columns(json.dumps(records).encode("utf-8-sig"), FIELDS, "a.json")

    assert columns["id"].tolist() == [record["id"] for record in records]
    assert columns["box"].tolist() == boxes
    assert set(columns["score"]) == {-1}


def test_read_columns_of_empty_list_gives_empty_columns():
    assert read_columns(b" [] ", FIELDS, "a.json")["box"].shape == (0, 4)


def test_read_columns_error_in_later_chunk_names_record():
    records = [{"id": 1, "box": [1, 2, 3, 4]}] * 9000 + [{"id": 1, "box": [1, 2, 3]}]

    with pytest.raises(InputError, match=r"a.json: \[9000\].box: .*length 4"):
        read_columns(json.dumps(records).encode(), FIELDS, "a.json")
