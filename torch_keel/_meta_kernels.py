"""Asks PyTorch's Meta kernels what an operator returns, for calls that are too large to rehearse."""

import functools
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_keel import _C

# These have no Meta kernel, and a dry run cannot rehearse them. Each gives a tensor like its argument at this position.
_LIKE_AN_ARGUMENT = {
    **dict.fromkeys(("_add_relu", "_masked_softmax", "_masked_softmax_backward", "_logcumsumexp", "binomial"), 0),
    **dict.fromkeys(("_sample_dirichlet", "_dirichlet_grad", "_standard_gamma_grad"), 0),
    **dict.fromkeys(("_fake_quantize_learnable_per_tensor_affine", "_fake_quantize_learnable_per_channel_affine"), 0),
    **dict.fromkeys(("multi_margin_loss_backward", "multilabel_margin_loss_backward"), 1),
    "fractional_max_pool3d_backward": 1,
}


@functools.cache
def _fake_mode() -> FakeTensorMode:
    mode = FakeTensorMode(allow_fallback_kernels=False)
    mode.cache_enabled = False  # Plans are the cache, and theirs is bounded.
    return mode


def _call(op: Any, arguments: list[Any]) -> Any:
    parameters = op._schema.arguments
    named = {
        parameter.name: value for parameter, value in zip(parameters, arguments, strict=True) if parameter.kwarg_only
    }
    return op(*arguments[: len(arguments) - len(named)], **named)


def _call_for_cpu(op: Any, arguments: list[Any]) -> Any:
    """A fake tensor is a Meta tensor that names a device."""
    fakes = tree_map_only(torch.Tensor, lambda meta: FakeTensor(_fake_mode(), meta, torch.device("cpu")), arguments)
    with _fake_mode():
        results = _call(op, fakes)
    for meta, fake in zip(tree_leaves(arguments), tree_leaves(fakes), strict=True):
        if isinstance(meta, torch.Tensor) and meta.shape != fake.shape:
            meta.resize_(fake.shape).as_strided_(fake.shape, fake.stride())
    return results


def _stand_in(op: Any, arguments: list[Any]) -> tuple[Any, ...] | None:
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or op._schema.is_mutable or not _C.describe_settings()["dry_run"]:
        return None
    if name in _LIKE_AN_ARGUMENT:
        like = arguments[_LIKE_AN_ARGUMENT[name]]
        return (like.new_empty(like.shape),)
    if "fake_quantize" in name and "cachemask" in name:
        return torch.empty_like(arguments[0]), torch.empty_like(arguments[0], dtype=torch.bool)
    return None


def _run(name: str, overload: str, arguments: list[Any], for_cpu: bool) -> tuple[Any, ...] | None:
    op: Any = functools.reduce(getattr, (*name.split("::"), overload or "default"), torch.ops)
    try:
        results = (_call_for_cpu if for_cpu else _call)(op, arguments)
    except NotImplementedError:
        return _stand_in(op, arguments)
    except Exception:
        return None  # The CPU's kernel has the last word on what is an error.
    if op is torch.ops.aten.log_sigmoid_forward.default and not for_cpu:
        return results[0], results[1].new_empty(0)  # CUDA's kernel leaves the buffer empty.
    return (results,) if len(op._schema.returns) == 1 else tuple(results or ())


def _run_uncompiled(*call: Any) -> tuple[Any, ...] | None:
    # Inside a function that torch.compile is watching, it would take the kernel's frames for the program's.
    set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
    watching = set_eval_frame(None)
    try:
        return _run(*call)
    finally:
        set_eval_frame(watching)


def register() -> None:
    _C.set_meta_runner(_run_uncompiled)
