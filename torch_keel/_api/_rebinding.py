"""Reuses functions of ``torch.cuda`` that are plain Python, without changing them for anyone else."""

import types
from collections.abc import Callable
from typing import Any


def with_globals(function: Callable[..., Any], **names: object) -> Callable[..., Any]:
    """A copy of the function, which finds these in place of its module's globals."""
    copy = types.FunctionType(function.__code__, function.__globals__ | names, argdefs=function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
