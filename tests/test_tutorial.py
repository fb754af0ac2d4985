import os
import subprocess
import sys
from pathlib import Path

from tests.support.manual import assert_shows, blocks, complaints, require_loopback, transcript


def test_every_command_of_the_tutorial_prints_what_it_shows(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    sessions = [transcript(block) for block in blocks("tutorial.md")]
    assert sessions
    for session in sessions:
        assert session, "Each block of the tutorial is a console session"
        for command, shown in session:
            require_loopback(command)
            result = subprocess.run(
                command,
                shell=True,
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            is_stopped = "rejected" in shown or "contaminated" in shown
            assert (result.returncode, complaints(result.stderr)) == (int(is_stopped), ""), command
            assert_shows(shown, result.stdout)
