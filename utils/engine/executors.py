"""Runs calls on threads, or on processes where the GIL would serialize them."""

import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import repeat
from typing import Any, BinaryIO
lazy import mmap
lazy import multiprocessing
lazy import pickle
lazy import signal
lazy import threading
lazy from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
lazy from tempfile import TemporaryFile

from msgspec import Struct

from ..errors import InputError
from ..plugins import Plugin, load_plugins

# A forked worker starts at once. Elsewhere fork is unsafe, and each worker imports everything.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
MIN_BYTES_FOR_PROCESSES = 4 << 20 if _START_METHOD == "fork" else 80 << 20
"""The size of input whose scoring takes longer than starting the processes."""

_MAX_DEFAULT_WORKERS = 16  # Each holds a batch in memory.
_PENDING_CALLS_PER_WORKER = 4
_MAX_CHUNK_CALLS = 4  # Readers submit no more for one file, so further workers would be idle.
_BUFFER_ALIGNMENT = 16

type _SerializedResult = tuple[list[slice] | None, Any]
"""The spans of a result's buffers in its file or, if writing failed, None and the result."""

_shared_argument: Any = None
"""In a worker process: the shared argument of its pool."""


class InlineExecutor(Executor):
    """Runs each call at once, on the calling thread."""

    def submit[**Parameters, Result](
        self,
        fn: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class OnDemandProcessExecutor(Executor):
    """Forks its processes at the first ``submit``, and again after each ``shutdown``.

    The first few calls return their results through unnamed temporary files. A pipe would copy
    them several times, and block the worker while this process holds the GIL.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._executor: ProcessPoolExecutor | None = None
        self._result_files: list[BinaryIO] = []

    def submit[**Parameters, Result](
        self,
        fn: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Result]:
        if self._executor is None:
            with suppress(OSError):  # Without a temporary directory, all results use the pipe.
                while len(self._result_files) < _MAX_CHUNK_CALLS:
                    self._result_files.append(TemporaryFile())  # noqa: SIM115
            self._executor = _create_process_executor(self._worker_count, None)
        call = partial(fn, *args, **kwargs)
        if not self._result_files:
            return self._executor.submit(call)
        file = self._result_files.pop()
        return _FileFuture(self._executor.submit(_dump_result, call, file.fileno()), file)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait, cancel_futures=cancel_futures)
            self._executor = None
        while self._result_files:
            self._result_files.pop().close()


class _FileFuture(Future[Any]):
    """Completes with a call of ``_dump_result``, and loads the result on the thread that asks."""

    def __init__(self, future: Future[_SerializedResult], file: BinaryIO) -> None:
        super().__init__()
        self._file = file
        weakref.finalize(self, file.close)
        future.add_done_callback(self._copy_state)

    def result(self, timeout: float | None = None) -> Any:
        """Return the result, whose arrays are read-only views of the file."""
        spans, value = super().result(timeout)
        if spans is None:
            return value
        content = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        self._file.seek(0)
        return pickle.load(self._file, buffers=[content[span] for span in spans])

    def _copy_state(self, future: Future[_SerializedResult]) -> None:
        if future.cancelled():
            self.cancel()
        elif error := future.exception():
            self.set_exception(error)
        else:
            self.set_result(future.result())


class Pool[Shared](Struct, frozen=True):
    """Runs calls that all take one large, read-only argument.

    Attributes:
        invoke: Runs in a worker: ``invoke(*arguments, call)`` applies it to the shared argument.
        encode_call: Converts a call before it is sent.
    """

    executor: Executor
    invoke: Callable[..., Any]
    worker_count: int
    arguments: Sequence[object] = ()
    encode_call: Callable[[Any], object] = lambda call: call

    def map_calls[Result](self, calls: Iterable[Callable[[Shared], Result]]) -> Iterator[Result]:
        """Yield the results in order, with a bounded number of calls pending."""
        if isinstance(self.executor, InlineExecutor):
            return map(self.invoke, calls)
        buffer_size = self.worker_count * _PENDING_CALLS_PER_WORKER
        iterables = *map(repeat, self.arguments), map(self.encode_call, calls)
        # The base class's method, because Dask's override has no buffersize.
        return Executor.map(self.executor, self.invoke, *iterables, buffersize=buffer_size)


class Workers:
    """The local cores that a run may use.

    Args:
        count: Default: the cores that this process may run on, up to 16.
        allows_processes: Only a script may set this, because a new process either runs the main
            module again or inherits the state of its threads.
        plugins: Loaded in each spawned process.

    Attributes:
        chunk_executor: For the chunks of a large file, while no pool is open.
    """

    def __init__(
        self,
        count: int | None = None,
        allows_processes: bool = False,
        plugins: Sequence[Plugin] = (),
    ) -> None:
        self.count = count or min(os.process_cpu_count() or 1, _MAX_DEFAULT_WORKERS)
        self.allows_processes = allows_processes and self.count > 1
        self.can_fork = self.allows_processes and _START_METHOD == "fork"
        self.plugins = plugins
        self.chunk_executor: Executor = InlineExecutor()
        if self.can_fork:
            self.chunk_executor = OnDemandProcessExecutor(min(self.count, _MAX_CHUNK_CALLS))

    def open_threads(self) -> AbstractContextManager[Executor]:
        executor = ThreadPoolExecutor(self.count) if self.count > 1 else InlineExecutor()
        return _shut_down_on_exit(executor)

    @contextmanager
    def open_pool[Shared](
        self, shared: Shared, use_processes: bool = False
    ) -> Iterator[Pool[Shared]]:
        self.chunk_executor.shutdown()
        if not (use_processes and self.allows_processes):
            with self.open_threads() as executor:
                yield Pool(executor, lambda call: call(shared), self.count)
            return
        payload = shared if self.can_fork else PickledPayload(shared, self.plugins)
        with _shut_down_on_exit(_create_process_executor(self.count, payload)) as executor:
            yield Pool(executor, _call_with_shared_argument, self.count)


class PickledPayload:
    """A value for another interpreter, which must load the plugins before it can unpickle it."""

    def __init__(self, value: object, plugins: Sequence[Plugin]) -> None:
        self._content, self._plugins = pickle.dumps(value), plugins

    def load_value(self) -> Any:
        load_plugins(self._plugins)
        return pickle.loads(self._content)


@contextmanager
def wrap_worker_errors() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        message = "a worker process was killed, perhaps for lack of memory; use fewer workers"
        raise InputError("--num-workers", "", message) from None


@contextmanager
def _shut_down_on_exit(executor: Executor) -> Iterator[Executor]:
    is_finished = False
    try:
        with wrap_worker_errors():
            yield executor
        is_finished = True
    finally:
        # After Ctrl-C, the finished results are written without waiting for running calls.
        executor.shutdown(wait=is_finished, cancel_futures=True)


def _create_process_executor(worker_count: int, payload: object) -> ProcessPoolExecutor:
    context = multiprocessing.get_context(_START_METHOD)
    return ProcessPoolExecutor(worker_count, context, partial(_initialize_worker, payload))


def _initialize_worker(payload: object) -> None:
    global _shared_argument
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _shared_argument = payload.load_value() if isinstance(payload, PickledPayload) else payload


def _dump_result(call: Callable[[], object], descriptor: int) -> _SerializedResult:
    """Write the pickled result to a file, followed by its out-of-band buffers."""
    result, spans = call(), []
    buffers: list[pickle.PickleBuffer] = []
    try:
        with open(descriptor, "wb") as file:
            pickle.dump(result, file, protocol=5, buffer_callback=buffers.append)
            for buffer in buffers:
                file.write(bytes(-file.tell() % _BUFFER_ALIGNMENT))
                start = file.tell()
                spans.append(slice(start, start + file.write(buffer.raw())))
    except OSError:
        return None, result
    return spans, None


def _exit_with_parent() -> None:
    """A worker whose parent was killed would otherwise wait for calls forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_with_shared_argument[Result](call: Callable[[Any], Result]) -> Result:
    return call(_shared_argument)
