"""The readers of mask directories."""

from typing import Any

from ....utils.interfaces import DatasetReader
from ....utils.registry import Registry

FORMATS: Registry[type[DatasetReader[Any, Any]]] = Registry(
    "format", {"image": ".readers:ImageReader", "video": ".readers:VideoReader"}, __package__
)
