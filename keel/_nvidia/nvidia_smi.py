"""``nvidia-smi``, for a run's devices. Power, temperature and load have no meaning on Keel, and read as 0."""

import argparse
import functools
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

from keel import _smi
from keel._cli import _native
from keel._gpus import Gpu, chosen_gpu
from keel._nvidia import CUDA_VERSION, DRIVER_VERSION

# Each field has a value and a unit.
_Fields = dict[str, tuple[object, str]]

_WIDTHS = (41, 24, 22)
_row, _rule = functools.partial(_smi.row, _WIDTHS), functools.partial(_smi.rule, _WIDTHS)
_BAD_ARGUMENT, _NOT_FOUND, _NO_DRIVER = 2, 6, 9
_ALIASES = {"gpu_name": "name", "gpu_uuid": "uuid", "gpu_bus_id": "pci.bus_id", "used_memory": "used_gpu_memory"}


def _fail(status: int, text: str) -> NoReturn:
    print(text)
    sys.exit(status)


def _gpu(model: Gpu, index: int) -> _Fields:
    total = _smi.given_mib() or model.total_memory >> 20
    used = sum(size for _, size in _native.device_shares(index)) >> 20
    words = {
        "timestamp": time.strftime("%Y/%m/%d %H:%M:%S.000"),
        "index": index,
        "count": _native.device_count(),
        "name": model.name,
        "uuid": f"GPU-{_native.uuid_of_device(index)}",
        "pci.bus_id": f"00000000:{index + 1:02X}:00.0",
        "driver_version": DRIVER_VERSION,
        "compute_cap": f"{model.major}.{model.minor}",
        "compute_mode": "Default",
        "persistence_mode": "Enabled",
        "pstate": "P0",
        "temperature.gpu": 0,
        **dict.fromkeys(("serial", "fan.speed", "power.limit", "mig.mode.current", "temperature.memory"), "[N/A]"),
        **dict.fromkeys(("display_active", "display_mode"), "Disabled"),
    }
    return {name: (value, "") for name, value in words.items()} | {
        "memory.total": (total, "MiB"),
        "memory.used": (used, "MiB"),
        "memory.free": (total - used, "MiB"),
        "memory.reserved": (0, "MiB"),
        "power.draw": ("0.00", "W"),
        **dict.fromkeys(("utilization.gpu", "utilization.memory"), (0, "%")),
        **dict.fromkeys(("clocks.sm", "clocks.max.sm", "clocks.max.graphics"), (model.clock_mhz, "MHz")),
        **dict.fromkeys(("clocks.mem", "clocks.max.memory"), (model.memory_clock_mhz, "MHz")),
    }


def _process(gpu: _Fields, pid: int, size: int) -> _Fields:
    return gpu | {"pid": (pid, ""), "process_name": ("python", ""), "used_gpu_memory": (size >> 20, "MiB")}


def _processes(gpus: list[_Fields]) -> list[_Fields]:
    return [_process(gpu, *share) for gpu in gpus for share in _native.device_shares(int(str(gpu["index"][0])))]


def _table(query: str, formats: str | None, rows: list[_Fields], sample: _Fields) -> Iterator[str]:
    options = (formats or "").replace(" ", "").split(",")
    if "csv" not in options:
        _fail(_BAD_ARGUMENT, "\"--format=\" switch is missing. Please run 'nvidia-smi -h' for help.")
    names = [_ALIASES.get(name, name) for name in query.replace(" ", "").split(",")]
    for name in names:
        if name not in sample:
            _fail(_BAD_ARGUMENT, f'Field "{name}" is not a valid field to query. Keel has: {", ".join(sample)}.')
    if "noheader" not in options:
        yield ", ".join(f"{name} [{sample[name][1]}]" if sample[name][1] else name for name in names)
    for row in rows:
        yield ", ".join(f"{row[name][0]} {row[name][1] * ('nounits' not in options)}".rstrip() for name in names)


def _summary(gpus: list[_Fields]) -> Iterator[str]:
    cuda = ".".join(map(str, CUDA_VERSION))
    yield from (time.ctime(), _rule("-"))
    yield _row(f"NVIDIA-SMI {DRIVER_VERSION:<23}Driver Version: {DRIVER_VERSION:<15}CUDA Version: {cuda}")
    yield from (_rule("-"), _row("GPU  Name                 Persistence-M", "Bus-Id          Disp.A", "Volatile ECC"))
    yield from (
        _row("Fan  Temp   Perf          Pwr:Usage/Cap", f"{'Memory-Usage':>22}", "GPU-Util  Compute M."),
        _rule("="),
    )
    for gpu in gpus:
        index, name, bus, used, total = (
            gpu[field][0] for field in ("index", "name", "pci.bus_id", "memory.used", "memory.total")
        )
        yield _row(f"{index:>3}  {name:<31}On", f"{bus} Off", f"{0:>20}")
        yield _row("N/A    0C    P0              0W /   N/A", f"{used:>7}MiB / {total:>6}MiB", "     0%      Default")
        yield _rule("-")
    yield from ("", _rule("-"), _row("Processes:"), _row(f"GPU{'PID':>12}   Type   {'Process name':<46}GPU Memory"))
    yield _rule("=")
    for each in (processes := _processes(gpus)):
        index, pid, name, used = (each[field][0] for field in ("index", "pid", "process_name", "used_gpu_memory"))
        yield _row(f"{index:>3}{pid:>12}      C   {name:<46}{used:>7}MiB")
    if not processes:
        yield _row(" No running processes found")
    yield _rule("-")


def _lines(given: argparse.Namespace, model: Gpu) -> Iterator[str]:
    gpus = [_gpu(model, index) for index in range(_native.device_count())]
    if given.id is not None:
        by_id = {str(gpu[field][0]): gpu for gpu in gpus for field in ("index", "uuid", "pci.bus_id")}
        gpus = [by_id.get(each.strip()) or _fail(_NOT_FOUND, "No devices were found") for each in given.id.split(",")]
    if given.list_gpus:
        yield from (f"GPU {gpu['index'][0]}: {gpu['name'][0]} (UUID: {gpu['uuid'][0]})" for gpu in gpus)
    elif given.query_gpu:
        yield from _table(given.query_gpu, given.format, gpus, gpus[0])
    elif given.query_compute_apps:
        yield from _table(given.query_compute_apps, given.format, _processes(gpus), _process(gpus[0], 0, 0))
    else:
        yield from _summary(gpus)


def main() -> None:
    parser = argparse.ArgumentParser(
        "nvidia-smi", description="Keel's stand-in. It has only what is listed here.", allow_abbrev=False
    )
    parser.add_argument("-L", "--list-gpus", action="store_true", help="list the GPUs")
    parser.add_argument("-i", "--id", help="choose GPUs by their indices, UUIDs or bus ids")
    parser.add_argument("--query-gpu", metavar="FIELDS", help="describe each GPU")
    parser.add_argument("--query-compute-apps", metavar="FIELDS", help="describe each process")
    parser.add_argument("--format", metavar="csv[,noheader][,nounits]")
    given = parser.parse_args()
    model = chosen_gpu() or _fail(_NO_DRIVER, "This is Keel's nvidia-smi, which works only under `keel run --gpu`.")
    for line in _lines(given, model):
        print(line)


if __name__ == "__main__":
    main()
