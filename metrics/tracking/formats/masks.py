"""The validation of all mask formats, and the base class of those with one mask per line."""

from copy import replace

import numpy as np

from ....utils.array_types import IntArray
from ....utils.errors import InputError
from ....utils.io.table_reader import ColumnSchema, TableSchema
from ...core.masks import Masks
from ...core.shapes import MaskShapes
from ...parsers.rle_records import ErrorFactory, check_max_side, check_rle_sizes, wrap_rle_errors
from ..metrics.conventions import DENSE_MASKS
from ..metrics.mask_similarity import find_overlapping_masks
from ..structures import Detections, Notices, RowLocator
from .text import FRAME_AND_ID, SequenceTable, TextReader

MAX_MASK_SIDE = 16_384
"""A few bytes of RLE can describe a huge mask, and J&F visits its entire boundary."""
_EMPTY_MASKS = "masks without any pixel still count as detections, as in the benchmark: {count}"
_SIZE_COLUMNS = (ColumnSchema("height", "integer"), ColumnSchema("width", "integer"))


class MaskTextReader(TextReader):
    available_inputs = frozenset({DENSE_MASKS})
    prediction_option_names = ("pred_frame_offset", "pred_class_offset")
    mask_columns = (*_SIZE_COLUMNS, ColumnSchema("RLE", "text"))

    @staticmethod
    def create_schema(*columns: ColumnSchema) -> TableSchema:
        """Frame, id, class and ``columns``, separated only by whitespace: an RLE may have ``;``."""
        all_columns = [*FRAME_AND_ID, ColumnSchema("class", "integer"), *columns]
        return TableSchema(all_columns, allows_extra_columns=True, allows_header=True)

    def parse_masks(
        self, rows: SequenceTable, known_sizes: IntArray | None
    ) -> tuple[Detections, IntArray]:
        """Return all rows, with the file's class ids, and each sequence's height and width."""
        table = rows.table
        detections = rows.build_detections(None, table["class"] + rows.options.pred_class_offset)
        sizes = table.stack_columns("height", "width")
        with wrap_rle_errors(create_error_factory(detections.locate_row)):
            masks = Masks.from_strings(table.texts["RLE"], table["RLE"], sizes)
            check_max_side(masks, MAX_MASK_SIDE)
        detections = replace(detections, shapes=MaskShapes.from_masks(masks))
        return detections, resolve_image_sizes(detections, known_sizes, len(rows.sequences))

    def check_ids(self, objects: Detections) -> None:
        if self.requires_unique_ids:
            objects.check_unique_ids()


def create_error_factory(locate_row: RowLocator) -> ErrorFactory:
    def create_error(row: int, message: str) -> InputError:
        source, location, frame, track_id = locate_row(row)
        return InputError(source, location, f"id {track_id} in frame {frame}: {message}")

    return create_error


def resolve_image_sizes(
    detections: Detections, known_sizes: IntArray | None, count: int
) -> IntArray:
    """Return the height and width of each of ``count`` sequences, and raise for a mask of another
    size. Where ``known_sizes`` is None or has zeros, the sequence's first mask sets the size."""
    sizes = np.zeros((count, 2), np.int64) if known_sizes is None else known_sizes.copy()
    mask_sizes = detections.shapes.sizes
    samples, first_rows = np.unique(detections.sample_indices, return_index=True)
    sizes[samples] = np.where(sizes[samples] > 0, sizes[samples], mask_sizes[first_rows])
    create_error = create_error_factory(detections.locate_row)
    check_rle_sizes(mask_sizes, sizes[detections.sample_indices], create_error, "sequence")
    return sizes


def require_disjoint(detections: Detections, regions: Detections | None = None) -> Detections:
    """Raise for masks that overlap each other or a region, or else flag them as disjoint."""
    masks = detections if regions is None else detections.append_rows(regions)
    if (rows := find_overlapping_masks(masks)) is not None:
        first, second = map(masks.locate_row, rows)
        ids = f"id {first.track_id} ({first.location}) and id {second.track_id}"
        message = f"in frame {second.frame}, the masks of {ids} overlap"
        raise InputError(second.source, second.location, message)
    return replace(detections, shapes=replace(detections.shapes, is_disjoint=True))


def count_empty_masks(detections: Detections, sample_count: int) -> Notices:
    sample_indices = detections.sample_indices[detections.shapes.areas == 0]
    return {_EMPTY_MASKS: np.bincount(sample_indices, minlength=sample_count)}
