"""The base class of the formats with one text file per sequence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ....utils.array_types import BoolArray, IntArray
from ....utils.datasets import PredictionFiles, Sample
from ....utils.errors import format_truncated_list
from ....utils.io.table_reader import ColumnSchema, TableSchema, TextTable, read_table
from ...core.shapes import BoxShapes
from ..diagnostics import PredictionOptions
from ..structures import MAX_FRAME_COUNT, Detections, SourceLocation
from .base import TrackingReader
from .sequences import SequenceInfo, create_sequence_sample

FRAME_AND_ID = (ColumnSchema("frame", "integer"), ColumnSchema("id", "id"))
_DEFAULT_OPTIONS = PredictionOptions()


def create_box_schema(*columns: ColumnSchema) -> TableSchema:
    """Frame, id and ``columns``, with any separator, extra columns and an optional header."""
    all_columns = [*FRAME_AND_ID, *columns]
    return TableSchema(all_columns, ",;", allows_extra_columns=True, allows_header=True)


@dataclass(frozen=True)
class SequenceTable:
    """The ground-truth or prediction files of a batch as one table, with validated frames."""

    table: TextTable
    sample_indices: IntArray
    sequences: Sequence[SequenceInfo]
    first_frame: int
    options: PredictionOptions = _DEFAULT_OPTIONS

    def __post_init__(self) -> None:
        limits = np.array([info.frame_count or MAX_FRAME_COUNT for info in self.sequences])
        is_invalid = (self.frames < 0) | (self.frames >= limits[self.sample_indices])
        self.table.raise_for_invalid_rows(is_invalid, self._describe_invalid_frame)

    @cached_property
    def frames(self) -> IntArray:
        """Each row's frame, from 0."""
        return self.table["frame"] + (self.options.pred_frame_offset - self.first_frame)

    @property
    def frame_counts(self) -> IntArray:
        return np.array([info.frame_count for info in self.sequences])

    def build_detections(self, shapes: Any, class_indices: IntArray | None = None) -> Detections:
        table = self.table
        # The closure must not keep the other columns alive.
        sources, file_indices, row_name = table.sources, table.file_indices, table.row_name
        line_numbers, frames, ids = table.line_numbers, table["frame"], table["id"]

        def locate_row(row: int) -> SourceLocation:
            location = f"{row_name} {line_numbers[row]}"
            return SourceLocation(sources[file_indices[row]], location, frames[row], ids[row])

        class_indices = np.zeros(len(table), np.int64) if class_indices is None else class_indices
        return Detections(self.sample_indices, self.frames, ids, class_indices, shapes, locate_row)

    def build_boxes(self, columns: Sequence[ColumnSchema], has_side_lengths: bool) -> BoxShapes:
        coordinates = np.stack([self.table[column.name] for column in columns])
        return BoxShapes(coordinates, has_side_lengths)

    def count_rows(self, rows: BoolArray | slice = slice(None)) -> IntArray:
        """Count the selected rows of each sequence."""
        return np.bincount(self.sample_indices[rows], minlength=len(self.sequences))

    def count_file_frames(self) -> IntArray | None:
        """Return the frames that each file spans, or None if all lengths are known."""
        if self.frame_counts.all():
            return None
        frame_counts = np.zeros(len(self.sequences), np.int64)
        np.maximum.at(frame_counts, self.sample_indices, self.frames + 1)
        return frame_counts

    def _describe_invalid_frame(self, row: int) -> str:
        frame, info = self.table["frame"][row], self.sequences[self.sample_indices[row]]
        last_frame = self.first_frame + (info.frame_count or MAX_FRAME_COUNT) - 1
        source = f"from {info.frame_count_source}" if info.frame_count else "unknown"
        problem = f"is outside {self.first_frame}..{last_frame} (the length is {source})"
        if offset := self.options.pred_frame_offset:
            return f"frame {frame}, with pred_frame_offset {offset}, {problem}"
        hint = ""
        if self.first_frame == 1 and frame == 0:
            hint = "; frames count from 1, so add 1 to the first column"
        elif self.first_frame == 0 and frame == info.frame_count:
            hint = "; frames count from 0"
        return f"frame {frame} {problem}{hint}"


class TextReader(TrackingReader):
    """``configure_dataset`` must call ``set_sequences``."""

    first_frame = 1
    frame_count_file: ClassVar[str] = "seqinfo.ini"
    prediction_option_names: Sequence[str] = ("pred_frame_offset",)

    def set_sequences(self, sequences: Mapping[str, SequenceInfo]) -> None:
        self._sequences = dict(sequences)
        self.samples = [create_sequence_sample(name, info.file) for name, info in sequences.items()]
        frame_counts = {name: info.frame_count or None for name, info in sequences.items()}
        self.options["sequences"] = frame_counts
        if names := [name for name, count in frame_counts.items() if not count]:
            self.notices.append(
                f"no {self.frame_count_file} gives the length of {format_truncated_list(names)}, "
                "so the last frame in the two files is used; the option `sequences` can set it"
            )

    def read_files(
        self, schema: TableSchema, samples: Sequence[Sample], files: PredictionFiles | None = None
    ) -> SequenceTable:
        """Read ``files``, or without them the ground truth of ``samples``."""
        sample_files = files.sample_files if files else [sample.files for sample in samples]
        present_indices = [index for index, entry in enumerate(sample_files) if entry]
        table = read_table([sample_files[index][0] for index in present_indices], schema)
        sample_indices = table.file_indices
        if len(present_indices) < len(sample_files):
            sample_indices = np.array(present_indices, int)[sample_indices]
        sequences = [self._sequences[sample.name] for sample in samples]
        options = files.options if files else _DEFAULT_OPTIONS
        return SequenceTable(table, sample_indices, sequences, self.first_frame, options)
