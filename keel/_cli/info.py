"""``keel info``: the versions, driver and devices that a program would get."""

import argparse
import platform
from collections.abc import Callable

from rich.console import Console
from rich.table import Table

from keel._package import native_folder, version
from keel._patching import patch
from keel._sizes import format_bytes


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("info", help="show the versions, the driver and its devices")
    parser.add_argument("--cmake-dir", action="store_true", help="print only the folder for find_package(Keel)")
    parser.add_argument("--patches", action="store_true", help="list what Keel changes in PyTorch and other libraries")
    parser.set_defaults(run=run)


def _describe_locking(limit: int) -> str:
    if limit == 0:
        return "pages are locked"
    return f"pages are not locked beyond {format_bytes(limit if limit > 1 else 0)} (RLIMIT_MEMLOCK)"


def _print_patches() -> None:
    from torch_keel import _C

    rows = [("Python patch", "State", "Made by"), *sorted(patch.records()), ("", "", "")]
    rows.append(("C++ redirection in", "State", "Purpose"))
    rows += [(library, "took" if took else "did not take", purpose) for library, purpose, took in _C.redirections()]
    # Each row stays on one line at any width, so that grep finds it whole.
    width = max(len(target) for target, _, _ in rows)
    for target, state, note in rows:
        print(f"{target:{width}}  {state:12}  {note}".rstrip())


def run(arguments: argparse.Namespace) -> int:
    if arguments.cmake_dir:
        print(native_folder() / "cmake")
        return 0
    if arguments.patches:
        _print_patches()
        return 0

    import torch

    from torch_keel import _C, _api
    from torch_keel._profile import DEVICE_TYPE

    driver = _C.describe_driver()
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_row("Keel", version())
    table.add_row("PyTorch", f"{torch.__version__}, {torch.get_num_threads()} intra-op threads")
    table.add_row("Python", f"{platform.python_version()} on {platform.machine()}")
    table.add_row("Driver", "{}, table version {}.{}".format(driver["name"], *driver["version"]))
    allocators = _C.describe_allocators()
    table.add_row("Device memory", f"policy:{allocators['policy']}")
    mode = "expandable" if allocators["pinned_expandable"] else "bucketed"
    table.add_row("Pinned memory", f"{mode}, {_describe_locking(_C.lock_limit())}")
    settings = _C.describe_settings()
    table.add_row("Launches", "blocking" if settings["launch_blocking"] else "asynchronous")
    table.add_row("Sanitizer", "on" if settings["sanitize"] else "off")
    for index in range(_api.device_count()):
        properties = torch.get_device_module(DEVICE_TYPE).get_device_properties(index)
        table.add_row(f"{DEVICE_TYPE}:{index}", f"{properties.name}, {format_bytes(properties.total_memory)}")
    kernels = _C.describe_kernels()
    fallback = "the CPU's, on staged copies" if driver["stages"] else "the CPU's"
    table.add_row("Kernels", f"{kernels['path']} ({kernels['vendor']}), else {fallback}" if kernels else fallback)
    for operator, functions in kernels["functions"].items() if kernels else ():
        table.add_row("", f"{operator}: {', '.join(sorted(functions))}")
    Console(markup=False, highlight=False).print(table)
    return 0
