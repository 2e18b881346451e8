"""Skips the tests that Keel cannot run."""

from collections.abc import Generator
from typing import Any

import pytest

from keel import Unsupported
from keel._pytest._wrappers import wrapper

_REASON = "Skipped: Keel cannot run this: "


@wrapper()
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _skip_if_unsupported(report, call, (str(item.path), (item.location[1] or 0) + 1))
    return report


@wrapper()
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, pytest.CollectReport]:
    report: pytest.CollectReport = yield
    _skip_if_unsupported(report, getattr(report, "call", None), (str(collector.path), 1))
    return report


def pytest_terminal_summary(terminalreporter: Any) -> None:
    skipped = terminalreporter.stats.get("skipped", ())
    if count := sum(hasattr(report, "keel_unsupported") for report in skipped):
        terminalreporter.write_line(f"keel: {count} test{'s' * (count > 1)} skipped as unsupported")


def _skip_if_unsupported(
    report: pytest.TestReport | pytest.CollectReport, call: pytest.CallInfo[Any] | None, place: tuple[str, int]
) -> None:
    error: BaseException | None = call.excinfo.value if report.failed and call and call.excinfo else None
    # An error that only came after it may be the test's own.
    while error is not None and not isinstance(error, Unsupported):
        error = error.__cause__
    if error is not None:
        report.outcome = "skipped"
        report.longrepr = (*place, _REASON + str(error).partition("\n")[0])
        vars(report).update(keel_unsupported=True)
