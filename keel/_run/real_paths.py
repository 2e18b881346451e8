"""Keeps a Python program inside a sandbox that is made of links, where a resolved path would lead out of it."""

import functools
import os
from typing import Any

from keel._patching import patch

VARIABLE = "_KEEL_MIRROR"  # The folder that stands for /.

NOT_STORAGE = ("/dev", "/proc", "/sys")


def install() -> None:
    """`Path(__file__).resolve().parent / "out"` is how many programs name their outputs."""
    if not (root := os.environ.get(VARIABLE)):
        return
    realpath, chdir = os.path.realpath, os.chdir
    not_mirrored = tuple(f"{folder}/" for folder in (os.path.dirname(root), *NOT_STORAGE))

    def mirrored(path: Any) -> Any:
        is_real = isinstance(path, str) and path.startswith("/") and not f"{path}/".startswith(not_mirrored)
        return root + path if is_real else path

    @functools.wraps(realpath)
    def resolve(path: Any, **options: Any) -> Any:
        is_inside = os.fsdecode(os.path.abspath(path)).startswith(not_mirrored[0])
        return mirrored(realpath(path, **options)) if is_inside else realpath(path, **options)

    @functools.wraps(chdir)
    def enter(path: Any) -> None:
        chdir(path if isinstance(path, int) else mirrored(os.fsdecode(path)))

    patch.replace(os.path, realpath=resolve)
    patch.replace(os, chdir=enter)
