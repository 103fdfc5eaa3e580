"""Reports a run's progress, notices and errors: not at all, or on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NoReturn

lazy from tqdm import tqdm

from .. import cli


class Progress:
    """Prints nothing. The results hold the notices and failures too."""

    def report_notice(self, text: str) -> None:
        pass

    def report_error(self, text: str) -> None:
        pass

    def advance_bar(self, sample_count: int) -> None:
        pass

    @contextmanager
    def open_bar(self, sample_count: int) -> Iterator[None]:
        yield


class TerminalProgress(Progress):
    _bar: tqdm[NoReturn] | None = None

    def report_notice(self, text: str) -> None:
        self._print_above_bar(cli.print_notice, text)

    def report_error(self, text: str) -> None:
        self._print_above_bar(cli.print_error, text)

    def advance_bar(self, sample_count: int) -> None:
        if self._bar is not None:
            self._bar.update(sample_count)

    @contextmanager
    def open_bar(self, sample_count: int) -> Iterator[None]:
        if not sys.stderr.isatty():  # A bar would clutter a log file.
            yield
            return
        with tqdm(total=sample_count, unit=" samples", leave=False, dynamic_ncols=True) as bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def _print_above_bar(self, print_text: Callable[[str], None], text: str) -> None:
        with nullcontext() if self._bar is None else self._bar.external_write_mode(sys.stderr):
            print_text(text)
