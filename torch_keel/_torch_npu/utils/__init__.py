"""``torch_npu.utils``: the helpers that programs and libraries import from it."""

from ..npu.utils import get_cann_version

__all__ = ["get_cann_version"]
