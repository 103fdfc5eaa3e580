"""Loads the dict in a pickled .npy file without executing code that the file names.

NumPy's own constructors are not on the allowlist: with an object dtype they would interpret bytes
from the file as pointers. The stubs that replace them accept only numbers and text.
"""

import io
import pickle
import re
from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from ..array_types import AnyArray
from ..errors import InputError
from ..io.files import InputFile


class _DtypeStub:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code
        self.byte_order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]

    def decode_buffer(self, content: bytes) -> AnyArray:
        if not re.fullmatch(r"[biufU]\d+", self.code):
            raise pickle.UnpicklingError(f"it holds values of type {self.code!r}")
        return np.frombuffer(content, np.dtype(self.code).newbyteorder(self.byte_order))


class _ArrayStub:
    content: object = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, _, content = state[-4:]
        items = content if isinstance(content, list) else dtype.decode_buffer(content).tolist()
        if sum(size > 1 for size in shape) > 1:
            raise pickle.UnpicklingError("it holds a matrix, not scores or curves")
        self.content = items if shape else items[0]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        allowed_globals: dict[str, object] = {
            "builtins.dict": dict,
            "collections.OrderedDict": OrderedDict,
            "collections.defaultdict": defaultdict,
            "numpy.dtype": _DtypeStub,
            "numpy.ndarray": _ArrayStub,
            "numpy.core.multiarray._reconstruct": _ArrayStub,
            "numpy.core.multiarray.scalar": lambda dtype, data: dtype.decode_buffer(data).item(),
        }
        full_name = f"{module}.{name}"
        if value := allowed_globals.get(full_name.replace("numpy._core.", "numpy.core.")):
            return value
        raise pickle.UnpicklingError(f"it calls {full_name}, which is not allowed")


def load_pickled_npy(file: InputFile) -> object:
    """Return the unpickled object. Convert the array stubs in it with ``unwrap_array``."""
    stream = io.BytesIO(file.read())
    try:
        if not stream.getvalue().startswith(npy_format.MAGIC_PREFIX):
            raise pickle.UnpicklingError("it is not a .npy file")
        npy_format.read_magic(stream)
        if not npy_format.read_array_header_1_0(stream)[2].hasobject:
            raise pickle.UnpicklingError("it holds an array, not a dict")
        return unwrap_array(_Unpickler(stream).load())
    except Exception as error:  # A corrupt pickle can raise almost any exception.
        raise InputError(file, "", f"cannot be read as results: {error}") from None


def unwrap_array(value: object) -> object:
    """Convert an array stub to a list or a number, and return other values unchanged."""
    return value.content if isinstance(value, _ArrayStub) else value
