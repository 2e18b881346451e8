"""Where PyTorch's releases differ. No other module compares releases."""

import torch

_MAJOR, _MINOR = torch.__version__.split(".")[:2]
_RELEASE = int(_MAJOR), int(_MINOR)

# PyTorch takes a PrivateUse1 device for started, and so synchronises it, even if its module has no _lazy_init().
STARTS_DEVICES_WITHOUT_HOOK = _RELEASE >= (2, 12)
# A pipeline's stages exchange descriptions of their tensors and gradients. Before, they sent Meta tensors forward.
HAS_STAGE_METADATA = _RELEASE >= (2, 12)
# They agree on how to infer shapes by passing a vote from stage to stage. Later releases use an all-reduce.
VOTES_FROM_STAGE_TO_STAGE = (2, 12) <= _RELEASE < (2, 15)
# They no longer begin by receiving from both neighbours into one tensor that nobody reads.
WARMS_UP_PIPELINES_WITHOUT_A_RACE = _RELEASE >= (2, 12)
# torch.cuda.memory_stats() counts the requests that were rejected early.
HAS_REJECTION_STATS = _RELEASE >= (2, 12)
# It also has the bytes that each private pool reserves.
HAS_PRIVATE_POOL_STATS = _RELEASE >= (2, 13)
# Symmetric memory has the functions put_signal() and wait_signal().
HAS_SYMMETRIC_SIGNALS = _RELEASE >= (2, 11)
# Its tensors come from a memory pool by default.
POOLS_SYMMETRIC_MEMORY = _RELEASE >= (2, 11)
# It has the function get().
HAS_SYMMETRIC_GET = _RELEASE >= (2, 14)
# A second implementation of the backend "nccl" arrived, as "nccl2" and "nccl-lazy".
HAS_NCCL2 = _RELEASE >= (2, 14)
# The name "nccl" came to mean that one, and it began to make its communicator with the group.
DEFAULTS_TO_NCCL2 = _RELEASE >= (2, 15)
# The file that NVRTC is told of has no character of a template's arguments in its name.
CLEANS_NVRTC_FILE_NAMES = _RELEASE >= (2, 15)

# The libraries that PyPI's wheel depends on.
CUDA = {(2, 10): (12, 8), (2, 15): (13, 2)}.get(_RELEASE, (13, 0))
CUDNN = {(2, 10): (9, 10, 2), (2, 11): (9, 19, 0), (2, 14): (9, 24, 0), (2, 15): (9, 26, 0)}.get(_RELEASE, (9, 20, 0))
NCCL = {(2, 10): (2, 27, 5), (2, 11): (2, 28, 9), (2, 12): (2, 29, 7)}.get(_RELEASE, (2, 30, 7))
