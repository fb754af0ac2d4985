"""`.ci/run` passes in a bare clone, and still lets no test go missing unnoticed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.skips import VARIABLE

ROOT = Path(__file__).parents[2]
STAND_INS = {
    "dpkg-query": "echo install ok installed",
    "apt-get": "exit 1",
    "make": f'echo "$CI ${{{VARIABLE}-unset}}"',
}
TESTS = """
import pytest
from tests.support.skips import real_data

@pytest.fixture
def layers():
    return real_data("*.gpkg")

def test_real(layers):
    assert layers

def test_server():
    pytest.skip("the server is not installed")
"""


def environment(**given):
    return {k: v for k, v in os.environ.items() if k not in ("CI", VARIABLE)} | given


@pytest.mark.parametrize(
    ("has_folder", "given", "seen"),
    [
        (False, {}, "unset"),
        (True, {}, "{beside}/shared"),
        (True, {VARIABLE: "/elsewhere"}, "/elsewhere"),
        (False, {VARIABLE: "/elsewhere"}, "/elsewhere"),
        (True, {VARIABLE: ""}, ""),
    ],
)
def test_real_data_is_named_only_if_it_lies_beside_the_clone(tmp_path, has_folder, given, seen):
    shutil.copytree(ROOT / ".ci", tmp_path / "clone" / ".ci")
    if has_folder:
        (tmp_path / "shared").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = environment(PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}", **given)
    output = subprocess.check_output([tmp_path / "clone/.ci/run"], env=variables, text=True)
    assert output == f"true {seen.format(beside=tmp_path)}\n"


@pytest.mark.parametrize(
    ("given", "real", "server"),
    [
        ({VARIABLE: "empty"}, "SKIPPED", "SKIPPED"),
        ({"CI": "true"}, "SKIPPED", "FAILED"),
        ({"CI": "true", VARIABLE: "empty"}, "ERROR", "FAILED"),
        ({"CI": "true", VARIABLE: "full"}, "PASSED", "FAILED"),
    ],
)
def test_ci_excuses_a_skip_only_for_real_data_that_was_not_offered(tmp_path, given, real, server):
    (tmp_path / "test_two.py").write_text(TESTS)
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "wards.gpkg").touch()
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "tests.support.skips"],
        cwd=tmp_path,
        env=environment(PYTHONPATH=str(ROOT), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **given),
        capture_output=True,
        text=True,
    ).stdout
    outcomes = dict(re.findall(r"^test_two.py::test_(\w+) ([A-Z]+)", output, re.MULTILINE))
    assert outcomes == {"real": real, "server": server}, output
