"""The report's conclusion: what went wrong, and which setting to use on CUDA."""

from keel._cli import _native
from keel._memory.analysis import Analysis, analyse, in_full, place_of
from keel._memory.settings import CUDA_CONFS, CUDA_DEFAULT, as_variable
from keel._memory.trace import Failure
from keel._sizes import format_bytes

_NO_HISTORY = (
    "There is no history, so this is only what was live when the snapshot was taken. To see the peak, call "
    "torch.cuda.memory._record_memory_history() before the code that runs out of memory."
)


def advice_on(analyses: list[Analysis]) -> str:
    """The setting under which the fullest device is smallest. The recorded one wins ties, and then earlier ones."""
    recorded = analyses[0].trace.conf or CUDA_DEFAULT
    baseline = recorded if _is_cudas(recorded) else CUDA_DEFAULT
    known = [{replay.conf: replay for replay in analysis.replays} for analysis in analyses]
    confs = list(dict.fromkeys([baseline, *([conf for conf in known[0] if _is_cudas(conf)] or CUDA_CONFS)]))
    for replays, analysis in zip(known, analyses, strict=True):
        replays.update({r.conf: r for r in analyse(analysis.trace, [c for c in confs if c not in replays]).replays})
    needs = {conf: max(replays[conf].min_capacity for replays in known) for conf in confs}
    best = min(confs, key=needs.__getitem__)

    sentences = [_NO_HISTORY] * (not any(analysis.trace.has_history for analysis in analyses))
    failures = []
    for replays, analysis in zip(known, analyses, strict=True):
        if failure := analysis.trace.failure:
            failures.append(failure)
            sentences.append(_explain(analysis.trace.device, failure, replays[best].min_capacity))
    if any(not failure.is_replayed for failure in failures):
        return "\n".join(sentences)
    subject = "getting past that request" if failures else "this"
    need = f"On CUDA {subject} needs {format_bytes(needs[baseline])}"
    if best == baseline:
        verb = "leave" if baseline == CUDA_DEFAULT else "keep"
        return "\n".join([*sentences, f"{need}, and no setting that was tried needs less: {verb} {as_variable(best)}."])
    how = "by default" if baseline == CUDA_DEFAULT else f"with the recorded {as_variable(baseline)}"
    return "\n".join([*sentences, f"{need} {how}, and {format_bytes(needs[best])} with", as_variable(best)])


def _is_cudas(conf: str) -> bool:
    return _native.check(in_full(conf))[0] == "cuda"


def _explain(device: int, failure: Failure, least: int) -> str:
    room = failure.reserved + failure.free
    if failure.live + failure.size > room:
        cause = f"That is {format_bytes(failure.live + failure.size - room)} more than there was, so no setting helps."
    elif least <= room:
        cause = "There was room for it, but not in one piece, or not within the process's memory fraction."
    else:
        cause = "No setting that was tried fits it into that."
    return (
        f"Device {device} ran out of memory on a request of {format_bytes(failure.size)} at "
        f"{place_of(failure.frames)}, with {format_bytes(failure.live)} live of the {format_bytes(room)} that the "
        f"allocator could have. {cause}"
    )
