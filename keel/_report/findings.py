"""The notes of a run's processes, in the form that the JSON report has."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from keel import _suppressions

Fields = Mapping[str, bytes]
Finding = dict[str, Any]


class Findings:
    def __init__(self) -> None:
        self.used_the_device = False
        self.reports: list[Finding] = []
        self.notes: list[Finding] = []
        self.suppressed = Counter(dict.fromkeys(os.environ.get(_suppressions.VARIABLE, "").splitlines(), 0))
        self.unhandled: list[Finding] = []
        """Reports and notes, without those that have already failed a test."""
        self._shown_in: dict[tuple[int, str], str] = {}

    @classmethod
    def from_notes(cls, data: bytes) -> "Findings":
        records = [_fields_in(record) for record in data.split(b"\0\0")[:-1]]
        ranks = {fields["pid"]: fields["as"] for fields in records if fields["note"] == b"joined"}
        findings = cls()
        for fields in records:
            rank = _number(ranks.get(fields["pid"], fields["rank"]))
            findings._add(_text(fields["note"]), fields, {"rank": rank, "pid": int(fields["pid"])})
        for found in (findings.reports, findings.notes):
            found.sort(key=lambda finding: finding["rank"] or 0)
        return findings

    @property
    def failed_processes(self) -> set[int]:
        return {finding["pid"] for finding in self.unhandled if is_the_sanitizers(finding)}

    def unseen(self, own_process: int) -> list[str]:
        """The texts that were printed where the run's own standard error does not show them, as under capture."""
        texts = []
        for report in filter(is_the_sanitizers, self.unhandled):
            shown_in = self._shown_in[report["pid"], report["text"]]
            if shown_in != os.readlink("/proc/self/fd/2") and (report["pid"], shown_in) != (own_process, "cell"):
                texts.append(report["text"])
        return list(dict.fromkeys(texts))

    def _add(self, note: str, fields: Fields, origin: Finding) -> None:
        if note == "used":
            self.used_the_device = True
        elif note == "suppressed":
            self.suppressed[os.fsdecode(fields["rule"])] += 1
        elif note in ("report", "deadlock", "breach"):
            finding = origin | (report_of(fields) if note == "report" else _remark_of(note, fields))
            (self.notes if note == "breach" else self.reports).append(finding)
            self.unhandled.append(finding)
            self._shown_in[origin["pid"], finding["text"]] = os.fsdecode(fields.get("shown_in", b""))
        elif note in ("handled", "cleared"):
            gone = {id(each) for each in self.unhandled if each["pid"] == origin["pid"] and is_the_sanitizers(each)}
            for found in (self.unhandled, *[self.reports] * (note == "cleared")):
                found[:] = [each for each in found if id(each) not in gone]


def is_the_sanitizers(finding: Finding) -> bool:
    return "second" in finding


def report_of(fields: Fields) -> Finding:
    """One of the sanitizer's."""
    first, second = _access_of(fields, "first"), _access_of(fields, "second")
    return {
        **{key: _text(fields[key]) for key in ("kind", "text", "fix", "suppression")},
        "at": second["at"] or first["at"],
        "first": first,
        "second": second,
        "allocation": _place_of(fields, "allocation"),
    }


def _remark_of(note: str, fields: Fields) -> Finding:
    return {
        "kind": "refusal" if note == "breach" else note,
        "text": _text(fields["text"]),
        "at": _place_of(fields, "at"),
    }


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
