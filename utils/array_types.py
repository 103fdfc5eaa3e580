"""The array type aliases of all modules."""

from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

type AnyArray = NDArray[Any]
type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
