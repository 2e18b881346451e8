"""Importing this makes a CUDA program's "cuda" the NPU, and its "nccl" HCCL."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from keel._patching import patch
from torch_keel._patches import aliases

from .. import _hccl, npu, profiler


def _translated(backend: Any) -> Any:
    return backend.lower().replace("nccl", "hccl").replace("cuda", "npu") if isinstance(backend, str) else backend


def _with_hccl(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        args = tuple(_translated(each) if index == position else each for index, each in enumerate(args))
        return function(
            *args, **{name: _translated(each) if name == "backend" else each for name, each in kwargs.items()}
        )

    return translated


def _replace_modules() -> None:
    modules = [
        (torch.cuda, npu),
        *((getattr(torch.cuda, name), getattr(npu, name)) for name in ("amp", "memory", "random")),
    ]
    for cudas, ours in modules:
        shared = {name: value for name, value in vars(ours).items() if callable(value) and name in vars(cudas)}
        patch.replace(cudas, **shared)
    patch.replace(torch.cuda, CUDAGraph=npu.NPUGraph, DoubleTensor=vars(npu)["FloatTensor"])
    patch.remove(torch.cuda, "default_generators")
    patch.add(torch.cuda, __getattr__=lambda name: getattr(npu, name))


def _without_cuda(backends: dict[str, str]) -> dict[str, str]:
    return {device: backend for device, backend in backends.items() if device != "cuda"}


def _replace_nccl() -> None:
    c10d = sys.modules["torch.distributed.distributed_c10d"]
    patch.wrap(c10d, "_new_group_with_tag", functools.partial(_with_hccl, position=2))
    for module in (dist, c10d):
        patch.wrap(module, "init_process_group", functools.partial(_with_hccl, position=0))
    patch.replace(dist, is_nccl_available=lambda: True)
    patch.add(dist, ProcessGroupNCCL=_hccl.ProcessGroupHCCL)
    patch.wrap(dist.Backend, "default_device_backend_map", _without_cuda)


aliases.add("cuda")
_replace_modules()
_replace_nccl()
patch.replace(torch.profiler.ProfilerActivity, CUDA=profiler.ProfilerActivity.NPU)
