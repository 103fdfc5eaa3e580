"""Converts a visualization into a drawing of bounded size, for the report's template."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageOps

from ..visualizations import Box, BoxOverlay, ErrorMap, Legend, Timeline, TimelineRow, Visualization

_IMAGE_SIZE = 360  # The longer side of an embedded image, in pixels.
_TIMELINE_WIDTH = 900
_MAX_BOXES, _MAX_LABELED_BOXES, _MAX_TIMELINE_ROWS, _MAX_LABELED_INTERVALS = 300, 16, 24, 60
_BACKGROUND_COLOR = "#f3f4f6"


@dataclass(frozen=True)
class ImageDrawing:
    """An image, boxes, or both, in pixels of the drawing."""

    legend: Legend
    caption: str
    size: tuple[float, float]
    image_url: str = ""
    boxes: Sequence[Box] = ()
    has_labels: bool = False


@dataclass(frozen=True)
class TimelineDrawing:
    """A timeline whose x coordinates run from 0 to ``width``."""

    legend: Legend
    caption: str
    rows: Sequence[TimelineRow]
    ticks: Sequence[tuple[float, str]]
    unit: str
    mark_meaning: str
    width: int = _TIMELINE_WIDTH


class _SourceImage(NamedTuple):
    thumbnail: Image.Image
    original_size: tuple[int, int]


def draw_visualization(visualization: Visualization) -> ImageDrawing | TimelineDrawing:
    if isinstance(visualization, ErrorMap):
        return _draw_error_map(visualization)
    if isinstance(visualization, BoxOverlay):
        return _draw_boxes(visualization)
    return _draw_timeline(visualization)


def _draw_error_map(error_map: ErrorMap) -> ImageDrawing:
    labels = Image.fromarray(np.asarray(error_map.labels, np.uint8))
    colors = (_BACKGROUND_COLOR, *error_map.legend.values())
    labels.putpalette([*ImageColor.getrgb(color) for color in colors])
    labels.thumbnail((_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.NEAREST)
    if source := _read_source_image(error_map.image_path):
        background = source.thumbnail.convert("L").convert("RGB").resize(labels.size)
        opacity = Image.fromarray((np.asarray(labels) > 0).astype(np.uint8) * 150)
        url = _encode_data_url(Image.composite(labels.convert("RGB"), background, opacity), "JPEG")
    else:
        url = _encode_data_url(labels, "PNG")
    return ImageDrawing(error_map.legend, error_map.caption, labels.size, url)


def _draw_boxes(overlay: BoxOverlay) -> ImageDrawing:
    boxes, source = overlay.boxes[:_MAX_BOXES], _read_source_image(overlay.image_path)
    corners = np.array([box[:4] for box in boxes] or [(0, 0, 1, 1)], np.float64)
    frame_size = overlay.size or (source.original_size if source else None)
    if frame_size and min(frame_size) > 0:
        origin, size = np.zeros(2), np.array(frame_size, np.float64)
    else:
        low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
        margin = max((high - low).max(), 1e-9) * 0.05
        origin, size = low - margin, np.maximum(high - low, 0) + 2 * margin
    shape = np.array(source.original_size, np.float64) if source else size
    canvas_size = shape * _IMAGE_SIZE / shape.max()
    corners = ((corners - np.tile(origin, 2)) * np.tile(canvas_size / size, 2)).round(1)
    width, height = canvas_size.round(1).tolist()
    boxes = [Box._make((*row, *box[4:])) for row, box in zip(corners.tolist(), boxes, strict=False)]
    caption = _format_caption(overlay.caption, len(overlay.boxes), _MAX_BOXES, "boxes")
    url = _encode_data_url(source.thumbnail, "JPEG") if source else ""
    has_labels = len(boxes) <= _MAX_LABELED_BOXES
    return ImageDrawing(overlay.legend, caption, (width, height), url, boxes, has_labels)


def _draw_timeline(timeline: Timeline) -> TimelineDrawing:
    start, stop = timeline.span
    scale = _TIMELINE_WIDTH / max(stop - start, 1e-9)

    def compute_x(time: float) -> float:
        return round(min(max((time - start) * scale, 0), _TIMELINE_WIDTH), 1)

    def scale_row(row: TimelineRow) -> TimelineRow:
        # Keeping only the longest interval and one mark per pixel bounds the drawing's size.
        by_length = sorted(row.intervals, key=lambda interval: interval.stop - interval.start)
        by_pixel = {round(compute_x(interval.start)): interval for interval in by_length}
        intervals = []
        for interval in sorted(by_pixel.values()):
            left, right = compute_x(interval.start), compute_x(interval.stop)
            text = interval.text if len(by_pixel) <= _MAX_LABELED_INTERVALS else ""
            intervals.append(interval._replace(start=left, stop=max(right, left + 1), text=text))
        return TimelineRow(row.label, intervals, sorted({round(compute_x(m)) for m in row.marks}))

    # The tick step is 1, 2 or 5 times a power of ten.
    power = 10 ** np.floor(np.log10(_TIMELINE_WIDTH / scale / 8))
    step = next(n * power for n in (1, 2, 5, 10) if n * power * scale >= _TIMELINE_WIDTH / 8)
    tick_times = np.arange(np.ceil(start / step), np.floor(stop / step) + 1) * step
    ticks = [(compute_x(time), f"{time:.10g}") for time in tick_times.tolist()]
    rows = [scale_row(row) for row in timeline.rows[:_MAX_TIMELINE_ROWS]]
    caption = _format_caption(timeline.caption, len(timeline.rows), _MAX_TIMELINE_ROWS, "rows")
    legend, mark_meaning = timeline.legend, timeline.mark_meaning
    return TimelineDrawing(legend, caption, rows, ticks, timeline.unit, mark_meaning)


def _format_caption(caption: str, item_count: int, max_count: int, noun: str) -> str:
    truncation_note = f"{max_count} of {item_count} {noun} shown" if item_count > max_count else ""
    return "; ".join(filter(None, (caption, truncation_note)))


def _read_source_image(path: str) -> _SourceImage | None:
    """Return None if ``path`` is empty or unreadable, since the image is optional."""
    if not path:
        return None
    try:
        with Image.open(path) as stored_image:
            original_length = max(stored_image.size)
            stored_image.draft("RGB", (_IMAGE_SIZE, _IMAGE_SIZE))
            scale = original_length / max(stored_image.size)
            image = (ImageOps.exif_transpose(stored_image) or stored_image).convert("RGB")
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None
    original_size = round(image.width * scale), round(image.height * scale)
    image.thumbnail((_IMAGE_SIZE, _IMAGE_SIZE))
    image.info.clear()  # The file's metadata must not leak into the report.
    return _SourceImage(image, original_size)


def _encode_data_url(image: Image.Image, file_format: str) -> str:
    content = io.BytesIO()
    image.save(content, file_format)
    encoded_content = base64.b64encode(content.getvalue()).decode()
    return f"data:image/{file_format.lower()};base64,{encoded_content}"
