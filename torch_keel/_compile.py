"""Keeps ``torch.compile`` from giving Keel's tensors to Inductor, whose CPU code would bypass the stream."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves

from _keel_boot.imports import after_import


def uses_keel(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> bool:
    graphs = [part.graph for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    values = tree_leaves([inputs, [node.meta.get("example_value") for graph in graphs for node in graph.nodes]])
    return any(isinstance(value, torch.Tensor) and value.device.type == "keel" for value in values)


def aot_eager(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
    backend: Callable[..., Any] = torch._dynamo.lookup_backend("aot_eager")
    return backend(module, inputs)


def keel_or_inductor(
    module: torch.fx.GraphModule, inputs: Sequence[Any], mode: str | None = None, options: dict[str, Any] | None = None
) -> Any:
    if uses_keel(module, inputs):
        return aot_eager(module, inputs)
    return torch._TorchCompileInductorWrapper(mode, options, None)(module, inputs)


def _set_default(registry: Any) -> None:
    if registry.get_default_backend() == "inductor":
        registry.set_default_backend(keel_or_inductor)


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError('Inductor cannot compile for Keel. Leave out the backend, or use backend="aot_eager".')


def _refuse_inductor(codegen: Any) -> None:
    refusal = type("KeelHasNoCodegen", (), {"__init__": _refuse, "create": _refuse, "supports_caching": False})
    codegen.register_backend_for_device("keel", refusal, refusal)
    codegen.register_device_op_overrides("keel", codegen.DeviceOpOverrides())  # It is looked up first.


def register() -> None:
    """Acts only once the program imports Dynamo, which takes a second."""
    after_import("torch._dynamo.backends.registry", _set_default)
    after_import("torch._inductor.codegen.common", _refuse_inductor)
