"""The models of NPU that ``--npu-model`` knows."""

import os
from dataclasses import dataclass

from keel import _models
from keel._run import npu

_FIRST_910B = 220


@dataclass(frozen=True)
class Npu:
    short_name: str
    name: str
    soc_version: int
    memory_mib: int
    cube_cores: int
    vector_cores: int
    l2_mib: int
    board_name: str
    board_mib: int
    source: str

    @property
    def total_memory(self) -> int:
        return self.memory_mib << 20

    @property
    def is_310p(self) -> bool:
        return self.soc_version < _FIRST_910B


def all_npus() -> list[Npu]:
    """The first is the one that ``--npu`` means."""
    return [Npu(**row) for row in _models.rows_of("npus.csv")]


def find_npu(name: str) -> Npu:
    return _models.find(name, all_npus(), "NPU")


def chosen_npu() -> Npu | None:
    if not npu.is_chosen():
        return None
    name = os.environ.get(npu.MODEL_VARIABLE)
    return find_npu(name) if name else all_npus()[0]
