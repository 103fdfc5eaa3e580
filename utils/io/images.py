"""Reads label images and grayscale images, and rejects files that would be misread silently."""

import io
import struct
import zlib
from collections.abc import Collection
from contextlib import suppress

import numpy as np
lazy import cv2
lazy from imagecodecs import deflate_decode, delta_decode, png_decode
lazy from PIL.PngImagePlugin import PngImageFile

from ..array_types import AnyArray
from ..cli import MAX_IMAGE_PIXELS
from ..errors import InputError
from .files import InputFile

PALETTE, GRAY_8, GRAY_16 = "a palette image", "8-bit gray", "16-bit gray"

_PNG_SIGNATURE, _JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PNG_HEADER_PREFIX = _PNG_SIGNATURE + b"\0\0\0\rIHDR"
_CRITICAL_CHUNK_TYPES = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_DEPTH_AND_COLOR_TYPE = slice(24, 26)
_METHODS = slice(26, 29)  # Of compression, filtering and interlacing.
_SUB_FILTER = 1
_COLOR_TYPES = frozendict({0: "gray", 2: "color (RGB)", 4: "gray with alpha", 6: "color (RGBA)"})
_MAX_LIBPNG_SIDE = 1_000_000
_TOO_LARGE_MESSAGE = f"the image has over {MAX_IMAGE_PIXELS} pixels"


def read_label_image(file: InputFile, kinds: Collection[str]) -> AnyArray:
    """Return the gray values or palette indices of a PNG, which must be of one of ``kinds``."""
    return _decode_png(file.read(), file, kinds)


def read_gray_image(file: InputFile) -> AnyArray:
    """Return uint8 (height, width) equal to OpenCV's grayscale, which published scores use."""
    content = file.read()
    if not content:
        raise InputError(file, "", "the file is empty")
    if _is_truncated(content):
        raise InputError(file, "", f"the image is truncated at byte {len(content)}")
    gray: AnyArray | None
    is_gray_8 = content.startswith(_PNG_SIGNATURE) and content[_DEPTH_AND_COLOR_TYPE] == b"\x08\0"
    if is_gray_8 and b"eXIf" not in content:  # Needs no conversion, so use the faster decoder.
        gray = _decode_png(content, file, [GRAY_8])
    else:
        gray = _decode_with_opencv(content, cv2.IMREAD_GRAYSCALE, file)
    if gray is None:
        stored = _decode_with_opencv(content, cv2.IMREAD_UNCHANGED, file)
        if stored is not None and stored.dtype.itemsize > 2:
            raise InputError(file, "", f"has dtype {stored.dtype}; save it with 8 or 16 bits")
        raise InputError(file, "", "cannot be decoded: it is damaged, or it is not an image")
    # Most images vary within the middle row, which saves two passes over all pixels.
    if (gray[len(gray) // 2] == gray[0, 0]).all() and gray.min() == gray.max():
        return _reread_constant_image(gray, content, file)
    return gray


def _decode_png(content: bytes, file: InputFile, kinds: Collection[str]) -> AnyArray:
    def create_error(problem: str) -> InputError:
        return InputError(file, "", f"the PNG must be {' or '.join(kinds)}, but {problem}")

    if not content.startswith(_PNG_HEADER_PREFIX):
        raise create_error("this is not a PNG file" if content else "the file is empty")
    try:
        content, compressed = _extract_critical_chunks(content)
        width, height, depth, color_type = struct.unpack_from(">IIBB", content, 16)
        kind = f"{depth}-bit {_COLOR_TYPES[color_type]}" if color_type in _COLOR_TYPES else PALETTE
        if kind in kinds and width * height <= MAX_IMAGE_PIXELS:
            if kind == GRAY_8 and (gray := _decode_sub_filtered(content, compressed)) is not None:
                return gray
            # imagecodecs is up to twice as fast as Pillow, but expands palette indices to colors.
            if kind != PALETTE and width * height and max(width, height) <= _MAX_LIBPNG_SIDE:
                return png_decode(content)
            return np.asarray(PngImageFile(io.BytesIO(content)))
    except (OSError, SyntaxError, ValueError, IndexError, RuntimeError) as error:
        raise create_error(f"it is damaged or truncated ({error})") from None
    if kind not in kinds:
        raise create_error(f"it is {kind}")
    raise InputError(file, "", _TOO_LARGE_MESSAGE)


def _extract_critical_chunks(content: bytes) -> tuple[bytes, bytes]:
    """Verify each chunk's CRC, which Pillow skips. Return the PNG without ancillary chunks, which
    make libpng add an alpha channel (tRNS) or log warnings (iCCP), and its zlib stream."""
    chunks, start, chunk_type = [], len(_PNG_SIGNATURE), b""
    while chunk_type != b"IEND":
        stop = start + 8 + int.from_bytes(content[start : start + 4])
        chunk_type, checksum = content[start + 4 : start + 8], content[stop : stop + 4]
        if zlib.crc32(content[start + 4 : stop]).to_bytes(4) != checksum:
            raise ValueError(f"no valid checksum at byte {stop}")
        if chunk_type in _CRITICAL_CHUNK_TYPES:
            chunks.append(content[start : stop + 4])
        start = stop + 4
    compressed = b"".join([chunk[8:-4] for chunk in chunks if chunk[4:8] == b"IDAT"])
    return b"".join([_PNG_SIGNATURE, *chunks]), compressed


def _decode_sub_filtered(content: bytes, compressed: bytes) -> AnyArray | None:
    """Decode 8-bit gray as OpenCV writes it, three times as fast as libpng. Return None unless it
    has no interlacing, zlib's fastest level, and the filter Sub in every row."""
    width, height = struct.unpack_from(">II", content, 16)
    is_fastest_level = compressed[1:2] < b"\x40"
    if width and height and is_fastest_level and not any(content[_METHODS]):
        with suppress(RuntimeError, ValueError):  # libpng reports or tolerates a wrong length.
            scanlines = deflate_decode(compressed, out=height * (width + 1))
            rows = np.frombuffer(scanlines, np.uint8).reshape(height, width + 1)
            if (rows[:, 0] == _SUB_FILTER).all():
                return delta_decode(rows[:, 1:].copy())
    return None


def _is_truncated(content: bytes) -> bool:
    """Look for the end marker, since OpenCV pads a truncated JPEG and libpng writes to stderr."""
    if content.startswith(_JPEG_SIGNATURE):
        return content.rfind(b"\xff\xd9") <= content.rfind(b"\xff\xda")
    return content.startswith(_PNG_SIGNATURE) and content.rfind(b"IEND\xaeB`\x82") < 0


def _reread_constant_image(gray: AnyArray, content: bytes, file: InputFile) -> AnyArray:
    """Check if the data of a constant image is in its alpha channel or the low byte of 16 bits."""
    stored = _decode_with_opencv(content, cv2.IMREAD_UNCHANGED, file)
    if stored is None:
        return gray
    if stored.ndim == 3 and stored.shape[2] in (2, 4) and np.ptp(stored[..., -1]):
        message = "only the alpha channel varies; save that channel as a grayscale image"
        raise InputError(file, "", message)
    if stored.dtype != np.uint16:
        return gray
    # Unlike IMREAD_UNCHANGED, this mode applies the EXIF orientation.
    gray_16 = _decode_with_opencv(content, cv2.IMREAD_ANYDEPTH, file)
    return gray_16.astype(np.uint8) if gray_16 is not None and gray_16.max() < 256 else gray


def _decode_with_opencv(content: bytes, mode: int, file: InputFile) -> AnyArray | None:
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
        is_too_large = image is not None and image.shape[0] * image.shape[1] > MAX_IMAGE_PIXELS
    except cv2.error as error:  # The scripts pass the limit to OpenCV, which checks the header.
        image, is_too_large = None, "MAX_IMAGE" in str(error)
    if is_too_large:
        raise InputError(file, "", _TOO_LARGE_MESSAGE)
    return image
