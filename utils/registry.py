"""A mapping from names to built-in and plugin objects, which are imported on first use."""

import pkgutil
import re
from collections.abc import Iterator, Mapping, MutableMapping
from typing import cast

from .errors import InputError, format_unknown_name
lazy from .plugins import compute_source_digest, load_entry_points


class Registry[Value](MutableMapping[str, Value]):
    """Named tasks, formats, metrics, recorders or figures.

    Args:
        kind: What a name stands for, in error messages.
        builtins: Each value is an object, or a ``"module:attribute"`` string.
        package: The base of a module name that starts with a dot.

    >>> Registry("codec", {"json": ".decoder:JSONDecoder"}, "json")["json"].__name__
    'JSONDecoder'
    """

    def __init__(
        self, kind: str, builtins: Mapping[str, Value | str], package: str | None = None
    ) -> None:
        self.kind = kind
        self._package = package or ""
        self._entries = dict(builtins)
        self._builtin_names = frozenset(builtins)
        self._source_digests: dict[str, str | None] = {}

    def __contains__(self, name: object) -> bool:
        if name not in self._entries:
            load_entry_points()  # Scanning takes 20 ms, so built-in names skip it.
        return name in self._entries

    def __getitem__(self, name: str) -> Value:
        if name not in self:
            raise KeyError(name)
        value = self._entries[name]
        if isinstance(value, str):
            qualified_name = self._package + value if value.startswith(".") else value
            value = self._entries[name] = cast(Value, pkgutil.resolve_name(qualified_name))
        return value

    def __setitem__(self, name: str, value: Value) -> None:
        if not re.fullmatch(r"[^\s#-]\S*", name):
            raise InputError(self.kind, repr(name), "expected one word, not starting with # or -")
        if self.is_builtin(name):
            raise InputError("", "", f"{self.kind} {name!r} is built in; register another name")
        self._entries[name] = value
        self._source_digests[name] = compute_source_digest(value)

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def resolve_name(self, name: str, source: object, location: str = "") -> Value:
        """Return the value of ``name``, or raise an InputError that suggests the closest name."""
        if name not in self:
            raise InputError(source, location, format_unknown_name(self.kind, name, self))
        return self[name]

    def is_builtin(self, name: str) -> bool:
        return name in self._builtin_names

    def get_source_digest(self, name: str) -> str | None:
        """Return the digest of a plugin's source file when it was registered, if it has one."""
        return self._source_digests[name]
