"""Validates and decodes RLE records, ``{"size": [height, width], "counts": ...}``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from numpy.typing import ArrayLike

from ...utils.array_types import AnyArray
from ...utils.errors import InputError
from ..core.masks import Masks
from ..core.rle import RleCounts, RleError

type ErrorFactory = Callable[[int, str], InputError]
"""Builds the error, with its file and location, from a record's index and a message."""


@contextmanager
def wrap_rle_errors(create_error: ErrorFactory) -> Iterator[None]:
    """Convert an ``RleError`` to the ``InputError`` that locates its record."""
    try:
        yield
    except RleError as error:
        raise create_error(error.index, f"invalid RLE: {error.message}") from None


def check_rle_sizes(
    sizes: AnyArray, image_sizes: ArrayLike, create_error: ErrorFactory, owner: str = "image"
) -> None:
    """Raise for the first (height, width) that is fractional or differs from its image's.

    ``image_sizes`` broadcasts to ``sizes``, with NaN where unknown. ``owner`` is for the message.
    """
    expected_sizes = np.broadcast_to(image_sizes, sizes.shape)
    is_invalid = ((sizes != expected_sizes) & ~np.isnan(expected_sizes)) | (sizes % 1 != 0)
    if is_invalid.any():
        index = int(is_invalid.any(axis=1).argmax())
        actual, expected = sizes[index], expected_sizes[index]
        message = (
            f"RLE size is [{actual[0]:.12g}, {actual[1]:.12g}], expected the {owner}'s "
            f"height and width [{expected[0]:.12g}, {expected[1]:.12g}]"
        )
        if (actual == expected[::-1]).all():
            message += "; the two are swapped"
        raise create_error(index, message)


def decode_rle_counts(
    counts: Sequence[RleCounts],
    sizes: ArrayLike,
    create_error: ErrorFactory,
    max_side: int | None = None,
) -> Masks:
    """As ``Masks.from_rle``, but locate errors, and reject a side above ``max_side``."""
    with wrap_rle_errors(create_error):
        masks = Masks.from_rle(counts, sizes)
        if max_side is not None:
            check_max_side(masks, max_side)
    return masks


def check_max_side(masks: Masks, max_side: int) -> None:
    """Raise ``RleError`` for the first mask whose height or width exceeds ``max_side``."""
    if masks.sizes.max(initial=0) > max_side:
        index = int((masks.sizes > max_side).any(axis=1).argmax())
        size = masks.sizes[index].tolist()
        raise RleError(index, f"size is {size}, expected sides of at most {max_side}")


def decode_rle_records(
    records: Sequence[Any], image_size: tuple[int, int], create_error: ErrorFactory
) -> Masks:
    """Validate and decode the untyped JSON records of one image of this (height, width)."""
    for index, record in enumerate(records):
        if isinstance(record, list):
            message = "is a polygon or another list, expected an RLE with size and counts"
            raise create_error(index, message)
        if not isinstance(record, dict) or not isinstance(record.get("counts"), str | bytes | list):
            message = "expected an RLE: an object with size, and counts as a string or a list"
            raise create_error(index, message)
        if record.get("size") not in (list(image_size), image_size):
            actual = f"RLE size is {record.get('size')!r:.40}"
            message = f"{actual}, expected the image's height and width {list(image_size)}"
            raise create_error(index, message)
    return decode_rle_counts([record["counts"] for record in records], image_size, create_error)
