"""What has to run before PyTorch is imported, in a program and in its child processes. It imports nothing heavy."""

import importlib
import os

from keel._boot.imports import after_import

_has_started = False


def reach_children() -> None:
    """Has each Python process that is started from here call ``start()``."""
    site = os.path.join(os.path.dirname(__file__), "site")
    others = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != site]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (site, os.pathsep.join(others))))


def join() -> None:
    """Starts if the process is part of a run, whatever has become of its environment."""
    from keel._boot import inheritance

    if inheritance.recover():
        start()


def start() -> None:
    """Waits for the program to import PyTorch, since it may first set variables that PyTorch or Keel reads."""
    global _has_started
    if _has_started:
        return
    _has_started = True
    from keel._boot import failures, notes, npu, offline, real_paths

    npu.provide()
    # Exit handlers run backwards, and this is the last word.
    notes.conclude_at_exit(mentions_disuse=True)
    after_import("torch", lambda _: importlib.import_module("torch_keel"))
    if notes.WANTS_ANSWERS in os.environ:
        failures.install()
    if "_KEEL_DRY_RUN" in os.environ:
        offline.install()
        real_paths.install()
        # PyTorch may be first imported from inside that module, which could then no longer be awaited.
        after_import("safetensors.torch", lambda it: importlib.import_module("torch_keel._fit.holes").extend(it))
