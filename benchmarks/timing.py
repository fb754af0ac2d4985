"""Time whole processes, interleaved, with their peak memory."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# A child's peak memory starts from its parent's, so a small process stands in between.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


@dataclass(frozen=True)
class Entrant:
    command: Sequence[object]
    prepare: Callable[[], object] = lambda: None
    status: int = 0


def measure(entrant: Entrant) -> tuple[float, float]:
    """Seconds, and the peak of memory in MiB."""
    entrant.prepare()
    os.sync()  # so that nobody waits on the writes of the one before
    words = [sys.executable, "-c", _STOPWATCH, *map(str, entrant.command)]
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode != entrant.status:
        sys.exit(f"{entrant.command} exited with {result.returncode}:\n{result.stderr}")
    seconds, megabytes = map(float, result.stdout.split())
    return seconds, megabytes


def race(title: str, entrants: Mapping[str, Entrant], rounds: int) -> None:
    """Prints the median time, the range of times, and the greatest peak of memory."""
    results = [[measure(entrant) for entrant in entrants.values()] for _ in range(rounds)]
    print(f"\n{title}")
    for name, runs in zip(entrants, zip(*results, strict=True), strict=True):
        times, peaks = zip(*runs, strict=True)
        spread = f"({min(times):.2f} to {max(times):.2f})"
        print(
            f"  {name:32}{statistics.median(times):7.2f} s {spread:18}{max(peaks):7.0f} MiB",
            flush=True,
        )
