"""One interface for directories and zip archives."""

import io
import os
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO
lazy import zipfile

from ..errors import InputError
from .files import InputFile, PathName, list_directory, wrap_os_errors

# Result files compress about 10 to 1, and zip bombs about 1000 to 1.
_MAX_MEMBER_BYTES, _MAX_COMPRESSION_RATIO, _ALWAYS_SAFE_BYTES = 4 << 30, 200, 64 << 20


class ZipMember(InputFile):
    __slots__ = ("_archive", "_member")

    def __init__(self, archive: str, member: zipfile.ZipInfo) -> None:
        super().__init__(f"{archive}/{member.filename}")
        self._archive, self._member = archive, member

    def get_size(self) -> int:
        return self._member.file_size

    def is_large(self) -> bool:
        return False

    def open_stream(self) -> BinaryIO:
        return io.BytesIO(self.read())

    def _read_uncached(self) -> bytes:
        size = self.get_size()
        max_size = max(self._member.compress_size * _MAX_COMPRESSION_RATIO, _ALWAYS_SAFE_BYTES)
        if size > min(max_size, _MAX_MEMBER_BYTES):
            message = f"would expand to {size >> 20} MiB; if that is correct, extract the zip first"
            raise InputError(self, "", message)
        try:
            archive = _open_zip(self._archive)
            with wrap_os_errors(self, "read"), archive.open(self._member) as stream:
                return stream.read(size + 1)  # Bounds decompression if the header's size is wrong.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            reason = "it needs a password" if self._member.flag_bits & 1 else error
            raise InputError(self, "", f"cannot be extracted: {reason}") from None


@dataclass(frozen=True)
class FileTree:
    """A directory, a zip, or a directory in a zip, without hidden entries and ``__MACOSX``."""

    path: Path
    _archive: str = ""
    _members: dict[str, Any] | None = None
    """Inside a zip: each name's ``ZipInfo`` or, for a directory, another such mapping."""

    @classmethod
    def from_path(cls, path: PathName) -> FileTree:
        if not os.path.isfile(path):
            return cls(Path(path))
        root: dict[str, Any] = {}
        for member in _open_zip(os.fspath(path)).infolist():
            parts = [part for part in member.filename.replace("\\", "/").split("/") if part != "."]
            if parts and parts[-1] and not any(map(_is_hidden, parts)):
                members = root
                for directory in filter(None, parts[:-1]):
                    members = members.setdefault(directory, {})
                    if not isinstance(members, dict):
                        raise InputError(path, directory, "is both a file and a directory")
                members[parts[-1]] = member
        return cls(Path(path), os.fspath(path), root)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_zipped(self) -> bool:
        return self._members is not None

    def list_files(self) -> dict[str, InputFile]:
        """Return the files directly in this directory, sorted by name."""
        if self._members is None:
            entries = list_directory(self.path)
            return {entry.name: InputFile(entry.path) for entry in entries if not entry.is_dir()}
        return {
            name: ZipMember(self._archive, member)
            for name, member in sorted(self._members.items())
            if not isinstance(member, dict)
        }

    def list_directories(self) -> dict[str, FileTree]:
        """Return the subdirectories, sorted by name. Symbolic links are followed."""
        if self._members is None:
            names = [entry.name for entry in list_directory(self.path) if entry.is_dir()]
            return {name: FileTree(self.path / name) for name in names if not _is_hidden(name)}
        return {
            name: FileTree(self.path / name, self._archive, member)
            for name, member in sorted(self._members.items())
            if isinstance(member, dict)
        }

    def enter_only_directory(self) -> FileTree:
        """Return the subdirectory if it is the only entry and is inside a zip, else ``self``."""
        if self._members is None or len(self._members) != 1:
            return self
        return next(iter(self.list_directories().values()), self)

    def find_file(self, relative_path: str) -> InputFile | None:
        """Return the file at a path such as ``gt/gt.txt``, or None."""
        if self._members is None:
            path = self.path / relative_path
            return InputFile(path) if os.path.isfile(path) else None
        member: Any = self._members
        for part in Path(relative_path).parts:
            member = member.get(part) if isinstance(member, dict) else None
        return ZipMember(self._archive, member) if isinstance(member, zipfile.ZipInfo) else None

    def walk_files(self, _ancestors: frozenset[str] = frozenset()) -> dict[str, InputFile]:
        """Return the files at any depth, by relative path with ``/``."""
        real_path = os.path.realpath(self.path)
        if real_path in _ancestors:  # A cycle of symbolic links.
            return {}
        files = self.list_files()
        for name, directory in self.list_directories().items():
            nested_files = directory.walk_files(_ancestors | {real_path})
            files |= {f"{name}/{key}": file for key, file in nested_files.items()}
        return files


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _open_zip(path: str) -> zipfile.ZipFile:
    with wrap_os_errors(path, "read"):
        status = os.stat(path)
        # A forked worker must not share its parent's file offset.
        version = status.st_ino, status.st_mtime_ns, status.st_size, os.getpid()
        return _open_cached_zip(path, version)


@lru_cache(maxsize=32)
def _open_cached_zip(path: str, _version: object) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError:
        raise InputError(path, "", "is neither a directory nor a complete zip file") from None
