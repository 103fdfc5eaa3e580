import numpy as np
import pytest

from visionscore.metrics.parsers.rle_records import (
    check_rle_sizes,
    decode_rle_counts,
    decode_rle_records,
)
from visionscore.utils.errors import InputError


def create_error(index, message):
    return InputError("a.json", f"[{index}]", message)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ([[0, 0, 1, 1, 0, 1]], "polygon"),
        ({"size": [3, 4]}, "counts"),
        ({"size": [4, 3], "counts": [12]}, r"\[4, 3\].*\[3, 4\]"),
        ({"size": [3, 4], "counts": [5, 6]}, "11 pixels"),
    ],
)
def test_decode_rle_records_locates_invalid_record(record, expected):
    records = [{"size": [3, 4], "counts": "066"}, record]

    with pytest.raises(InputError, match=rf"a\.json: \[1\]: .*{expected}"):
        decode_rle_records(records, (3, 4), create_error)


def test_check_rle_sizes_skips_unknown_image_size_and_detects_swap():
    sizes, image_sizes = np.array([[9, 9], [4, 3]]), np.array([[np.nan, np.nan], [3, 4]])

    with pytest.raises(InputError, match=r"\[1\]: .*\[4, 3\].*\[3, 4\].*swapped"):
        check_rle_sizes(sizes, image_sizes, create_error)


def test_decode_rle_counts_rejects_side_above_max_side():
    with pytest.raises(InputError, match=r"\[1\]: .*\[1, 12\].* 11"):
        decode_rle_counts([[12], [12]], [(3, 4), (1, 12)], create_error, max_side=11)
