"""One device's answer, from its census. Sizes are in bytes."""

import functools
import re
from array import array
from collections import Counter
from dataclasses import dataclass
from typing import Any

from keel._cli import _native
from keel._fit.lines import Line, Place, with_lines
from keel._gpus import all_gpus, chosen_gpu
from keel._memory import settings
from keel._npus import chosen_npu
from keel._run import npu

# These are in the order of memory::Census::Use.
USES = ("parameters", "gradients", "optimizer_state", "activations", "temporaries", "cudnn", "buffers")
BALANCED = "read a balanced choice"

# No operator tells a cache of keys and values from any other tensor, but the code that makes one names it.
_KV_CACHE = re.compile(r"transformers/cache_utils|kv_?cache|\b_?(k|v|key|value)_cache|cache_[kv]\b|past_key", re.I)


@dataclass(frozen=True)
class Holder:
    at: Line
    bytes: int
    caller: Line | None
    """If the line is an installed package's, this is the program's nearest."""


@dataclass(frozen=True)
class Doubt:
    at: Line
    operator: str
    """This operator's result took the upper bound of its shape. It is empty where a value was read."""
    count: int
    how: str


@dataclass(frozen=True)
class Failure:
    at: Line
    requested: int
    count: int
    """The number of out-of-memory errors, of which this is the last."""
    helpful_setting: str | None
    is_close: bool
    """Whether the request would succeed if the estimates of memory outside PyTorch were a little too high."""


@dataclass(frozen=True)
class Answer:
    gpu: str | None
    device: int
    rank: int | None
    ranks: int | None
    dry_run: bool
    steps: int
    ended: str
    """This says when Keel ended the run, and is empty if the program ran to its end."""
    complete: bool
    """This is false if an error or Ctrl-C ended the program."""
    fits: bool | None
    """This is None if the verdict is unknown."""
    recoveries: int
    """The out-of-memory errors that the program got over."""
    unseen: list[str]
    """Sentences on what the run has not shown."""
    capacity: int
    needed: int
    """The smallest capacity that the run fits in or, after a failure, that gets past the failed request."""
    margin: int
    peak_allocated: int
    peak_reserved: int
    host: dict[str, int] | None
    """A dry run has the peak of the host's tensors, and how much of that was pinned."""
    split: dict[str, int]
    estimates: dict[str, int]
    holders: list[Holder]
    smallest_gpu: str | None
    failure: Failure | None
    doubts: list[Doubt]
    events: int
    timeline: list[tuple[int, int]]
    columns: list[tuple[int, list[int]]]
    """Each has an event's number, and the bytes of each of USES then."""
    step_ends: list[int]

    @property
    def error(self) -> int:
        """This is how far the estimates of memory outside PyTorch may be off."""
        return error_of(self.estimates)

    @property
    def is_too_close(self) -> bool:
        """A program that recovers has found its own limit, and would on the GPU too."""
        if self.failure:
            return self.failure.is_close and self.failure.count == 1
        return self.margin < self.error and not self.recoveries and bool(self.error)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Answer":
        nested: dict[str, Any] = {
            "holders": [with_lines(Holder, each) for each in fields["holders"]],
            "doubts": [with_lines(Doubt, each) for each in fields["doubts"]],
            "failure": fields["failure"] and with_lines(Failure, fields["failure"]),
        }
        return cls(**fields | nested)


def error_of(estimates: dict[str, int]) -> int:
    """Published figures for the context and for NCCL's buffers lie within about a quarter of their estimates."""
    return (estimates.get("context", 0) + estimates.get("nccl", 0)) // 4


def answer_of(census: dict[str, Any], allocator: dict[str, Any], doubts: list[Any], **run: Any) -> Answer:
    """``run`` has the fields that the census does not tell. The census has a failure unless the program recovered."""
    by_use = Counter(dict.fromkeys(USES[:-1], 0))
    by_line: Counter[tuple[Place, Place]] = Counter()
    for size, use, place, caller, function in census["held"]:
        may_be_a_cache = USES[use] in ("parameters", "activations", "buffers")
        by_use["kv_cache" if may_be_a_cache and _names_a_cache(place, function) else USES[use]] += size
        by_line[place, caller] += size
    estimates = {"cudnn": by_use.pop("cudnn"), "context": census["context"], "nccl": census["nccl"]}
    outside = census["context"] + census["nccl"] + census["others"] + census["symmetric"]
    requested, failed_at, failures = census["failure"] or (0, None, 0)
    live = by_line.total() + requested

    conf = settings.conf_of(allocator)
    steps = array("q", census["steps"])
    smallest = _smallest_device(steps, conf)
    if failures:
        inside = max(smallest or 0, live)
    else:
        inside = max(min(smallest or census["peak_reserved"], census["peak_reserved"]), live)
    split = dict(by_use) | {"fragmentation": inside - live}
    rare = {"request": requested, "other_processes": census["others"], "symmetric_memory": census["symmetric"]}
    split |= {name: size for name, size in rare.items() if size}

    failure = None
    if failed_at:
        room, error = census["capacity"] - outside, error_of(estimates)
        # The smallest device does not settle this, since each size empties its cache at other times.
        may_do_with_more = bool(steps) and error > 0 and 0 < room < census["peak_reserved"] + requested
        is_close = 0 < inside - room < error or (may_do_with_more and _native.fits(steps, conf, room + error))
        failure = Failure(Line.of(failed_at), requested, failures, _helpful_setting(steps, conf, room, live), is_close)
    without_context = inside + outside - census["context"]
    roomy = [
        gpu
        for gpu in all_gpus()
        if gpu.total_memory
        >= without_context + gpu.context_bytes + error_of(estimates | {"context": gpu.context_bytes})
        and not npu.is_chosen()
    ]
    model = chosen_gpu()
    chip = model or chosen_npu()
    return Answer(
        gpu=chip.name if chip else None,
        capacity=census["capacity"],
        needed=inside + outside,
        margin=census["capacity"] - inside - outside,
        peak_allocated=census["peak_allocated"],
        peak_reserved=census["peak_reserved"],
        split=split,
        estimates=estimates,
        holders=[
            Holder(Line.of(place), size, Line.if_known(caller)) for (place, caller), size in by_line.most_common(5)
        ],
        smallest_gpu=min(roomy, key=lambda gpu: (gpu.total_memory, gpu != model)).short_name if roomy else None,
        failure=failure,
        doubts=doubts_of(doubts),
        events=census["events"],
        timeline=census["timeline"],
        columns=census["columns"],
        step_ends=census["step_ends"],
        **run,
    )


def doubts_of(doubts: list[tuple[Place, str, int]]) -> list[Doubt]:
    """The extension tells a package's line apart by its callers."""
    counts: Counter[tuple[Place, str]] = Counter()
    for place, text, count in doubts:
        counts[place, text] += count
    return [_doubt(Line.of(place), text, count) for (place, text), count in sorted(counts.items())]


def _doubt(at: Line, text: str, count: int) -> Doubt:
    """The text is an operator's name, or says what was read in place of a value. It is empty for a zero."""
    if text and " " not in text:
        return Doubt(at, text, count, f"{text} took its bound")
    return Doubt(at, "", count, f"read {text or 'as zero'}")


@functools.cache
def _names_a_cache(place: Place, function: str) -> bool:
    at = Line.of(place)
    made = re.split(r"(?<=[\w\]\s])=(?!=)|\(", at.source.replace("register_buffer(", ""))[0]
    return bool(_KV_CACHE.search(f"{'/'.join(at.file.split('/')[-2:])} {function} {made}"))


def _smallest_device(steps: "array[int]", conf: str) -> int | None:
    """Returns None if the run was too long to be kept, or if it asked for more than a replay has."""
    try:
        return _native.run(steps, conf)[1] if steps else None
    except RuntimeError:
        return None


def _helpful_setting(steps: "array[int]", conf: str, room: int, live: int) -> str | None:
    if live > room:
        return None
    confs = settings.ASCEND_CONFS if npu.is_chosen() else settings.CUDA_CONFS
    sizes = {other: _smallest_device(steps, other) for other in confs if other != conf}
    fitting = {other: size for other, size in sizes.items() if size is not None and size <= room}
    return settings.as_variable(min(fitting, key=fitting.__getitem__)) if fitting else None
