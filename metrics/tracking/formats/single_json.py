"""The formats with one JSON file for all videos: their base class, and a slice of the file for
each video, so that videos can be read in parallel and need not all be in memory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, Raw, Struct, defstruct

from ....utils.array_types import IntArray
from ....utils.datasets import Sample
from ....utils.errors import InputError
from ....utils.io.archives import ZipMember
from ....utils.io.files import InputFile, wrap_os_errors
from ....utils.io.json_reader import decode_json
from ....utils.results import ALL
from ..metrics.conventions import TRACK_CONFIDENCES
from ..structures import GroundTruth
from .base import ALL_DETECTIONS, TrackingReader, split_by_size
from .file_search import select_sequences

type Int32 = (
    Annotated[int, Meta(ge=-(2**31), lt=2**31)]
    | Annotated[float, Meta(ge=-(2**31), lt=2**31, multiple_of=1)]
)
"""An integer that was saved from a float array appears as ``3.0``."""
_FRAMES_PER_BATCH = 500


class Category(Struct, gc=False):
    id: Int32
    name: str


class SingleJsonReader[GroundTruthType: GroundTruth = GroundTruth](TrackingReader[GroundTruthType]):
    """``file`` is the ground truth, and ``class_ids`` has the id of each of ``classes``."""

    available_inputs = frozenset({TRACK_CONFIDENCES})
    default_metrics = ("hota", "clear", "identity", "trackmap")
    has_sparse_classes = True
    file: InputFile
    class_ids: list[float]

    def set_videos(self, frame_counts: Mapping[str, int], requested: Sequence[str] | None) -> None:
        self._frame_counts = frame_counts
        names = select_sequences(requested, frame_counts, self.path, "its entry in the file")
        self.samples = [Sample(name, (self.file,)) for name in names]

    def get_frame_counts(self, samples: Sequence[Sample]) -> IntArray:
        return np.array([self._frame_counts[sample.name] for sample in samples])

    def split_batches(self) -> list[range]:
        return split_by_size(self.get_frame_counts(self.samples).tolist(), _FRAMES_PER_BATCH)

    def select_categories(
        self, categories: Sequence[Category], requested: Sequence[str] | None
    ) -> list[str]:
        """Set ``class_ids``, and return the class names."""
        if not categories:
            message = "has no category to score: it lists none, or has no annotated track"
            raise InputError(self.file, "", message)
        indices = index_unique_keys([each.name for each in categories], self.file, "categories")
        for name in indices.keys() & {ALL, ALL_DETECTIONS, *self.headline_classes}:
            message = f"the name {name!r} is reserved for a combination of classes"
            raise InputError(self.file, "categories", message)
        names = self.select_classes(list(indices), requested)
        self.class_ids = [categories[indices[name]].id for name in names]
        return names


def index_unique_keys[Key](
    keys: Iterable[Key], source: object, location: str, key_name: str = "name"
) -> dict[Key, int]:
    """Return the index of each key, and raise InputError for a repeated one."""
    indices: dict[Key, int] = {}
    for index, key in enumerate(keys):
        if indices.setdefault(key, index) != index:
            raise InputError(source, location, f"two entries have the {key_name} {key!r}")
    return indices


class JsonSlice(InputFile):
    """One video's entries of the list at ``list_key``, in which they have ``entry_indices``."""

    __slots__ = ("_parts", "_video", "entry_indices", "list_key")

    def __init__(self, path: str, video: str, list_key: str = "") -> None:
        super().__init__(path)
        self._video, self.list_key = video, list_key
        self._parts: list[range | bytes] = []  # byte ranges; a zip member cannot seek
        self.entry_indices: list[int] = []

    @classmethod
    def split_by_video(
        cls, file: InputFile, content: bytes, videos: Sequence[str | None], list_key: str = ""
    ) -> dict[str, Self]:
        """Group the top-level list, or that at ``list_key``, by ``videos``. None drops an entry."""
        schema = defstruct("Document", [(list_key, list[Raw])]) if list_key else list[Raw]
        document = decode_json(content, schema, file)
        entries = getattr(document, list_key) if list_key else document
        slices = {video: cls(file.path, video, list_key) for video in videos if video is not None}
        stop = 0
        for index, (entry, video) in enumerate(zip(entries, videos, strict=True)):
            start = content.index(memoryview(entry), stop)
            stop = start + len(entry)
            if video is not None:
                parts, entry_indices = slices[video]._parts, slices[video].entry_indices
                if isinstance(file, ZipMember):
                    parts.append(bytes(entry))
                elif entry_indices[-1:] == [index - 1] and isinstance(parts[-1], range):
                    parts[-1] = range(parts[-1].start, stop)
                else:
                    parts.append(range(start, stop))
                entry_indices.append(index)
        return slices

    def __str__(self) -> str:
        return f"{self.path} (video {self._video})"

    def get_size(self) -> int:
        return sum(map(len, self._parts))

    def is_large(self) -> bool:
        return False

    def decode_entries(self, schema: Any) -> list[Any]:
        """An error locates its entry in the full list."""
        try:
            entries: list[Any] = decode_json(self.read(), list[schema], self)
        except InputError as error:
            _, location, message = error.args
            if match := re.fullmatch(r"\[(\d+)\](.*)", location, re.DOTALL):
                location = f"{self.list_key}[{self.entry_indices[int(match[1])]}]{match[2]}"
            raise InputError(self, location, message) from None
        return entries

    def _read_uncached(self) -> bytes:
        return b"[%s]" % b",".join(map(self._read_part, self._parts))

    def _read_part(self, part: range | bytes) -> bytes:
        if isinstance(part, bytes):
            return part
        with wrap_os_errors(self, "read"), open(self.path, "rb") as stream:
            stream.seek(part.start)
            return stream.read(len(part))
