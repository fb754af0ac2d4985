"""Ask many sources for their stamps at once, but a publisher's server for one at a time."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait

from spatial_assets.resources.sources.base import Source, SourceStamp

THREADS = 8
# Each publisher's host gets a thread. The threads mostly wait, and a silent host must not keep
# another from being asked.
MOST_HOSTS = 64


def stamps_of(
    sources: Mapping[str, Source],
    budget_s: float | None = None,
    publishers_budget_s: float | None = None,
) -> dict[str, SourceStamp]:
    """Return the stamps of the sources that answer in time, by name.

    The sources on one publisher's host are asked one after another, in the order given.

    Args:
        budget_s: How long to wait for the sources that have no `publisher_host`, once the wait for
            publishers is over. None is no limit.
        publishers_budget_s: How long to wait for all publishers' servers. None is no limit.
    """
    stamps: dict[str, SourceStamp] = {}
    is_over = threading.Event()

    def ask(names: list[str]) -> None:
        for name in names:
            if not is_over.is_set():
                stamps[name] = sources[name].stamp_or_failure()

    by_host: dict[str | None, list[str]] = {}
    for name, source in sources.items():
        by_host.setdefault(source.publisher_host, []).append(name)
    our_pool, their_pool = ThreadPoolExecutor(THREADS), ThreadPoolExecutor(MOST_HOSTS)
    ours = [our_pool.submit(ask, [name]) for name in by_host.pop(None, ())]
    theirs = [their_pool.submit(ask, names) for names in by_host.values()]

    done = wait(theirs, publishers_budget_s).done | wait(ours, budget_s).done
    is_over.set()
    for pool in (our_pool, their_pool):
        pool.shutdown(wait=False, cancel_futures=True)

    for asked in done:
        asked.result()
    return {name: stamps[name] for name in sources if name in stamps}
