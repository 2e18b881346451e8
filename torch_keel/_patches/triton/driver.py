"""What Triton asks of NVIDIA's driver, apart from launches."""

import re
import subprocess
import tempfile
from typing import Any

import torch
from triton import knobs
from triton.backends.nvidia import driver as nvidia

from keel import Unsupported
from keel._patching import patch
from torch_keel._patches import compile_cache
from torch_keel._patches.triton.launcher import Launcher

_REGISTERS_FOR_A_BLOCK = 65536
_MOST_THREADS = 1024


class _Utilities:
    """Stands for the module that Triton compiles against NVIDIA's driver."""

    def get_device_properties(self, index: int) -> dict[str, int]:
        gpu: Any = torch.cuda.get_device_properties(index)
        return {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "max_num_regs": gpu.regs_per_multiprocessor,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
            "sm_clock_rate": gpu.clock_rate,
            "mem_clock_rate": gpu.memory_clock_rate,
            "mem_bus_width": gpu.memory_bus_width,
        }

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[int, int, int, int, int]:
        """Returns a module and a function, which stand for nothing, and the registers, spills and most threads."""
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin)
            file.flush()
            command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
            listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        ((registers, stack),) = re.findall(rf"Function {re.escape(name)}:\s+REG:(\d+) STACK:(\d+)", listing)
        # A thread gets its registers eight at a time, and warps get theirs four at a time.
        threads = _REGISTERS_FOR_A_BLOCK // (-(-int(registers) // 8) * 8) // 128 * 128
        return 1, 1, int(registers), int(stack) // 4, min(threads, _MOST_THREADS)

    def unload_module(self, module: int) -> None:
        """A queued launch or a graph may still need the kernel."""

    def set_printf_fifo_size(self, size: int) -> None:
        """What a kernel prints is written at once, so there is no buffer to size."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"Triton's {name} needs a real GPU. Keel runs Triton's kernels on the CPU.")


class _CacheFolder(knobs.env_base):  # type: ignore[misc]
    def get(self) -> str:
        return compile_cache.folder_for("triton")


def install() -> None:
    patch.replace(nvidia, CudaUtils=_Utilities, CudaLauncher=Launcher)
    patch.replace(nvidia.CudaDriver, is_active=staticmethod(torch.cuda.is_available))
    folder = _CacheFolder(compile_cache.VARIABLES["triton"])
    folder.__set_name__(knobs.cache_knobs, "dir")
    patch.replace(knobs.cache_knobs, dir=folder)
