"""Checks the vendor policies against recorded traces, address by address."""

from array import array
from typing import Any

from keel._cli import _native
from keel._memory.trace import Allocation, traces_of

MIB = 1 << 20
EMPTY_CACHE = -1


def _starting_segments(snapshot: Any) -> list[tuple[int, int, bool]]:
    """Each one's address, size and whether it is paged, by undoing the trace."""
    plain = {s["address"]: s["total_size"] for s in snapshot["segments"] if not s["is_expandable"]}
    pages = {
        page
        for s in snapshot["segments"]
        if s["is_expandable"]
        for page in range(s["address"], s["address"] + s["total_size"], 2 * MIB)
    }
    for event in reversed(snapshot["device_traces"][0]):
        if event["action"] == "segment_alloc":
            del plain[event["addr"]]
        elif event["action"] == "segment_free":
            plain[event["addr"]] = event["size"]
        elif event["action"] in ("segment_map", "segment_unmap"):
            pages.symmetric_difference_update(range(event["addr"], event["addr"] + event["size"], 2 * MIB))
    starts, ends = (
        sorted(p for p in pages if p - 2 * MIB not in pages),
        sorted(p for p in pages if p + 2 * MIB not in pages),
    )
    runs = [(start, end + 2 * MIB - start, True) for start, end in zip(starts, ends, strict=True)]
    return sorted([(address, size, False) for address, size in plain.items()] + runs)


def _blocks(live: list[Allocation], end: int, pad: int, whole_below: int, known: dict[int, int]) -> list[Any]:
    """A trace gives only requested sizes. A block also holds a rest that was too small to split off."""
    blocks = []
    for block, limit in zip(live, [*(other.address for other in live[1:]), end], strict=False):
        size = -(-(block.size + pad) // 512) * 512
        size = limit - block.address if limit - block.address - size < whole_below else size
        blocks.append((block.address, known.get(block.address, size), block.size))
    return blocks


def match(snapshot: Any, conf: str) -> tuple[int, int]:
    """How many of device 0's allocations get their recorded address, and how many there are."""
    trace, events = traces_of(snapshot)[0], snapshot["device_traces"][0]
    pad = 32 if "ascend" in conf else 0
    touched = {event.get("addr") for event in events if event["action"] in ("alloc", "free_completed")}
    known = {b["address"]: b["size"] for s in snapshot["segments"] for b in s["blocks"] if b["address"] not in touched}

    segments, addresses, kinds_with_range = [], [], set()
    for address, size, paged in _starting_segments(snapshot):
        live = [
            block for block in trace.allocations[: trace.live_at_start] if address <= block.address < address + size
        ]
        small = max(block.size for block in live) + pad <= MIB if live and paged else size == 2 * MIB
        whole_below = 0 if small or paged else MIB + 1
        segments.append((address, size, small, paged, _blocks(live, address + size, pad, whole_below, known)))
        if not (paged and small in kinds_with_range):
            addresses.append(address)
        if paged:
            kinds_with_range.add(small)
    addresses += [event["addr"] for event in events if event["action"] == "segment_alloc"]

    # A release carries no cause. On a device that never ran out of memory, a run of them is one empty_cache().
    steps, position, releasing = array("q"), 4 * trace.live_at_start, False
    for event in events:
        was_releasing, releasing = releasing, event["action"] in ("segment_free", "segment_unmap")
        if releasing and not was_releasing:
            steps.extend((EMPTY_CACHE, 0, 0, 0))
        elif event["action"] in ("alloc", "free_completed"):
            steps.extend(trace.steps[position : position + 4])
            position += 4

    predicted = _native.predict(steps, conf, segments, addresses)[trace.live_at_start :]
    recorded = [allocation.address for allocation in trace.allocations[trace.live_at_start :]]
    return sum(ours == theirs for ours, theirs in zip(predicted, recorded, strict=True)), len(recorded)


def conf_of(name: str) -> str:
    """The settings that a trace was recorded under, from its file's name."""
    policy = "policy:ascend" if name.startswith("npu") else "policy:cuda"
    return policy + (",expandable_segments:True" if "expandable" in name else "")
