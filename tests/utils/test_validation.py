import numpy as np
import pytest

from visionscore.utils.validation import (
    check_range,
    convert_array,
    convert_finite_array,
    convert_integer_array,
)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2, 3]], r"\(1, 3\), expected \(row_count, 2\)"),
        ([1, 2], r"\(2,\), expected \(row_count, 2\)"),
        ([["a", "b"]], "<U1"),
        ([[1, np.inf]], "inf"),
        ([[1, 2.5]], r"2\.5"),
        ([[1, 1e30]], r"1e\+30"),
    ],
)
def test_convert_integer_array_reports_name_and_invalid_value(values, expected):
    with pytest.raises(ValueError, match=f"^bounds .*{expected}"):
        convert_integer_array(values, "bounds", ("row_count", 2))


@pytest.mark.parametrize("values", [[], np.zeros((0, 3))])
def test_convert_array_rejects_empty_array_only_if_disallowed(values):
    assert convert_array(values, "mask", ("height", "width")).ndim == 2
    with pytest.raises(ValueError, match=r"mask has shape \(0,"):
        convert_array(values, "mask", ("height", "width"), allow_empty=False)


def test_convert_finite_array_returns_copy():
    values = np.ones(3)

    assert not np.shares_memory(convert_finite_array(values, "scores", (3,)), values)


@pytest.mark.parametrize("value", [-0.5, 1.5, np.nan])
def test_check_range_rejects_value_outside_range_and_nan(value):
    with pytest.raises(ValueError, match=f"map .*{value}.*apply the sigmoid"):
        check_range(np.array([0, value, 1]), "map", 0, 1, "apply the sigmoid")
