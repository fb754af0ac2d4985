"""Show that long work is going on: with a bar on a terminal, and with a few lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from spatial_assets.cli.shared.terminal import say
from spatial_assets.resources import progress
from spatial_assets.wording import duration, plain

# These widths let the bar fit in 80 columns.
LONGEST_TITLE, BAR_WIDTH = 18, 16
# A log gets a line on a slow layer after this long, and again whenever the wait has doubled.
FIRST_REMINDER_S = 10


@contextmanager
def progress_bar(title: str, on_begin: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Show progress on standard error during the block. `on_begin` is called between layers."""
    tell = partial(say, err=True)
    always = progress.Watcher(begin=lambda _: on_begin(), waiting=tell, milestone=tell)
    with progress.watched_by(always), _bar(title) if sys.stderr.isatty() else _reminders():
        yield


@contextmanager
def _bar(title: str) -> Iterator[None]:
    """Show a progress bar on the terminal during the block, and remove it afterwards."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(BAR_WIDTH),
        TextColumn("{task.completed:,} features"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )

    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(plain(title)[-LONGEST_TITLE:], total=None, remark="")

        def begin(layer: str) -> None:
            bar.reset(task, description=layer[-LONGEST_TITLE:], remark="")

        def advance(done: int, total: int | None) -> None:
            bar.update(task, completed=done, total=total)

        def remark(text: str) -> None:
            bar.update(task, remark=plain(text))

        with progress.watched_by(progress.Watcher(begin=begin, advance=advance, remark=remark)):
            yield


@contextmanager
def _reminders() -> Iterator[None]:
    """Name each layer that takes long, and say how long it has taken so far."""
    activity, ended = "", threading.Event()

    def remind(layer: str, layer_ended: threading.Event) -> None:
        began, wait_s = time.monotonic(), float(FIRST_REMINDER_S)
        while not layer_ended.wait(wait_s):
            wait_s = time.monotonic() - began
            detail = f" ({activity})" if activity else ""
            say(f"{layer}: still being worked on after {duration(wait_s)}{detail}.", err=True)

    def begin(layer: str) -> None:
        nonlocal activity, ended
        activity, ended = "", threading.Event()
        threading.Thread(target=remind, args=[layer, ended], daemon=True).start()

    def remark(text: str) -> None:
        nonlocal activity
        activity = text

    with progress.watched_by(progress.Watcher(begin=begin, end=lambda: ended.set(), remark=remark)):
        yield
