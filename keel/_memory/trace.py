"""Turns a snapshot into each device's requests, starting with the blocks that were live when recording began.

A snapshot's segments are the state at the end of its trace. What the trace frees without having allocated it, and what
is live at the end without the trace having allocated it, was live at the start.
"""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keel._memory.settings import conf_of
from keel._memory.snapshot_file import SnapshotError

# A pickle can repeat one list many times at little cost, so the file's size does not bound these.
MOST_ITEMS = 20_000_000
LARGEST_DEMAND = 1 << 40

FREE = 0  # A step's size.

_GROWS = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}


class Allocation(NamedTuple):
    address: int
    size: int  # As requested.
    stream: int
    pool: Any
    frames: Any


class Failure(NamedTuple):
    """An out-of-memory error, and the bytes at that time."""

    size: int
    live: int
    reserved: int
    free: int  # By the driver's count.
    frames: Any

    @property
    def is_replayed(self) -> bool:
        return 0 < self.size <= LARGEST_DEMAND


@dataclass
class Trace:
    device: int
    allocations: list[Allocation] = field(default_factory=list)
    steps: "array[int]" = field(default_factory=lambda: array("q"))  # Four numbers each: size, block, stream, pool.
    live_at_start: int = 0  # The first so many allocations.
    has_history: bool = False
    traced_allocations: int = 0
    deferred_frees: int = 0
    conf: str | None = None  # The recorded settings.
    failure: Failure | None = None  # The last. The steps have its request, which is freed at once.

    # In bytes, at the start and after each event.
    requested: "array[int]" = field(default_factory=lambda: array("q"))
    reserved: "array[int]" = field(default_factory=lambda: array("q"))

    peak_requested: int = 0
    steps_to_peak: int = 0  # Or to the failure.

    @property
    def peak_demand(self) -> int:
        return max(self.peak_requested, self.failure.live + self.failure.size if self.failure else 0)

    def live_at_peak(self) -> list[Allocation]:
        sizes, blocks = self.steps[0 : 4 * self.steps_to_peak : 4], self.steps[1 : 4 * self.steps_to_peak : 4]
        freed = {block for size, block in zip(sizes, blocks, strict=True) if size == FREE}
        return [self.allocations[index] for index in range(len(sizes) - len(freed)) if index not in freed]


def traces_of(snapshot: Any) -> list[Trace]:
    """Gives a trace for each device that has memory or events."""
    if isinstance(snapshot, list):  # The oldest format.
        snapshot = {"segments": snapshot}
    if not isinstance(snapshot, dict) or "segments" not in snapshot:
        raise SnapshotError(
            "it is a pickle, but has no 'segments', so it is not a memory snapshot. Is it a checkpoint?"
        )
    try:
        traces = _read_devices(snapshot["segments"], snapshot.get("device_traces"))
        conf = _recorded_conf(snapshot.get("allocator_settings"))
    except KeyError as error:
        raise SnapshotError(f"the snapshot is malformed: an entry lacks the key {str(error)[:50]}") from None
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise SnapshotError(f"the snapshot is malformed: {error}") from None
    if not traces:
        raise SnapshotError("the snapshot holds no memory: it has no segments and no events")
    for trace in traces:
        trace.conf = conf
    return traces


def _recorded_conf(recorded: Any) -> str | None:
    try:
        return conf_of(recorded) if recorded else None
    except ValueError as error:
        raise SnapshotError(f"its allocator_settings cannot be replayed: {ascii(str(error))[1:-1][:200]}") from None


def _read_devices(segments: Any, events: Any) -> list[Trace]:
    if sum(len(segment["blocks"]) for segment in segments) + sum(map(len, events or ())) > MOST_ITEMS:
        raise SnapshotError(f"it has more than {MOST_ITEMS:,} events and blocks. Record with a lower max_entries.")
    traced = {d: trace for d, trace in enumerate(events or ()) if any(each["action"] != "snapshot" for each in trace)}
    if events is not None and not traced and not segments:
        raise SnapshotError(
            "its trace is empty, and no memory was in use. Call torch.cuda.memory._record_memory_history() "
            "before the code that runs out of memory, and save the snapshot before turning it off."
        )
    by_device = defaultdict(list)
    for segment in segments:
        by_device[_number(segment.get("device", 0), "device")].append(segment)
    traces = (_Builder(d, by_device[d], traced.get(d, [])).build() for d in sorted(by_device.keys() | traced.keys()))
    return [trace for trace in traces if trace.allocations or any(trace.reserved) or trace.failure]


def _number(value: Any, name: str) -> int:
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise SnapshotError(f"the snapshot is malformed: a {name} is not a whole number from 0 to 2**64")
    return value


def _pool(value: Any) -> tuple[int, int] | None:
    pool = (_number(value[0], "pool id"), _number(value[1], "pool id")) if value else None
    return None if pool == (0, 0) else pool


def live_blocks(segments: Any) -> dict[int, Allocation]:
    blocks = {}
    for segment in segments:
        address = _number(segment["address"], "segment's address")
        stream, pool = _number(segment.get("stream", 0), "stream"), _pool(segment.get("segment_pool_id"))
        for block in segment["blocks"]:
            size = _number(block["size"], "block's size")
            if block["state"] != "inactive":
                old = (block.get("history") or [{}])[0]  # Older formats kept these here.
                requested = _number(block.get("requested_size") or old.get("real_size") or size, "block's size")
                blocks[address] = Allocation(address, requested, stream, pool, block.get("frames") or old.get("frames"))
            address += size
    return blocks


def _allocation(event: Any, frames: Any) -> Allocation:
    return Allocation(
        _number(event["addr"], "event's address"),
        _number(event["size"], "event's size"),
        _number(event.get("stream", 0), "stream"),
        _pool(event.get("pool_id")),
        frames,
    )


class _Builder:
    def __init__(self, device: int, segments: Any, events: Any) -> None:
        self.segments, self.events = segments, events
        self.trace = Trace(device, has_history=bool(events))
        self.live: dict[int, int] = {}  # From address to index among the allocations.
        self.streams: dict[int, int] = {}
        self.pools: dict[Any, int] = {None: 0}
        self.requested = 0

    def build(self) -> Trace:
        trace = self.trace
        start, reserved = self.starting_state()
        for allocation in sorted(start, key=lambda allocation: allocation.address):
            self.allocate(allocation)
        trace.live_at_start = len(trace.allocations)
        trace.requested.append(self.requested)
        trace.reserved.append(reserved)

        last_freed = None
        last_failure = max((at for at, event in enumerate(self.events) if event["action"] == "oom"), default=None)
        for position, event in enumerate(self.events):
            action = event["action"]
            if position == last_failure:
                self.fail(event, reserved)
            elif action == "alloc":
                trace.traced_allocations += 1
                self.allocate(_allocation(event, event.get("frames")))
            elif action in ("free_completed", "free"):
                trace.deferred_frees += action == "free_completed" and last_freed != event["addr"]
                self.free(event["addr"])
            elif action in _GROWS:
                reserved += _GROWS[action] * event["size"]
            last_freed = event["addr"] if action == "free_requested" else None
            trace.requested.append(self.requested)
            trace.reserved.append(reserved)
        return trace

    def starting_state(self) -> tuple[list[Allocation], int]:
        reserved = sum(_number(segment["total_size"], "segment's size") for segment in self.segments)
        start = []
        seen = set()
        for event in self.events:
            action = event["action"]
            if action in _GROWS:
                reserved -= _GROWS[action] * _number(event["size"], "event's size")
            elif action in ("alloc", "free_completed", "free") and _number(event["addr"], "address") not in seen:
                seen.add(event["addr"])
                if action != "alloc":
                    start.append(_allocation(event, None))  # Its frames are those of the free.
        start += [block for address, block in live_blocks(self.segments).items() if address not in seen]
        return start, max(reserved, 0)

    def allocate(self, allocation: Allocation) -> None:
        self.free(allocation.address)  # In case the trace lost a free.
        if allocation.size == 0:
            return
        trace = self.trace
        self.requested += allocation.size
        if self.requested > LARGEST_DEMAND:
            raise SnapshotError("its live blocks add up to more than 1 TiB on one device, which is the limit")
        self.live[allocation.address] = self.request(allocation)
        if self.requested > trace.peak_requested:
            trace.peak_requested = self.requested
            trace.steps_to_peak = trace.steps_to_peak if trace.failure else len(trace.steps) // 4

    def request(self, allocation: Allocation) -> int:
        stream = self.streams.setdefault(allocation.stream, len(self.streams))
        self.trace.steps.extend((allocation.size, 0, stream, self.pools.setdefault(allocation.pool, len(self.pools))))
        self.trace.allocations.append(allocation)
        return len(self.trace.allocations) - 1

    def fail(self, event: Any, reserved: int) -> None:
        trace = self.trace
        asked = _allocation({**event, "addr": 0}, event.get("frames"))
        free = _number(event.get("device_free", 0), "failure's free memory")
        trace.failure = Failure(asked.size, self.requested, max(reserved, self.requested), free, asked.frames)
        trace.steps_to_peak = len(trace.steps) // 4
        if trace.failure.is_replayed:
            trace.steps.extend((FREE, self.request(asked), 0, 0))

    def free(self, address: int) -> None:
        index = self.live.pop(address, None)
        if index is not None:
            self.requested -= self.trace.allocations[index].size
            self.trace.steps.extend((FREE, index, 0, 0))
