"""The end of a run: what its processes found, for the terminal, for GitHub and for ``--report``."""

import os
import sys
from pathlib import Path

from keel._boot import notes, npu, run_files
from keel._report import github
from keel._report.findings import Findings


def conclude(*, mentions_disuse: bool, own_process: int) -> bool:
    """Whether the run has failed, whatever the program's status. ``own_process`` has summed up for itself."""
    data = run_files.take(notes.VARIABLE)
    findings = Findings(data)
    if mentions_disuse and not findings.used_the_device:
        is_vendors = os.environ.get("_KEEL_AS_CUDA") or npu.is_chosen()
        hint = "" if is_vendors else " A program that is written for CUDA needs --gpu MODEL or --cuda."
        print(f"keel: the program never used the device.{hint}", file=sys.stderr)
    for text in findings.unseen(own_process):
        print(f"\n{text}\n", file=sys.stderr)
    if others := len(findings.racy_processes - {own_process}):
        print(f"keel: the sanitizer had reports in {others} child process{'es' * (others > 1)}", file=sys.stderr)

    if run_files.exists(notes.OUTER_VARIABLE):
        run_files.append(notes.OUTER_VARIABLE, data)
    else:
        github.annotate(findings.unhandled)

    if not run_files.is_own("_KEEL_ANSWERS"):
        return findings.fail_the_run
    from keel import _fit
    from keel._report import files

    answers = _fit.conclude()
    try:
        if report := os.environ.get("_KEEL_REPORT"):
            files.write(Path(report), findings, answers)
    except OSError as error:
        print(f"keel: the report was not written: {error}", file=sys.stderr)
        return True
    return findings.fail_the_run
