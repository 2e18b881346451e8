"""Keel's ``acl``, which has that name only under ``--npu``. Libraries import it, and seldom call it."""

from typing import Any

import torch_npu  # type: ignore[import-not-found]

_SUCCESS = 0


class _Runtime:
    @staticmethod
    def get_mem_info(attr: int) -> tuple[int, ...]:
        return *torch_npu.npu.mem_get_info(), _SUCCESS

    def __getattr__(self, name: str) -> Any:
        return torch_npu._refusals.refusal_by_name("acl.rt", name)


rt = _Runtime()


def get_soc_name() -> str:
    return str(torch_npu.npu.get_device_name())


def __getattr__(name: str) -> Any:
    return torch_npu._refusals.refusal_by_name("acl", name)
