"""A pytest plugin. With CI=true a skip fails, since a missing oracle must not look like a pass.

Only a test with the marker `may_skip`, or one that reads the optional shared data, may skip there.
"""

import os

import pytest


def _fail_a_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        _file, _line, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"CI allows no skip here. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lacks_data = report.when == "setup" and "shared_data" in item.fixturenames
    allowed = lacks_data or item.get_closest_marker("may_skip")
    return report if allowed else _fail_a_skip_in_ci(report)
