"""``torch.keel.sanitizer``: the stream races found so far. ``KEEL_SANITIZE=1`` turns the search on."""

import atexit
import os
import site
import sys
import sysconfig
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch

import _keel_boot
from torch_keel import _C
from torch_keel._keel.streams import _stream_at

__all__ = ["Access", "Place", "Report", "clear", "is_enabled", "reports"]


class Place(NamedTuple):
    """A line of the program."""

    file: str
    line: int


@dataclass(frozen=True)
class Access:
    """One side of a race."""

    op: str | None
    """Such as ``aten::add``. None for the host's access through a pointer."""
    written: bool
    stream: torch.Stream | None
    """None for the host."""
    place: Place | None
    node: str | None
    """In backward, the autograd node."""


@dataclass(frozen=True)
class Report:
    """Two accesses that nothing orders. ``str()`` gives the text that was printed."""

    kind: Literal["race", "reuse"]
    """With "reuse", the first access is to a freed tensor, whose memory the second's may have been given."""
    first: Access
    second: Access
    allocation: Place | None
    """Where the memory of the first access was allocated."""
    fix: str
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def is_enabled() -> bool:
    """Whether this process is being checked."""
    return bool(_C.describe_settings()["sanitize"])


def reports() -> list[Report]:
    """The races found since the last ``clear()``, one for each pair of lines."""
    _require_enabled()
    return [
        Report(
            kind="reuse" if report["reuse"] else "race",
            first=_access(report["first"]),
            second=_access(report["second"]),
            allocation=report["allocation"] and Place(*report["allocation"]),
            fix=report["fix"],
            _text=report["text"],
        )
        for report in _C.race_reports()
    ]


def clear() -> None:
    """Forgets the reports. They no longer change the exit status, and their races can be reported again."""
    _require_enabled()
    _C.clear_race_reports()


def _require_enabled() -> None:
    # An empty list would pass for a clean run.
    if not is_enabled():
        raise RuntimeError("The sanitizer is off. Use `keel run --sanitize`, `pytest --keel` or KEEL_SANITIZE=1.")


def _access(access: dict[str, Any]) -> Access:
    return Access(
        op=access["op"] or None,
        written=access["written"],
        stream=_stream_at(access["device"], access["stream"]) if access["device"] >= 0 else None,
        place=access["place"] and Place(*access["place"]),
        node=access["node"] or None,
    )


def _start() -> None:
    def folders(*paths: str) -> tuple[str, ...]:
        return tuple(os.path.join(path, "") for path in paths)

    ours = folders(*torch.__path__, *sys.modules["torch_keel"].__path__)
    standard = folders(sysconfig.get_path("stdlib"))
    packages = folders(*site.getsitepackages())
    ours += folders(*(os.path.join(folder, "numpy") for folder in (*packages, site.getusersitepackages())))

    def is_library(file: str) -> bool:
        return file.startswith((*ours, "<frozen ")) or (file.startswith(standard) and not file.startswith(packages))

    _C.start_sanitizer(is_library)
    atexit.register(_conclude)


def _conclude() -> None:
    if count := len(_C.race_reports()):
        from _keel_boot import _exit_status

        print(f"\nkeel: {count} stream race{'s' * (count > 1)} reported", file=sys.stderr)
        _exit_status.replace_success(_keel_boot.RACE_STATUS)
