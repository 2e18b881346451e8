"""FlashAttention 2's compiled extension, for a user's own ``flash_attn`` and for programs that call it directly."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from keel import Unsupported
from torch_keel._stand_ins import attention
from torch_keel._stand_ins.attention import Problem, require

_PAGE_MULTIPLE = 256


def check(k: Tensor, v: Tensor, problem: Problem, returns_softmax: bool = False) -> None:
    """Refuses what FlashAttention 2 does, and 3 does not."""
    require(k.shape == v.shape, "v must have shape (batch_size, seqlen_k, num_heads_k, head_size)")
    if problem.block_table is not None:
        require(k.shape[1] % _PAGE_MULTIPLE == 0, "Paged KV cache block size must be divisible by 256")
        require(problem.key_skips is None, "We don't support Paged KV and leftpad_k running at the same time yet")
    if returns_softmax and problem.dropout > 0:
        raise Unsupported("Keel's flash_attn does not return the probabilities and dropout's mask")


def _forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, problem: Problem, softmax: bool) -> list[Tensor]:
    check(k, v, problem, softmax)
    require(q.shape[-1] % 8 == 0, "query, key, value, and out_ must have a head_size that is a multiple of 8")
    result, lse, state = attention.forward(q, k, v, problem)
    return [result if out is None else out.copy_(result), lse, q.new_empty(0), state.view(torch.int64)]


def _backward(tensors: Sequence[Any], problem: Problem, is_deterministic: bool, state: Tensor | None) -> list[Tensor]:
    gradient, saved, given = tensors[0], tensors[1:6], tensors[6:]
    into = [torch.empty_like(operand) if each is None else each for operand, each in zip(saved, given, strict=False)]
    attention.backward(gradient, (*saved, state), into, problem, is_deterministic)
    return [*into, torch.empty_like(saved[4])]


# The arguments are the extension's, and come by position.


def fwd(q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, *rest: Any) -> list[Tensor]:
    return _forward(q, k, v, out, Problem(None, None, None, None, None, *rest[:7]), rest[7])


def varlen_fwd(q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, *rest: Any) -> list[Tensor]:
    return _forward(q, k, v, out, Problem(*rest[:6], *rest[8:10], *rest[11:15]), rest[15])


def bwd(*given: Any) -> list[Tensor]:
    return _backward(given[:9], Problem(None, None, None, None, None, *given[9:16]), given[16], given[18])


def varlen_bwd(*given: Any) -> list[Tensor]:
    problem = Problem(*given[9:11], None, None, None, given[11], *given[14:16], *given[17:21])  # type: ignore[call-arg]
    return _backward(given[:9], problem, given[21], given[23])


def fwd_kvcache(q: Tensor, keys: Tensor, values: Tensor, k: Tensor | None, v: Tensor | None, *rest: Any) -> Any:
    lengths, cos, sin, rows, skips, table, slopes, out, scale, is_causal, left, right, softcap, interleaved, _ = rest
    problem = Problem(None, None, None, skips, table, slopes, 0.0, scale, is_causal, left, right, softcap)
    check(keys, values, problem)
    cache, rotation = attention.Cache(keys, values, lengths, rows), attention.Rotation(cos, sin, interleaved)
    result, lse = attention.attend_to_cache(q, k, v, cache, rotation, problem)
    return result if out is None else out.copy_(result), lse
