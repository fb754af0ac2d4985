"""What the content check adds to a redelivery.

The check cannot be turned off. So `$PROGRAM_WITHOUT_CONTENT` may name the `spatial-assets` of an
installation that is older than the check, which is then timed beside this one.
"""

import os
import subprocess
from pathlib import Path

from benchmarks.bench import PROGRAM, Bench
from benchmarks.timing import Entrant, race


def content(bench: Bench) -> None:
    programs = {"with the check": PROGRAM}
    if older := os.environ.get("PROGRAM_WITHOUT_CONTENT"):
        programs["without it"] = Path(older)
    first, second = (bench.input("polygons", 5_000_000, edited=edited) for edited in (False, True))

    def delivery(program: Path, source: Path) -> Entrant:
        command = [program, *bench.command("run")[1:]]

        def prepare() -> None:
            bench.configure({"layer": {"source": first}})
            subprocess.run([*map(str, command)], check=True, capture_output=True)
            bench.configure({"layer": {"source": source}}, fresh=False)

        return Entrant(command, prepare)

    for title, source in ("a redelivery", second), ("nothing changed", first):
        entrants = {name: delivery(program, source) for name, program in programs.items()}
        race(f"content, {title}", entrants, bench.rounds)
