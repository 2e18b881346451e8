"""``keel check-kernels``: compares a DIOPI library with the CPU. A worker does that, as a library may crash."""

import argparse
import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from rich.console import Console

_STARTING_SECONDS = 300


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("check-kernels", help="compare a DIOPI library with the CPU, on PyTorch's own samples")
    add = parser.add_argument
    add("library", metavar="LIBRARY", help="a library's path, or aten. KEEL_DRIVER names its driver.")
    add("operators", metavar="OPERATOR", nargs="*", help="OpInfo's names, such as addmm. The default is all.")
    add("--samples", metavar="N", type=_positive, default=8, help="at most so many for each operator and type (8)")
    add("--timeout", metavar="SECONDS", type=_positive, default=60, help="when an operator counts as hung (60)")
    parser.set_defaults(run=run)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _work(pipe: Connection, arguments: argparse.Namespace, first: int) -> None:
    os.environ["KEEL_KERNELS"] = arguments.library
    try:
        from torch_keel import _kernel_check

        for message in _kernel_check.check(arguments.operators, arguments.samples, first):
            pipe.send(message)
    except (ImportError, RuntimeError, ValueError) as error:
        pipe.send({"refusal": str(error)})


def _messages(arguments: argparse.Namespace, first: int) -> Iterator[dict[str, Any]]:
    """Gives what one worker says. If it ends before its time, the last message says how."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    worker = context.Process(target=_work, args=(theirs, arguments, first))
    worker.start()
    theirs.close()
    try:
        seconds = _STARTING_SECONDS
        with contextlib.suppress(EOFError):
            while ours.poll(seconds):
                yield ours.recv()
                seconds = arguments.timeout
            yield {"fault": f"it hung for {seconds} s"}
            return
        worker.join()
        if status := worker.exitcode:
            yield {"fault": f"it crashed: {signal.strsignal(-status)}" if status < 0 else f"it exited with {status}"}
    finally:
        worker.kill()
        worker.join()


def run(arguments: argparse.Namespace) -> int:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    state: dict[str, Any] = {"index": -1}
    reached: set[str] = set()
    counts = {"ok": 0, "FAILED": 0}
    while "finished" not in state:
        first = state["index"] + 1
        for message in _messages(arguments, first):
            state |= message
            if "refusal" in message or ("fault" in message and state["index"] < first):
                raise RuntimeError(message.get("refusal") or f"the library could not be loaded: {message['fault']}")
            if "fault" in message or message.get("served"):
                reached |= set(served := message.get("served", ()))
                counts[word := "FAILED" if "fault" in message else "ok"] += 1
                console.print(f"{word:8}{state['operator']:39} {', '.join(served)}".rstrip())
                if "fault" in message:
                    console.print(f"{'':8}{message['fault']}")
    console.print(
        f"\n{counts['ok']} of the {sum(counts.values())} operators that reached the library agree with the CPU."
    )
    if (unreached := sorted(set(state["functions"]) - reached)) and not arguments.operators:
        console.print(f"These functions served no sample, so they are unchecked: {', '.join(unreached)}.")
    return int(counts["FAILED"] > 0 or counts["ok"] == 0)
