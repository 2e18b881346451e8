"""Puts names in ``torch._C``, and has PyTorch's modules take them."""

import importlib
import sys

import torch


def supply(**names: object) -> None:
    vars(torch._C).update(names)


def bind_again() -> None:
    """These modules derive classes from ``torch._C``'s, or copy its functions, as they are imported."""
    for name in ("torch.cuda.streams", "torch.cuda.graphs", "torch.cuda.memory", "torch.cuda.nvtx"):
        module = sys.modules[name]
        before = dict(vars(module))
        importlib.reload(module)
        renewed = [name for name, value in before.items() if vars(torch.cuda).get(name, before) is value]
        vars(torch.cuda).update({name: getattr(module, name) for name in renewed})
    # In newer releases it asks CUDA for the graph's nodes.
    del torch.cuda.CUDAGraph.debug_dump
    native = vars(torch._C)
    vars(torch.cuda).update(
        _cudart=native["_cudart"],
        _is_in_bad_fork=native["_cuda_isInBadFork"],
        _exchange_device=native["_cuda_exchangeDevice"],
        _maybe_exchange_device=native["_cuda_maybeExchangeDevice"],
        _CudaDeviceProperties=native["_CudaDeviceProperties"],
    )
