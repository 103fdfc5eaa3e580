import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from visionscore.utils.errors import InputError
from visionscore.utils.io.files import InputFile
from visionscore.utils.io.images import GRAY_8, GRAY_16, PALETTE, read_gray_image, read_label_image

FILE = InputFile("a.png")
SCANLINES = b"\0\1\2\0\3\4"


def encode_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data)
    return len(data).to_bytes(4) + chunk_type + data + checksum.to_bytes(4)


def encode_gray_png(width=2, height=2, scanlines=SCANLINES, ancillary_chunk=b"", level=6):
    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    data = encode_chunk(b"IDAT", zlib.compress(scanlines, level))
    return b"\x89PNG\r\n\x1a\n" + header + ancillary_chunk + data + encode_chunk(b"IEND", b"")


@pytest.mark.parametrize("kind", [GRAY_8, GRAY_16, PALETTE])
def test_read_label_image_returns_stored_values(kind):
    dtype = np.uint16 if kind == GRAY_16 else np.uint8
    labels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(5, 7), dtype=dtype)
    image = Image.fromarray(labels)
    if kind == PALETTE:
        image.putpalette(bytes(range(256)) * 3)
    image.save("a.png")

    decoded = read_label_image(FILE, [kind])

    assert (decoded.dtype, decoded.tolist()) == (dtype, labels.tolist())


@pytest.mark.parametrize(
    "chunk", [(b"tRNS", b"\0\1"), (b"gAMA", (50_000).to_bytes(4)), (b"iCCP", b"x\0\0invalid")]
)
def test_read_label_image_ignores_ancillary_chunk_silently(chunk, caplog, capfd):
    Path("a.png").write_bytes(encode_gray_png(ancillary_chunk=encode_chunk(*chunk)))

    assert read_label_image(FILE, [GRAY_8]).tolist() == [[1, 2], [3, 4]]
    assert caplog.text == capfd.readouterr().err == ""


def test_read_label_image_accepts_side_above_libpng_limit():
    Path("a.png").write_bytes(encode_gray_png(1_000_001, 1, bytes(1_000_002)))

    assert read_label_image(FILE, [GRAY_8]).shape == (1, 1_000_001)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty"),
        (b"GIF89a", "not a PNG"),
        (encode_gray_png()[:-20], "truncated"),
        (encode_gray_png().replace(b"IDATx", b"IDATy"), "checksum"),
        (encode_gray_png(scanlines=SCANLINES[:3]), "truncated"),
        (encode_gray_png(scanlines=b"\1\1\2", level=1), "truncated"),
        (encode_gray_png(width=0), "damaged"),
        (encode_gray_png(20_000, 20_000), str(2**28)),
    ],
    ids=[
        "empty",
        "GIF",
        "truncated",
        "checksum",
        "missing row",
        "missing Sub row",
        "zero width",
        "too large",
    ],
)
def test_read_label_image_rejects_invalid_file_without_other_output(
    content, expected, caplog, capfd
):
    Path("a.png").write_bytes(content)

    with pytest.raises(InputError, match=rf"a\.png: .*{expected}"):
        read_label_image(FILE, [GRAY_8])
    assert caplog.text == capfd.readouterr().err == ""


@pytest.mark.parametrize("mode", ["L", "1", "P", "LA", "RGB", "RGBA"])
def test_read_gray_image_matches_opencv(mode):
    colors = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    Image.fromarray(colors).convert(mode).save("a.png")

    assert read_gray_image(FILE).tolist() == cv2.imread("a.png", cv2.IMREAD_GRAYSCALE).tolist()


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (200, 301)])
def test_read_gray_image_returns_values_written_by_opencv(shape):
    gray = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    cv2.imwrite("a.png", gray)

    np.testing.assert_array_equal(read_gray_image(FILE), gray, strict=True)


@pytest.mark.parametrize(
    ("scanlines", "expected"),
    [
        (b"\1\1\xff\1\3\4", [[1, 0], [3, 7]]),
        (b"\1\1\2\2\3\4", [[1, 3], [4, 7]]),
        (b"\1\1\2\1\3\4\1\5\6", [[1, 3], [3, 7]]),
    ],
    ids=["Sub", "Sub and Up", "extra row"],
)
def test_read_label_image_reverses_filters_at_fastest_zlib_level(scanlines, expected):
    Path("a.png").write_bytes(encode_gray_png(scanlines=scanlines, level=1))

    assert read_label_image(FILE, [GRAY_8]).tolist() == expected
