"""The bundled library's functions, under the example's runtime, whose handles are plain C structs."""

import concurrent.futures
import ctypes
import re
from ctypes import POINTER, Structure, byref, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch
from support import KEEL, run
from torch.nn import functional as F

from keel._package import native_folder
from torch_keel import _C

HEADER = (native_folder() / "include/keel/diopi_operators.h").read_text()
SIGNATURES = dict(re.findall(r"diopiError_t\s+diopi(\w+)\(\s*diopiContextHandle_t context,([^)]*)\)", HEADER))
SIGNATURES |= dict.fromkeys(("Sqrt", "Tanh"), "diopiTensorHandle_t out, diopiConstTensorHandle_t x")
DTYPES = {torch.uint8: 1, torch.int64: 6, torch.float32: 9, torch.float64: 10, torch.bool: 11}
PLAIN = {"double": ctypes.c_double, "float": ctypes.c_float, "bool": ctypes.c_bool, "int64_t": c_int64}


class Sizes(Structure):
    _fields_ = (("data", POINTER(c_int64)), ("len", c_int64))


class Tensor(Structure):
    _fields_ = (("data", c_void_p), ("shape", Sizes), ("stride", Sizes), ("dtype", c_int))


def sizes(values):
    return Sizes((c_int64 * len(values))(*values), len(values))


def handle(tensor):
    return ctypes.pointer(Tensor(tensor.data_ptr(), sizes(tensor.shape), sizes(tensor.stride()), DTYPES[tensor.dtype]))


def number(value):
    kind, code = (ctypes.c_double, 10) if isinstance(value, float) else (c_int64, 6)
    return byref(type("Scalar", (Structure,), {"_fields_": (("stype", c_int), ("value", kind))})(code, value))


def convert(kind, value):
    if isinstance(value, torch.Tensor):
        return handle(value)
    converters = PLAIN | {
        "const diopiScalar_t*": number,
        "diopiSize_t": sizes,
        "diopiSize_t*": lambda values: byref(sizes(values)),
        "const int64_t*": lambda dim: byref(c_int64(dim)),
        "const char*": str.encode,
        "diopiConstTensorHandle_t*": lambda tensors: (POINTER(Tensor) * len(tensors))(*map(handle, tensors)),
        "diopiGeneratorHandle_t": lambda state: state,
    }
    return None if value is None else converters.get(kind, c_int)(value)


@pytest.fixture(scope="module")
def call(stand_ins):
    ctypes.CDLL(stand_ins / "example_diopi/libminimal_runtime.so", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(Path(_C.__file__).with_name("libkeel_kernels_aten.so"))
    library.diopiGetLastErrorString.restype = ctypes.c_char_p

    def call(name, *values):
        kinds = [" ".join(parameter.split()[:-1]) for parameter in SIGNATURES[name].split(",")]
        if library[f"diopi{name}"](None, *[convert(*pair) for pair in zip(kinds, values, strict=True)]) != 0:
            raise RuntimeError(library.diopiGetLastErrorString().decode())

    return call


def gradients(function, *inputs):
    """A gradient for the result, and then the inputs' own."""
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    result = function(*inputs)
    dout = torch.randn_like(result)
    return dout, list(torch.autograd.grad(result, inputs, dout))


def out_of_place():
    """(name, the expected outputs, the other arguments)"""
    torch.manual_seed(0)
    a, b, m, bias = torch.rand(3, 4) + 1, torch.randn(4, 3).t(), torch.randn(4, 4), torch.randn(4)
    image, kernel, rows, cube = (
        torch.randn(2, 4, 5, 5),
        torch.randn(4, 2, 3, 3),
        torch.tensor([[2, 0], [2, 1]]),
        torch.randn(2, 4, 4),
    )
    yield "CastDtype", [a.double()], [a]
    yield "Cat", [torch.cat([a, b, a], 1)], [[a, b, a], 3, 1]
    yield "Arange", [torch.arange(1, 9, 2)], [1, 9, 2]
    yield "Tril", [m.tril(1)], [m, 1]
    yield "MaskedFillScalar", [a.masked_fill(b > 0, 7)], [a, b > 0, 7]
    yield "Add", [a + 2 * bias], [a, bias, 2]
    yield "AddScalar", [rows + 1.5], [rows, 0.5, 3]
    yield "Sub", [a - b], [a, b, 1]
    yield "Mul", [a * b], [a, b]
    yield "MulScalar", [rows * 3], [rows, 3]
    yield "Div", [(b / a).floor()], [b, a, 2]
    yield "DivScalar", [a / 3], [a, 3, 0]
    yield from ((name, [getattr(torch, name.lower())(x)], [x]) for name, x in (("Sqrt", a), ("Tanh", b), ("Relu", b)))
    yield "ThresholdBackward", [a * (b > 0)], [a, b, 0]
    yield "Gelu", [F.gelu(b, approximate="tanh")], [b, "tanh"]
    dout, expected = gradients(F.gelu, b)
    yield "GeluBackward", expected, [dout, b, "none"]
    yield "LerpScalar", [a.lerp(b, 0.25)], [a, b, 0.25]
    yield "Sum", [a.sum(1, keepdim=True)], [a, [1]]
    yield "Sum", [a.sum()], [a, []]
    yield "Mean", [image.mean([0, 2])], [image, [0, 2]]
    yield "Argmax", [b.argmax(1)], [b, 1, False]
    yield "Argmax", [b.argmax()], [b, None, False]
    yield "Mm", [b @ m], [b, m]
    yield "Bmm", [cube @ cube], [cube, cube]
    yield "Matmul", [cube @ m], [cube, m]
    yield "Addmm", [2 * bias + 3 * a @ m], [bias, a, m, 2, 3]
    yield "Linear", [F.linear(cube, m, bias)], [cube, m, bias]
    yield "Linear", [F.linear(a, m)], [a, m, None]
    dout, expected = gradients(F.linear, cube, m, bias)
    yield "LinearBackward", expected, [dout, cube, m]

    options = [[2, 1], [1, 1], [1, 2], 2]
    yield "Convolution2d", [F.conv2d(image, kernel, bias, *options)], [image, kernel, bias, *options]
    dout, expected = gradients(lambda *inputs: F.conv2d(*inputs, *options), image, kernel, bias)
    yield "Convolution2dBackward", expected, [dout, image, kernel, [4], *options]
    yield "Convolution2dBackward", [None, expected[1], None], [dout, image, kernel, None, *options]
    normalized = torch.native_batch_norm(image, bias, bias, None, None, True, 0.1, 1e-5)
    yield "BatchNorm", normalized, [image, bias, bias, None, None, True, 0.1, 1e-5]
    dout, expected = gradients(lambda x, *affine: F.batch_norm(x, None, None, *affine, True), image, bias, bias)
    yield "BatchNormBackward", expected, [dout, image, bias, None, None, *normalized[1:], True, 1e-5]
    normalized = torch.native_layer_norm(cube, [4], bias, bias, 1e-5)
    yield "LayerNorm", normalized, [cube, bias, bias, [4], 1e-5]
    dout, expected = gradients(lambda x, *affine: F.layer_norm(x, [4], *affine), cube, bias, bias)
    yield "LayerNormBackward", expected, [dout, cube, bias, bias, *normalized[1:], [4]]
    options = [[2, 2], [2, 2], [0, 0], [1, 1], True]
    pooled = F.max_pool2d_with_indices(image, *options)
    yield "MaxPool2dWithIndices", pooled, [image, *options]
    dout, expected = gradients(lambda x: F.max_pool2d(x, *options), image)
    yield "MaxPool2dBackward", expected, [dout, image, *options, pooled[1]]
    yield "AdaptiveAvgPool2d", [F.adaptive_avg_pool2d(image, 2)], [image, [2, 2]]
    dout, expected = gradients(lambda x: F.adaptive_avg_pool2d(x, 2), image)
    yield "AdaptiveAvgPool2dBackward", expected, [dout, image]
    yield "Embedding", [a[rows]], [a, rows, -1, False, False]
    dout, expected = gradients(lambda weight: F.embedding(rows, weight, 0), a)
    yield "EmbeddingBackward", expected, [dout, rows, 3, 0, False, False]
    for name, function in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
        yield name, [function(b, 0)], [b, 0]
        dout, expected = gradients(lambda x, function=function: function(x, 0), b)
        yield f"{name}Backward", expected, [dout, function(b, 0), 0]
    for x in (b, image):
        for code, reduction in enumerate(("none", "mean", "sum")):
            yield from losses(x, torch.randint(4, x[:, 0].shape), torch.rand(4), code, reduction)


def losses(x, target, weight, code, reduction):
    def nll(x):
        return F.nll_loss(x, target, weight, ignore_index=1, reduction=reduction)

    total = (weight[target] * (target != 1)).sum() * (code != 0)
    dout, expected = gradients(nll, x)
    yield "NLLLoss", [nll(x)], [x, target, weight, code, 1]
    yield "NLLLossV2", [nll(x), total], [x, target, weight, code, 1]
    yield "NLLLossBackward", expected, [dout, x, target, weight, code, 1]
    yield "NLLLossV2Backward", expected, [dout, x, target, weight, total, code, 1]
    for truth, ignored in ((target, 1), (x.softmax(1).flip(0), -100)):

        def entropy(x, truth=truth, ignored=ignored):
            return F.cross_entropy(x, truth, weight, ignore_index=ignored, reduction=reduction, label_smoothing=0.1)

        dout, expected = gradients(entropy, x)
        yield "CrossEntropyLoss", [entropy(x)], [x, truth, weight, code, ignored, 0.1]
        yield "CrossEntropyLossBackward", expected, [dout, x, truth, weight, code, ignored, 0.1]


OUT_OF_PLACE = list(out_of_place())
IN_PLACE = {
    "Fill": lambda x, y: ([x, 2.5], torch.full_like(x, 2.5)),
    "CopyInp": lambda x, y: ([y[0], x], y[0].expand_as(x)),
    "AddInp": lambda x, y: ([x, y, 2], x + 2 * y),
    "MulInpScalar": lambda x, y: ([x, 0.5], x / 2),
    "ReluInp": lambda x, y: ([x], x.relu()),
    "AddcmulInp": lambda x, y: ([x, y, y, 2], x + 2 * y * y),
    "AddcdivInp": lambda x, y: ([x, y, y, 2], x + 2),
}
OPTIMIZERS = {
    "Sgd": lambda p: torch.optim.SGD(p, lr=0.1, momentum=0.9, weight_decay=0.01, nesterov=True),
    "Adam": lambda p: torch.optim.Adam(p, lr=0.1, weight_decay=0.01, amsgrad=True),
    "AdamW": lambda p: torch.optim.AdamW(p, lr=0.1, weight_decay=0.01, amsgrad=True),
}
RANDOM = ("Dropout", "NormalInp", "UniformInp")


def test_every_function_has_a_case_here_or_a_route():
    """Those that are routed are checked against the CPU in test_routing.py."""
    routed = set(re.findall(r"diopi(\w+)", run([KEEL, "info"], KEEL_KERNELS="aten").stdout))
    declared = set(re.findall(r"\bdiopi(?!Get)([A-Z]\w+)[(,;]", HEADER))
    assert {*(case[0] for case in OUT_OF_PLACE), *IN_PLACE, *OPTIMIZERS, *RANDOM, *routed} == declared


@pytest.mark.parametrize(("name", "expected", "arguments"), OUT_OF_PLACE, ids=[case[0] for case in OUT_OF_PLACE])
def test_results_match_and_inputs_are_untouched(call, name, expected, arguments):
    inputs = [value for value in arguments if isinstance(value, torch.Tensor)]
    before = [tensor.clone() for tensor in inputs]
    outputs = [None if like is None else torch.zeros(like.shape, dtype=like.dtype) for like in expected]
    call(name, *outputs, *arguments)
    torch.testing.assert_close([outputs, inputs], [list(expected), before])


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place(call, name):
    x = torch.randn(3, 4)[:, ::2]
    arguments, expected = IN_PLACE[name](x, torch.randn(3, 2))
    call(name, *arguments)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(call, name):
    ours, state = torch.randn(5), torch.zeros(3, 5)
    theirs = ours.clone()
    optimizer = OPTIMIZERS[name]([theirs])
    for step in (1, 2, 3):
        theirs.grad = torch.randn(5)
        rest = [state[0], 0.1, 0.9, 0, 0.01] if name == "Sgd" else [*state, 0.1, 0.9, 0.999, 1e-8, 0.01, step]
        call(name, ours, theirs.grad, *rest, True)
        optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_random_numbers(call):
    (x, y, out), mask, generator = torch.zeros(3, 20_000), torch.zeros(20_000, dtype=torch.uint8), (c_uint64 * 2)(7, 0)
    call("NormalInp", x, 3, 2, generator)
    call("UniformInp", y, 1, 2, generator)
    call("Dropout", out, mask, y, 0.25, True, generator)
    assert [x.mean(), x.std(), y.mean(), mask.float().mean()] == pytest.approx([3, 2, 1.5, 0.75], abs=0.05)
    torch.testing.assert_close(out, y * mask / 0.75)
    assert generator[1] > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("out", "other", "message"),
    [
        (torch.ones(2, 2), None, "a required tensor is null"),
        (torch.ones(2, 2), torch.ones(3, 2), "cannot be multiplied"),
        (torch.ones(1, 2), torch.ones(2, 2), "not resizable"),
        (torch.ones(4, 2), torch.ones(2, 2), r"an output has shape \[4, 2\]"),
    ],
)
def test_a_bad_call_fails_and_the_next_works(call, out, other, message):
    with pytest.raises(RuntimeError, match=message):
        call("Mm", out, torch.ones(2, 2), other)
    call("Mm", result := torch.zeros(2, 2), torch.ones(2, 2), torch.ones(2, 2))
    assert result.eq(2).all()


def test_what_diopis_own_suite_passes(call):
    x, index = torch.tensor([[1.0, 5.0], [7.0, 2.0]]), torch.empty(1, dtype=torch.int64)
    call("Argmax", index, x, None, False)
    assert index == 2

    strided = torch.randn(4, 3, 10)[..., ::2]
    out, mean, invstd = torch.empty(4, 3, 10)[..., ::2], torch.empty(3), torch.empty(3)
    call("BatchNorm", out, mean, invstd, strided, None, None, None, None, True, 0.1, 1e-5)
    torch.testing.assert_close(out, F.batch_norm(strided, None, None, training=True))

    target, dx, total = torch.rand(2, 2), torch.empty(2, 2), 2
    dout, expected = gradients(lambda x: F.cross_entropy(x, target, reduction="sum", label_smoothing=-1.2), x)
    call("CrossEntropyLossBackward", dx, dout, x, target, None, total, -100, -1.2)
    torch.testing.assert_close([dx], expected)

    dbias, nothing = torch.ones(3), torch.empty(2, 0)
    call("LinearBackward", nothing, torch.empty(3, 0), dbias, torch.ones(2, 3), nothing, torch.empty(3, 0))
    assert dbias.eq(2).all()


def test_eight_threads_share_an_input(call):
    shared = torch.randn(64, 64)

    def work(factor):
        outputs = torch.zeros(100, 64, 64)
        for out in outputs:
            call("MulScalar", out, shared, factor)
        return outputs.eq(shared * factor).all()

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_the_c_example(stand_ins):
    assert run([stand_ins / "example_diopi/multiply"]).stdout == "19 22\n43 50\n"
