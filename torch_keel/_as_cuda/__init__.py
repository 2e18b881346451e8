"""``--cuda``: makes Keel the program's "cuda". Nothing else in Keel changes PyTorch, or knows of the disguise.

Going in, PyTorch's one parser of device strings is made to read "cuda" as Keel. That covers every function and every
thread, and adds nothing to an operator. Coming out, the program is told "cuda", but PyTorch's own code is told the
truth, since otherwise it would call parts of CUDA that are not there.
"""

from torch_keel import _C
from torch_keel._as_cuda import (
    _device_types,
    _devices,
    _inductor,
    _legacy_types,
    _namespace,
    _nccl,
    _parallel,
    _refusals,
)


def install() -> None:
    _C.parse_cuda_as_keel()
    for part in (_devices, _device_types, _namespace, _legacy_types, _inductor, _nccl, _parallel, _refusals):
        part.install()
