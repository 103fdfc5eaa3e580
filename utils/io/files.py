"""Reads and writes files, and converts OSError to InputError."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from ..errors import InputError

type PathName = str | os.PathLike[str]
_MAX_BUFFERED_BYTES = 128 << 20
_LARGE_FILE_BYTES, _BLOCK_BYTES = 8 << 20, 1 << 17
"""Reading a large file twice in blocks is faster than page-faulting one buffer for it."""


@contextmanager
def wrap_os_errors(path: object, action: str) -> Iterator[None]:
    """Convert an OSError to the InputError ``<path>: cannot be <action>: <reason>``."""
    try:
        yield
    except OSError as error:
        raise InputError(path, "", f"cannot be {action}: {error.strerror or error}") from None


class InputFile:
    """An input file, which records the digest of the bytes that were last read from it."""

    __slots__ = ("_buffer", "_digest", "_version", "path")

    def __init__(self, path: PathName) -> None:
        self.path = os.fspath(path)
        self._digest = b""
        self._buffer: bytes | None = None
        self._version: object = None  # A large file's ``LazyFileBytes.version`` when it was hashed.

    def __str__(self) -> str:
        return self.path

    def read(self) -> bytes:
        content, self._buffer = self._buffer, None
        if content is None:
            content = self._read_uncached()
            self._digest = xxhash.xxh3_128_digest(content)
        return content

    def read_text(self) -> str:
        return decode_text(self.read(), self)

    def get_size(self) -> int:
        with wrap_os_errors(self, "read"):
            return os.stat(self.path).st_size

    def compute_digest(self) -> bytes:
        if self._version and self._version != LazyFileBytes(self).version:
            self._digest = b""
        if not self._digest and self.is_large():
            self._version, digest = LazyFileBytes(self).version, xxhash.xxh3_128()
            with wrap_os_errors(self, "read"), open(self.path, "rb", buffering=0) as stream:
                while block := stream.read(_BLOCK_BYTES):
                    digest.update(block)
            self._digest = digest.digest()
        elif not self._digest:
            self.read()
        return self._digest

    def is_large(self) -> bool:
        """Return whether the file is seekable and large enough to be read in chunks."""
        return self.get_size() > _LARGE_FILE_BYTES

    def open_bytes(self) -> bytes | LazyFileBytes:
        return LazyFileBytes(self) if self._buffer is None and self.is_large() else self.read()

    def open_stream(self) -> BinaryIO:
        return open(self.path, "rb")

    def _read_uncached(self) -> bytes:
        with wrap_os_errors(self, "read"), open(self.path, "rb", buffering=0) as stream:
            return stream.read()


class LazyFileBytes:
    """A file's bytes, read on demand for each slice."""

    def __init__(self, file: InputFile) -> None:
        with wrap_os_errors(file, "read"):
            status = os.stat(file.path)
        self._file, self._size = file, status.st_size
        self.version = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, byte_range: slice) -> bytes:
        start, stop, _ = byte_range.indices(self._size)
        with wrap_os_errors(self._file, "read"), open(self._file.path, "rb") as stream:
            stream.seek(start)
            content = stream.read(stop - start)
        # Chunks from two versions of the file could parse without an error.
        if LazyFileBytes(self._file).version != self.version:
            raise InputError(self._file, "", "changed while it was being read; run again")
        return content


@contextmanager
def buffer_files(files: Sequence[InputFile]) -> Iterator[None]:
    """Compute the digests of small files, and buffer their bytes for the next ``read``."""
    remaining_bytes = _MAX_BUFFERED_BYTES
    try:
        for file in files:
            if not (file._digest or file.is_large()):
                remaining_bytes -= len(content := file.read())
                file._buffer = content if remaining_bytes >= 0 else None
        content = b""  # Release the last file if it was not buffered.
        yield
    finally:
        for file in files:
            file._buffer = None


def decode_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        message = "not UTF-8 text; save it as UTF-8"
        raise InputError(source, f"line {line_number}", message) from None


def read_text(path: PathName) -> str:
    return InputFile(path).read_text()


def read_file_head(file: InputFile | PathName, size: int, tail_size: int = 0) -> bytes:
    """Return the first ``size`` bytes, followed by the last ``tail_size`` of the remaining ones."""
    file = file if isinstance(file, InputFile) else InputFile(file)
    with wrap_os_errors(file, "read"), file.open_stream() as stream:
        head = stream.read(size)
        if not tail_size:
            return head
        stream.seek(max(len(head), file.get_size() - tail_size))
        return head + stream.read()


def list_directory(directory: PathName) -> list[os.DirEntry[str]]:
    """List a directory by name, without hidden entries such as ``.DS_Store``."""
    with wrap_os_errors(directory, "read as a directory"), os.scandir(directory) as entries:
        visible_entries = [entry for entry in entries if not entry.name.startswith(".")]
    return sorted(visible_entries, key=lambda entry: entry.name)


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    """Raise InputError for an output that is not writable, or is also an input or output."""
    role_by_path = dict.fromkeys(map(os.path.realpath, inputs), "an input")
    for path in outputs:
        if _is_stream(path):
            continue
        target = os.path.realpath(path)
        if target in role_by_path:
            raise InputError(path, "", f"is also {role_by_path[target]} of this command")
        role_by_path[target] = "another output"
        with wrap_os_errors(path, "written"):
            if os.path.exists(target):
                open(target, "ab").close()
            temporary_path = _create_temporary_path(Path(target))
            temporary_path.touch()
            temporary_path.unlink()


def write_file(path: Path, content: bytes) -> None:
    """Replace a file atomically, so that a failure leaves the previous content intact."""
    with wrap_os_errors(path, "written"):
        if _is_stream(path):
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        temporary_path = _create_temporary_path(target)
        try:
            temporary_path.write_bytes(content)
            with suppress(OSError):  # A new file, or a file system without permissions.
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_file(path, text.encode("utf-8", "backslashreplace"))


def _is_stream(path: Path) -> bool:
    """Return whether ``path`` is a pipe or a device, which must be written in place."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _create_temporary_path(target: Path) -> Path:
    """Return an unused path in the directory of ``target``, and create that directory."""
    with suppress(FileExistsError):  # If the parent is a file, the write gives a clearer error.
        target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".visionscore-{os.urandom(6).hex()}.tmp")
