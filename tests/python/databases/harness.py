"""Moves samples from PyTorch's databases to Keel, and compares the results with the CPU's."""

import contextlib
import os

import pytest
import torch
import torch.testing._utils
from known import EXCEPTIONS, STAY_ON_CPU
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

# Random operators put the generator back when they finish, which would hide that they drew from it.
torch.testing._utils.freeze_rng_state = contextlib.nullcontext

DTYPES = (torch.float32, torch.int64, torch.bool)


def cases(check, entries, name_of):
    """Parameters for a test, with the known exceptions skipped."""
    for entry in entries:
        reason = EXCEPTIONS.get((name_of(entry), check)) or EXCEPTIONS.get((name_of(entry), "*"))
        marks = [pytest.mark.skip(reason=reason)] if reason else []
        yield pytest.param(entry, id=name_of(entry), marks=marks)


def operators(check, condition=lambda op: True):
    supported = [op for op in op_db if is_chosen(op) and dtypes_of(op) and condition(op)]
    return list(cases(check, supported, lambda op: op.full_name))


def is_chosen(op):
    names = os.environ.get("KEEL_TEST_OPERATORS", "").split()
    return not names or op.name.removeprefix("nn.functional.") in names


def dtypes_of(op):
    return [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]


def copy_to(device, value, memo=None):
    """A deep copy on a device that keeps strides, offsets and aliasing, which ``to()`` would not."""
    memo = {} if memo is None else memo
    if isinstance(value, torch.Tensor):
        if id(value) not in memo:
            memo[id(value)] = _copy_tensor(device, value, memo)
        return memo[id(value)]
    if isinstance(value, dict):
        return {key: device if key == "device" and item else copy_to(device, item, memo) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copy_to(device, item, memo) for item in value)
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return value._replace(**{k: copy_to(device, v, memo) for k, v in value._asdict().items() if k != "batch_sizes"})
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    return value


def _copy_tensor(device, tensor, memo):
    if tensor.is_meta:
        return tensor
    if tensor.layout != torch.strided:
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)
    storage = tensor.untyped_storage()
    key = ("storage", storage._cdata)
    if key not in memo:
        memo[key] = torch.UntypedStorage(storage.nbytes(), device=device).copy_(storage)
    copy = torch.empty(0, dtype=tensor.dtype, device=device)
    copy.set_(memo[key], tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(copy, tensor.is_conj())
    torch._C._set_neg(copy, tensor.is_neg())
    return copy.requires_grad_(tensor.requires_grad)


def arguments_on(device, op, sample):
    args, kwargs = copy_to(device, ((sample.input, *sample.args), sample.kwargs))
    if position := STAY_ON_CPU.get(op.full_name):
        args = (*args[:position], *sample.args[position - 1 : position], *args[position + 1 :])
    return args, kwargs


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def drew_random_numbers():
    """Whether the device has drawn any since it was last seeded. Its numbers are not the CPU's."""
    return torch.keel.default_generators[0].get_offset() != 0


def assert_agree(actual, expected, *, values=True, **tolerances):
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert not values or ours == theirs or (ours != ours and theirs != theirs)
        elif values:
            torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerances)
        else:
            assert (ours.cpu().shape, ours.dtype) == (theirs.shape, theirs.dtype)
