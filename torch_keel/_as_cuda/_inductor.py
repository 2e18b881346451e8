"""Sends Keel's graphs to ``aot_eager`` even where a program names Inductor, as many CUDA programs do."""

from collections.abc import Sequence
from typing import Any

import torch

from torch_keel import _compile


def install() -> None:
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    def compile_graph(self: Any, module: torch.fx.GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
        if _compile.uses_keel(module, inputs):
            return _compile.aot_eager(module, inputs)
        return inductor(self, module, inputs, **options)

    wrapper.__call__ = compile_graph
