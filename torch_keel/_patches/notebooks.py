"""IPython and Jupyter: a report shows its cell's source, in that cell's output."""

import functools
import linecache
import os
import sys
from collections.abc import Callable
from typing import Any

from keel._patching import patch
from keel._run.exits import fail_at_exit_if
from torch_keel import _C
from torch_keel._api import sanitizer


def register() -> None:
    patch.on_import("IPython.core.interactiveshell", _await_shell)


def _await_shell(module: Any) -> None:
    shell = module.InteractiveShell
    if shell.initialized():
        _attach(shell.instance())
        _begin_cell()
    else:
        patch.wrap(shell, "init_events", _attaching)


def _attaching(init_events: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(init_events)
    def init_and_attach(shell: Any) -> None:
        init_events(shell)
        _attach(shell)

    return init_and_attach


def _naming_cells(shell: Any, cache: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(cache)
    def cache_and_name(*args: Any, **kwargs: Any) -> str:
        file = cache(*args, **kwargs)
        _name_cell(shell, file)
        return file

    return cache_and_name


def _attach(shell: Any) -> None:
    patch.wrap(shell.compile, "cache", functools.partial(_naming_cells, shell))
    for file in list(linecache.cache):
        if "ipykernel_" in file or file.startswith("<ipython-input-"):
            _name_cell(shell, file)

    if _C.describe_settings()["sanitize"]:
        shell.events.register("pre_execute", _begin_cell)
        shell.events.register("post_execute", _end_cell)
        fail_at_exit_if(_end_cell)


def _name_cell(shell: Any, file: str) -> None:
    # IPython 7, which Colab has, does not number its cells' files.
    _, label = getattr(shell.compile, "format_code_name", lambda _: None)(file) or ("", os.path.basename(file))
    _C.name_source(os.fsencode(file), label, [line.encode(errors="replace") for line in linecache.getlines(file)])


def _begin_cell() -> None:
    """The extension would write past ``sys.stderr``, which is how a kernel tells whose output a text is."""
    _C.leave_printing_to_python()


def _end_cell() -> bool:
    _C.await_reports()
    print(_C.take_unprinted().decode(errors="replace"), end="", file=sys.stderr, flush=True)
    sanitizer._print_limits()
    _C.rearm_race_reports()
    return False
