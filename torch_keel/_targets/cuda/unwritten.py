"""Parts of PyTorch that compute on unwritten memory, and use nothing of the result."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C, _releases


def _unwatched(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        before = _C.watch_unwritten(False)
        try:
            return function(*args, **kwargs)
        finally:
            _C.watch_unwritten(before)

    return call


def _exempt_shape_inference(module: ModuleType) -> None:
    for name in ("_forward_metadata_inference", "_backward_metadata_inference"):
        patch.wrap(module.PipelineStage, name, _unwatched)


def install() -> None:
    # Printing a tensor computes on its values, and make_graphed_callables warms up on empty gradients.
    patch.wrap(torch._tensor_str, "_str", _unwatched)
    patch.wrap(torch.cuda, "make_graphed_callables", _unwatched)
    patch.replace(torch.cuda.graphs, make_graphed_callables=torch.cuda.make_graphed_callables)
    if _releases.HAS_STAGE_METADATA:  # The older inference computes on zeros.
        patch.on_import("torch.distributed.pipelining.stage", _exempt_shape_inference)
