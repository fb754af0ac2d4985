"""Put deliveries through the real gate, let time pass, and read what the exporter says."""

from datetime import timedelta

import numpy as np
import shapely
import sqlalchemy as sa
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from spatial_assets.demo import town
from spatial_assets.reports.alerting.exporter import Exporter
from spatial_assets.resources.ledger.tables import Moment, Table

TOWN = [-1.3, 52.45, -1.1, 52.56]
WEST_OF_TOWN = [-1.3, 52.45, -1.19, 52.56]


def points(count=120, *, strays=0, edition=0):
    """In degrees, but for `strays` rows. Each `edition` is a new arrival of the same places."""
    frame = town.stations(count).to_crs(4326).assign(edition=edition)
    frame.loc[: strays - 1, "geometry"] = shapely.points(np.full((strays, 2), 9999.0))
    return frame


def in_mercator(count=120, *, edition=0):
    return town.mislabelled(points(count, edition=edition), really=3857)


def update(site, name):
    return site.step(name)


def arrive(site, name, frame, **settings):
    site.deliver(name, frame, **settings)
    return update(site, name)


def let_pass(site, **duration):
    """Move everything that the ledger knows into the past."""
    earlier = timedelta(**duration)
    for receipt in site.root.glob("published/.*.receipt"):  # they name entries by their times
        receipt.unlink()
    with site.project.ledger.write() as records:
        for table in Table.metadata.sorted_tables:
            keys = [*table.primary_key]
            for column in (c for c in table.columns if isinstance(c.type, Moment)):
                rows = records.session.execute(sa.select(column, *keys).where(column.is_not(None)))
                for moment, *key in rows.all():
                    same = sa.tuple_(*keys) == tuple(key)
                    records.session.execute(
                        table.update().where(same).values({column: moment - earlier})
                    )


class Scraped:
    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def series(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.series(name, **labels)
        return sample.value

    def nonzero(self, name, *by):
        return {tuple(s.labels[k] for k in by): s.value for s in self.series(name) if s.value}


def scrape(site):
    return Scraped(generate_latest(Exporter(site.project)).decode())
