"""FlashAttention 2's functions. Libraries read the signatures of the unpacked ones, so those name every option."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torch_keel._stand_ins import attention, flash_attn_2_cuda

_Window = Sequence[int]


def _attend(
    operands: Sequence[Tensor],
    starts: tuple[Tensor | None, Tensor | None],
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    options: Any = alibi_slopes, dropout_p, softmax_scale, causal, window_size[0], window_size[1], softcap
    problem = attention.Problem(*starts, None, None, block_table, *options)
    flash_attn_2_cuda.check(operands[-2 if len(operands) == 3 else -1], operands[-1], problem, return_attn_probs)
    out, lse = attention.attend(operands, problem, deterministic)
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return _attend((q, k, v), (None, None), *options)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return _attend((q, k, v), (cu_seqlens_q, cu_seqlens_k), *options, block_table)


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _attend((qkv,), (None, None), *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _attend((q, kv), (None, None), *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Any:
    return _attend((qkv,), (cu_seqlens, cu_seqlens), *args, **kwargs)


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *args: Any,
    **kwargs: Any,
) -> Any:
    return _attend((q, kv), (cu_seqlens_q, cu_seqlens_k), *args, **kwargs)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    out, lse = flash_attn_2_cuda.fwd_kvcache(
        *(q, k_cache, v_cache, k, v, cache_seqlens, rotary_cos, rotary_sin, cache_batch_idx, cache_leftpad),
        *(
            block_table,
            alibi_slopes,
            None,
            softmax_scale,
            causal,
            *window_size,
            softcap,
            rotary_interleaved,
            num_splits,
        ),
    )
    return (out, lse) if return_softmax_lse else out


# Libraries that split attention between ranks call the passes themselves.


def _flash_attn_forward(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float, softmax_scale: float, causal: bool, window_size_left: int,
    window_size_right: int, softcap: float, alibi_slopes: Tensor | None, return_softmax: bool,
) -> Any:  # fmt: skip
    mask = causal, window_size_left, window_size_right, softcap
    return tuple(flash_attn_2_cuda.fwd(q, k, v, None, alibi_slopes, dropout_p, softmax_scale, *mask, return_softmax))


def _flash_attn_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor, dq: Tensor | None,
    dk: Tensor | None, dv: Tensor | None, dropout_p: float, softmax_scale: float, causal: bool, window_size_left: int,
    window_size_right: int, softcap: float, alibi_slopes: Tensor | None, deterministic: bool,
    rng_state: Tensor | None = None,
) -> Tensor:  # fmt: skip
    problem = alibi_slopes, dropout_p, softmax_scale, causal, window_size_left, window_size_right, softcap
    tensors = dout, q, k, v, out, softmax_lse, dq, dk, dv
    return flash_attn_2_cuda.bwd(*tensors, *problem, deterministic, None, rng_state)[-1]


_wrapped_flash_attn_forward, _wrapped_flash_attn_backward = _flash_attn_forward, _flash_attn_backward
