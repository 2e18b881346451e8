"""The operators for mixtures of experts. Like the chip's, they leave the routing on the device and never wait."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._library import define, operator, require, require_npu
from ._refusals import refuse

_NO_GROUPS, _BY_ROWS, _BY_DEPTH = -1, 0, 2
_TYPES = (torch.float16, torch.bfloat16, torch.float32)
_QUANTIZING = "scale offset antiquant_scale antiquant_offset per_token_scale"
_RESERVED = "activation_input activation_quant_scale activation_quant_offset"


@operator
def npu_moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None, padded_mode: bool = False
) -> tuple[Tensor, Tensor]:
    """A row for each choice of an expert, sorted by expert; and the row that each choice went to."""
    require_npu("npu_moe_token_permute", tokens, indices)
    conditions = {
        f"The dims of input tokens should be 2 dimensional, but got {tokens.dim()}-dimensional.": tokens.dim() == 2,
        f"The dims of input indices should be 2 or 1 dimensional, but got {indices.dim()}-dimensional.": (
            indices.dim() in (1, 2)
        ),
        "indices must have a row for each token": indices.shape[:1] == tokens.shape[:1],
        f"indices must be int32 or int64, not {indices.dtype}": indices.dtype in (torch.int32, torch.int64),
        "padded_mode must be False": not padded_mode,
    }
    require("npu_moe_token_permute", conditions)
    choices = indices.flatten().argsort(stable=True)
    rows = torch.empty_like(choices).scatter_(0, choices, torch.arange(indices.numel(), device=indices.device))
    # Expanding first makes the gradient a sum over each token's choices, which is rounded once.
    repeated = tokens[:, None].expand(-1, indices.size(1) if indices.dim() == 2 else 1, -1).flatten(0, 1)
    return repeated.index_select(0, choices[: num_out_tokens or None]), rows.int()


@operator
def npu_moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] | None = None,
) -> Tensor:
    """Each token's rows, summed with the weights ``probs``. A row that ``num_out_tokens`` dropped counts as zero."""
    require_npu("npu_moe_token_unpermute", permuted_tokens, sorted_indices, probs)
    wanted = (("probs", probs, 2), ("permuted_tokens", permuted_tokens, 2), ("sorted_indices", sorted_indices, 1))
    conditions = {
        f"The dims of input {name} should be {dims} dimensional, but got {each.dim()}-dimensional.": each.dim() == dims
        for name, each, dims in wanted
        if each is not None
    }
    conditions["probs must have an element for each index"] = probs is None or probs.numel() == sorted_indices.numel()
    conditions["padded_mode must be False"] = not padded_mode
    require("npu_moe_token_unpermute", conditions)
    if (kept := permuted_tokens.size(0)) < sorted_indices.size(0):
        permuted_tokens = torch.nn.functional.pad(permuted_tokens, (0, 0, 0, 1))
        sorted_indices = sorted_indices.clamp_max(kept)
    rows = permuted_tokens.index_select(0, sorted_indices)
    if probs is None:
        return rows
    dtype = torch.promote_types(rows.dtype, probs.dtype)
    with torch.autocast("npu", enabled=False):
        return (probs[:, None].to(dtype) @ torch.unflatten(rows, 0, probs.shape).to(dtype)).squeeze(1).to(rows.dtype)


class _GroupedProduct(torch.autograd.Function):
    """src/torch/ops/grouped_matmul.cpp has the kernel, and says how the groups lie."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, ends: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight, ends)
        out = x.new_empty((*ends.shape[: weight.dim() == 2], x.size(0), weight.size(-1)))
        torch.ops._keel.grouped_matmul(x, weight, ends, bias, out)
        return out

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, ends = context.saved_tensors
        of_x, of_weight, _, of_bias = context.needs_input_grad
        if weight.dim() == 2:
            grad_x = _multiply(weight, grad.mT, ends).mT if of_x else None
            return grad_x, _multiply(x.mT, grad, ends) if of_weight else None, None, None
        return (
            _multiply(grad, weight.mT, ends) if of_x else None,
            _multiply(x.mT, grad, ends) if of_weight else None,
            None,
            _multiply(grad.new_ones(1, grad.size(0)), grad, ends).squeeze(1) if of_bias else None,
        )


def _multiply(x: Tensor, weight: Tensor, ends: Tensor, bias: Tensor | None = None) -> Tensor:
    return _GroupedProduct.apply(x, weight, ends, bias)  # type: ignore[no-any-return, no-untyped-call]


def _multiply_pairs(x: Sequence[Tensor], weight: Sequence[Tensor], bias: Sequence[Tensor]) -> list[Tensor]:
    require("npu_grouped_matmul", {"the num of x tensors must equal the num of weight tensors": len(x) == len(weight)})
    with torch.autocast("npu", enabled=False):
        if not bias:
            return [left @ right for left, right in zip(x, weight, strict=True)]
        triples = zip(x, weight, bias, strict=True)
        return [(left.float() @ right.float() + each).to(left.dtype) for left, right, each in triples]


def _stacked(tensors: Sequence[Tensor], dims: int) -> Tensor:
    """The groups' tensors may be listed one by one, or come as one with ``dims`` dimensions."""
    return tensors[0] if tensors[0].dim() == dims else torch.stack(list(tensors))


def _multiply_groups(
    x: Tensor, weight: Sequence[Tensor], bias: Sequence[Tensor], ends: Tensor, group_type: int
) -> Tensor:
    by_rows = group_type == _BY_ROWS
    right = _stacked(weight, 3) if by_rows else weight[0]
    added = _stacked(bias, 2) if bias else None
    conditions = {
        f"x has the shape {list(x.shape)}, and weight {list(right.shape)}": (
            x.dim() == 2 and right.dim() == 2 + by_rows and x.size(1) == right.size(-2)
        ),
        f"group_list has {ends.size(0)} groups, and weight {right.size(0)}": not by_rows
        or ends.size(0) == right.size(0),
        "bias must have a row for each group of rows": added is None or (by_rows and added.shape == right.shape[::2]),
    }
    require("npu_grouped_matmul", conditions)
    return _multiply(x, right, ends, added)


def _grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    group_list: Tensor | None = None,
    split_item: int | None = 0,
    group_type: int | None = None,
    group_list_type: int | None = 0,
    **others: Any,
) -> list[Tensor]:
    require_npu("npu_grouped_matmul", *x, *weight, *(bias or ()), group_list)
    require("npu_grouped_matmul", {"Invalid inputs: neither x nor weight could be empty.": x and weight})
    _refuse_quantization(x[0].dtype, weight[0].dtype, group_list_type, others)
    conditions = {
        "Requires manual passing group_type, current is None.": group_type is not None,
        f"The group type must be -1, 0 or 2, but now is [{group_type}]": group_type
        in (_NO_GROUPS, _BY_ROWS, _BY_DEPTH),
        f"Invalid value of split_item [{split_item}], which should only be one of 0/1/2/3.": (split_item or 0)
        in range(4),
        "x and weight must have one type, of float16, bfloat16 and float32": (
            {each.dtype for each in (*x, *weight)} in [{dtype} for dtype in _TYPES]
        ),
        "group_list must be a vector of int64": group_list is None
        or (group_list.dim(), group_list.dtype) == (1, torch.int64),
    }
    require("npu_grouped_matmul", conditions)
    is_joined = split_item in (2, 3)
    if group_list is None or group_type == _NO_GROUPS or len(x) > 1:
        products = _multiply_pairs(x, weight, bias or ())
        return [torch.cat(products)] if is_joined else products
    ends = group_list.cumsum(0) if group_list_type else group_list
    out = _multiply_groups(x[0], weight, bias or (), ends, group_type or _BY_ROWS)
    if is_joined:
        return [out]
    # The results' shapes depend on the groups, so here the chip's host code waits too.
    return list(out.tensor_split(ends.tolist())[:-1] if group_type == _BY_ROWS else out.unbind())


def _refuse_quantization(
    x: torch.dtype, weight: torch.dtype, group_list_type: int | None, others: dict[str, Any]
) -> None:
    others.pop("tuning_config", None)
    if others.get("output_dtype") == x:
        del others["output_dtype"]
    lacking = [name for name, value in others.items() if value]
    lacking += [f"operands of {dtype}" for dtype in (x, weight) if dtype.itemsize == 1 or dtype == torch.int32]
    lacking += ["group_list_type 2"] * (group_list_type == 2)
    if lacking:
        refuse(f"npu_grouped_matmul with {lacking[0]}")


def _grouped_matmul_by_list(
    x: Sequence[Tensor], weight: Sequence[Tensor], *, group_list: Sequence[int] | None = None, **options: Any
) -> list[Tensor]:
    ends = torch.tensor(group_list, device=x[0].device) if group_list and x else None
    options.update(group_type=_BY_ROWS, group_list_type=0)
    return _grouped_matmul(x, weight, group_list=ends, **options)


def _schema(group_list: str, last: str) -> str:
    def lists(names: str) -> str:
        return ", ".join(f"Tensor[]? {name}=None" for name in names.split())

    return (
        f"(Tensor[] x, Tensor[] weight, *, {lists(f'bias {_QUANTIZING}')}, {group_list}? group_list=None, "
        f"{lists(_RESERVED)}, int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0, "
        f"{last}) -> Tensor[]"
    )


_LAST = "int[]? tuning_config=None, ScalarType? output_dtype=None, " + ", ".join(
    f"int? {name}_dtype=None" for name in ("x", "weight", "scale", "per_token_scale")
)
define("npu_grouped_matmul", _schema("Tensor", _LAST), _grouped_matmul)
define("npu_grouped_matmul.List", _schema("int[]", "ScalarType? output_dtype=None"), _grouped_matmul_by_list)
npu_grouped_matmul = torch.ops.npu.npu_grouped_matmul
