"""Compares Keel with a record. The differences that are known stand in a file beside it."""

import importlib.metadata
import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fidelity.case import Case, find_cases
from fidelity.observe import RESULTS, observe_case, observe_machine, observe_operators, observe_results
from fidelity.record import Entries, Record
from fidelity.runner import KEEL, Runner, Target

# Each key, with the field if it has fields, and what the record and Keel say there.
Differences = dict[str, str]

_UNKNOWN = object()


def keel_like(record: Record) -> Target:
    devices, memory = record.entries["machine devices"], record.entries["property total_memory"]
    gpu = record.entries["machine gpu"]
    return Target((*(KEEL.keel_flags or ()), "--gpu", gpu, "--devices", str(devices), "--memory", str(memory)))


def differences_from(record: Record, jobs: int, is_quick: bool = False) -> tuple[Differences, set[str]]:
    """Also returns the keys that could be compared here."""
    ours = _observe_keel(record, jobs, is_quick)
    found, compared = {}, set()
    for key, theirs in record.entries.items():
        mine = _reference(key, theirs, ours)
        if not _can_compare(theirs, mine):
            continue
        compared.add(key)
        recorded, seen = _fields(key, theirs), _fields(key, mine)
        for name in recorded | seen:
            if not _agree(name, recorded.get(name), seen.get(name)):
                found[name] = f"the record has {recorded.get(name)!r}, and Keel {seen.get(name)!r}"
        if isinstance(theirs, dict) and theirs.get("as expected") is False:
            found[f"{key}: header"] = "the recorded machine did not do what the case's header expects"
    return found, compared


def has_release_of(record: Record) -> bool:
    """Peaks, messages and samples change with PyTorch's release, so they are compared only on the record's own."""
    releases = (record.entries.get("machine torch", ""), importlib.metadata.version("torch"))
    return len({tuple(release.split(".")[:2]) for release in releases}) == 1


def complaints_about(path: Path, jobs: int, is_quick: bool = False) -> list[str]:
    """Gives the differences that are not listed, and the listed ones that are gone."""
    record = _read(path)
    found, compared = differences_from(record, jobs, is_quick)
    known = _listed_for(path)
    return [
        *([] if record.is_as_written else [f"{path.name} has been edited since it was recorded"]),
        *(f"{name}: {found[name]}" for name in sorted(found.keys() - set(known))),
        *(f"{name}: no longer differs" for name in known if name not in found and _key_of(name) in compared),
    ]


def accept_differences(path: Path, jobs: int) -> Differences:
    record = _read(path)
    if not has_release_of(record):
        raise ValueError(f"a whole comparison needs the record's PyTorch, {record.entries.get('machine torch')}")
    found, compared = differences_from(record, jobs)
    # A case that needs a missing package was not run, so its difference has not been shown to be gone.
    unseen = record.entries.keys() - compared
    found |= {name: "it could not be compared here" for name in _listed_for(path) if _key_of(name) in unseen}
    _listing_of(path).write_text("".join(f"{name}\n" for name in sorted(found)))
    return found


def _read(path: Path) -> Record:
    record = Record(path)
    if not {"machine gpu", "machine devices", "property total_memory"} <= record.entries.keys():
        raise ValueError(f"{path} is not a record that `make on-gpu` wrote")
    return record


def _listing_of(path: Path) -> Path:
    return path.with_suffix(".differences")


def _listed_for(path: Path) -> list[str]:
    listing = _listing_of(path)
    return listing.read_text("utf-8-sig").splitlines() if listing.exists() else []


def _key_of(difference: str) -> str:
    return difference.partition(": ")[0]


def _observe_keel(record: Record, jobs: int, is_quick: bool) -> Entries:
    with Runner(keel_like(record)) as runner, ThreadPoolExecutor(jobs) as pool:
        ours = observe_machine(runner)
        for entries in pool.map(lambda kind: observe_results(runner, kind), filter(record.of_kind, RESULTS)):
            ours |= entries
        if is_quick or not has_release_of(record):
            return {key: value for key, value in ours.items() if not key.startswith("query ")}
        for entries in pool.map(lambda case: _observe_case(runner, case, record), _comparable_cases(record)):
            ours |= entries
        operators = list(record.of_kind("operator"))
        shares = [operators[job::jobs] for job in range(jobs)]
        list(pool.map(lambda keys: observe_operators(runner, keys, ours.update, math.inf), filter(None, shares)))
    return ours


def _comparable_cases(record: Record) -> list[Case]:
    ended = {key for key, value in record.of_kind("case").items() if value.get("outcome") in ("ok", "error")}
    return [c for c in find_cases() if c.name in ended and c.is_defined_on_a_gpu and not c.missing_packages()]


def _observe_case(runner: Runner, case: Case, record: Record) -> Entries:
    """A peak means nothing where the case fails, or where it fills a device that Keel has made smaller."""
    # Compiling allocates, and the recorded case found nothing compiled.
    with tempfile.TemporaryDirectory() as cache:
        ((key, facts),) = observe_case(runner, case, record.entries["machine gpu"], XDG_CACHE_HOME=cache).items()
    if facts["outcome"] == "error" or "--memory" in case.flags:
        facts["peak"] = record.entries[key]["peak"]
    return {key: facts}


def _reference(key: str, theirs: Any, ours: Entries) -> Any:
    """What the entry should be if Keel is right. `_UNKNOWN` if nothing can be said."""
    kind = key.partition(" ")[0]
    if kind == "driver":
        return theirs | {"verdict": "ok"} if theirs.get("verdict") == "BROKEN" else theirs
    if kind in ("property", "context"):
        return ours.get(key, "absent")
    return _UNKNOWN if kind == "machine" else ours.get(key, _UNKNOWN)


def _agree(name: str, recorded: Any, seen: Any) -> bool:
    """Keel may add the cause to a GPU's message."""
    if name.endswith((": message", "error")) and recorded and seen:
        return bool(seen.startswith(recorded))
    return bool(recorded == seen)


def _can_compare(theirs: Any, mine: Any) -> bool:
    if isinstance(theirs, dict) and isinstance(mine, dict):
        same_sample = len({theirs.get("sample"), mine.get("sample")} - {None}) < 2
        return same_sample and "not run" not in theirs | mine
    return mine is not _UNKNOWN


def _fields(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {f"{key}: {name}": item for name, item in value.items() if name not in ("as expected", "sample")}
    return {key: value}
