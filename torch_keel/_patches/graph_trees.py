"""The lifetime of results under ``mode="reduce-overhead"``, where a GPU's next step reuses their memory.

The steps are counted as torch._inductor.cudagraph_trees counts them. Nothing is captured.
"""

import functools
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.mutation_guard import GenerationTracker
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.utils._pytree import tree_leaves

from torch_keel import _C

_OVERWRITTEN = (
    "Error: accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run. Stack trace: {}. To "
    "prevent overwriting, clone the tensor outside of torch.compile() or call "
    "torch.compiler.cudagraph_mark_step_begin() before each model invocation."
)


class _Tree:
    """The state of one device's CUDA graph tree: the current step, and the results that the next overwrites."""

    def __init__(self) -> None:
        self.step: int | None = None
        self.awaits_backward = False
        self.results: weakref.WeakKeyDictionary[torch.UntypedStorage, str] = weakref.WeakKeyDictionary()

    def begin_call(self) -> None:
        trees = sys.modules.get("torch._inductor.cudagraph_trees")
        marked = trees.MarkStepBox.mark_step_counter if trees else 0
        step = marked or GenerationTracker.generation
        if step != self.step and (marked or not self.awaits_backward):
            for storage, trace in self.results.items():
                _C.invalidate_storage(storage._cdata, _OVERWRITTEN.format(trace))
            self.results.clear()
        self.step = step


_trees: dict[torch.device, _Tree] = defaultdict(_Tree)


def _device_of_capture(graph: torch.fx.GraphModule) -> torch.device | None:
    """Returns None if Inductor might not capture the whole graph, so that a doubt never becomes an error."""
    from torch._inductor.utils import get_first_incompatible_cudagraph_node

    values = tree_leaves([node.meta.get("val") for node in graph.graph.nodes])
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    context = torch._guards.TracingContext.try_get()
    facts = context.fw_metadata if context else None
    changed = {index for index, each in enumerate(facts.input_info) if each.mutates_data} if facts else {0}
    if len(devices) != 1 or changed - set(facts.static_input_indices if facts else ()):
        return None
    return None if get_first_incompatible_cudagraph_node(graph) else devices.pop()


def _compile(is_training: bool, graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    device = _device_of_capture(graph)
    nodes = tree_leaves(graph.graph.output_node().args)
    traces = [(getattr(node, "stack_trace", None) or "[Could not find stack trace]").strip() for node in nodes]

    def run(*inputs: Any) -> Any:
        if device is None:
            return graph.forward(*inputs)
        tree = _trees[device]
        tree.begin_call()
        results = graph.forward(*inputs)
        given = {each.untyped_storage() for each in inputs if isinstance(each, torch.Tensor)}
        for result, trace in zip(results, traces, strict=True):
            if isinstance(result, torch.Tensor) and result.numel() and result.untyped_storage() not in given:
                tree.results[result.untyped_storage()] = trace
        tree.awaits_backward |= is_training
        return results

    return make_boxed_func(run)


def _compile_backward(graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    def run(*inputs: Any) -> Any:
        for each in inputs:
            if isinstance(each, torch.Tensor) and each.device in _trees:
                _trees[each.device].awaits_backward = False
        return graph.forward(*inputs)

    return make_boxed_func(run)


COMPILERS = {
    "fw_compiler": functools.partial(_compile, True),
    "inference_compiler": functools.partial(_compile, False),
    "bw_compiler": _compile_backward,
}
