"""The report as one web page, which needs no other file, no script and no network."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from markupsafe import Markup, escape

from spatial_assets.maps.files import Map, stored_change_map, stored_maps
from spatial_assets.pipeline.decisions.commands import Command
from spatial_assets.reports.concerns import Concern
from spatial_assets.reports.html import templates
from spatial_assets.reports.links import Links
from spatial_assets.reports.overview.changes import LayerChange
from spatial_assets.reports.overview.overview import Overview
from spatial_assets.reports.overview.publishers import Publisher
from spatial_assets.resources.errors import ServiceError
from spatial_assets.wording import counted, listed, roughly

# So many entries of each part get a card, with its maps. The rest get a line, to keep a page on
# thousands of layers small enough for a phone.
MOST_CARDS = 24
MOST_MAPS = 3
MOST_FAULTS = 10

Entry = TypeVar("Entry")


def page_of(overview: Overview, *, is_served: bool = False) -> str:
    """Return the whole report as HTML. A page that `is_served` links to other periods."""
    store = overview.project.store

    def of_concern(concern: Concern) -> list[Map]:
        return stored_maps(store, concern.maps)[:MOST_MAPS]

    def of_change(change: LayerChange) -> list[Map]:
        key = change.latest.change_map
        return [found] if key and (found := stored_change_map(store, key)) else []

    mapped = [change for change in overview.changes if change.latest.change_map][:MOST_CARDS]
    on_cards = {change.layer for change in mapped}
    return rendered(
        "overview/report.html.j2",
        overview,
        is_served=is_served,
        concern_maps=_maps_of(overview.concerns[:MOST_CARDS], of_concern),
        change_cards=zip(mapped, _maps_of(mapped, of_change), strict=True),
        change_rows=[change for change in overview.changes if change.layer not in on_cards],
    )


def publishers_page(overview: Overview, publisher: Publisher) -> str:
    """Return one publisher's record as HTML, with nothing on any other publisher or layer."""
    return rendered("overview/publisher.html.j2", overview, publisher=publisher)


def _maps_of(entries: Sequence[Entry], read: Callable[[Entry], list[Map]]) -> list[list[Map]]:
    """Return each entry's maps. They are read side by side, since the archive may be in S3."""

    def if_within_reach(entry: Entry) -> list[Map]:
        with suppress(ServiceError):  # the report is wanted most when something is down
            return read(entry)
        return []

    with ThreadPoolExecutor(8) as pool:
        return [*pool.map(if_within_reach, entries)]


def _with_code(text: str) -> Markup:
    """Return a message as HTML, with each `setting` in it as code.

    >>> print(_with_code("Set `crs` <now>"))
    Set <code>crs</code> &lt;now&gt;
    """
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


def rendered(template: str, overview: Overview, **values: object) -> str:
    """Return a template as HTML, with the overview as `report` and with the helpers of a page."""

    def ago(moment: datetime) -> str:
        return roughly((overview.written_at - moment).total_seconds())

    helpers = {
        "when": overview.project.when,
        "ago": ago,
        "counted": counted,
        "listed": listed,
        "with_code": _with_code,
        "is_command": lambda action: isinstance(action, Command),
        "links": Links(overview.project),
        "MOST_CARDS": MOST_CARDS,
        "MOST_FAULTS": MOST_FAULTS,
    }
    return templates().get_template(template).render(report=overview, **helpers, **values)
