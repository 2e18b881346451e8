"""Gives PyTorch ``torch.npu`` and the backend "hccl"."""

import sys

import torch

from keel._patching import patch
from torch_keel import _api

from . import _hccl, npu
from .utils import _dynamo


def install() -> None:
    _api._share_classes(npu.Stream, npu.Event)
    torch._register_device_module("npu", npu)
    # Without these aliases `import torch.npu.amp` would run that module a second time.
    loaded = {name: module for name, module in sys.modules.items() if name.startswith(f"{npu.__name__}.")}
    sys.modules.update({name.replace("torch_npu", "torch", 1): module for name, module in loaded.items()})
    _hccl.install()
    patch.on_import("torch._dynamo.device_interface", lambda _: _dynamo._dynamo_register_interface_for_device())
