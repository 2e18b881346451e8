"""The text file that holds what one machine did.

A line is a key, a tab and a value in JSON. A key's first word is its kind. An operator's dtypes share a line where they
have one value. The last line is a digest of the others, so that an edit by hand shows.
"""

import hashlib
import json
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

Entries = dict[str, Any]

_KINDS = ("machine", "context", "property", "query", "driver", "case", "instruction", "value", "time", "operator")


class Record:
    def __init__(self, path: Path) -> None:
        """Reads the file if there is one."""
        self.path = path
        self.entries: Entries = {}
        self._lock = threading.Lock()
        for number, line in enumerate(path.read_text("utf-8-sig").splitlines() if path.exists() else (), 1):
            try:
                self._read(line)
            except ValueError as error:
                raise ValueError(f"{path}:{number}: expected a key, a tab and a value in JSON ({error})") from None
        digest = self.entries.pop("digest", None)
        self.is_as_written = not self.entries or digest == self._digest()

    def of_kind(self, kind: str) -> Entries:
        """By the rest of their keys."""
        return {key.partition(" ")[2]: value for key, value in self.entries.items() if key.startswith(f"{kind} ")}

    def add(self, entries: Entries) -> None:
        """Saves the file too, in one step, so that a run that is cut short loses nothing."""
        with self._lock:
            self.entries |= entries
            draft = self.path.with_suffix(".draft")
            draft.write_text("".join(self._lines()) + f'digest\t"{self._digest()}"\n')
            draft.replace(self.path)

    def _read(self, line: str) -> None:
        if not line.strip():
            return
        key, text = line.split("\t")
        if key.startswith("operator "):
            _, name, dtypes = key.split()
            self.entries |= {f"operator {name} {dtype}": json.loads(text) for dtype in dtypes.split(",")}
        else:
            self.entries[key] = json.loads(text)

    def _lines(self) -> list[str]:
        lines = [
            f"{kind} {name}\t{json.dumps(value)}\n"
            for kind in _KINDS[:-1]
            for name, value in sorted(self.of_kind(kind).items())
        ]
        alike = defaultdict(list)
        for key, value in sorted(self.of_kind("operator").items()):
            name, dtype = key.split()
            alike[name, json.dumps(value)].append(dtype)
        return lines + [f"operator {name} {','.join(dtypes)}\t{text}\n" for (name, text), dtypes in alike.items()]

    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self.entries, sort_keys=True).encode()).hexdigest()[:16]
