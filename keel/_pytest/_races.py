"""Turns the sanitizer's reports into failures."""

from collections.abc import Generator
from typing import Any, TypeVar

import pytest

from keel._pytest._wrappers import wrapper
from keel._report import github
from keel._run.findings import is_a_failure
from torch_keel import _C, _api

Report = TypeVar("Report", pytest.TestReport, pytest.CollectReport)

_suppressed: list[int] = []
_annotations: dict[str, str] = {}
_remarks: list[str] = []


def pytest_report_header() -> str:
    return f"keel: checking for stream races on {_api.device_count()} device(s)"


def pytest_runtest_logreport(report: pytest.TestReport | pytest.CollectReport) -> None:
    _suppressed.append(getattr(report, "keel_suppressed", 0))
    _annotations.update(getattr(report, "keel_annotations", {}))
    _remarks.extend(getattr(report, "keel_remarks", ()))


def pytest_collectreport(report: pytest.CollectReport) -> None:
    pytest_runtest_logreport(report)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if count := sum(_suppressed):
        terminalreporter.write_line(f"keel: {count} report{'s' * (count > 1)} suppressed")
    for text in (*dict.fromkeys(_remarks), *_annotations.values()):
        terminalreporter.write_line(text)


def _with_races(report: Report) -> Report:
    races, suppressed = _api.sanitizer._findings(), _C.suppressed_reports()
    if races or suppressed:
        _C.clear_race_reports("handled")  # The next test then fails too if it has the same race.
        # pytest-xdist sends a report's attributes to the process that prints.
        vars(report).update(keel_suppressed=suppressed, keel_annotations=github.commands_for(races))
    if not races:
        return report
    text = "\n\n".join(race["text"] for race in races)
    if not any(map(is_a_failure, races)):
        vars(report).update(keel_remarks=[race["text"] for race in races])
    elif report.failed:
        report.sections.append(("stream races", text))
    else:
        report.outcome = "failed"
        report.longrepr = text
        report.sections[:] = [section for section in report.sections if section[1].strip() != text]
        vars(report).pop("wasxfail", None)
    return report


@wrapper()
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _with_races((yield))


@wrapper(tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _with_races((yield))


@wrapper()
def pytest_runtest_teardown() -> Generator[None, None, None]:
    try:
        return (yield)
    finally:
        # What one test leaves queued must not be blamed on the next.
        for index in range(_api.device_count() if _api.is_initialized() else 0):
            if not _C.is_lost(index):
                _api.synchronize(index)
