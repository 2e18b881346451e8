"""Where the tests' expectations differ between PyTorch's releases. No other test compares releases."""

import pytest
import torch
import torch.distributed as dist

RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])


def _needs(feature, release):
    return pytest.mark.skipif(release > RELEASE, reason=f"PyTorch has {feature} from {release[0]}.{release[1]}")


needs_accelerator_graph = _needs("torch.accelerator.Graph", (2, 12))
needs_paged_attention = _needs("varlen_attn's block_table", (2, 12))
needs_symmetric_query = _needs("symm_mem.is_symm_mem_tensor", (2, 12))
needs_boxed_handles = _needs("operators on symmetric memory's handles", (2, 11))
needs_attention_windows = _needs("varlen_attn's window_size", (2, 11))
needs_interpreter = _needs("a Triton whose interpreter works with NumPy 2.4", (2, 12))
needs_pinning_check = _needs("its own check of copies in a capture", (2, 11))
needs_nccl2 = _needs('the backend "nccl2"', (2, 14))
needs_symmetric_get = _needs("symm_mem.get", (2, 14))

# These were renamed.
all_gather_single = dist.all_gather_single if RELEASE >= (2, 13) else dist.all_gather_into_tensor
reduce_scatter_single = dist.reduce_scatter_single if RELEASE >= (2, 13) else dist.reduce_scatter_tensor
FIRST_NCCL = "nccl-legacy" if RELEASE >= (2, 15) else "nccl"

# Symmetric memory has the functions put_signal() and wait_signal().
HAS_SYMMETRIC_SIGNALS = RELEASE >= (2, 11)
# torch.accelerator can empty the pinned cache.
HAS_EMPTY_HOST_CACHE = RELEASE >= (2, 12)
# The CUDA that PyPI's wheel is built with.
CUDA = {(2, 10): "12.8", (2, 15): "13.2"}.get(RELEASE, "13.0")
# A capture refuses a generator that it was not told of, with these words.
UNREGISTERED_GENERATOR = (
    None if RELEASE >= (2, 14) else "not registered" if RELEASE >= (2, 12) else "not in capture mode"
)
# The pinned allocator has limits on the sizes that it rounds up and caches.
HAS_PINNED_LIMITS = RELEASE >= (2, 13)
# It takes a block out of its active statistics when that is freed.
COUNTS_PINNED_FREES = RELEASE >= (2, 13)
# A product frees its cuBLAS workspace, unless TORCH_CUBLAS_WORKSPACE_CACHE=1.
FREES_BLAS_WORKSPACES = RELEASE >= (2, 15)
# cuBLASLt uses cuBLAS's workspace, where that is kept, unless TORCH_CUBLASLT_UNIFIED_WORKSPACE=0.
UNIFIES_BLAS_WORKSPACES = RELEASE >= (2, 12)
# cuDNN's attention declines a dropout that is no multiple of 1/16.
LIMITS_CUDNN_DROPOUT = RELEASE >= (2, 12)
# Flash attention declines a batch that it could not launch.
DECLINES_LARGE_FLASH_BATCHES = RELEASE >= (2, 15)
# interpolate() takes a deterministic route for bicubic mode too.
HAS_DETERMINISTIC_BICUBIC = RELEASE >= (2, 15)
# x[index] = number uploads the number, and so waits.
UPLOADS_ASSIGNED_NUMBERS = RELEASE < (2, 15)
# The GPUs after capability 9 have its larger workspace too.
HAS_LARGE_BLACKWELL_WORKSPACE = RELEASE >= (2, 12)


def has_nondeterministic_output(op):
    """OpInfo says so from 2.13 on, of the same entries."""
    if RELEASE >= (2, 13):
        return op.has_nondeterministic_output
    return "empty" in op.name.split("_") or op.name.endswith("_attention_forward")
