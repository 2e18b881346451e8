"""Tells the run of a Python process that fails, since its parent may ignore that."""

import os
import sys

from keel._patching import patch
from keel._run import exits, notes


def install() -> None:
    import threading

    report = threading.excepthook

    def report_and_note(failure: threading.ExceptHookArgs) -> None:
        # A daemon thread is a library's helper, and the program goes on without it.
        if failure.exc_type is not SystemExit and not (failure.thread and failure.thread.daemon):
            notes.leave("failed", what=f"a thread of {_name()} raised {failure.exc_type.__name__}")
        report(failure)

    patch.replace(threading, excepthook=report_and_note)
    exits.note_if_it_fails(_describe)


def _describe() -> bytes | None:
    """Returns None for a probe, whose status answers a question, as in `python -c "import apex" || ...`."""
    error = getattr(sys, "last_value", None)
    is_inline = sys.argv[:1] == ["-c"]
    extension = sys.modules.get("torch_keel._C")
    is_the_program = extension is not None and (not is_inline or extension.is_initialized())
    if not is_the_program and (error is None or (is_inline and isinstance(error, ImportError))):
        return None
    return notes.record("failed", what=f"{_name()} raised {type(error).__name__}" if error else f"{_name()} failed")


def _name() -> str:
    script = "`python -c`" if sys.argv[:1] == ["-c"] else os.path.basename(next(iter(sys.argv), "")) or "Python"
    return f"{script} (process {os.getpid()})"
