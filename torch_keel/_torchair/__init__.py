"""Keel's ``torchair``, which has that name only under ``--npu``. Its graphs run operator by operator, unfused."""

from collections.abc import Callable
from typing import Any

import torch_npu  # type: ignore[import-not-found]

from torch_keel._patches.compiler import compile_unfused

from . import ge

__all__ = ["CompilerConfig", "ge", "get_npu_backend", "register_fx_node_ge_converter"]


class CompilerConfig:
    """Its options tune CANN's graph engine, so Keel only stores them. Groups such as ``debug`` appear when read."""

    def __getattr__(self, name: str) -> "CompilerConfig":
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, CompilerConfig())  # type: ignore[no-any-return]


def get_npu_backend(**options: Any) -> Callable[..., Any]:
    return compile_unfused


def register_fx_node_ge_converter(aten_op: object) -> Callable[[Any], Any]:
    """Only the graph engine would call the converter."""
    return lambda converter: converter


def __getattr__(name: str) -> Any:
    return torch_npu._refusals.refusal_by_name("torchair", name)
