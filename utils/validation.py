"""Checks of the arrays that users pass to the library.

Each raises ValueError with ``name``, such as ``"prediction['boxes']"``, and the expected and
actual values.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .array_types import AnyArray, IntArray

type Shape = Sequence[int | str]
"""For each axis, its length, or a name such as ``"height"`` if any length is valid."""


def check_shape(array: AnyArray, name: str, shape: Shape, *, allow_empty: bool = True) -> None:
    """Check the number of axes and each fixed length.

    >>> check_shape(np.zeros((3, 5)), "boxes", ("box_count", 4))
    Traceback (most recent call last):
    ValueError: boxes has shape (3, 5), expected (box_count, 4)
    """
    is_valid = array.ndim == len(shape) and all(
        isinstance(expected, str) or actual == expected
        for actual, expected in zip(array.shape, shape, strict=True)
    )
    if not is_valid or not (allow_empty or array.size):
        expected_shape = str(tuple(shape)).replace("'", "")
        condition = " with no empty axis" if is_valid else ""
        raise ValueError(f"{name} has shape {array.shape}, expected {expected_shape}{condition}")


def check_finite(array: AnyArray, name: str) -> None:
    is_finite = np.isfinite(array)
    if not is_finite.all():
        raise ValueError(f"{name} contains {array[~is_finite][0]}, expected finite numbers")


def check_range(
    array: AnyArray, name: str, min_value: float, max_value: float, hint: str = ""
) -> None:
    """Check that all values are in the closed range, which NaN is not. ``hint`` gives the fix."""
    if not array.size:
        return
    low, high = array.min().item(), array.max().item()
    if not min_value <= low <= high <= max_value:
        message = f"{name} has values from {low} to {high}, expected {min_value}..{max_value}"
        raise ValueError(f"{message}; {hint}" if hint else message)


def check_binary(array: AnyArray, name: str) -> None:
    if array.dtype != bool and ((array != 0) & (array != 1)).any():
        raise ValueError(f"{name} has values other than 0 and 1; threshold it first")


def check_keys(value: Any, name: str, keys: Sequence[str]) -> None:
    """Check that ``value`` is a mapping with at least these keys."""
    expected = f"expected a dict with the keys {', '.join(keys)}"
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} is of type {type(value).__name__}, {expected}")
    if missing_keys := [key for key in keys if key not in value]:
        raise ValueError(f"{name} lacks the key {missing_keys[0]!r}, {expected}")


def convert_array(
    values: Any, name: str, shape: Shape, kinds: str = "biuf", *, allow_empty: bool = True
) -> AnyArray:
    """Return ``np.asarray(values)``, which may share memory, after checking shape and dtype.

    ``kinds`` holds the valid values of ``dtype.kind``, such as ``"iu"`` for integers.
    If ``allow_empty``, an empty list is valid for every ``shape`` that can be empty.

    >>> convert_array([], "boxes", ("box_count", 4)).shape
    (0, 4)
    """
    array = np.asarray(values)
    empty_shape = [0 if isinstance(length, str) else length for length in shape]
    if allow_empty and array.shape == (0,) and 0 in empty_shape:
        return array.reshape(empty_shape)
    check_shape(array, name, shape, allow_empty=allow_empty)
    if array.dtype.kind not in kinds:
        expected = "numbers" if "f" in kinds else "integers"
        if "U" in kinds:
            expected += " or strings"
        raise ValueError(f"{name} has dtype {array.dtype}, expected {expected}")
    return array


def convert_finite_array(values: Any, name: str, shape: Shape) -> AnyArray:
    """As ``convert_array``, but require finite numbers and return a copy."""
    array = convert_array(values, name, shape).copy()
    check_finite(array, name)
    return array


def convert_integer_array(values: Any, name: str, shape: Shape) -> IntArray:
    """As ``convert_finite_array``, but require integer values, of any dtype, and return int64."""
    array = convert_finite_array(values, name, shape)
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.int64)
    if (invalid_values := array[integers != array]).size:
        raise ValueError(f"{name} contains {invalid_values[0]}, expected integers")
    return integers
