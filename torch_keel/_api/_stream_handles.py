"""The numbers that stand for CUDA's raw streams."""

from keel import Unsupported
from torch_keel import _C
from torch_keel._profile import DEVICE_TYPE_NUMBER

Identity = tuple[int, int, int]


def handle_of(index: int, stream_id: int) -> int:
    """As on CUDA the default stream's is 0, and none is 1 or 2, which DLPack reserves."""
    return ((index + 1) << 16 | stream_id << 4) if stream_id else 0


def identity_of(handle: int, index: int) -> Identity:
    if handle in (0, 1):
        return 0, index, DEVICE_TYPE_NUMBER
    owner, stream_id = (handle >> 16) - 1, handle >> 4 & 0xFF
    if handle != handle_of(owner, stream_id) or not 0 <= owner < _C.device_count():
        raise Unsupported(f"A stream that another library has made ({handle:#x}) needs a real GPU.")
    return stream_id, owner, DEVICE_TYPE_NUMBER
