"""Putting a graph's pool back as it was, so that several captures can branch from one state of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C, _api
from torch_keel._api.memory._controls import raw_blocks

_Pool = tuple[int, int]


@dataclass(frozen=True)
class _State:
    pool: _Pool
    live: dict[int, tuple[int, int]]
    """Each block's size and requested size, by address."""


def _state(index: int, pool: _Pool) -> _State:
    blocks = [block for each in _api.memory_snapshot(pool) if each["device"] == index for block in each["blocks"]]
    live = [block for block in blocks if block["state"] == "active_allocated"]
    return _State(pool, {block["address"]: (block["size"], block["requested_size"]) for block in live})


def _restore(index: int, state: _State, stale: Sequence[int], new_owners: Sequence[int]) -> None:
    """The `stale` storages lose their blocks, and the `new_owners` get those that were live at their addresses."""
    for storage in stale:
        _C.disown(storage)
    for address in _state(index, state.pool).live.keys() - state.live.keys():
        if raw_blocks.pop(address, None) is None:
            raise RuntimeError(f"The block at {address:#x} is newer than the checkpoint, and its storage is not listed")
    owners = {torch.UntypedStorage._new_with_weak_ptr(owner).data_ptr(): owner for owner in new_owners}
    native: Any = torch._C
    for address in state.live.keys() - _state(index, state.pool).live.keys():
        size, requested = state.live[address]
        if address not in owners:
            raw_blocks[address] = native._construct_storage_from_data_pointer(address, torch.device(index), requested)
            owners[address] = raw_blocks[address]._cdata
        _C.own_again(owners[address], size, requested)


def install() -> None:
    patch.add(
        torch._C,
        _cuda_CUDAAllocator_AllocatorState=_State,
        _cuda_getCheckpointState=_state,
        _cuda_setCheckpointPoolState=_restore,
        _cuda_checkPoolLiveAllocations=lambda index, pool, addresses: _state(index, pool).live.keys() == addresses,
        _construct_CUDA_Tensor_From_Storage_And_Metadata=_C.view_storage,
        _free_And_Remove_DeleterFn=_C.disown,
        _has_Standard_Deleter=_C.owns_its_block,
        _set_storage_access_error_msg=_C.invalidate_tensor,
        _set_storage_data_ptr_access_error_msg=_C.invalidate_storage,
        _tensors_data_ptrs_at_indices_equal=_C.are_at_addresses,
        _set_cached_tensors_enabled=_C.set_cached_tensors_enabled,
    )
