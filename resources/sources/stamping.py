"""Ask many sources for their stamps at once."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait

from resources.sources.base import Source, SourceStamp

THREADS = 8


def stamps_of(
    sources: Mapping[str, Source], budget_s: float | None = None
) -> dict[str, SourceStamp]:
    """Of those that answer within the budget."""
    pool = ThreadPoolExecutor(THREADS)
    asked = {name: pool.submit(source.stamp_or_failure) for name, source in sources.items()}
    answered, _ = wait(asked.values(), budget_s)
    pool.shutdown(wait=False, cancel_futures=True)
    return {name: stamp.result() for name, stamp in asked.items() if stamp in answered}
