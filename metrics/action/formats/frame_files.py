"""Files with a label or a row of numbers for each frame, as text or as .npy."""

import io
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from ....utils.array_types import AnyArray
from ....utils.errors import InputError
from ....utils.io.files import InputFile
from ...core.segments import Runs
from ..structures import PredictionOptions
lazy from ....utils.io import table_reader
lazy from ....utils.io.text_lines import Separators

_MAX_EMPTY_MATRIX_SIZE = 1 << 30
# A repeated label and separator. concatenate_runs merges runs that differ only in the separator.
_LABEL_RUN = re.compile(r"(?P<frame>(?P<label>\S++)\s++)(?P=frame)*+")


class LabelError(ValueError):
    """A token is not a valid label."""


def parse_runs(text: str, parse_label: Callable[[str], int], file: InputFile) -> Runs:
    """Parse whitespace-separated labels. ``parse_label`` may raise ``LabelError``."""
    class_indices, lengths = [], []
    try:
        for run in _LABEL_RUN.finditer(text + "\n"):
            class_indices.append(parse_label(run["label"]))
            lengths.append(len(run[0]) // len(run["frame"]))
    except LabelError as error:
        location = f"line {find_line_number(text, run.start())} (frame {sum(lengths)})"
        raise InputError(file, location, str(error)) from None
    return np.array(class_indices, np.int64), np.array(lengths, np.int64)


def read_with_separators[Result](
    files: Sequence[InputFile], read: Callable[[Separators], Result]
) -> Result:
    """Try commas, then semicolons, beside which a comma may be a decimal separator."""
    try:
        return read(",")
    except InputError:
        if not any(b";" in file.read() for file in files):
            raise
    return read(",;")


def find_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def is_npy(file: InputFile) -> bool:
    return file.path.lower().endswith(".npy")


def read_npy(file: InputFile) -> AnyArray:
    """Return a view of the file's bytes, without unpickling or trusting the declared size."""
    content = file.read()
    stream = io.BytesIO(content)
    try:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(stream)
    except ValueError, TokenError, SyntaxError, TypeError:
        raise InputError(file, "", "is not a .npy file, as numpy.save writes it") from None
    if dtype.kind not in "biuf":
        raise InputError(file, "", f"has dtype {dtype.name}, expected real numbers")
    size = math.prod(shape)
    if min(shape, default=0) < 0 or size * dtype.itemsize > len(content) - stream.tell():
        raise InputError(file, "", f"is truncated: it has too few values for shape {shape}")
    values = np.frombuffer(content, dtype, size, stream.tell())
    return values.reshape(shape, order="F" if is_fortran_order else "C")


def read_matrix(file: InputFile, width: int = 0, min_width: int = 2) -> AnyArray:
    """Read a matrix. A text file without rows gets ``width`` columns."""
    matrix = read_npy(file) if is_npy(file) else _read_text_matrix(file, width)
    if matrix.ndim != 2 or (len(matrix) and matrix.shape[1] < min_width):
        message = f"has shape {matrix.shape}, expected frames × classes with background first"
        raise InputError(file, "", message)
    return matrix


def read_scores(file: InputFile, width: int, options: PredictionOptions) -> AnyArray:
    """Read a matrix of finite scores, and move background to column 0."""
    matrix = read_matrix(file, width, 2 if options == PredictionOptions() else 1)
    check_values(file, matrix, np.isfinite(matrix), "is not a finite number")
    matrix = matrix.view(np.uint8) if matrix.dtype == bool else matrix
    if not len(matrix):
        return matrix
    matrix = matrix.T if options.pred_transpose else matrix
    if options.pred_background == "none":
        return np.hstack([np.full((len(matrix), 1), -np.inf, np.float16), matrix])
    return np.roll(matrix, 1, axis=1) if options.pred_background == "last" else matrix


def create_empty_scores(frame_count: int, width: int, gt_file: InputFile) -> AnyArray:
    """Return the scores of a missing prediction, in a dtype that promotes no other."""
    if frame_count * width > _MAX_EMPTY_MATRIX_SIZE:
        message = f"{frame_count} frames are too many to score as an empty prediction"
        raise InputError(gt_file, "", message)
    return np.broadcast_to(np.float16(-np.inf), (frame_count, width))


def check_values(file: InputFile, matrix: AnyArray, is_valid: AnyArray, message: str) -> None:
    if not is_valid.all():
        frame, column = np.argwhere(~is_valid)[0].tolist()
        location = f"frame {frame}"
        if not is_npy(file):
            location = f"line {_list_line_numbers(file)[frame]} ({location})"
        raise InputError(file, location, f"{matrix[frame, column]!s} for class {column} {message}")


def _read_text_matrix(file: InputFile, width: int) -> AnyArray:
    try:
        matrix = read_with_separators([file], partial(table_reader.read_matrix, file))
    except InputError as error:
        _, location, message = error.args
        for frame, line_number in enumerate(_list_line_numbers(file) if location else ()):
            if location == f"line {line_number}":
                raise InputError(file, f"{location} (frame {frame})", message) from None
        raise
    return matrix if len(matrix) else np.empty((0, width))


def _list_line_numbers(file: InputFile) -> list[int]:
    """Return the line number of each frame."""
    lines = enumerate(file.read().splitlines(), 1)
    return [line_number for line_number, line in lines if line.strip(b" \t,;")]
