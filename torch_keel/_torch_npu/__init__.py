"""Keel's ``torch_npu``, which has that name only under ``--npu``. So its modules import each other relatively."""

from typing import Any

import torch

import torch_keel  # noqa: F401

from . import _C, npu, optim, profiler, utils
from ._attention import npu_fusion_attention
from ._experts import npu_grouped_matmul, npu_moe_token_permute, npu_moe_token_unpermute
from ._library import is_an_operators_name
from ._operators import npu_rms_norm, npu_rotary_mul, npu_swiglu
from ._refusals import refusal
from ._tensors import (
    Format,
    empty_with_format,
    empty_with_swapped_memory,
    erase_stream,
    get_npu_format,
    npu_format_cast,
)

__version__ = str(torch.__version__).partition("+")[0]
unsupported_dtype = [torch.quint8, torch.quint4x2, torch.quint2x4, torch.qint32, torch.qint8]

__all__ = [
    "_C",
    "Format",
    "empty_with_format",
    "empty_with_swapped_memory",
    "erase_stream",
    "get_npu_format",
    "npu",
    "npu_format_cast",
    "npu_fusion_attention",
    "npu_grouped_matmul",
    "npu_moe_token_permute",
    "npu_moe_token_unpermute",
    "npu_rms_norm",
    "npu_rotary_mul",
    "npu_swiglu",
    "optim",
    "profiler",
    "unsupported_dtype",
    "utils",
]


def __getattr__(name: str) -> Any:
    if is_an_operators_name(name):
        return refusal(f"torch_npu.{name}")
    raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")
