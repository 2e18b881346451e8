"""python -m fidelity"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fidelity import RECORDS
from fidelity.case import Case, find_cases
from fidelity.comparison import accept_differences, complaints_about
from fidelity.outcome import fault_in
from fidelity.recorder import Recorder, why_no_gpu
from fidelity.runner import GPU, KEEL, Runner, Target


def target_of(arguments: argparse.Namespace) -> Target:
    if arguments.on == "keel":
        return KEEL
    if reason := why_no_gpu():
        raise RuntimeError(reason)
    return GPU


def run(arguments: argparse.Namespace) -> int:
    def judge(case: Case) -> bool:
        outcome = runner.run_case(case)
        fault = fault_in(outcome, case)
        print(f"WRONG  {case.name}: {fault}\n" if fault else f"right  {case.name}\n", end="", flush=True)
        if len(cases) == 1:
            print(outcome.stdout + outcome.stderr, end="")
        return not fault

    wanted, target = find_cases(*arguments.cases), target_of(arguments)
    cases = [case for case in wanted if not case.missing_packages()]
    if target.is_real:
        cases = [case for case in cases if case.is_defined_on_a_gpu and not case.keel_only]
    with Runner(target) as runner, ThreadPoolExecutor(1 if target.is_real else arguments.jobs) as pool:
        right = sum(pool.map(judge, cases))
    print(f"{right} of {len(cases)} cases are right; {len(wanted) - len(cases)} more cannot be judged here.")
    return int(right != len(cases))


def record(arguments: argparse.Namespace) -> int:
    cases = find_cases(*arguments.cases)
    with Runner(target_of(arguments)) as runner:
        recorder = Recorder(runner, arguments.into, 60 * arguments.minutes, arguments.jobs, arguments.times)
        print(f"Recording into {recorder.record.path}, for at most {arguments.minutes:g} minutes.", flush=True)
        missing = recorder.run(cases, arguments.operators)
    for name, facts in recorder.record.of_kind("case").items():
        if facts.get("as expected") is False:
            print(f"{name} did not do what its header expects: {facts}")
    for promise, facts in recorder.record.of_kind("driver").items():
        if facts.get("verdict") not in ("ok", "skipped"):
            print(f"The driver's {promise!r}: {facts}")
    print(f"The time is up, with {missing} entries to go. Run this again to resume." if missing else "It is complete.")
    return int(missing != 0)


def compare(arguments: argparse.Namespace) -> int:
    if arguments.accept:
        found = accept_differences(arguments.record, arguments.jobs)
        print(*(f"{name}: {text}" for name, text in found.items()), f"{len(found)} differences are listed.", sep="\n")
        return 0
    complaints = complaints_about(arguments.record, arguments.jobs)
    print(*complaints or ["Keel differs from the record only where that is listed."], sep="\n")
    return int(bool(complaints))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m fidelity", description="See docs/fidelity.md.")
    commands = parser.add_subparsers(required=True, dest="command")
    running = commands.add_parser("run", help="run cases, and say which do what their headers expect")
    recording = commands.add_parser("record", help="write down what a GPU does")
    comparing = commands.add_parser("compare", help="compare Keel with a record")
    checking = commands.add_parser("why-no-gpu", help="print a line if no GPU can be used")
    checking.set_defaults(action=lambda _: print(why_no_gpu(), end=""))
    for command, action in ((running, run), (recording, record), (comparing, compare)):
        command.set_defaults(action=action)
        command.add_argument("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="processes at once")
    for command, default in ((running, "keel"), (recording, "gpu")):
        command.add_argument("cases", nargs="*", help="folders, names or files of cases; all by default")
        command.add_argument("--on", choices=("keel", "gpu"), default=default)
    recording.add_argument("--into", type=Path, default=RECORDS, metavar="FOLDER")
    recording.add_argument("--operators", type=positive, default=300, metavar="N", help="how many entries of OpInfo")
    recording.add_argument("--minutes", type=float, default=7, help="when to stop, leaving the rest to the next run")
    recording.add_argument("--no-times", dest="times", action="store_false", help="for a GPU that others are using")
    comparing.add_argument("record", type=Path)
    comparing.add_argument("--accept", action="store_true", help="list today's differences as the known ones")
    return parser.parse_args()


if __name__ == "__main__":
    parsed = parse()
    try:
        sys.exit(parsed.action(parsed))
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(str(error))
