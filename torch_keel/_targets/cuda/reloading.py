"""Has the modules of ``torch.cuda`` pick up the names that Keel has put in ``torch._C``."""

import importlib
import sys
from multiprocessing.reduction import ForkingPickler

import torch

from keel._patching import patch


def install() -> None:
    reduce_event = vars(ForkingPickler)["_extra_reducers"][torch.cuda.Event]
    # These modules derive classes from those of torch._C, or copy its functions, as they are imported.
    for module_name in ("torch.cuda.streams", "torch.cuda.graphs", "torch.cuda.memory", "torch.cuda.nvtx"):
        module = sys.modules[module_name]
        before = dict(vars(module))
        importlib.reload(module)
        exported = [name for name, value in before.items() if vars(torch.cuda).get(name, before) is value]
        renewed = [name for name in exported if getattr(module, name) is not before[name]]
        patch.replace(torch.cuda, **{name: getattr(module, name) for name in renewed})
    ForkingPickler.register(torch.cuda.Event, reduce_event)
    patch.remove(torch.cuda.CUDAGraph, "debug_dump")  # In newer releases it asks CUDA for the graph's nodes.
    native = vars(torch._C)
    patch.replace(
        torch.cuda,
        _cudart=native["_cudart"],
        _is_in_bad_fork=native["_cuda_isInBadFork"],
        _exchange_device=native["_cuda_exchangeDevice"],
        _maybe_exchange_device=native["_cuda_maybeExchangeDevice"],
        _CudaDeviceProperties=native["_CudaDeviceProperties"],
    )
