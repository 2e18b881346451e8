"""The names of torch_npu's extension that programs call."""

import types

from torch_keel import _C, _api

from . import _hccl, npu

_distributed_c10d = types.SimpleNamespace(ProcessGroupHCCL=_hccl.ProcessGroupHCCL)

_npu_getDeviceCount = npu.device_count
_npu_hostEmptyCache = _api.memory.host_empty_cache
_npu_hostMemoryStats = _api.memory.host_memory_stats_as_nested_dict
_npu_resetAccumulatedHostMemoryStats = _api.memory.reset_accumulated_host_memory_stats
_npu_resetPeakHostMemoryStats = _api.memory.reset_peak_host_memory_stats
_npu_isHistoryEnabled = _C.is_recording_history
_npu_npuCachingAllocator_set_allocator_settings = npu.memory._set_allocator_settings


def _npu_getCurrentRawStream(index: int) -> int:
    return npu.current_stream(index).npu_stream


_npu_getCurrentRawStreamNoWait = _npu_getCurrentRawStream
