"""The whole run's verdict: it fits, it does not fit, or that is unknown."""

import dataclasses
import json
import os
import signal
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from keel._fit.answer import Answer, doubts_of
from keel._fit.timing import SPANS, Timing
from keel._run.exits import REPORT_STATUS
from keel._sizes import format_bytes

if TYPE_CHECKING:
    from keel._run.findings import Fields, Findings
    from keel._sandbox.outcome import Outcome


@dataclass(frozen=True)
class Question:
    """What the first process knows without any note."""

    status: int
    """The program's exit status. A negative one is a signal."""
    is_dry: bool
    steps: int
    report: Path | None
    command: str
    sandbox: "Outcome | None"


@dataclass(frozen=True)
class Verdict:
    fits: bool | None
    reason: str | None
    """The reason why the verdict is unknown."""
    answers: list[Answer]
    """The fullest device's answer is first."""
    is_dry: bool
    sandbox: "Outcome | None"
    stand_ins: list[str]
    """What Keel has put in the place of libraries and of weights."""
    timing: Timing | None
    """This is the slowest process's. There is none unless a model of GPU has run a process to its end."""


def judge(question: Question, findings: "Findings") -> Verdict:
    """One device that does not fit settles it. To fit, the run must leave no reason for doubt."""
    notes: defaultdict[bytes, list[Fields]] = defaultdict(list)
    for fields in findings.on_fitting:
        notes[fields["note"]].append(fields)
    answers = [Answer.from_json(each) for fields in notes[b"answer"] for each in json.loads(fields["devices"])]
    answers.sort(key=lambda each: (each.fits is not False, each.failure is None, each.margin))
    reason = None
    close = [_on_the_margin(answer) for answer in answers if answer.is_too_close]
    failures = [answer for answer in answers if answer.fits is False]
    has_finished = False
    if failures:
        reason = close[0] if all(answer.is_too_close for answer in failures) else None
    elif not (reason := next(_reasons_for_doubt(question, findings, notes, answers), None)):
        has_finished, reason = True, next(iter(close), None)
    fits = None if reason else not failures

    # A loader's worker has no answer of its own, and what it has read as zero counts too.
    answered = {fields["pid"] for fields in notes[b"answer"]}
    others = doubts_of(
        [
            ((fields.get("at.file", b""), int(fields.get("at.line", 0))), os.fsdecode(fields["text"]), 1)
            for fields in notes[b"doubt"]
            if fields["pid"] not in answered
        ]
    )
    answers = [
        dataclasses.replace(answer, fits=None if reason else answer.fits, doubts=answer.doubts + others)
        for answer in answers
    ]
    stand_ins = list(dict.fromkeys(os.fsdecode(fields["name"]) for fields in notes[b"stand_in"]))
    timings = [
        Timing.from_json(json.loads(each["timing"])) for each in notes[b"answer"] if each["timing"] and has_finished
    ]
    # A process that only prepares has no steps.
    timing = max(timings, key=lambda each: (SPANS.index(each.of), each.seconds or 0, -(each.rank or 0)), default=None)
    return Verdict(fits, reason, answers, question.is_dry, question.sandbox, stand_ins, timing)


def _on_the_margin(answer: Answer) -> str:
    margin, error = format_bytes(abs(answer.margin)), format_bytes(answer.error)
    if answer.failure and answer.margin >= 0:
        return f"it is too close to call: memory outside PyTorch may be off by {error}, and that much more would do"
    return f"it is too close to call: the margin is {margin}, and memory outside PyTorch may be off by {error}"


def _reasons_for_doubt(
    question: Question, findings: "Findings", notes: "dict[bytes, list[Fields]]", answers: list[Answer]
) -> Iterator[str]:
    """The most telling reason comes first."""
    if findings.lost:
        yield "a process used PyTorch without Keel"
    yield from (os.fsdecode(fields["unfused"]) for fields in notes[b"answer"] if fields["unfused"])
    if question.status < 0:
        yield f"it did not finish: a signal ended it ({signal.strsignal(-question.status)})"
    for fields in notes[b"failed"]:
        yield f"it did not finish: {os.fsdecode(fields['what'])}"
    if question.status and not (question.status == REPORT_STATUS and findings.racy_processes):
        yield f"it did not finish: its status was {question.status}"
    if findings.has_an_unheard_deadlock:
        yield "it has a deadlock"
    for command in question.sandbox.stragglers if question.sandbox else ():
        yield f"the program ended while `{command}` was still running in the background"
    for pid in {fields["pid"] for fields in notes[b"allocated"]} - {fields["pid"] for fields in notes[b"answer"]}:
        yield f"it did not finish: process {int(pid)} used the device, and was killed"
    if not answers:
        yield "the program never used the device"
    yield from filter(None, (os.fsdecode(fields["doubt"]) for fields in notes[b"answer"]))
    # A process without any step may only have prepared or evaluated.
    if (steps := min((answer.steps for answer in answers if answer.steps), default=0)) < question.steps:
        yield f"the program ended after {steps} of the {question.steps} optimizer steps that --steps asked for"
