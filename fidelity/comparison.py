"""Compares Keel with a record. The differences that are known stand in a file beside it."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fidelity.case import find_cases
from fidelity.observe import observe_case, observe_machine, observe_operators
from fidelity.record import Entries, Record
from fidelity.runner import KEEL, Runner, Target

# Each key, with the field if it has fields, and what the record and Keel say there.
Differences = dict[str, str]

_UNKNOWN = object()


def keel_like(record: Record) -> Target:
    devices, memory = record.entries["machine devices"], record.entries["property total_memory"]
    gpu = record.entries["machine gpu"]
    return Target((*(KEEL.keel_flags or ()), "--gpu", gpu, "--devices", str(devices), "--memory", str(memory)))


def differences_from(record: Record, jobs: int) -> tuple[Differences, set[str]]:
    """Also returns the keys that could be compared here."""
    ours = _observe_keel(record, jobs)
    found, compared = {}, set()
    for key, theirs in record.entries.items():
        mine = _reference(key, theirs, ours)
        if not _can_compare(theirs, mine):
            continue
        compared.add(key)
        recorded, seen = _fields(key, theirs), _fields(key, mine)
        for name in recorded | seen:
            if recorded.get(name) != seen.get(name):
                found[name] = f"the record has {recorded.get(name)!r}, and Keel {seen.get(name)!r}"
        if isinstance(theirs, dict) and theirs.get("as expected") is False:
            found[f"{key}: header"] = "the recorded machine did not do what the case's header expects"
    return found, compared


def complaints_about(path: Path, jobs: int) -> list[str]:
    """The differences that are not listed, and the listed ones that are gone."""
    record = _read(path)
    found, compared = differences_from(record, jobs)
    listing = _listing_of(path)
    known = listing.read_text("utf-8-sig").splitlines() if listing.exists() else []
    return [
        *([] if record.is_as_written else [f"{path.name} has been edited since it was recorded"]),
        *(f"{name}: {found[name]}" for name in sorted(found.keys() - set(known))),
        *(f"{name}: no longer differs" for name in known if name not in found and name.split(": ")[0] in compared),
    ]


def accept_differences(path: Path, jobs: int) -> Differences:
    found, _ = differences_from(_read(path), jobs)
    _listing_of(path).write_text("".join(f"{name}\n" for name in sorted(found)))
    return found


def _read(path: Path) -> Record:
    record = Record(path)
    if not {"machine gpu", "machine devices", "property total_memory"} <= record.entries.keys():
        raise ValueError(f"{path} is not a record that `make on-gpu` wrote")
    return record


def _listing_of(path: Path) -> Path:
    return path.with_suffix(".differences")


def _observe_keel(record: Record, jobs: int) -> Entries:
    ran = {key for key, value in record.of_kind("case").items() if "outcome" in value}
    cases = [c for c in find_cases() if c.name in ran and c.is_defined_on_a_gpu and not c.missing_packages()]
    operators = list(record.of_kind("operator"))
    with Runner(keel_like(record)) as runner, ThreadPoolExecutor(jobs) as pool:
        ours = observe_machine(runner)
        for entries in pool.map(lambda case: observe_case(runner, case, record.entries["machine gpu"]), cases):
            ours |= entries
        shares = [operators[job::jobs] for job in range(jobs)]
        list(pool.map(lambda keys: observe_operators(runner, keys, ours.update, math.inf), filter(None, shares)))
    return ours


def _reference(key: str, theirs: Any, ours: Entries) -> Any:
    """What the entry should be if Keel is right. `_UNKNOWN` if nothing can be said."""
    kind = key.partition(" ")[0]
    if kind == "driver":
        return theirs | {"verdict": "ok"} if theirs.get("verdict") == "BROKEN" else theirs
    if kind in ("property", "query", "context"):
        return ours.get(key, "absent")
    return _UNKNOWN if kind == "machine" else ours.get(key, _UNKNOWN)


def _can_compare(theirs: Any, mine: Any) -> bool:
    if isinstance(theirs, dict) and isinstance(mine, dict):
        same_sample = len({theirs.get("sample"), mine.get("sample")} - {None}) < 2
        return same_sample and "not run" not in theirs | mine
    return mine is not _UNKNOWN


def _fields(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {f"{key}: {name}": item for name, item in value.items() if name not in ("as expected", "sample")}
    return {key: value}
