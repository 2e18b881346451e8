"""Chooses entries of PyTorch's databases, and compares Keel's results with the CPU's."""

import contextlib

import pytest
import torch
import torch.testing._utils
from known import EXCEPTIONS
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

# Random operators put the generator back when they finish, which would hide that they drew from it.
torch.testing._utils.freeze_rng_state = contextlib.nullcontext

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool)


def cases(check, entries, name_of):
    """Parameters for a test, with the known exceptions skipped."""
    for entry in entries:
        reason = EXCEPTIONS.get((name_of(entry), check)) or EXCEPTIONS.get((name_of(entry), "*"))
        marks = [pytest.mark.skip(reason=reason)] if reason else []
        yield pytest.param(entry, id=name_of(entry), marks=marks)


def operators(check, condition=lambda op: True):
    supported = [op for op in op_db if dtypes_of(op) and condition(op)]
    return list(cases(check, supported, lambda op: op.full_name))


def dtypes_of(op):
    return [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]


def drew_random_numbers():
    """Whether the device has drawn any since it was last seeded. Its numbers are not the CPU's."""
    return torch.keel.default_generators[0].get_offset() != 0


def assert_agree(actual, expected, *, values=True, strides=False, **tolerances):
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        if strides and isinstance(theirs, torch.Tensor) and theirs.layout == torch.strided and theirs.numel():
            assert ours.stride() == theirs.stride(), f"strides of {tuple(theirs.shape)}"
        if not isinstance(theirs, torch.Tensor):
            assert not values or ours == theirs or (ours != ours and theirs != theirs)
        elif values:
            torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerances)
        else:
            assert (ours.cpu().shape, ours.dtype) == (theirs.shape, theirs.dtype)
