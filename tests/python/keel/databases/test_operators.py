"""PyTorch's OpInfo database: Keel against the CPU."""

import random

import pytest
import torch
from harness import assert_agree, drew_random_numbers, dtypes_of, operators
from known import RESIZE_THEMSELVES, ROUNDED_ONCE, WAITS
from releases import has_nondeterministic_output
from samples import arguments_on, tensors_in
from support import as_if_large, waits
from torch.utils._pytree import tree_map, tree_map_only

from torch_keel import _C

pytestmark = pytest.mark.filterwarnings("ignore")


def samples_of(op, choose, count=3, dtypes=None, requires_grad=False):
    # sample_inputs() would inspect the stack and reseed every device for each sample, which is most of a test's time.
    torch.default_generator.manual_seed(0)
    groups = (op.sample_inputs_func(op, "cpu", dtype, requires_grad) for dtype in dtypes or dtypes_of(op))
    return [sample for group in groups for sample in choose(group, count)]


def in_float32(run, result, arguments):
    wide = tree_map_only(torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, arguments)
    return tree_map(lambda exact, usual: exact.to(usual.dtype), run(*wide), result)


def check(op, sample, run, *, miss_first=True):
    """Compares run(args, kwargs) on the two devices. Returns the operators that waited.

    It runs with no plans, then with them, and then with none again as if its tensors were too large to rehearse.
    """
    try:
        args, kwargs = arguments_on("cpu", op, sample)
        expected = run(args, kwargs), (args, kwargs)
    except Exception:
        return set()  # The CPU does not support this form.
    waited_for = set()
    for way in ("miss", "hit", "large") if miss_first else ("hit",):
        if way != "hit":
            _C.clear_plans()
        args, kwargs = arguments_on("keel", op, sample)
        torch.keel.manual_seed(0)
        with waits() as waited, as_if_large(way == "large"):
            result = run(args, kwargs)
        waited_for |= set(waited)
        values = not (has_nondeterministic_output(op) or drew_random_numbers())
        try:
            assert_agree(result, expected[0], values=values, strides=True)
        except AssertionError:
            if op.full_name not in ROUNDED_ONCE:
                raise
            assert_agree(result, in_float32(run, *expected), strides=True)
        assert_agree(tensors_in((args, kwargs)), tensors_in(expected[1]), values=values)
    assert waited_for <= WAITS.keys() | RESIZE_THEMSELVES
    return waited_for


def call(op):
    return lambda args, kwargs: op(*args, **kwargs)


@pytest.mark.parametrize("op", operators("results"))
def test_results(op, choose):
    for sample in samples_of(op, choose):
        check(op, sample, call(op))


@pytest.mark.parametrize("op", operators("in_place", lambda op: op.inplace_variant))
def test_in_place(op, choose):
    for sample in samples_of(op, choose, 2):
        check(op, sample, lambda args, kwargs: op.inplace_variant(*args, **kwargs))


@pytest.mark.parametrize("op", operators("out", lambda op: op.supports_out))
def test_out(op, choose):
    def strided(like):
        return like.new_zeros(*like.shape, 2)[..., 1]

    def run(make_out):
        def with_out(args, kwargs):
            result = op(*args, **kwargs)
            out = make_out(result) if isinstance(result, torch.Tensor) else tuple(map(make_out, result))
            op(*args, **kwargs, out=out)
            return out

        return with_out

    for sample in samples_of(op, choose, 1):
        for make_out in (torch.zeros_like, lambda like: like.new_empty(0), strided):
            check(op, sample, run(make_out))


def is_differentiable(op):
    return op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")


@pytest.mark.parametrize("op", operators("gradients", is_differentiable))
def test_gradients(op, choose):
    def gradients(args, kwargs):
        outputs = [output for output in tensors_in(op(*args, **kwargs)) if output.requires_grad]
        weights = [torch.arange(out.numel()).cos().view(out.shape).to(out.device, out.dtype) for out in outputs]
        inputs = [tensor for tensor in tensors_in((args, kwargs)) if tensor.requires_grad]
        return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)

    for sample in samples_of(op, choose, dtypes=[torch.float32], requires_grad=True):
        check(op, sample, gradients)


@pytest.mark.parametrize("op", operators("errors", lambda op: op.error_inputs_func))
def test_errors(op):
    def run(device, sample):
        args, kwargs = arguments_on(device, op, sample)
        op(*args, **kwargs)
        torch.keel.synchronize()

    for error in op.error_inputs("cpu"):
        try:
            run("cpu", error.sample_input)
            continue  # The error is not the CPU's.
        except error.error_type:
            pass
        _C.clear_plans()
        for _ in range(2):
            with pytest.raises(error.error_type, match=error.error_regex or None):
                run("keel", error.sample_input)


@pytest.mark.parametrize("part", range(4))
def test_shuffled_samples_share_no_plan_wrongly(part, choose):
    # Each part keeps its plans throughout. Neighbours in the database, which share the most ATen operators, are in one.
    ops = [case.values[0] for case in operators("results") if not case.marks]
    ops = ops[part * len(ops) // 4 : (part + 1) * len(ops) // 4]
    samples = [(op, sample) for op in ops for sample in samples_of(op, choose)]
    random.Random(part).shuffle(samples)
    for op, sample in samples:
        try:
            check(op, sample, call(op), miss_first=False)
        except Exception as error:
            raise AssertionError(f"{op.full_name}: {sample.summary()}") from error
