"""What a trace needs under each allocator setting, and what holds its peak."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from keel._cli import _native
from keel._memory.settings import CUDA_DEFAULT
from keel._memory.trace import Trace

METHOD = (
    "Each replay starts from a cold allocator, with the blocks that were live when recording began allocated first. "
    "Streams are idle, except that a block stays in use until the trace shows its free completed. Calls of "
    "empty_cache() are not replayed, and the memory of the CUDA context is not counted."
)

_MOST_FRAMES = 200


@dataclass(frozen=True)
class Replay:
    conf: str  # As given.
    peak_reserved: int
    min_capacity: int


@dataclass(frozen=True)
class Holder:
    place: str
    size: int
    blocks: int


@dataclass(frozen=True)
class Analysis:
    trace: Trace
    replays: list[Replay]

    @property
    def recorded_peak_reserved(self) -> int:
        return max(self.trace.reserved)


def in_full(conf: str) -> str:
    """A setting that names no policy is one for CUDA."""
    return f"{CUDA_DEFAULT},{conf}"


def check(conf: str) -> list[str]:
    """Raises ValueError for a bad setting, and returns warnings."""
    try:
        return _native.check(in_full(conf))[1]
    except RuntimeError as error:
        raise ValueError(f"--conf '{conf}': {error}") from None


def analyse(trace: Trace, confs: list[str]) -> Analysis:
    def replay(conf: str) -> Replay:
        try:
            return Replay(conf, *_native.run(trace.steps, in_full(conf)))
        except RuntimeError as error:
            raise ValueError(f"no device fits under '{conf}': {error}") from None

    with ThreadPoolExecutor(4) as threads:
        return Analysis(trace, list(threads.map(replay, confs)))


def printable(text: Any) -> str:
    """Text from the file, without what could drive a terminal or GitHub's runner."""
    if not isinstance(text, str):
        return "?"
    end = text if len(text) <= 120 else f"...{text[-117:]}"
    return "".join(letter if letter.isprintable() else "?" for letter in end).replace("##[", "## [")


def place_of(frames: Any) -> str:
    """The innermost Python line that is not in an installed library, or failing that the innermost."""
    frames = frames[:_MOST_FRAMES] if isinstance(frames, list) else []
    python = [
        frame
        for frame in frames
        if isinstance(frame, dict) and isinstance(name := frame.get("filename"), str) and name.endswith((".py", ">"))
    ]
    if not python:
        return "(no Python line: backward pass, C++, or before recording began)"
    frame = next((frame for frame in python if "-packages/" not in frame["filename"][-4096:]), python[0])
    line = frame.get("line")
    file = PurePosixPath(printable(frame["filename"])).name
    return f"{file}:{line if type(line) is int and abs(line) < 1 << 32 else '?'} in {printable(frame.get('name'))}"


def holders_of(trace: Trace, count: int = 10) -> list[Holder]:
    sizes: Counter[str] = Counter()
    blocks: Counter[str] = Counter()
    for allocation in trace.live_at_peak():
        place = place_of(allocation.frames)
        sizes[place] += allocation.size
        blocks[place] += 1
    return [Holder(place, size, blocks[place]) for place, size in sizes.most_common(count)]
