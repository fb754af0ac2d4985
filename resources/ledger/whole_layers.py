"""Rename or forget a layer in every table of the ledger, within the caller's transaction."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import (
    Arrival,
    Event,
    Incident,
    Publication,
    Table,
    ValidationRecord,
    Version,
)

# In an order in which no table comes before a table that it refers to.
_OF_LAYERS = [table for table in Table.metadata.sorted_tables if "layer" in table.c]


def has_history(records: Records, layer: str) -> bool:
    """Whether a layer has had a delivery or a build. A run that only failed does not count."""
    return bool(records.latest(Arrival, layer) or records.latest(ValidationRecord, layer))


def forget(records: Records, layer: str) -> None:
    """Delete every row of a layer."""
    incidents = sa.select(Incident.id).where(Incident.layer == layer)
    records.session.execute(sa.delete(Event).where(Event.incident_id.in_(incidents)))
    for table in reversed(_OF_LAYERS):
        records.session.execute(table.delete().where(table.c.layer == layer))


def rename(records: Records, former: str, name: str) -> None:
    """Give a layer's rows another name, which must have no history, wherever they are referred to.

    The keys of its versions change too, so their files must already be under the new name.
    """
    forget(records, name)
    execute = records.session.execute
    for table in _OF_LAYERS:
        execute(table.update().where(table.c.layer == former).values(layer=name))

    folders = f"versions/{former}/", f"versions/{name}/"
    versions = sa.update(Version).where(Version.layer == name)
    execute(versions.values(artifact=sa.func.replace(Version.artifact, *folders)))
    publications = sa.update(Publication).where(Publication.layer == name)
    execute(publications.values(change_map=sa.func.replace(Publication.change_map, *folders)))
    is_own_group = ValidationRecord.layer == name, ValidationRecord.source_group == former
    execute(sa.update(ValidationRecord).where(*is_own_group).values(source_group=name))

    _rename_in_other_layers(records, former, name)
    for incident in records.open_incidents(Incident.layer == name):
        records.note(incident, f"{former} was renamed to {name}.")


def _rename_in_other_layers(records: Records, former: str, name: str) -> None:
    """Rename a layer where it is an input, an ancestor, or a layer that a rejection rests on."""

    def mentions(column: Any, text: str) -> sa.ColumnElement[bool]:
        return sa.cast(column, sa.Text).contains(text, autoescape=True)

    def renamed(by_layer: Mapping[str, Any]) -> dict[str, Any]:
        return {name if layer == former else layer: each for layer, each in by_layer.items()}

    below = sa.select(Version).where(mentions(Version.ancestors, f'"{former}@'))
    for version in records.session.scalars(below).all():
        ancestors = (key.partition("@") for key in version.ancestors)
        version.ancestors = sorted(
            f"{name if layer == former else layer}@{each}" for layer, _, each in ancestors
        )
        version.inputs = renamed(version.inputs)

    for column in ("inputs", "rests_on"):
        naming = mentions(getattr(ValidationRecord, column), f'"{former}"')
        for record in records.session.scalars(sa.select(ValidationRecord).where(naming)).all():
            setattr(record, column, renamed(getattr(record, column)))
