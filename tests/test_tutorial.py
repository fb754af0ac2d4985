import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_every_command_of_the_tutorial_prints_what_it_shows(tmp_path):
    sessions = "".join(re.findall(r"```console\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    steps = re.split(r"^\$ ", sessions.replace("\\\n  ", ""), flags=re.MULTILINE)[1:]
    assert len(steps) > 10
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, *shown in map(str.splitlines, steps):
        result = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert (result.returncode in (0, 1), result.stderr) == (True, ""), command
        for line in shown:
            assert re.search(
                ".*".join(re.escape(part.strip()) for part in line.split("…")), result.stdout
            ), result.stdout
