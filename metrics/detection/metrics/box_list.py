"""``BoxList``: the outcomes of either the ground-truth boxes or the detections."""

import operator
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
lazy from numpy.typing import DTypeLike

from ....utils.array_types import AnyArray, BoolArray, IntArray
from ...core.ragged import compute_offsets

_ARRAY_KEYS = (
    *("ignored", "bg", "duplicated", "localized", "loc_scores", "classified"),
    *("gt_labels", "pred_labels", "pred_scores", "matched_idx"),
)
_KEY_BY_ALIAS = frozendict(
    {key.removesuffix("s"): key for key in _ARRAY_KEYS}, localised="localized"
)
_DERIVED_KEYS = ("valid", "mislocalized", "mislocalised", "misclassified")


class BoxList:
    """Arrays with one entry for each box. ``matched_idx`` indexes the ``paired_list``.

    >>> boxes = BoxList(3)
    >>> boxes[1].ignored = True
    >>> len(boxes[boxes.valid])
    2
    """

    def __init__(self, n_boxes: int = 0, label_dtype: DTypeLike = int) -> None:
        kind = np.dtype(label_dtype).kind
        if kind in "OSU":
            labels: AnyArray = np.full(n_boxes, None, object)
        else:
            labels = np.full(n_boxes, -1, np.int64 if kind in "ub" else label_dtype)
        self.ignored: BoolArray = np.zeros(n_boxes, bool)
        self.bg: BoolArray = np.zeros(n_boxes, bool)
        self.duplicated: BoolArray = np.zeros(n_boxes, bool)
        self.localized: BoolArray = np.zeros(n_boxes, bool)
        self.classified: BoolArray = np.zeros(n_boxes, bool)
        self.loc_scores = np.full(n_boxes, np.nan)
        self.pred_scores = np.full(n_boxes, np.nan)
        self.gt_labels, self.pred_labels = labels, labels.copy()
        self.matched_idx: IntArray = np.full(n_boxes, -1, np.intp)
        self._data: list[Any] = [None] * n_boxes
        self.paired_list: BoxList | None = None

    @staticmethod
    def keys() -> list[str]:
        return [*_ARRAY_KEYS, "data"]

    @property
    def data(self) -> list[Any]:
        """Arbitrary user data, one item per box."""
        return self._data

    @data.setter
    def data(self, values: Iterable[Any]) -> None:
        values = list(values)
        if len(values) != len(self):
            raise ValueError(f"data has {len(values)} entries, but there are {len(self)} boxes")
        self._data = values

    @property
    def valid(self) -> BoolArray:
        return ~self.ignored

    @property
    def localised(self) -> BoolArray:
        return self.localized

    @localised.setter
    def localised(self, flags: BoolArray) -> None:
        self.localized = flags

    @property
    def mislocalized(self) -> BoolArray:
        return ~self.localized

    mislocalised = mislocalized

    @property
    def misclassified(self) -> BoolArray:
        return ~self.classified

    def pair_with(self, other: BoxList) -> None:
        self.paired_list, other.paired_list = other, self

    def __len__(self) -> int:
        return len(self.ignored)

    def __iter__(self) -> Iterator[BoxInfo]:
        return (BoxInfo(self, index) for index in range(len(self)))

    @overload
    def __getitem__(self, selection: slice | Sequence[int] | AnyArray) -> BoxList: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, selection: SupportsIndex) -> BoxInfo: ...
    def __getitem__(self, selection: Any) -> BoxInfo | BoxList:
        """Return a view of one box, or an unpaired copy of several."""
        if isinstance(selection, slice):
            data = self._data[selection]
        elif np.ndim(selection):
            selection = np.arange(len(self))[np.asarray(selection) if len(selection) else slice(0)]
            data = [self._data[index] for index in selection.tolist()]
        elif -len(self) <= operator.index(selection) < len(self):
            return BoxInfo(self, operator.index(selection) % len(self))
        else:
            raise IndexError(f"index {selection} is out of range for {len(self)} boxes")
        arrays = {key: getattr(self, key)[selection].copy() for key in _ARRAY_KEYS}
        return BoxList._from_arrays(arrays, data)

    def __add__(self, other: BoxList) -> BoxList:
        return combine_box_lists([self, other]) if isinstance(other, BoxList) else NotImplemented

    def __repr__(self) -> str:
        return f"<BoxList of {len(self)}, {np.count_nonzero(self.ignored)} ignored>"

    @classmethod
    def _from_arrays(cls, arrays: dict[str, AnyArray], data: list[Any]) -> BoxList:
        boxes = cls.__new__(cls)
        vars(boxes).update(arrays, _data=data, paired_list=None)
        return boxes


class BoxInfo:
    """One entry of a ``BoxList``. Its fields are read from the list and written to it."""

    __slots__ = ("_boxes", "_index")

    def __init__(self, boxes: BoxList, index: int) -> None:
        self._boxes, self._index = boxes, index

    def __getattr__(self, name: str) -> Any:
        key = name if name in _DERIVED_KEYS else _resolve_key(name)
        return getattr(self._boxes, key)[self._index]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            super().__setattr__(name, value)
        else:
            getattr(self._boxes, _resolve_key(name))[self._index] = value

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={getattr(self, key)}" for key in (*_ARRAY_KEYS, "data"))
        return f"BoxInfo({fields})"


def combine_box_lists(lists: Iterable[BoxList]) -> BoxList:
    """Concatenate lists, so that ``matched_idx`` indexes their concatenated paired lists."""
    lists = list(lists)
    if not lists:
        return BoxList()
    # Skip empty lists, so that their label dtype does not affect the result's.
    nonempty = [boxes for boxes in lists if len(boxes)] or lists
    arrays = {key: np.concatenate([getattr(part, key) for part in nonempty]) for key in _ARRAY_KEYS}
    is_paired = [boxes.paired_list is not None for boxes in lists]
    if not all(is_paired):
        warnings.warn("matched_idx of an unpaired BoxList is not shifted", stacklevel=2)
    paired_lengths = [len(boxes.paired_list or ()) for boxes in lists]
    list_offsets = np.where(is_paired, compute_offsets(paired_lengths)[:-1], 0)
    box_offsets = np.repeat(list_offsets, [len(boxes) for boxes in lists])
    arrays["matched_idx"] += np.where(arrays["matched_idx"] >= 0, box_offsets, 0)
    return BoxList._from_arrays(arrays, [*boxes.data for boxes in lists])


def _resolve_key(name: str) -> str:
    key = _KEY_BY_ALIAS.get(name, name)
    if key != "data" and key not in _ARRAY_KEYS:
        raise AttributeError(f"BoxInfo has no field {name!r}")
    return key
