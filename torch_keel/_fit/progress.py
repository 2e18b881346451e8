"""A line on the terminal that shows a dry run going on, and keeps out of the way of the program's own output."""

import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable

from keel._patching import patch
from torch_keel import _C
from torch_keel._fit import steps
from torch_keel._patches import compiler

_REFRESH_SECONDS = 0.25


class _ProgressLine:
    """rich draws and erases the line. Its ``Live`` is not used, since that would take over the program's streams."""

    def __init__(self) -> None:
        # Only a run that shows the line pays for these imports.
        from rich.console import Console
        from rich.live_render import LiveRender
        from rich.spinner import Spinner

        # A file of its own keeps the line's writes out of the wrappers that watch the program's.
        terminal = open(2, "w", encoding=sys.stderr.encoding, errors="replace", closefd=False)  # noqa: SIM115
        self._console = Console(file=terminal, force_terminal=True, force_jupyter=False)
        self._spinner = Spinner("line")
        self._render = LiveRender(self._spinner)
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._is_shown = False
        self._is_at_line_start = True

    def show_until_stopped(self) -> None:
        from rich.text import Text

        start = time.monotonic()
        while not _stopped.wait(_REFRESH_SECONDS) and threading.main_thread().is_alive():
            self._spinner.update(text=Text(_status(time.monotonic() - start)))
            with self._lock:
                if self._is_at_line_start and not _stopped.is_set():
                    self.erase()
                    self._console.print(self._render, end="", no_wrap=True, overflow="crop")
                    self._is_shown = True
        self.erase()

    def erase(self) -> None:
        with self._lock:
            if self._is_shown:
                self._console.control(self._render.position_cursor())
            self._is_shown = False

    def erasing_before(self, write: Callable[[str], int]) -> Callable[[str], int]:
        @functools.wraps(write)
        def erase_and_write(text: str) -> int:
            if os.getpid() != self._process:
                return write(text)  # A forked child may have inherited the lock while it was held.
            with self._lock:
                self.erase()
                if text:
                    self._is_at_line_start = text.endswith("\n")
                return write(text)

        return erase_and_write


_stopped = threading.Event()
_line: _ProgressLine | None = None


def _status(seconds: float) -> str:
    parts = [f"{seconds:.0f} s", f"{steps.completed()}{f' of {steps.LIMIT}' * bool(steps.LIMIT)} steps"]
    if _C.is_initialized():
        peak = max(_C.memory_stats(index)["allocated_bytes"]["all"]["peak"] for index in range(_C.device_count()))
        parts += [f"{_C.launch_stats()['queued']:,} operators", f"peak {peak / 2**30:.2f} GiB"]
    if compiling := compiler.describe_progress():
        parts.append(compiling)
    return f"keel: dry run: {', '.join(parts)}"


def stop() -> None:
    _stopped.set()
    if _line:
        _line.erase()


def install() -> None:
    global _line
    is_first = os.environ.get("LOCAL_RANK", "0") == "0" or _C.describe_settings()["is_alone"]
    is_child = getattr(multiprocessing.current_process(), "_inheriting", False)
    if not os.isatty(2) or os.environ.get("TERM") == "dumb" or not is_first or is_child:
        return
    _line = _ProgressLine()
    for stream in (sys.stdout, sys.stderr):
        if stream.isatty():
            patch.wrap(stream, "write", _line.erasing_before)
    threading.Thread(target=_line.show_until_stopped, name="keel-progress").start()
