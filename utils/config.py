"""The dataset and method configs: their entries, the paths in them, and selection by name."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from .errors import InputError, format_unknown_name
from .io.files import PathName
from .io.json_reader import check_mapping, convert_mapping, read_mapping

type ConfigSource = PathName | Mapping[str, Any]
"""A config: its file, or its content."""
type MethodEntries = dict[str, dict[str, ConfigEntry]]
"""By method name, then dataset name. A dataset that the method was not run on is absent."""


class ConfigEntry(Struct, frozen=True):
    """One dataset, or one method's results on one dataset.

    Attributes:
        source: The config file or flag.
        location: The entry's dotted key path in ``source``.
        content: As parsed. ``fields`` checks that it is a mapping.
        has_absolute_paths: Whether ``resolve_path`` returns absolute paths.
        other_keys: Valid keys that the engine has removed, to suggest for a misspelled one.
    """

    source: Path
    location: str
    content: Any
    has_absolute_paths: bool = False
    other_keys: tuple[str, ...] = ()

    @classmethod
    def from_object(cls, source: Path, location: str, content: object) -> ConfigEntry:
        """Convert content from a Python program, which may hold paths and arrays."""
        try:
            content = msgspec.to_builtins(content, str_keys=True, enc_hook=_convert_to_builtin)
        except TypeError as error:
            raise InputError(source, location, str(error)) from None
        return cls(source, location, content)

    @property
    def fields(self) -> dict[str, Any]:
        return check_mapping(self.content, self.source, self.location)

    def create_error(self, message: str, key: str = "") -> InputError:
        return InputError(self.source, ".".join(filter(None, (self.location, key))), message)

    def parse_options[Options: msgspec.Struct](self, options_type: type[Options]) -> Options:
        """Validate the fields against ``options_type``, which must know every key."""
        known_keys = options_type.__struct_encode_fields__
        for key in self.fields:
            if key not in known_keys:
                raise self.create_error(
                    format_unknown_name("key", key, dict.fromkeys(known_keys + self.other_keys))
                )
        return convert_mapping(self.fields, options_type, self.source, self.location)

    def get_child(self, key: str) -> ConfigEntry:
        location = f"{self.location}.{key}"
        return replace(self, location=location, content=self.fields[key], other_keys=())

    def without_keys(self, keys: Iterable[str]) -> ConfigEntry:
        fields, removed_keys = self.fields, set(keys)
        return replace(
            self, content={key: fields[key] for key in fields if key not in removed_keys}
        )

    def with_defaults(self, defaults: Mapping[str, Any]) -> ConfigEntry:
        return replace(self, content={**defaults, **self.fields})

    def list_input_files(self) -> list[Path]:
        """Return the files that the key ``path`` may name, which no output may replace."""
        raw_path = self.content.get("path") if isinstance(self.content, dict) else None
        if not isinstance(raw_path, str):
            return []
        path = Path(os.path.expanduser(raw_path))
        return list(filter(os.path.isfile, (self.source.parent / path, path)))

    def resolve_path(
        self, raw_path: str, key: str = "path", exists: Callable[[Path], bool] = os.path.exists
    ) -> Path:
        """Resolve the value of ``key`` against the working directory and the config's own."""
        if not raw_path or "\0" in raw_path:
            raise self.create_error("holds a NUL character" if raw_path else "is empty", key)
        path = Path(os.path.expanduser(raw_path))
        candidates = {os.path.realpath(each): each for each in (self.source.parent / path, path)}
        existing_paths = list(filter(exists, candidates.values()))
        if len(existing_paths) > 1:
            message = f"{raw_path!r} could be {' or '.join(candidates)}; use an absolute path"
            raise self.create_error(message, key)
        if not existing_paths:
            message = f"{raw_path!r} does not exist"
            if not path.is_absolute():
                message += f" (looked for {' and '.join(candidates)})"
            if "\\" in raw_path and os.sep == "/":
                message += "; separate directories with /"
            raise self.create_error(message, key)
        return existing_paths[0].absolute() if self.has_absolute_paths else existing_paths[0]


def read_datasets(source: ConfigSource, label: str = "datasets") -> dict[str, ConfigEntry]:
    path, content = read_config(source, label)
    return {name: ConfigEntry(path, name, entry) for name, entry in content.items()}


def read_methods(
    sources: Sequence[ConfigSource], notify: Callable[[str], None], label: str = "methods"
) -> MethodEntries:
    """Merge method configs in order. For the same method and dataset, the later one wins."""
    methods: MethodEntries = {}
    for path, config in (read_config(source, label) for source in sources):
        for method, runs in config.items():
            entries = methods.setdefault(method, {})
            runs = {} if runs is None else check_mapping(runs, path, method)
            for dataset, content in runs.items():
                if earlier := entries.pop(dataset, None):
                    notify(f"{method} on {dataset}: {path} replaces the entry of {earlier.source}")
                if content is not None:
                    entries[dataset] = ConfigEntry(path, f"{method}.{dataset}", content)
    return methods


def select_entries[Entry](
    entries: Mapping[str, Entry], kind: str, include: Sequence[str], exclude: Sequence[str]
) -> dict[str, Entry]:
    """Keep the entries in ``include``, in that order, or else all but those in ``exclude``."""
    flag = f"--{'include' if include else 'exclude'}-{kind}s"
    if include and exclude:
        raise InputError(flag, "", f"cannot be combined with --exclude-{kind}s")
    for name in include or exclude:
        if name not in entries:
            raise InputError(flag, "", format_unknown_name(kind, name, entries))
    selected = {name: entries[name] for name in include or entries if name not in exclude}
    if not selected:
        raise InputError(flag if exclude else f"--{kind}-json", "", f"there is no {kind} to score")
    return selected


def read_config(source: ConfigSource, label: str = "") -> tuple[Path, dict[str, Any]]:
    """Return the config's path, or ``label`` if it has no file, and its entries by name."""
    if isinstance(source, Mapping):
        path, entries = Path(label), ConfigEntry.from_object(Path(label), "", source).content
    else:
        path = Path(os.path.expanduser(source))
        entries = read_mapping(path)
    for name in entries:
        # No output table could hold such a name.
        if not name.strip() or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise InputError(path, repr(name), "a name cannot be blank or hold control characters")
    return path, entries


def _convert_to_builtin(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a config cannot hold a {type(value).__name__}")
