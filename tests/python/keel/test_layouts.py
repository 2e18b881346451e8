"""Results have the CPU's strides whatever their operands' layouts, since a later view() depends on them."""

import random

import pytest
import torch
from support import as_if_large
from torch.nn import functional as F

from torch_keel import _C

aten = torch.ops.aten


def elementwise_operators():
    """Each functional ATen operator that is pointwise and needs only tensors, with how many."""
    for name in torch._C._dispatch_get_all_op_names():
        base, _, overload = name.removeprefix("aten::").partition(".")
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU"):
            op = getattr(getattr(aten, base), overload or "default")
            needed = [str(argument.type) for argument in op._schema.arguments if not argument.has_default_value()]
            if torch.Tag.pointwise in op.tags and not op._schema.is_mutable and set(needed) <= {"Tensor", "number"}:
                yield (
                    name,
                    lambda *xs, op=op, needed=needed: op(
                        *(x if t == "Tensor" else 0.5 for x, t in zip(xs * 2, needed, strict=False))
                    ),
                )


OPERATIONS = dict(sorted(elementwise_operators())) | {
    "where": lambda x, y, z: torch.where(x > 0, y, z),
    "hardtanh": lambda x, y, z: F.hardtanh(x),
    "hardswish": lambda x, y, z: F.hardswish(x),
    "hardswish_backward": lambda x, y, z: aten.hardswish_backward(x, y),
    "hardtanh_backward": lambda x, y, z: aten.hardtanh_backward(x, y, 0, 1),
    "floor_divide": lambda x, y, z: x // y,
    "complex": lambda x, y, z: torch.complex(x, y),
    "polar": lambda x, y, z: torch.polar(x, y),
    "abs": lambda x, y, z: x.abs(),
    "clamp": lambda x, y, z: x.clamp(y, z),
    "nan_to_num": lambda x, y, z: x.nan_to_num(),
    "masked_fill": lambda x, y, z: x.masked_fill(y > 0, 1),
    "empty out": lambda x, y, z: torch.floor_divide(x, y, out=x.new_empty(0)),
    "cast": lambda x, y, z: x.double(),
    "flip": lambda x, y, z: x.flip(0),
    "cat": lambda x, y, z: torch.cat([x, x]),
    "softmax": lambda x, y, z: x.softmax(-1),
    "convolution": lambda x, y, z: F.conv2d(x, x.new_ones(2, x.size(1), 1, 1)),
    "batch_norm": lambda x, y, z: F.batch_norm(x, None, None, training=True),
    "group_norm": lambda x, y, z: F.group_norm(x, 1),
    "layer_norm": lambda x, y, z: F.layer_norm(x, x.shape[-1:]),
    "adaptive_pool": lambda x, y, z: F.adaptive_avg_pool2d(x, 2),
    "reflection_pad": lambda x, y, z: F.pad(x, (0, 0, 0, 0), mode="reflect"),
}


def draw_view(rng, shape):
    """A function that lays a flat tensor out in a random order, with gaps, repeats and broadcast dimensions."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.7 else range(len(shape) - 1, -1, -1)
    plain, strides, step = rng.random() < 0.6, [0] * len(shape), 1
    for dim in order:
        strides[dim] = step * (1 if plain else rng.choice((0, 1, 1, 2)))
        step = max(step, strides[dim] * shape[dim])
    return lambda flat: flat.as_strided(shape, strides)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_result_has_the_cpus_strides(name, request):
    rng, flat = random.Random(name), torch.rand(1 << 13)
    on_device = flat.keel()
    for _ in range(1000 if request.config.getoption("every_sample") else 40):
        shape = [rng.choice((1, 1, 2, 3)) for _ in range(rng.choice((1, 2, 3, 4, 4, 4)))]
        broadcast = [[size if rng.random() < 0.85 else 1 for size in shape][rng.random() < 0.1 :] for _ in range(2)]
        views = [draw_view(rng, sizes) for sizes in (shape, *broadcast)]
        try:
            expected = OPERATIONS[name](*(view(flat) for view in views))
        except (RuntimeError, ValueError, IndexError):
            continue
        for large in (False, True):
            _C.clear_plans()
            with as_if_large(large):
                actual = OPERATIONS[name](*(view(on_device) for view in views))
            layouts = [(view(flat).shape, view(flat).stride()) for view in views]
            torch.testing.assert_close(
                actual,
                expected,
                check_device=False,
                check_stride=True,
                equal_nan=True,
                msg=lambda text, given=(layouts, large): f"{text} {given}",
            )
