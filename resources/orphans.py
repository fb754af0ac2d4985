"""Keep a worker from outliving the step that started it.

This imports only the standard library, since SedonaDB must be loaded before any other library.
"""

import os
import signal
import threading
import time

PARENT_VARIABLE = "SPATIAL_ASSETS_PARENT"
CHECK_EVERY_S = 0.5


def end_with_parent() -> None:
    """End this process once its parent has gone, even in the middle of an endless query."""
    parent = int(os.environ[PARENT_VARIABLE])  # it may have gone already
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to explain
    threading.Thread(target=_watch, args=[parent], daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(CHECK_EVERY_S)
    os._exit(1)
