"""Python runs this in each process that the tests start.

Most of those import Dagster, work for a moment and exit, and would spend 40% of that time looking
for garbage among the imported objects.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
