"""COCO's run-length encoding (RLE): validating parsers for many masks at once, and an encoder.

The counts are the lengths of runs that alternate between background and foreground, background
first. They are a list, or a string of signed variable-length integers with 5 bits per character,
least significant first, in which count i > 2 is stored as ``counts[i] - counts[i - 2]``.
Use this module through ``masks.Masks``.
"""

from collections.abc import Sequence
from typing import Any, SupportsInt

import numpy as np
lazy from numpy.typing import NDArray

from ...utils.array_types import IntArray
from .ragged import compute_offsets, find_row_index, reduce_rows

type Runs = NDArray[np.int32]
"""Shape (run_count, 2): the start and the exclusive end of each foreground run."""
type RleCounts = str | bytes | Sequence[int]

MAX_PIXELS = 2**31 - 1
"""Per image, so that a pixel index fits in int32."""
_MAX_DIGITS = 7
_ASCII_OFFSET = 48
_CONTINUATION_BIT = 32  # Set in every character of a number but the last.


class RleError(ValueError):
    """The mask at ``index`` is malformed. The caller adds the file and the location."""

    def __init__(self, index: SupportsInt, message: str) -> None:
        super().__init__(int(index), message)
        self.index, self.message = int(index), message


def parse_strings(text: bytes, offsets: IntArray, pixel_counts: IntArray) -> tuple[Runs, IntArray]:
    """Return the runs of concatenated RLE strings, and each mask's offset into the runs.

    ``offsets`` delimit the strings in ``text``. ``pixel_counts`` is each image's height * width.
    """
    codes = np.frombuffer(text, np.uint8) - np.uint8(_ASCII_OFFSET)
    _check_characters(text, codes, offsets)
    return _build_runs(*_decode_numbers(codes, offsets), pixel_counts, is_delta_coded=True)


def parse_lists(lists: Sequence[Sequence[Any]], pixel_counts: IntArray) -> tuple[Runs, IntArray]:
    """As ``parse_strings``, for one list of counts per mask."""
    counts = [*mask_counts for mask_counts in lists]
    offsets = compute_offsets([len(mask_counts) for mask_counts in lists])
    if set(map(type, counts)) - {int} or max(map(abs, counts), default=0) > MAX_PIXELS:
        for index, count in enumerate(counts):
            if message := _describe_invalid_count(count):
                raise RleError(find_row_index(index, offsets), message)
    return _build_runs(np.array(counts, np.int64), offsets, pixel_counts, is_delta_coded=False)


def encode_counts(counts: NDArray[np.integer[Any]]) -> str:
    """Encode one mask's counts as a string.

    >>> encode_counts(np.array([405, 25, 15, 25, 15, 20, 1495]))
    'e<i0?00KX^1'
    """
    numbers = counts.astype(np.int64)
    numbers[3:] -= counts[1:-2]
    shifted = numbers[:, None] >> 5 * np.arange(_MAX_DIGITS)
    has_next_digit = (shifted < -16) | (shifted > 15)
    is_used = np.ones_like(has_next_digit)
    is_used[:, 1:] = has_next_digit[:, :-1]
    characters = _ASCII_OFFSET + (shifted & 31) + _CONTINUATION_BIT * has_next_digit
    return bytes(characters[is_used].astype(np.uint8)).decode()


def _describe_invalid_count(count: Any) -> str:
    """Return the error message for ``count``, or "" if it is valid."""
    if isinstance(count, bool) or not isinstance(count, int | float | np.integer) or count % 1:
        return f"the count {count!r:.40} is not an integer"
    if count < 0:
        return f"the count {count!s:.40} is negative"
    return f"the count {count!s:.40} is larger than any image" if count > MAX_PIXELS else ""


def _check_characters(text: bytes, codes: NDArray[np.uint8], offsets: IntArray) -> None:
    if codes.max(initial=0) >= 2 * _CONTINUATION_BIT:
        byte_index = int(np.argmax(codes >= 2 * _CONTINUATION_BIT))
        mask_index = find_row_index(byte_index, offsets)
        if text.startswith((b"b'", b'b"'), offsets[mask_index]):
            message = "a Python bytes literal (b'...') was saved; call .decode() before saving"
            raise RleError(mask_index, message)
        character = text[byte_index : byte_index + 4].decode(errors="replace")[0]
        raise RleError(mask_index, f"the character {character!r} is out of range")
    nonempty = np.flatnonzero(offsets[1:] > offsets[:-1])
    truncated = nonempty[codes[offsets[nonempty + 1] - 1] >= _CONTINUATION_BIT]
    if truncated.size:
        raise RleError(truncated[0], "the string ends inside a number")


def _decode_numbers(codes: NDArray[np.uint8], offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the numbers and each mask's offset into them.

    Decoding starts at each number's last digit, which has the sign, and usually is the only one.
    """
    is_last = codes < _CONTINUATION_BIT
    # Shifting left by 3 and back as int8 sign-extends the 5-bit digit.
    numbers = ((codes[is_last] * np.uint8(8)).view(np.int8) >> 3).astype(np.int64)
    continued = np.flatnonzero(~is_last)
    ranks = np.flatnonzero(is_last[continued + 1])
    digit_indices = continued[ranks]
    # A digit's index minus the continued digits before it counts the numbers before it.
    number_indices = digit_indices - ranks
    for _ in range(_MAX_DIGITS - 1):
        numbers[number_indices] = numbers[number_indices] * 32 + (codes[digit_indices] & 31)
        has_previous = ~is_last[digit_indices - 1]
        digit_indices = digit_indices[has_previous] - 1
        number_indices = number_indices[has_previous]
        if not digit_indices.size:
            return numbers, offsets - np.searchsorted(continued, offsets)
    mask_index = find_row_index(digit_indices[0], offsets)
    raise RleError(mask_index, f"a number has over {_MAX_DIGITS} characters")


def _build_runs(
    numbers: IntArray, offsets: IntArray, pixel_counts: IntArray, is_delta_coded: bool
) -> tuple[Runs, IntArray]:
    # Without its trailing background count, a mask is (background, foreground) pairs.
    number_counts = np.diff(offsets)
    odd_masks = np.flatnonzero(number_counts & 1)
    trailing = np.zeros(len(number_counts), np.int64)
    trailing[odd_masks] = numbers[offsets[odd_masks + 1] - 1]
    pairs = np.delete(numbers, offsets[odd_masks + 1] - 1).reshape(-1, 2)
    background, foreground = pairs.T
    offsets = compute_offsets(number_counts >> 1)
    if is_delta_coded:
        # The third count is absolute. As a delta too, it lets a cumulative sum decode the column.
        first_pairs = offsets[:-1][number_counts >= 4]
        background[first_pairs + 1] -= background[first_pairs]
        _accumulate_rows(background, offsets)
        _accumulate_rows(foreground, offsets)
        delta_masks = odd_masks[number_counts[odd_masks] > 3]
        trailing[delta_masks] += background[offsets[delta_masks + 1] - 1]
    _check_counts(pairs.ravel(), 2 * offsets)
    _check_counts(trailing, np.arange(len(offsets)))

    ends = background + foreground
    totals = _accumulate_rows(ends, offsets) + trailing
    if (totals != pixel_counts).any():
        index = np.argmax(totals != pixel_counts)
        actual, expected = totals[index], pixel_counts[index]
        raise RleError(index, f"the runs add up to {actual} pixels, but the image has {expected}")
    runs = np.empty((len(ends), 2), np.int32)
    runs[:, 0], runs[:, 1] = ends - foreground, ends
    return runs, offsets


def _accumulate_rows(values: IntArray, offsets: IntArray) -> IntArray:
    """Replace each row of a ragged array by its cumulative sum, and return the row totals."""
    totals: IntArray = reduce_rows(np.add, values, offsets)
    nonempty = np.flatnonzero(offsets[1:] > offsets[:-1])
    values[offsets[nonempty[1:]]] -= totals[nonempty[:-1]]
    np.cumsum(values, out=values)
    return totals


def _check_counts(counts: IntArray, offsets: IntArray) -> None:
    unsigned = counts.view(np.uint64)  # Negative counts wrap, so one comparison checks both ends.
    if unsigned.max(initial=0) > MAX_PIXELS:
        index = np.argmax(unsigned > MAX_PIXELS)
        raise RleError(find_row_index(index, offsets), _describe_invalid_count(counts[index]))
