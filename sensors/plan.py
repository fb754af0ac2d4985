"""What to execute. `spatial-assets run` and both sensors ask here."""

from collections.abc import Collection

from resources.errors import DeliveryError
from resources.sources.base import MISSING, Source, SourceStamp
from sensors.standing import Standing


def rebuild_plan(
    standing: Standing, seeds: Collection[str], held: Collection[str] = ()
) -> list[str]:
    """The seeds and what lies below them, in dependency order, less whatever cannot be built.

    That is anything `held`, and anything with an input that is frozen or was never built and
    that this plan does not deal with first.
    """
    lineage = standing.lineage
    planned: dict[str, None] = {}
    for name in lineage.order:
        parents = lineage.parents[name]
        wanted = name in seeds or any(parent in planned for parent in parents)
        if (
            wanted
            and name not in held
            and all(p in planned or standing.is_usable(p) for p in parents)
        ):
            planned[name] = None
    return list(planned)


def overdue(standing: Standing) -> dict[str, str]:
    """What is behind its settings, decisions or inputs, each with a signature of why."""
    lineage, books = standing.lineage, standing.books
    changed_at = {name: p.published_at.timestamp() for name, p in books.published.items()} | dict(
        standing.built_at
    )
    found = {}
    for name, parents in lineage.parents.items():
        # Terms can recur, as after a rollback. Together with these times they cannot.
        times = [changed_at.get(n, 0) for n in (name, *parents)]
        if name in lineage.foreign:
            if max(times[1:]) > times[0]:
                found[name] = repr(times)
        elif standing.is_due(name):
            found[name] = repr((standing.terms(name), times))
    return found


def sight(source: Source) -> SourceStamp:
    try:
        return source.stamp()
    except DeliveryError:
        return SourceStamp("", MISSING)


def is_new(standing: Standing, layer: str, sighting: SourceStamp) -> bool:
    progress = standing.books.progress.get(layer)
    return progress is None or progress.fingerprint != sighting.fingerprint
