"""Stores each batch's statistics on disk, under a digest of all that they depend on.

An entry is replaced atomically and carries a checksum, so runs may share a directory, and a
damaged or unwritable one only costs time.
"""

import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from msgspec import Struct
lazy import platformdirs

from .computation import MethodStatistics

MAX_BYTES = 1 << 30
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 8
_SUFFIX = ".statistics"
_LIBRARIES = ("numpy", "cv2", "scipy", "PIL", "pyarrow", "msgspec", "skimage", "imagecodecs")

type _StoredColumn = tuple[str, tuple[int, ...], memoryview]
_decoder = msgspec.msgpack.Decoder(dict[str, dict[str, dict[str, dict[str, _StoredColumn]]]])


@cache
def compute_code_digest() -> str:
    """Digest this package's sources and tables, so that an edit invalidates every entry."""
    root, digest = Path(__file__).parents[2], xxhash.xxh3_128()
    for package in ("metrics", "utils"):
        for directory, subdirectories, names in os.walk(root / package):
            subdirectories.sort()
            for name in sorted(names):
                if name.endswith((".py", ".json")):
                    with open(os.path.join(directory, name), "rb", buffering=0) as stream:
                        digest.update(stream.read().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


@cache
def _describe_libraries() -> str:
    """Return text that changes when a library is reinstalled. Versions would need imports."""
    origins = [spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin]
    return str([(origin, os.stat(origin).st_mtime_ns) for origin in origins])


class Cache(Struct, frozen=True):
    directory: Path
    max_bytes: int = MAX_BYTES

    @classmethod
    def from_environment(cls) -> Cache:
        compute_code_digest(), _describe_libraries()  # Once, before any worker is forked.
        root = os.environ.get("VISIONSCORE_CACHE") or platformdirs.user_cache_dir(
            "visionscore", appauthor=False
        )
        return cls(Path(os.path.expanduser(root)).absolute() / "statistics")

    def compute_key(self, *parts: object) -> str:
        versions = compute_code_digest(), _describe_libraries()
        return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode((*versions, *parts)))

    def read_entry(self, key: str) -> MethodStatistics | None:
        path = self.directory / f"{key}{_SUFFIX}"
        try:
            content = memoryview(path.read_bytes())
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _compute_checksum(key, payload):
            return None
        with suppress(OSError):
            os.utime(path)  # Eviction is by last use.
        statistics: MethodStatistics = _restore_arrays(_decoder.decode(payload))
        return statistics

    def write_entry(self, key: str, statistics: MethodStatistics) -> None:
        payload = msgspec.msgpack.encode(statistics, enc_hook=_store_array)
        if len(payload) > self.max_bytes // 4:
            return
        temporary_path = self.directory / f"{key}-{os.urandom(6).hex()}{_SUFFIX}"
        with suppress(OSError):
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            self._reserve_bytes(len(payload) + _CHECKSUM_BYTES)
            try:
                with open(temporary_path, "wb") as stream:
                    stream.writelines((_compute_checksum(key, payload), payload))
                temporary_path.replace(self.directory / f"{key}{_SUFFIX}")
            finally:
                temporary_path.unlink(missing_ok=True)

    def _reserve_bytes(self, byte_count: int) -> None:
        """The usage file has one byte per block in use, which avoids listing the directory."""
        with open(self.directory / "usage", "ab", buffering=0) as usage:
            usage.write(bytes(_count_blocks(byte_count)))
            if usage.tell() * _BLOCK_BYTES > self.max_bytes:
                usage.truncate(self._evict_entries() + _count_blocks(byte_count))

    def _evict_entries(self) -> int:
        """Keep the most recently used entries, up to 70% of the limit. Return their blocks."""
        entries = []
        for path in self.directory.glob(f"*{_SUFFIX}"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, _count_blocks(status.st_size), path))
        kept_blocks = 0
        for _, block_count, path in sorted(entries, reverse=True):
            if (kept_blocks + block_count) * _BLOCK_BYTES <= 0.7 * self.max_bytes:
                kept_blocks += block_count
            else:
                path.unlink(missing_ok=True)
        return kept_blocks


def _store_array(array: Any) -> _StoredColumn:
    return array.dtype.str, array.shape, array.ravel().view(np.uint8).data


def _restore_arrays(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {name: _restore_arrays(value) for name, value in stored.items()}
    dtype, shape, content = stored
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _compute_checksum(key: str, payload: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(payload, seed=int(key[:16], 16))


def _count_blocks(byte_count: int) -> int:
    return -(-byte_count // _BLOCK_BYTES)
