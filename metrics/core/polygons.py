"""Rasterizes polygons into run-length masks, with the same pixels as pycocotools.

pycocotools draws the outline on a grid upsampled 5 times, and marks where it crosses the center
of each pixel column. This module computes the crossings directly.
"""

import numpy as np

from ...utils.array_types import BoolArray, FloatArray, IntArray
from .masks import Masks
from .ragged import compute_offsets, concatenate_ranges, split_chunks

MAX_COORDINATE = 1e8
"""Up to this magnitude, the estimate of a crossing is off by at most one grid step."""
_UPSAMPLING = 5
_VERTICES_PER_CHUNK = 1 << 13


def fill_polygons(vertices: FloatArray, vertex_counts: IntArray, sizes: IntArray) -> Masks:
    """Rasterize each polygon into one mask, with the (height, width) in its row of ``sizes``.

    ``vertices`` has shape (vertex_counts.sum(), 2): x and y, polygon by polygon.

    >>> square = np.array([[1.0, 1], [3, 1], [3, 3], [1, 3]])
    >>> fill_polygons(square, np.array([4]), np.array([[4, 4]])).runs.tolist()
    [[5, 7], [9, 11]]
    """
    offsets = compute_offsets(vertex_counts)
    grid_vertices = np.trunc(_UPSAMPLING * vertices + 0.5)
    parts = []
    for chunk in split_chunks(vertex_counts, _VERTICES_PER_CHUNK):
        chunk_vertices = grid_vertices[offsets[chunk.start] : offsets[chunk.stop]]
        parts.append(_fill_chunk(chunk_vertices, vertex_counts[chunk], sizes[chunk]))
    return Masks.concatenate(parts)


def _fill_chunk(starts: FloatArray, vertex_counts: IntArray, sizes: IntArray) -> Masks:
    """Rasterize polygons whose edges start at the upsampled vertices ``starts``."""
    polygon_indices = np.repeat(np.arange(len(vertex_counts)), vertex_counts)
    offsets = compute_offsets(vertex_counts)
    next_vertices = np.arange(1, len(starts) + 1)
    next_vertices[offsets[1:][vertex_counts > 0] - 1] = offsets[:-1][vertex_counts > 0]
    stops = starts[next_vertices]
    spans = np.abs(stops - starts)
    is_steep = spans[:, 1] > spans[:, 0]
    can_cross = (spans[:, 0] > 0) & (vertex_counts[polygon_indices] > 2)
    crossings, crossing_polygons = [], []
    for major_axis, find_rows in enumerate((_find_shallow_crossings, _find_steep_crossings)):
        edges = np.flatnonzero((is_steep == major_axis) & can_cross)
        # pycocotools draws an edge in ascending order along its major axis.
        is_reversed = (starts[edges, major_axis] > stops[edges, major_axis])[:, None]
        low = np.where(is_reversed, stops[edges], starts[edges])
        high = np.where(is_reversed, starts[edges], stops[edges])
        slopes = (high - low)[:, 1 - major_axis] / (high - low)[:, major_axis]
        heights, widths = sizes[polygon_indices[edges]].T
        columns, counts = _find_crossed_columns(low[:, 0], high[:, 0], widths)
        x, y, slopes, heights = (np.repeat(values, counts) for values in (*low.T, slopes, heights))
        grid_rows = find_rows(x, y, slopes, (_UPSAMPLING * columns + 2).astype(float))
        rows = np.ceil((grid_rows - 2) / _UPSAMPLING).clip(0, heights)
        crossings.append(columns * heights + rows.astype(np.int64))
        crossing_polygons.append(np.repeat(polygon_indices[edges], counts))
    return Masks.from_edges(np.concatenate(crossings), np.concatenate(crossing_polygons), sizes)


def _find_crossed_columns(
    start_x: FloatArray, stop_x: FloatArray, widths: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the pixel columns whose center each edge crosses, and their count per edge."""
    min_x, max_x = np.minimum(start_x, stop_x), np.maximum(start_x, stop_x)
    starts = np.ceil((min_x - 2) / _UPSAMPLING).clip(0, widths).astype(np.int64)
    stops = (np.floor((max_x - 3) / _UPSAMPLING) + 1).clip(0, widths).astype(np.int64)
    counts = (stops - starts).clip(0)
    return concatenate_ranges(starts, counts), counts


def _find_shallow_crossings(
    x: FloatArray, y: FloatArray, slopes: FloatArray, centers: FloatArray
) -> FloatArray:
    """Return the smaller of the edge's grid rows at x = ``centers`` and ``centers + 1``."""
    rows: FloatArray = np.trunc(y + slopes * (centers - x + (slopes < 0)) + 0.5)
    return rows


def _find_steep_crossings(
    x: FloatArray, y: FloatArray, slopes: FloatArray, centers: FloatArray
) -> FloatArray:
    """Return the last grid row before the edge passes between ``centers`` and ``centers + 1``."""

    def has_crossed(steps: FloatArray) -> BoolArray:
        is_past: BoolArray = (x + slopes * steps + 0.5 >= centers + 1) == (slopes > 0)
        return is_past

    estimate = np.floor((centers + 0.5 - x) / slopes)
    rows: FloatArray = y + estimate + 1 - has_crossed(estimate) - has_crossed(estimate + 1)
    return rows
