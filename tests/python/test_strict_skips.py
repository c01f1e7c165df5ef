"""In CI, a test that lacks its oracle fails."""

import os
import sys
from pathlib import Path

import pytest

from commands import run

TESTS = """
import pytest

@pytest.fixture
def shared_data(): pytest.skip("absent")

def test_with_shared_data(shared_data): pass

@pytest.mark.may_skip
def test_for_other_hardware(): pytest.skip("no such processor")

@pytest.mark.skipif(True, reason="not set up")
def test_with_a_tool(): pass

def test_with_a_package(): pytest.importorskip("no_such_oracle")
"""


@pytest.mark.parametrize(
    ("ci", "status", "summary"),
    [("", 0, "5 skipped"), ("true", 1, "1 failed, 2 skipped, 2 errors")],
)
def test_only_ci_fails_a_skip(tmp_path, ci, status, summary):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('no_such_oracle')")
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(Path(__file__).parent)}
    flags = ["-q", "-p", "strict_skips", "--continue-on-collection-errors", "-W", "ignore"]
    done = run(sys.executable, "-m", "pytest", *flags, cwd=tmp_path, env=environment)
    assert done.returncode == status, done.stdout
    assert done.stdout.splitlines()[-1].startswith(summary)
