"""What all commands share: exit statuses, messages on standard error, and process settings."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .errors import InputError

EXIT_REGRESSION = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
MAX_IMAGE_PIXELS = 1 << 28

# The engine does the parallelism, and the readers report unreadable images.
_LIBRARY_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "OPENCV_LOG_LEVEL": "OFF",
    "OPENCV_IO_MAX_IMAGE_PIXELS": str(MAX_IMAGE_PIXELS),
}


def print_notice(text: str) -> None:
    print(f"notice: {text}", file=sys.stderr)


def print_error(text: object) -> None:
    print(f"error: {text}", file=sys.stderr)


def run_command(
    command: Callable[[argparse.Namespace], int],
    parser: argparse.ArgumentParser,
    argv: Sequence[str] | None,
) -> int:
    """Run a command and return its exit status. Scripts import NumPy and OpenCV lazily, which
    keeps ``--help`` fast and lets ``_LIBRARY_SETTINGS`` take effect."""
    args = parser.parse_args(argv)
    os.environ.update(_LIBRARY_SETTINGS)
    _keep_freed_memory()
    # Imports create many objects and no garbage, and a collection at exit gains nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command(args)
        sys.stdout.flush()
    except InputError as error:
        print_error(error)
        return EXIT_BAD_INPUT
    except ModuleNotFoundError as error:
        print_error(
            f"{error} in {sys.executable}; install the libraries: pip install -r requirements.txt"
        )
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print_error("interrupted")
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Redirecting also silences the flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    return status


def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each batch would page-fault its arrays again.
    After a block has been freed, it keeps up to twice that size (mallopt(3))."""
    bytes(31 << 20)


def create_integer_parser(min_value: int, max_value: int | None = None) -> Callable[[str], int]:
    """Return an argparse type for an integer within bounds."""

    def parse_integer(text: str) -> int:
        expected = (
            f"of at least {min_value}" if max_value is None else f"from {min_value} to {max_value}"
        )
        with suppress(ValueError):
            if min_value <= int(text) and (max_value is None or int(text) <= max_value):
                return int(text)
        raise argparse.ArgumentTypeError(f"expected an integer {expected}, found {text!r}")

    return parse_integer


def parse_path(text: str) -> Path:
    """An argparse type. Shells do not expand the ``~`` of ``--flag=~/x``."""
    return Path(os.path.expanduser(text))


def parse_npy_path(text: str) -> Path:
    """An argparse type that adds ``.npy``, as ``numpy.save`` does."""
    return parse_path(text if text.endswith(".npy") else f"{text}.npy")
