"""What a CUDA build says of itself and its libraries, and the settings that it keeps for them."""

import enum
import functools
import importlib
import logging
import sys
import types
from collections.abc import Callable
from typing import NamedTuple, cast

import torch

from keel._gpus import Gpu
from keel._patching import patch
from torch_keel import _C, _releases
from torch_keel._profile import GPU

MODEL = cast(Gpu, GPU)  # Keel is CUDA only under a model.


class _Build(NamedTuple):
    cuda: tuple[int, int]
    cudnn: tuple[int, int, int]
    nccl: tuple[int, int, int]
    architectures: str


# These match PyTorch's wheels. CUDA 13 and cuDNN 9.11 dropped the capabilities below 7.5.
_CURRENT = _Build(_releases.CUDA, _releases.CUDNN, _releases.NCCL, "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120")
_OLDER = _Build((12, 6), (9, 10, 2), _releases.NCCL, "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90")
BUILD = _OLDER if MODEL.capability < 75 else _CURRENT
# torchvision, torchaudio and their like refuse to load unless this is the version that they were built with.
if torch.version.cuda is not None:
    _major, _minor = torch.version.cuda.split(".")[:2]
    BUILD = BUILD._replace(cuda=(int(_major), int(_minor)))


class _Setting:
    """A setting that Keel stores, and that none of its kernels reads."""

    def __init__(self, default: int) -> None:
        self._value = default

    def get(self) -> int:
        return self._value

    def set(self, value: int) -> None:
        if value < 0:
            raise RuntimeError(f"expected a value that is non-negative, but got {value}")
        self._value = value


def _supply_settings() -> None:
    benchmark_limit, benchmark_empties_cache = _Setting(10), _Setting(True)
    patch.add(
        torch._C,
        _cuda_get_cudnn_benchmark_limit=benchmark_limit.get,
        _cuda_set_cudnn_benchmark_limit=benchmark_limit.set,
        _cuda_get_conv_benchmark_empty_cache=benchmark_empties_cache.get,
        _cudnn_set_conv_benchmark_empty_cache=benchmark_empties_cache.set,
        _cuda_tunableop_is_enabled=lambda: False,
    )
    cudnn = type(torch.backends.cudnn)
    patch.replace(cudnn, benchmark_limit=torch.backends.ContextProp(benchmark_limit.get, benchmark_limit.set))


def _supply_cudnn(number: int) -> None:
    cudnn = types.SimpleNamespace(
        is_cuda=True,
        getVersionInt=lambda: number,
        getRuntimeVersion=lambda: BUILD.cudnn,
        getCompileVersion=lambda: BUILD.cudnn,
        RNNMode=enum.IntEnum("RNNMode", ["rnn_relu", "rnn_tanh", "lstm", "gru"], start=0),
    )
    patch.add(torch._C, _cudnn=cudnn)
    patch.replace(torch._C, _has_cudnn=True)
    # A module may have put a wrapper of itself in sys.modules.
    for name in ("torch.backends.cudnn", "torch.backends.cudnn.rnn"):
        module = importlib.import_module(name)
        patch.replace(vars(module).get("m", module), _cudnn=cudnn)
    patch.replace(sys.modules["torch.backends.cudnn"].m, _init=lambda: True, __cudnn_version=number)


def _can_use(backend: torch._C._SDPBackend) -> Callable[..., bool]:
    return functools.partial(_C.can_use_attention, backend)


def install() -> None:
    runtime = 1000 * BUILD.cuda[0] + 10 * BUILD.cuda[1]
    cudnn = 10_000 * BUILD.cudnn[0] + 100 * BUILD.cudnn[1] + BUILD.cudnn[2]
    _C.set_cuda_versions(runtime, cudnn)
    patch.replace(torch.version, cuda="{}.{}".format(*BUILD.cuda))
    backends = torch._C._SDPBackend
    patch.add(
        torch._C,
        _cuda_getCompiledVersion=lambda: runtime,
        _cuda_getArchFlags=lambda: BUILD.architectures,
        _nccl_version=lambda: BUILD.nccl[0] << 32 | BUILD.nccl[1] << 16 | BUILD.nccl[2],
        _nccl_version_suffix=lambda: b"",
    )
    patch.replace(
        torch._C,
        _has_cuda=True,
        _is_flash_attention_available=lambda: True,
        _can_use_flash_attention=_can_use(backends.FLASH_ATTENTION),
        _can_use_mem_efficient_attention=_can_use(backends.EFFICIENT_ATTENTION),
        _can_use_cudnn_attention=_can_use(backends.CUDNN_ATTENTION),
    )
    # PyTorch asks only where its wheel has a cuDNN without that fault.
    patch.add(torch._C, _is_cudnn_attention_decode_disabled=lambda: False)
    # The FLOP counter expects Triton in every CUDA build, and would warn.
    logging.getLogger("torch.utils.flop_counter").addFilter(lambda record: "triton not found" not in str(record.msg))
    _supply_cudnn(cudnn)
    _supply_settings()
