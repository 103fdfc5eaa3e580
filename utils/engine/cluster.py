"""Runs batches on a Dask cluster, whose workers must have this code and see the same files."""

import os
import pickle
import socket
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from distributed import Client, KilledWorker

from ..errors import InputError
from ..plugins import Plugin
from ..version import __version__
from .cache import compute_code_digest
from .executors import PickledPayload, Pool

_CONNECT_TIMEOUT_SECONDS = 10
_MIN_POOL_SIZE = 16  # Workers may still join.

_payload_lock = threading.Lock()
_shared_by_token: dict[str, Any] = {}
"""On a worker: the shared argument of the latest pool."""


@dataclass(frozen=True)
class Cluster:
    client: Any

    @contextmanager
    def open_pool[Shared](
        self, shared: Shared, paths: Sequence[str], plugins: Sequence[Plugin]
    ) -> Iterator[Pool[Shared]]:
        """Each worker first loads ``plugins``, and checks that it sees ``paths``."""
        # Without pure=False, Dask returns stale results for changed files.
        executor = self.client.get_executor(pure=False)
        content = pickle.dumps((paths, PickledPayload(shared, plugins)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task, unlike scattered data, this outlives the worker that holds it.
            payload = self.client.submit(bytes, content, pure=False)
        arguments = os.urandom(8).hex(), payload
        try:
            worker_count = max(sum(self.client.nthreads().values()), _MIN_POOL_SIZE)
            yield Pool(executor, _create_remote_call(), worker_count, arguments, pickle.dumps)
        except KilledWorker:
            message = "one batch killed several workers, perhaps for lack of memory"
            raise InputError("--scheduler", "", message) from None
        except ImportError as error:
            raise InputError("--scheduler", "", str(error)) from None
        except CancelledError, OSError:
            raise InputError("--scheduler", "", "lost the connection to the scheduler") from None
        finally:
            executor.shutdown(wait=False)


@contextmanager
def connect_cluster(address: str, notify: Callable[[str], None]) -> Iterator[Cluster]:
    if not find_spec("distributed"):
        raise InputError("--scheduler", "", 'needs Dask: pip install "dask[distributed]"')
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError("--scheduler", address, f"cannot connect: {error}") from None
    with client:
        if not client.nthreads():
            notify(f"waiting for workers to join {address}")
        yield Cluster(client)


def describe_version() -> str:
    return f"visionscore {__version__} (code {compute_code_digest()[:8]})"


def load_shared(token: str, content: bytes) -> Any:
    """On a worker, return a pool's shared argument, which is unpickled once."""
    with _payload_lock:
        if token not in _shared_by_token:
            paths, payload = pickle.loads(content)
            for path in map(Path, paths):
                # A path may lead into a zip.
                if not path.exists() and not any(parent.is_file() for parent in path.parents):
                    message = f"a worker on {socket.gethostname()} cannot see it"
                    raise InputError(path, "", f"{message}; all need the files at the same paths")
            _shared_by_token.clear()
            _shared_by_token[token] = payload.load_value()
        return _shared_by_token[token]


def _create_remote_call() -> Callable[[str, bytes, bytes], Any]:
    """Dask sends a nested function by value, so it also runs where this package is absent."""
    module_name, expected_version = __name__, describe_version()

    def call_with_shared(token: str, payload: bytes, call: bytes) -> Any:
        version = "no visionscore"
        try:
            version = f"visionscore {import_module('visionscore').__version__}"
            version = import_module(module_name).describe_version()
        except ImportError, AttributeError:
            pass
        if version != expected_version:
            host = socket.gethostname()
            raise ImportError(f"a worker on {host} has {version}; install {expected_version} there")
        return pickle.loads(call)(import_module(module_name).load_shared(token, payload))

    return call_with_shared
