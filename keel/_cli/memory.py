"""``keel memory``: explains a memory snapshot, and replays it under other allocator settings."""

import argparse
import contextlib
import dataclasses
import gc
import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from keel._memory import analysis, page, settings, snapshot_file
from keel._memory.advice import advice_on
from keel._memory.tables import summary_of, tables_of
from keel._memory.trace import Trace, traces_of
from keel._sizes import format_bytes


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("memory", help="explain a memory snapshot and find the allocator setting that fits")
    parser.add_argument("snapshot", type=Path, help="a CUDA, Ascend or Keel snapshot, plain or compressed")
    parser.add_argument(
        "--conf",
        action="append",
        help="a setting to replay, in the syntax of KEEL_ALLOC_CONF, with policy:cuda unless it names another; "
        "may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with a timeline")
    parser.set_defaults(run=run)


def read_traces(path: Path) -> list[Trace]:
    gc.disable()  # Millions of new dictionaries would set it off again and again, to no purpose.
    try:
        return traces_of(snapshot_file.load(path))
    except snapshot_file.SnapshotError as error:
        raise ValueError(f"{path}: {error}") from None
    finally:
        gc.enable()


def run(arguments: argparse.Namespace) -> int:
    # The message is made outside the handler, where the error's frames no longer hold the memory.
    with contextlib.suppress(MemoryError):
        return _explain(arguments)
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    allowed = "" if limit == resource.RLIM_INFINITY else f", since `ulimit -v` allows {format_bytes(limit)}"
    raise ValueError(f"{arguments.snapshot}: there is not enough memory to analyse it{allowed}")


def _explain(arguments: argparse.Namespace) -> int:
    for warning in dict.fromkeys(warning for conf in arguments.conf or () for warning in analysis.check(conf)):
        print(f"keel memory: warning: {warning}", file=sys.stderr)
    if arguments.html and arguments.html.exists() and arguments.html.samefile(arguments.snapshot):
        raise ValueError(f"--html would overwrite the snapshot {arguments.snapshot}")

    traces = read_traces(arguments.snapshot)
    confs = arguments.conf or list(dict.fromkeys(filter(None, (*settings.DEFAULT_CONFS, traces[0].conf))))
    analyses = [analysis.analyse(trace, confs) for trace in traces]
    advice = advice_on(analyses) if arguments.html or not arguments.json else ""
    if arguments.html:
        name = analysis.printable(arguments.snapshot.name)
        arguments.html.write_text(page.render(name, analyses, advice), encoding="utf-8")
    if arguments.json:
        _print_json(analyses)
    else:
        _print_report(analyses, advice)
    return 0


def _recorded(trace: Trace) -> dict[str, object]:
    found: dict[str, object] = {"recorded_conf": trace.conf} if trace.conf else {}
    if failure := trace.failure:
        found["oom"] = {name: getattr(failure, name) for name in ("size", "live", "reserved", "free")}
    return found


def _print_json(analyses: list[analysis.Analysis]) -> None:
    devices = [
        {
            "device": each.trace.device,
            "peak_requested": each.trace.peak_requested,
            "recorded_peak_reserved": each.recorded_peak_reserved,
            "replays": [dataclasses.asdict(replay) for replay in each.replays],
        }
        | _recorded(each.trace)
        for each in analyses
    ]
    print(json.dumps({"devices": devices}, indent=2))


def _print_report(analyses: list[analysis.Analysis], advice: str) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120)
    for each in analyses:
        console.print(f"Device {each.trace.device}", style="bold")
        console.print(summary_of(each), end="\n\n")
        for content in tables_of(each):
            first, *rest = content.header
            columns = [Column(first, overflow="fold"), *(Column(name, justify="right", no_wrap=True) for name in rest)]
            table = Table(*columns, title=content.title, title_justify="left", box=box.SIMPLE_HEAD)
            for row in content.rows:
                table.add_row(*row)
            console.print(table)
    console.print(analysis.METHOD, style="dim", end="\n\n")
    console.print(advice, style="bold", soft_wrap=True)
