"""Two calls that differ in one thing must not share a plan wrongly."""

from dataclasses import dataclass, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

OPERATIONS = {
    "add": lambda x, y, n: torch.add(x, y, alpha=n),
    "add in place": lambda x, y, n: x.add_(y, alpha=n),
    "mul out": lambda x, y, n: torch.mul(y, n, out=x),
    "scalar tensor": lambda x, y, n: x * torch.tensor(n),
    "pow": lambda x, y, n: x.pow(n),
    "divide": lambda x, y, n: x / n,
    "addmm": lambda x, y, n: torch.addmm(x, x, y, beta=n),
    "dot": lambda x, y, n: x[0].dot(y[1]),
    "sum": lambda x, y, n: x.sum(1),
    "cat": lambda x, y, n: torch.cat([x, y]),
    "copy": lambda x, y, n: x.copy_(y),
    "fill": lambda x, y, n: x.fill_(n),
    "where": lambda x, y, n: torch.where(x == y, x, n),
    "hardtanh": lambda x, y, n: F.hardtanh(x, -400, n),
    "roll": lambda x, y, n: x.roll(1, 0),
    "index_put": lambda x, y, n: x.index_put_((torch.tensor([2, 0, 1]),), y),
    "convolution": lambda x, y, n: F.conv2d(x.expand(2, 1, 3, 3), y[None, None], padding=1),
    "layer_norm": lambda x, y, n: F.layer_norm(x, (3,), y[0], eps=abs(n)),
}

CHOICES = {
    "strides": [(3, 1), (1, 3), (6, 2), (0, 1)],
    "offset": [0, 1, 20],
    "dtype": [torch.float32, torch.float64, torch.bfloat16, torch.int8, torch.int64, torch.complex64, torch.bool],
    "number": [2, 2.0, 0.5, True, -1, 300, 1j, 1e300],
    "alias": ["none", "same tensor", "same memory", "shifted", "far"],
    "bit": ["none", "conjugate", "negative"],
    "flag": ["none", "no_grad", "inference", "float64", "no oneDNN", "deterministic"],
}


@dataclass(frozen=True)
class Call:
    strides: tuple
    offset: int
    dtype: torch.dtype
    number: complex
    alias: str
    bit: str
    flag: str

    def run(self, operation, device):
        memory = (torch.arange(80) % 7).to(self.dtype) * (1 + 2j if self.dtype.is_complex else True)
        memory = memory.to(device)
        x = memory.as_strided((3, 3), self.strides, self.offset)
        shift = {"same memory": 0, "shifted": 1, "far": 40}.get(self.alias)
        y = (memory.roll(3) if shift is None else memory).as_strided((3, 3), (3, 1), self.offset + (shift or 0))
        y = x if self.alias == "same tensor" else y
        y = {"conjugate": y.conj, "negative": y._neg_view}.get(self.bit, lambda: y)()
        try:
            torch.set_default_dtype(torch.float64 if self.flag == "float64" else torch.float32)
            torch.use_deterministic_algorithms(self.flag == "deterministic")
            torch._C._set_mkldnn_enabled(self.flag != "no oneDNN")
            with torch.inference_mode(self.flag == "inference"), torch.set_grad_enabled(self.flag == "none"):
                result = operation(x, y, self.number)
                torch.keel.synchronize()
            return result.cpu(), memory.cpu()
        except (RuntimeError, TypeError, ValueError) as error:
            return type(error)
        finally:
            torch.set_default_dtype(torch.float32)
            torch.use_deterministic_algorithms(False)
            torch._C._set_mkldnn_enabled(True)


@st.composite
def neighbours(draw):
    first = Call(**{name: draw(st.sampled_from(values)) for name, values in CHOICES.items()})
    name = draw(st.sampled_from(list(CHOICES)))
    return first, replace(first, **{name: draw(st.sampled_from(CHOICES[name]))})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(neighbours())
def test_a_call_is_right_after_one_that_differs_in_one_thing(name, calls):
    for call in (*calls, *calls):
        actual, expected = call.run(OPERATIONS[name], "keel"), call.run(OPERATIONS[name], "cpu")
        if isinstance(expected, type) or isinstance(actual, type):
            assert actual is expected
        else:
            torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("count", [3, 40])
def test_long_lists_are_keyed_by_their_overlaps(count):
    def step(device, gradient_starts):
        whole = torch.arange(8.0 * count, device=device)
        weights = [whole[4 * index : 4 * index + 4] for index in range(count)]
        gradients = [whole[start : start + 4] for start in gradient_starts]
        options = {"weight_decay": 0, "momentum": 0, "lr": 0.5, "dampening": 0}
        torch._fused_sgd_(weights, gradients, [], nesterov=False, maximize=False, is_first_step=False, **options)
        return whole

    apart = range(4 * count, 8 * count, 4)
    for starts in (apart, range(0, 4 * count, 4), [*apart[:-1], 2], apart):
        assert torch.equal(step("keel", starts).cpu(), step("cpu", starts))
