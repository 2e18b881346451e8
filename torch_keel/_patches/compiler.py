"""Chooses who compiles the device's graphs: Inductor for a GPU if Triton is installed, and ``aot_eager`` otherwise."""

import functools
import importlib.util
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from keel._patching import patch
from torch_keel._profile import DEVICE_TYPE, GPU, NPU

has_left_a_graph_unfused = False
"""Whether a GPU's graph has run without Inductor, so that its memory says nothing of the real program's."""


@functools.cache
def _has_inductor() -> bool:
    return GPU is not None and importlib.util.find_spec("triton") is not None


def describe_progress() -> str:
    """Says what is being compiled now. Any thread may call it, and it imports nothing."""
    frames = [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    for frame in frames:
        if frame.f_code.co_name == "compile" and frame.f_globals.get("__name__") == "triton.compiler.compiler":
            return "compiling a kernel"
    modules = {frame.f_globals.get("__name__") for frame in frames}
    return "compiling a graph" if modules & {"torch._dynamo.convert_frame", "torch._inductor.compile_fx"} else ""


def _uses_the_device(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> bool:
    nodes = [node for part in module.modules() if isinstance(part, torch.fx.GraphModule) for node in part.graph.nodes]
    values = tree_leaves([inputs, [(node.meta.get("example_value"), node.meta.get("val")) for node in nodes]])
    return any(isinstance(value, torch.Tensor) and value.device.type == DEVICE_TYPE for value in values)


def compile_unfused(graph: torch.fx.GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
    """Is ``aot_eager``, but for views. Tracing assumes PyTorch's strides, and some of an NPU's results have others."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.backends.debugging import boxed_nop
    from torch._functorch.partitioners import min_cut_rematerialization_partition as partition

    def with_reshapes(part: torch.fx.GraphModule, examples: list[Any]) -> Any:
        for node in part.graph.nodes:
            if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
                node.target = torch.ops.aten.reshape.default
        part.recompile()
        return boxed_nop(part, examples)

    if NPU is None:
        return torch._dynamo.lookup_backend("aot_eager")(graph, list(inputs))
    backend = aot_autograd(fw_compiler=with_reshapes, partition_fn=partition, keep_inference_input_mutations=True)
    return backend(graph, inputs)


def _compile(graph: Sequence[Any], captures: bool) -> Any:
    global has_left_a_graph_unfused
    has_left_a_graph_unfused = GPU is not None
    if not (captures and GPU):
        return compile_unfused(*graph)
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition as partition

    from torch_keel._patches.graph_trees import COMPILERS

    return aot_autograd(**COMPILERS, partition_fn=partition, keep_inference_input_mutations=True)(*graph)


def _captures(patches: dict[str, Any] | None) -> bool:
    from torch._inductor import config

    chosen = {"triton.cudagraphs": config.triton.cudagraphs, "triton.cudagraph_trees": config.triton.cudagraph_trees}
    return all((patches or {}).get(name, default) for name, default in chosen.items())


def _divert(owner: Any, name: str, captures: Callable[..., bool]) -> None:
    """The function takes a graph and its inputs, and a method its object before those."""
    first = int(isinstance(owner, type))

    def diverting(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def compile_graph(*args: Any, **options: Any) -> Any:
            graph = args[first : first + 2]
            if len(graph) == 2 and not _has_inductor() and _uses_the_device(*graph):
                return _compile(graph, captures(*args, **options))
            return original(*args, **options)

        return compile_graph

    patch.wrap(owner, name, diverting)


class _TorchWithoutUploads:
    """Stands for ``torch`` in eager flex_attention, whose constants would synchronise where Inductor's do not."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    @staticmethod
    def tensor(data: Any, **options: Any) -> torch.Tensor:
        return torch.full((), data, **options) if isinstance(data, int | float) else torch.tensor(data, **options)

    @staticmethod
    def where(condition: torch.Tensor, chosen: Any, other: Any) -> torch.Tensor:
        if isinstance(other, torch.Tensor) and other.device != condition.device:
            other = other.new_empty((), device=condition.device).fill_(other)
        return torch.where(condition, chosen, other)


def _spare_uploads(module: Any) -> None:
    if not _has_inductor():
        patch.replace(module, torch=_TorchWithoutUploads())


def register() -> None:
    # torch.compile goes through this wrapper, so diverting it saves the import of Inductor.
    _divert(torch._TorchCompileInductorWrapper, "__call__", lambda wrapper, *_, **__: _captures(wrapper.config))
    patch.on_import(
        "torch._inductor.compile_fx",
        lambda module: _divert(module, "compile_fx", lambda *_, config_patches=None, **__: _captures(config_patches)),
    )
    if not GPU:
        patch.on_import(
            "torch._dynamo.backends.cudagraphs", lambda module: _divert(module, "cudagraphs", lambda *_, **__: True)
        )
    patch.on_import("torch._higher_order_ops.flex_attention", _spare_uploads)
