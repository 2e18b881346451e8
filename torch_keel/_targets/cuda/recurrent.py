"""cuDNN's recurrent layers: their memory, their precision, and what they refuse in backward."""

import functools
import os
from typing import Any, NamedTuple, NoReturn

import torch

from torch_keel._profile import GPU

_IN_EVALUATION = "cudnn RNN backward can only be called in training mode"
_TWICE = (
    "the derivative for '_cudnn_rnn_backward' is not implemented. Double backwards is not supported for CuDNN RNNs due "
    "to limitations in the CuDNN API. To run double backwards, please disable the CuDNN backend temporarily while "
    "running the forward pass of your RNN."
)

# cuDNN 9.19's reserve has this many values for each hidden unit and step.
_RESERVED = {"lstm": 5, "gru": 6, "rnn_tanh": 1, "rnn_relu": 1}
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
_LEAST_FOR_TENSOR_CORES = 16

_library = torch.library.Library("aten", "IMPL")


class _Form(NamedTuple):
    mode: str
    batch_sizes: list[int]
    has_biases: bool
    in_tf32: bool


class _Layer(torch.autograd.Function):
    """The operands are the input, the initial states and the weights."""

    @staticmethod
    def forward(
        ctx: Any, form: _Form, trains: bool, workspaces: tuple[int, int], *operands: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        data, *states = operands[: 3 if form.mode == "lstm" else 2]
        directions, _, width = states[0].shape
        output = data.new_empty(*data.shape[:-1], directions * width)
        results = output, *(state.new_empty(state.shape) for state in states)
        units = data.shape[:-1].numel() * directions * states[-1].shape[-1]
        reserve = data.new_empty(units * _RESERVED[form.mode] * trains)
        data.new_empty(workspaces[0], dtype=torch.uint8)
        torch.ops._keel.recurrent_layer(operands, *form, results)
        ctx.form, ctx.trains, ctx.workspace = form, trains, workspaces[1]
        ctx.save_for_backward(reserve, output, *operands)
        return results

    @staticmethod
    def backward(ctx: Any, *of_results: torch.Tensor) -> Any:
        if not ctx.trains:
            raise RuntimeError(_IN_EVALUATION)
        tensors = *of_results, *ctx.saved_tensors[2:]
        gradients = _Gradients.apply(ctx.form, len(of_results), *tensors)  # type: ignore[no-untyped-call]
        gradients[0].new_empty(ctx.workspace, dtype=torch.uint8)
        return None, None, None, *gradients


class _Gradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, form: _Form, results: int, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        gradients = tuple(operand.new_empty(operand.shape) for operand in tensors[results:])
        torch.ops._keel.recurrent_layer_backward(tensors[results:], *form, tensors[:results], gradients)
        return gradients

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise NotImplementedError(_TWICE)


def _uses_cudnn(mode: str, data: torch.Tensor, states: list[torch.Tensor], weights: list[torch.Tensor]) -> bool:
    """Operands that do not fit each other are left to PyTorch's own code, which says why."""
    operands = [data, *states, *weights]
    return (
        all(type(each) in (torch.Tensor, torch.nn.Parameter) and each.device == data.device for each in operands)
        and not torch._C._are_functorch_transforms_active()
        and torch.backends.cudnn.is_acceptable(data)
        and data.numel() > 0
        and (torch.is_autocast_enabled() or len({each.dtype for each in operands}) == 1)
        and all(state.dim() == 3 for state in states)
        and weights[0].shape == (_GATES[mode] * states[-1].shape[-1], data.shape[-1])
    )


def _allows_tf32(data: torch.Tensor, state: torch.Tensor) -> bool:
    """Hopper uses it at any size. Other GPUs have not been measured, so there only large layers do."""
    capability = GPU.capability if GPU else 0
    is_large = capability == 90 or min(data.shape[-1], *state.shape[1:]) >= _LEAST_FOR_TENSOR_CORES
    is_allowed = torch._C._get_fp32_precision_getter("cuda", "rnn") == "tf32"
    return capability >= 80 and is_large and is_allowed and os.getenv("NVIDIA_TF32_OVERRIDE") != "0"


def _workspace_bytes(mode: str, data: torch.Tensor, state: torch.Tensor, layers: int) -> int:
    """This estimates what cuDNN takes during each pass. It was fitted to an H200: see docs/fit.md."""
    directions = len(state) // layers
    output = data.shape[:-1].numel() * directions * state.shape[-1] * data.itemsize
    return (8 << 20) * len(state) + output * (_GATES[mode] + 1 + directions * min(layers, 2))


def _run_layers(mode: str, op: Any, *args: Any) -> Any:
    given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=True))
    data, weights, layers = args[0], given["params"], given["num_layers"]
    states = given["hx"] if mode == "lstm" else [given["hx"]]
    if not _uses_cudnn(mode, data, states, weights):
        return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args)
    if torch.is_autocast_enabled() and data.dtype != torch.float64:
        cast = functools.partial(torch.Tensor.to, dtype=torch.get_autocast_dtype("cuda"))
        data, states, weights = cast(data), [*map(cast, states)], [*map(cast, weights)]
    data = data.transpose(0, 1) if given.get("batch_first") else data
    sizes = given["batch_sizes"].tolist() if "batch_sizes" in given else []
    form = _Form(mode, sizes, given["has_biases"], _allows_tf32(data, states[0]))
    each, last = len(weights) // layers, []
    # cuDNN runs all layers in one call, so its workspace is there beside all their reserves and gradients.
    workspace = _workspace_bytes(mode, data, states[-1], layers)
    workspaces = workspace, workspace + sum(weight.nbytes for weight in weights[:-each])
    for layer, firsts in enumerate(zip(*(state.chunk(layers) for state in states), strict=True)):
        data = torch.dropout(data, given["dropout"], given["train"]) if layer else data
        own = weights[layer * each : (layer + 1) * each]
        taken = workspaces if layer == layers - 1 else (0, 0)
        data, *lasts = _Layer.apply(form, given["train"], taken, data, *firsts, *own)  # type: ignore[no-untyped-call]
        last.append(lasts)
    return data.transpose(0, 1) if given.get("batch_first") else data, *map(torch.cat, zip(*last, strict=True))


def install() -> None:
    for mode in _RESERVED:
        for overload in ("input", "data"):
            op = getattr(getattr(torch.ops.aten, mode), overload)
            for key in ("AutogradCUDA", "CUDA"):  # Inference mode goes past the first.
                _library.impl(op, functools.partial(_run_layers, mode, op), key)
