"""Writes inferred configs as YAML that works from any directory."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..io.files import read_text, write_text
from .discovery import InferredConfigs
from .published_scores import KNOWN_SCORES


def save_configs(output_directory: Path, configs: InferredConfigs) -> None:
    path_keys = configs.path_keys | {KNOWN_SCORES}
    texts = {}
    for name, config in (("datasets.yaml", configs.datasets), ("methods.yaml", configs.methods)):
        content = _convert_value(config, path_keys)
        texts[output_directory / name] = yaml.safe_dump(
            content, allow_unicode=True, sort_keys=False
        )
    for path, text in texts.items():
        if path.exists() and read_text(path) != text:  # The user may have edited it.
            raise InputError(path, "", "exists and differs; remove it, or choose another directory")
    for path, text in texts.items():
        write_text(path, text)


def _convert_value(value: Any, path_keys: Collection[str], key: str = "") -> Any:
    """Make the paths in the value of ``key`` absolute, and unquote numbers."""
    if isinstance(value, Mapping):
        # Such a mapping gives a path or a list for each name, as for folds.
        has_paths = key in path_keys and all(isinstance(v, str | list) for v in value.values())
        return {
            name: _convert_value(
                item, path_keys, key if has_paths and "path" not in value else name
            )
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_convert_value(item, path_keys) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if key in path_keys and os.path.exists(value.split("*")[0] or "."):
        return os.path.abspath(value)
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", value):  # These read back as the same text.
        return float(value) if "." in value else int(value)
    return value
