"""Loads users' plugins, and turns their exceptions into one message."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, NamedTuple
lazy import inspect
lazy import traceback
lazy from importlib.metadata import entry_points

import xxhash

from .errors import InputError
from .io.files import InputFile

ENTRY_POINT_GROUP = "visionscore.plugins"

_PACKAGE_PREFIX = f"{__name__.partition('.')[0]}."
_user_module_names: set[str] = set()
"""The modules that ``load_plugins`` imported from a user's directory."""


class PluginError(InputError):
    """An exception in a plugin, with the file and line where it was raised."""


class Plugin(NamedTuple):
    """A value of ``--plugin``, with all that another process needs to load it."""

    name: str
    directory: Path  # Searched first for the plugin's imports, as for a script.
    source: bytes | None = None  # The content of a plugin file. None for a module name.

    @classmethod
    def from_argument(cls, name: str) -> Plugin:
        path = Path(name).expanduser()
        if path.suffix == ".py" or not all(map(str.isidentifier, name.split("."))):
            return cls(str(path), path.resolve().parent, InputFile(path).read())
        return cls(name, Path.cwd())


def load_plugins(plugins: Sequence[Plugin]) -> None:
    """Run each plugin's current code, also in a long-lived worker that ran an earlier version."""
    while _user_module_names:
        sys.modules.pop(_user_module_names.pop(), None)
    for plugin in plugins:
        if str(plugin.directory) not in sys.path[:1]:
            sys.path.insert(0, str(plugin.directory))
        earlier_names = set(sys.modules)
        try:
            _import_plugin(plugin)
        except (Exception, SystemExit) as error:
            raise _create_import_error(error, plugin.name) from error
        finally:
            new_names = sys.modules.keys() - earlier_names
            _user_module_names.update(filter(_is_user_module, new_names))


@cache
def load_entry_points() -> None:
    """Import every installed plugin, once. An entry point that names a function is called."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            if callable(plugin := entry_point.load()):
                plugin()
        except (Exception, SystemExit) as error:
            raise _create_import_error(error, entry_point.module) from error


def is_plugin(instance: object) -> bool:
    """Return whether the class of a reader or metric is defined outside this package."""
    return not type(instance).__module__.startswith(_PACKAGE_PREFIX)


@contextmanager
def wrap_plugin_errors(plugin_type: type, label: str) -> Iterator[None]:
    """Convert an exception to a PluginError, unless the reader or metric class is built in."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if plugin_type.__module__.startswith(_PACKAGE_PREFIX):
            raise
        path, line = _find_definition(plugin_type)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [line, *(frame.lineno for frame in frames if frame.filename == path)]
        location = f"line {lines[-1]}" if lines[-1] else ""
        raise PluginError(path, location, f"{label} failed with {_describe(error)}") from error


def compute_source_digest(plugin: object) -> str | None:
    """Return the digest of the file that defines ``plugin``, or None if there is no such file."""
    path, _ = _find_definition(plugin)
    return xxhash.xxh3_64_hexdigest(InputFile(path).read()) if os.path.isfile(path) else None


def _import_plugin(plugin: Plugin) -> None:
    if plugin.source is None:
        import_module(plugin.name)
        return
    # Compiled from source: a bytecode cache misses an edit of the same size in the same second.
    path = str(plugin.directory / Path(plugin.name).name)
    name = f"visionscore_plugin_{xxhash.xxh32_hexdigest(os.fsencode(path))}"
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, SourceFileLoader(name, path)))
    module.__file__ = path
    exec(compile(plugin.source, path, "exec"), vars(module))


def _is_user_module(module_name: str) -> bool:
    path = getattr(sys.modules[module_name], "__dict__", {}).get("__file__") or ""
    is_ours = f"{module_name}.".startswith(_PACKAGE_PREFIX)
    return bool(path) and not is_ours and not _is_library_file(path)


def _is_library_file(path: str) -> bool:
    standard_library = os.path.dirname(os.__file__)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or path.startswith((standard_library, "<"))


def _create_import_error(error: BaseException, plugin_name: str) -> PluginError:
    message = str(error) if isinstance(error, InputError) else _describe(error)
    if isinstance(error, SyntaxError):
        return PluginError(error.filename, f"line {error.lineno}", f"SyntaxError: {error.msg}")
    frames = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith((_PACKAGE_PREFIX, "importlib"))
    ]
    if not frames:
        return PluginError(f"plugin {plugin_name}", "", message)
    path = frames[0].f_code.co_filename
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    return PluginError(path, f"line {lines[-1]}", message)


def _find_definition(plugin: Any) -> tuple[str, int | None]:
    """Return the file and first line of a class, or of the function that the class wraps."""
    definition = inspect.unwrap(getattr(plugin, "function", plugin))
    definition = getattr(definition, "func", definition)  # functools.partial
    if code := getattr(definition, "__code__", None):
        return code.co_filename, code.co_firstlineno
    definition = definition if isinstance(definition, type) else type(definition)
    path = getattr(sys.modules.get(definition.__module__), "__file__", None)
    return path or definition.__qualname__, getattr(definition, "__firstlineno__", None)


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
