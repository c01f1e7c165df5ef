"""What the package writes to standard error."""

import math
import sys
import time

_BAR_WIDTH = 24


class StatusLine:
    """Redrawn in place on a terminal or in a notebook. A log file gets a line now and then."""

    def __init__(self) -> None:
        self._in_place = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._shown_at = -math.inf if self._in_place else time.monotonic()
        self._width = 0

    def is_due(self) -> bool:
        return time.monotonic() - self._shown_at >= (0.1 if self._in_place else 10)

    def show(self, done: int, total: int, text: str) -> None:
        filled = _BAR_WIDTH * done // total if total else 0
        line = f"[{'#' * filled:<{_BAR_WIDTH}}] {text}"
        self._shown_at = time.monotonic()
        if self._in_place:
            _write(f"\r{line:<{self._width}}")
            self._width = len(line)
        else:
            _write(f"{line}\n")

    def end(self) -> None:
        if self._width:
            _write("\n")
            self._width = 0


class LoadReporter:
    """Shows a model's log lines and downloads."""

    def __init__(self) -> None:
        self._line = StatusLine()

    def log(self, line: str) -> None:
        self._line.end()
        _write(f"paceline: {line}\n")

    def download(self, file: str, done: int, total: int) -> None:
        if self._line.is_due() or done == total:
            self._line.show(done, total, f"{file}: {done >> 20:,} of {total >> 20:,} MiB")
        if done == total:
            self._line.end()


def _write(text: str) -> None:
    if sys.stderr:
        print(text, end="", file=sys.stderr, flush=True)
