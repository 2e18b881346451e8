"""What has to run before PyTorch is imported, in a program and in its child processes. It imports nothing heavy."""

import importlib
import os

from keel._boot import notes, npu
from keel._boot.imports import after_import


def reach_children() -> None:
    """Has each Python process that is started from here call ``start()``."""
    site = os.path.join(os.path.dirname(__file__), "site")
    others = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != site]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (site, os.pathsep.join(others))))


def start() -> None:
    """Waits for the program to import PyTorch, since it may first set variables that PyTorch or Keel reads."""
    npu.provide()
    # Exit handlers run backwards, and this is the last word.
    notes.conclude_at_exit(mentions_disuse=True)
    after_import("torch", lambda _: importlib.import_module("torch_keel"))
