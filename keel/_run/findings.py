"""The notes of a run's processes, in the form that the JSON report has."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from keel import _suppressions

Fields = Mapping[str, bytes]
Finding = dict[str, Any]


@dataclass
class _Entry:
    finding: Finding
    shown_in: str
    state: str = "open"
    """The state becomes "handled" once the report has failed a test, or "cleared" if the program clears it."""


class Findings:
    def __init__(self, notes: bytes) -> None:
        self.used_the_device = False
        self.has_an_unheard_deadlock = False
        self.suppressed = Counter(dict.fromkeys(os.environ.get(_suppressions.VARIABLE, "").splitlines(), 0))
        self.lost: dict[str, None] = {}
        """The commands that have used PyTorch without Keel."""
        self.on_fitting: list[Fields] = []
        """The notes from which the answer to "will it fit?" is made."""
        self._entries: list[_Entry] = []
        records = [_fields_in(record) for record in notes.split(b"\0\0")[:-1]]
        ranks = {fields["pid"]: fields["as"] for fields in records if fields["note"] == b"joined"}
        for fields in records:
            rank = _number(ranks.get(fields["pid"], fields["rank"]))
            self._add(_text(fields["note"]), fields, {"rank": rank, "pid": int(fields["pid"])})
        self._entries.sort(key=lambda entry: entry.finding["rank"] or 0)

    @property
    def reports(self) -> list[Finding]:
        return self._in("open", "handled")

    @property
    def unhandled(self) -> list[Finding]:
        return self._in("open")

    @property
    def racy_processes(self) -> set[int]:
        return {entry.finding["pid"] for entry in self._open_races() if is_a_failure(entry.finding)}

    @property
    def fail_the_run(self) -> bool:
        """A deadlock that was raised is the program's to handle, as a time-out is on a GPU."""
        return bool(self.racy_processes) or self.has_an_unheard_deadlock or bool(self.lost)

    def unseen(self, own_process: int) -> list[str]:
        """The texts that were printed where the run's own standard error does not show them, as under capture."""
        texts = [
            entry.finding["text"]
            for entry in self._open_races()
            if entry.shown_in != os.readlink("/proc/self/fd/2")
            and (entry.finding["pid"], entry.shown_in) != (own_process, "cell")
        ]
        return list(dict.fromkeys(texts))

    def _in(self, *states: str) -> list[Finding]:
        return [entry.finding for entry in self._entries if entry.state in states]

    def _open_races(self) -> list[_Entry]:
        return [entry for entry in self._entries if entry.state == "open" and is_the_sanitizers(entry.finding)]

    def _add(self, note: str, fields: Fields, origin: Finding) -> None:
        if note == "used":
            self.used_the_device = True
        elif note == "lost":
            self.lost[_text(fields["command"])] = None
        elif note in ("allocated", "answer", "doubt", "failed", "stand_in"):
            self.on_fitting.append(fields)
        elif note == "unheard":
            self.has_an_unheard_deadlock = True
        elif note == "suppressed":
            self.suppressed[os.fsdecode(fields["rule"])] += 1
        elif note in ("report", "deadlock"):
            finding = origin | (report_of(fields) if note == "report" else _deadlock_of(fields))
            self._entries.append(_Entry(finding, os.fsdecode(fields.get("shown_in", b""))))
        elif note in ("handled", "cleared"):
            for entry in self._open_races():
                if entry.finding["pid"] == origin["pid"]:
                    entry.state = note


def is_the_sanitizers(finding: Finding) -> bool:
    return "second" in finding


def is_a_failure(finding: Finding) -> bool:
    """A program may mean to put a view at the start of a peer's buffer, so that report fails nothing."""
    return bool(finding["kind"] != "symmetric")


def report_of(fields: Fields) -> Finding:
    """Converts one of the sanitizer's reports to the form that the JSON report has."""
    first, second = _access_of(fields, "first"), _access_of(fields, "second")
    return {
        **{key: _text(fields[key]) for key in ("kind", "text", "fix", "suppression")},
        "at": second["at"] or first["at"],
        "first": first,
        "second": second,
        "allocation": _place_of(fields, "allocation"),
    }


def _deadlock_of(fields: Fields) -> Finding:
    return {"kind": "deadlock", "text": _text(fields["text"]), "at": _place_of(fields, "at")}


def _access_of(fields: Fields, key: str) -> Finding:
    return {
        **{name: _text(fields[f"{key}.{name}"]) or None for name in ("op", "node")},
        **{name: _number(fields[f"{key}.{name}"]) for name in ("device", "stream", "rank")},
        "written": fields[f"{key}.written"] == b"1",
        "at": _place_of(fields, f"{key}.at"),
    }


def _place_of(fields: Fields, key: str) -> Finding | None:
    if f"{key}.file" not in fields:
        return None
    return {
        "file": os.fsdecode(fields[f"{key}.file"]),
        "line": int(fields[f"{key}.line"]),
        **{name: _text(fields[f"{key}.{name}"]) for name in ("function", "source")},
        "caller": _place_of(fields, f"{key}.caller"),
    }


def _fields_in(record: bytes) -> Fields:
    return {key.decode(): value for key, _, value in (field.partition(b"=") for field in record.split(b"\0"))}


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _number(value: bytes) -> int | None:
    return int(value) if value.isdigit() else None
