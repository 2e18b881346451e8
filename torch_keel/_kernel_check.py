"""The worker of ``keel check-kernels``: runs the samples of PyTorch's OpInfo database on the device and on the CPU."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.testing._utils
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from keel._patching import patch
from torch_keel import _C, _api
from torch_keel._profile import DEVICE_TYPE

# A chip sums in another order than the CPU, so these are wider than PyTorch's own tolerances.
_TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-3, torch.complex64: 1e-3}
_TYPES = (*_TOLERANCES, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_UNSET = ("empty", "new_empty", "resize")  # These operators' results have no values to compare.

_Form = Callable[[Any, Sequence[Any], dict[str, Any]], Any]


def _result(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return op(*args, **kwargs)


def _in_place(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return op.inplace_variant(*args, **kwargs)


def _gradients(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    outputs = [each for each in _tensors(op(*args, **kwargs)) if each.requires_grad]
    weights = [torch.arange(each.numel()).cos().view(each.shape).to(each) for each in outputs]
    inputs = [each for each in _tensors((args, kwargs)) if each.requires_grad]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _run(form: _Form, op: Any, sample: Any, device: str) -> list[Tensor]:
    """Returns the results and then the operands, so that a stray write shows too."""

    def copy(tensor: Tensor) -> Tensor:
        # Going through the storage keeps gaps and offsets, which to() would not.
        whole = tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)
        view = whole.to(device, copy=True).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.requires_grad_(tensor.requires_grad)

    args, kwargs = tree_map_only(Tensor, copy, ((sample.input, *sample.args), sample.kwargs))
    results = form(op, args, kwargs | ({"device": device} if kwargs.get("device") else {}))
    return [each.detach().cpu() for each in _tensors((results, args, kwargs))]


def _functions() -> Any:
    """Maps each of the library's functions to whether it has served a call."""
    return (_C.describe_kernels() or {})["has_served"]


def _served() -> set[str]:
    return {name for name, has_served in _functions().items() if has_served}


def _difference(form: _Form, op: Any, sample: Any, dtype: torch.dtype) -> str | None:
    """Returns None too if the CPU refuses the sample, or if the library has no part in it."""
    _C.forget_served_kernels()
    try:
        expected = _run(form, op, sample, "cpu")
    except Exception:
        return None
    _api.manual_seed(0)
    try:
        actual = _run(form, op, sample, DEVICE_TYPE)
        _api.synchronize()
    except Exception as error:
        return str(error) if _served() or "the kernel library's" in str(error) else None
    if not _served():
        return None
    tolerance = _TOLERANCES.get(dtype, 1e-5)
    if _C.default_generator(0).get_offset() or op.name.startswith(_UNSET):
        actual, expected = ([torch.zeros_like(each) for each in side] for side in (actual, expected))
    try:
        for ours, theirs in zip(actual, expected, strict=True):
            allowed = tolerance * (theirs.is_floating_point() or theirs.is_complex())
            torch.testing.assert_close(ours, theirs, rtol=allowed, atol=allowed, equal_nan=True)
    except (AssertionError, ValueError) as error:
        return str(error)
    return None


def _trials(op: Any, most: int) -> Iterator[tuple[_Form, Any, torch.dtype]]:
    for dtype in (each for each in _TYPES if each in op.supported_dtypes("cpu")):
        has_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        for form in (_result, *[_in_place] * bool(op.inplace_variant), *[_gradients] * has_gradients):
            torch.default_generator.manual_seed(0)
            for sample in itertools.islice(op.sample_inputs_func(op, "cpu", dtype, form is _gradients), most):
                yield form, sample, dtype


def _verdict(op: Any, most: int) -> dict[str, Any]:
    served: set[str] = set()
    for form, sample, dtype in _trials(op, most):
        if difference := _difference(form, op, sample, dtype):
            words = " ".join(difference.split())[:300]
            what = f"{form.__name__.strip('_').replace('_', ' ')}, for {dtype} and {sample.summary()}"
            return {"served": sorted(_served()), "fault": f"{what}: {words}"}
        served |= _served()
    return {"served": sorted(served)}


def check(names: Sequence[str], most: int, first: int) -> Iterator[dict[str, Any]]:
    """Announces each operator from the index ``first`` on, and then gives its verdict. It stops if the device fails."""
    if unknown := set(names).difference(*({op.name, op.full_name} for op in op_db)):
        raise ValueError(f"OpInfo has no operator {min(unknown)!r}. Its names are like mm and nn.functional.linear.")
    warnings.simplefilter("ignore")
    # OpInfo would put the generator back after a random operator, and so hide that it drew.
    patch.replace(torch.testing._utils, freeze_rng_state=contextlib.nullcontext)
    chosen = [op for op in op_db if not names or {op.name, op.full_name} & set(names)]
    for index, op in enumerate(chosen[first:], first):
        yield {"index": index, "operator": op.full_name}
        yield _verdict(op, most)
        if _C.is_lost(0):
            return
    yield {"finished": True, "functions": list(_functions())}
