"""Gives PyTorch ``torch.npu`` and the backend "hccl"."""

import sys
from types import ModuleType

import torch

from keel._patching import patch
from torch_keel import _api

from . import _hccl, npu
from ._refusals import refusal
from .utils import _dynamo


def _refuse_triton(driver: ModuleType) -> None:
    """An NPU's kernels go through Huawei's fork of Triton, whose compiler has other rules than NVIDIA's."""
    patch.replace(driver, _create_driver=refusal("A Triton kernel under --npu, unlike one under --gpu,"))


def install() -> None:
    _api._share_classes(npu.Stream, npu.Event)
    torch._register_device_module("npu", npu)
    # Without these aliases `import torch.npu.amp` would run that module a second time.
    loaded = {name: module for name, module in sys.modules.items() if name.startswith(f"{npu.__name__}.")}
    sys.modules.update({name.replace("torch_npu", "torch", 1): module for name, module in loaded.items()})
    _hccl.install()
    patch.add(torch.version, cann=npu.utils.get_cann_version())
    patch.on_import("torch._dynamo.backends.registry", _dynamo._register_backend)
    patch.on_import("triton.runtime.driver", _refuse_triton)
    patch.on_import("torch._dynamo.device_interface", lambda _: _dynamo._dynamo_register_interface_for_device())
