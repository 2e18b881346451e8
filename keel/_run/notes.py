"""How the first process of a run learns what the others did.

They append notes (src/runtime/notes.h) to an anonymous file of the first, which they reach through /proc. So nothing is
left behind, and a Python program needs no supervisor between it and its signals.
"""

import os

from keel._run import run_files

VARIABLE = run_files.NOTES
OUTER_VARIABLE = "_KEEL_OUTER_NOTES"  # It names the notes of the run that has started this one.
WANTS_ANSWERS = "_KEEL_ANSWERS"  # It is set where the run asks whether the program fits.


def is_in_a_run() -> bool:
    return run_files.exists(VARIABLE)


def create() -> None:
    if is_in_a_run():
        run_files.rename(VARIABLE, OUTER_VARIABLE)
    run_files.create(VARIABLE)


def record(note: str, **fields: str) -> bytes:
    fields = {"note": note, "pid": str(os.getpid()), "rank": "", **fields}
    return os.fsencode("".join(f"{key}={value}\0" for key, value in fields.items()) + "\0")


def leave(note: str, **fields: str) -> None:
    run_files.append(VARIABLE, record(note, **fields))
