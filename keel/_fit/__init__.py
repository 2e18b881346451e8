"""The answer to "will it fit?". Each process of a run leaves its own, and the first gathers them."""

import dataclasses
import json
import sys

from keel._boot import run_files
from keel._fit import text
from keel._fit.answer import Answer


def leave(answers: list[Answer]) -> None:
    lines = "".join(json.dumps(dataclasses.asdict(answer)) + "\n" for answer in answers)
    run_files.append("_KEEL_ANSWERS", lines.encode())


def conclude() -> list[Answer]:
    """Prints a dry run's. The fullest device is first."""
    lines = run_files.take("_KEEL_ANSWERS").splitlines()
    answers = sorted((Answer.from_json(json.loads(line)) for line in lines), key=lambda each: (each.fits, each.margin))
    if answers and answers[0].dry_run:
        sys.stdout.flush()
        print(f"\n{text.summary_of(answers)}", file=sys.stderr)
    return answers
