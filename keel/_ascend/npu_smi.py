"""``npu-smi info``, for a run's devices. Power, temperature and load have no meaning on Keel, and read as 0."""

import argparse
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from keel import _smi
from keel._ascend import DRIVER_VERSION
from keel._cli import _native
from keel._npus import Npu, chosen_npu

_WIDTHS = (27, 15, 52)
_row, _rule = functools.partial(_smi.row, _WIDTHS), functools.partial(_smi.rule, _WIDTHS)


def _summary(model: Npu, devices: range, capacity: int) -> Iterator[str]:
    yield from (_rule("-"), _row(f"npu-smi {DRIVER_VERSION:<25}Version: {DRIVER_VERSION}"), _rule("-"))
    yield _row("NPU   Name", "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)")
    yield _row("Chip", "Bus-Id", "AICore(%)   Memory-Usage(MB)" + "  HBM-Usage(MB)" * (not model.is_310p))
    yield _rule("=")
    for device in devices:
        usage = f"{sum(size for _, size in _native.device_shares(device)) >> 20:<5}/ {capacity}"
        yield _row(f"{device:<6}{model.board_name}", "OK", f"{'0.0':<12}{0:<18}0    / 0")
        yield _row(
            "0", f"0000:{device + 1:02X}:00.0", f"{0:<12}{usage if model.is_310p else f'0    / 0          {usage}'}"
        )
        yield _rule("=")
    yield from (_rule("-"), _row("NPU     Chip", "Process id", "Process name             | Process memory(MB)"))
    yield _rule("=")
    for device in devices:
        for pid, size in (shares := _native.device_shares(device)):
            name = Path(f"/proc/{pid}/comm").read_text().strip()
            yield _row(f"{device:<8}0", str(pid), f"{name:<25}| {size >> 20}")
        if not shares:
            yield _row(f"No running processes found in NPU {device}")
        yield _rule("=")


def _fields(fields: dict[str, object]) -> Iterator[str]:
    return (f"\t{name:<31}: {value}" for name, value in fields.items())


def _lines(given: argparse.Namespace, model: Npu) -> Iterator[str]:
    devices = range(_native.device_count())
    capacity = _smi.given_mib() or model.board_mib
    if given.i not in devices:
        sys.exit(f"npu-smi: there is no NPU {given.i}. This run has {len(devices)}.")
    if given.l:
        yield from _fields({"Total Count": len(devices)})
        for device in devices:
            yield from ("", *_fields({"NPU ID": device, "Chip Count": 1}))
    elif given.m:
        yield "\t" + "".join(f"{title:<31}" for title in ("NPU ID", "Chip ID", "Chip Logic ID")) + "Chip Name"
        yield from (
            f"\t{device:<31}{0:<31}{device:<31}Ascend {model.board_name.removeprefix('Ascend')}" for device in devices
        )
    elif given.t:
        yield from _fields({"NPU ID": given.i, "Chip ID": 0, "Chip Type": "Ascend", "Chip Name": model.board_name})
    else:
        yield from _summary(model, devices, capacity)


def main() -> None:
    parser = argparse.ArgumentParser("npu-smi", description="Keel's stand-in. It has only what is listed here.")
    parser.add_argument("command", choices=["info"])
    parser.add_argument("-l", action="store_true", help="list the NPUs")
    parser.add_argument("-m", action="store_true", help="list their chips")
    parser.add_argument("-t", choices=["board"], help="describe one")
    parser.add_argument("-i", type=int, default=0, metavar="NPU")
    parser.add_argument("-c", type=int, default=0, choices=[0], metavar="CHIP")
    given = parser.parse_args()
    model = chosen_npu() or sys.exit("npu-smi: this is Keel's stand-in, which works only under `keel run --npu`.")
    print(*_lines(given, model), sep="\n")


if __name__ == "__main__":
    main()
