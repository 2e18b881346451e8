"""The models of GPU that ``--gpu`` knows."""

import functools
import os
from dataclasses import dataclass
from typing import Any

from keel import _models


@dataclass(frozen=True)
class Gpu:
    short_name: str
    name: str
    total_memory: int
    major: int
    minor: int
    sms: int
    threads_per_sm: int
    shared_kib_per_sm: int
    shared_kib_per_block: int
    l2_mib: float
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int
    source: str

    @property
    def capability(self) -> int:
        return 10 * self.major + self.minor

    @property
    def context_bytes(self) -> int:
        """This estimates CUDA's context, most of which is a stack for each thread. docs/fit.md has the evidence."""
        of_libraries = 128 << 20 if self.major == 9 else 0
        return (32 << 20) + of_libraries + 2304 * self.sms * self.threads_per_sm

    @property
    def has_nvlink(self) -> bool:
        return bool(rates_of(self)["nvlink_gb_s"])


@functools.cache
def rates_of(gpu: Gpu) -> dict[str, Any]:
    return next(row for row in _models.rows_of("gpu_rates.csv") if row["short_name"] == gpu.short_name)


def all_gpus() -> list[Gpu]:
    return [Gpu(**row) for row in _models.rows_of("gpus.csv")]


def find_gpu(name: str) -> Gpu:
    return _models.find(name, all_gpus(), "GPU")


def chosen_gpu() -> Gpu | None:
    name = os.environ.get("KEEL_GPU", "").strip()
    try:
        return find_gpu(name) if name else None
    except ValueError as error:
        raise ValueError(f"KEEL_GPU: {error}") from None
