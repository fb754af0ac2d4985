"""Make Ctrl-C, SIGTERM and a closed terminal stop any command at once, and let it clear up."""

import logging
import os
import signal
import sys
import threading
from functools import partial
from types import TracebackType

AGAIN_AFTER_S = 0.02
received: list[int] = []
"""The signals that have asked this process to stop."""


def stop_signals() -> list[int]:
    """Return the signals that ask a command to stop. Under nohup, SIGHUP is not one of them."""
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


def raise_on_stop_signals() -> None:
    """Turn each stop signal into a `KeyboardInterrupt`, so that scratch files are removed.

    A signal also cancels any database query that is running.
    """
    numbers = stop_signals()
    for number in numbers:
        signal.signal(number, _interrupt)
    sys.unraisablehook, sys.excepthook = _interrupt_again, _print_unless_interrupted
    # SQLAlchemy would log a traceback for an interrupt that comes as a connection is closed.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)

    # Python runs a handler only once a query has returned, but writes to this pipe at once.
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    os.register_at_fork(after_in_child=partial(signal.set_wakeup_fd, -1))
    threading.Thread(target=_cancel_queries_on, args=[numbers, reader], daemon=True).start()


def _interrupt(number: int, _frame: object) -> None:
    # Noted here too, since a library may raise an error of its own before the thread has woken.
    received.append(number)
    raise KeyboardInterrupt


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Send a stop signal again if its interrupt was lost, as in a C library's callback."""
    if _is_interrupt(unraisable.exc_type):
        threading.Timer(AGAIN_AFTER_S, _send_again).start()
    else:
        sys.__unraisablehook__(unraisable)


def _is_interrupt(kind: type[BaseException]) -> bool:
    """Whether an error is a `KeyboardInterrupt`, or what Dagster raises in its place."""
    return not issubclass(kind, Exception | GeneratorExit | SystemExit)


def _send_again() -> None:
    if received:
        os.kill(os.getpid(), received[0])


def _print_unless_interrupted(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Print an uncaught error. Cython prints a lost interrupt this way too, which is left out."""
    if not _is_interrupt(kind):
        sys.__excepthook__(kind, error, traceback)


def _cancel_queries_on(numbers: list[int], pipe: int) -> None:
    """Watch the wake-up pipe for ever, and at each stop signal note it and cancel all queries."""
    while True:
        (number,) = os.read(pipe, 1)
        if number in numbers:
            received.append(number)
            # A command that has not imported SQLAlchemy has no query to cancel.
            if "sqlalchemy" in sys.modules:
                from spatial_assets.resources.database import cancel_queries

                cancel_queries()
