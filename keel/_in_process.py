"""Activates Keel in a program that is already running."""

import importlib
import os
import sys

from keel import _boot
from keel._catch_up import catching_up
from keel._options import Options, is_active
from keel._patching.imports import after_import
from keel._run import notes, npu, packages

_REMEDY = "Start Python again (in a notebook, restart the kernel), and activate Keel first."


def activate(options: Options) -> None:
    if is_active():
        if unmet := options.unmet():
            asked = ", ".join(f"{name}={getattr(options, name)!r}" for name in unmet)
            raise RuntimeError(f"It is too late for {asked}: Keel is already active with other settings. {_REMEDY}")
        return
    if not notes.is_in_a_run():
        notes.create()
        _boot.conclude_at_exit(mentions_disuse=False)
    before = dict(os.environ)
    try:
        options.apply(joins_the_run=True)
        if "torch" in sys.modules:
            import_keel()
        else:  # Until the import, the program may still choose other settings.
            after_import("torch", lambda _: importlib.import_module("torch_keel"))
    except BaseException:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
        packages.provide()
        raise


def load_extension() -> None:
    if not is_active():
        activate(Options(cuda=not npu.is_chosen(), sanitize=not os.environ.get("KEEL_SANITIZE")))


def import_keel() -> None:
    """Activates Keel, whether or not the program has already imported and used PyTorch."""
    if is_active() or "torch" not in sys.modules:
        importlib.import_module("torch_keel")
        return
    try:
        if sys.modules["torch"].cuda.is_initialized():
            raise RuntimeError("this process has used a real GPU.")
        with catching_up():
            importlib.import_module("torch_keel")
    except RuntimeError as error:
        raise RuntimeError(f"It is too late: {error}\n{_REMEDY}") from None
