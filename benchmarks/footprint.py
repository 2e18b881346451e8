"""What Keel costs a process: time to import, CPU while idle, and memory under ever-new shapes."""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

import torch_keel  # noqa: F401

keel = torch.get_device_module("keel")

TIME_IMPORT = "import time, torch; start = time.perf_counter(); import torch_keel; print(time.perf_counter() - start)"


def resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    imports = [float(subprocess.check_output([sys.executable, "-c", TIME_IMPORT])) for _ in range(5)]
    print(f"importing torch_keel after torch takes {1000 * statistics.median(imports):.0f} ms")

    base = torch.ones(1000, device="keel")
    levels = []
    for index in range(1_000_000):
        base.as_strided((1, 1 + index % 1000), (index, 1)).neg()
        if (index + 1) % 100_000 == 0:
            keel.synchronize()
            levels.append(resident_mebibytes())
    print(f"resident memory after 10^5 and 10^6 launches of new shapes: {levels[0]:.1f} and {levels[-1]:.1f} MiB")

    time.sleep(0.1)
    start = time.process_time()
    time.sleep(2)
    print(f"an idle device uses {1000 * (time.process_time() - start) / 2:.2f} ms of CPU a second")


if __name__ == "__main__":
    main()
