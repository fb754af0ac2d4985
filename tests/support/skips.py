"""Which tests may skip in CI: only those on real data, and only where none was offered."""

import os
from pathlib import Path

import pytest

VARIABLE = "SPATIAL_ASSETS_SHARED"
NOT_OFFERED = f"{VARIABLE} is not set, and real layers and grids are not in the repository"


def real_data(pattern):
    """The files that match, in the folder of real public data. Without any, the test skips."""
    if not (folder := os.environ.get(VARIABLE)):
        pytest.skip(NOT_OFFERED)
    if not (files := sorted(Path(folder).glob(pattern))):
        pytest.skip(f"{VARIABLE} names {folder}, which has no {pattern}")
    return files


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so any other skip would hide a broken set-up."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        *_, reason = report.longrepr
        if not reason.endswith(NOT_OFFERED):
            report.outcome, report.longrepr = "failed", f"Skipped in CI: {reason}"
    return report
