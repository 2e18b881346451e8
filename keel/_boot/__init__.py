"""Starts Keel in each Python process of a run, before the program imports PyTorch.

Python calls it from ``site/sitecustomize.py`` or ``torch_keel.pth``. Its imports are deferred to keep that start quick.
"""

import importlib
import os
import sys

from keel._patching.imports import after_import

_has_started = False


def reach_children() -> None:
    """Has each Python process that is started from here call ``start()``."""
    from keel._run import search_paths

    search_paths.put_first("PYTHONPATH", os.path.join(os.path.dirname(__file__), "site"))


def join() -> None:
    """Starts if the process is part of a run, whatever has become of its environment."""
    from keel._run import inheritance

    if inheritance.recover():
        start()


def start() -> None:
    """Waits for the program to import PyTorch, since it may first set variables that PyTorch or Keel reads."""
    global _has_started
    if _has_started:
        return
    _has_started = True
    from keel._run import failures, notes, packages

    packages.provide()
    # Exit handlers run in reverse order, so this one runs last.
    conclude_at_exit(mentions_disuse=True)
    after_import("torch", lambda _: importlib.import_module("torch_keel"))
    if notes.WANTS_ANSWERS in os.environ:
        failures.install()
    if "_KEEL_DRY_RUN" in os.environ:
        from keel._run import offline, real_paths, weights

        for part in (offline, real_paths, weights):
            part.install()


def conclude_at_exit(*, mentions_disuse: bool) -> None:
    """Has the run's first process report what all of its processes found."""
    from keel._run import exits, notes, run_files

    def conclude() -> bool:
        if not run_files.is_own(notes.VARIABLE):
            return False
        from keel import _report

        has_crashed = hasattr(sys, "last_value")
        return bool(_report.conclude(mentions_disuse=mentions_disuse and not has_crashed, own_process=os.getpid()))

    exits.fail_at_exit_if(conclude)
