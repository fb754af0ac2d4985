"""The export to a PostGIS table. The modules that do its work are imported only when needed."""

from collections.abc import Sequence
from typing import Self

from spatial_assets.resources.exports.base import Describe, Export, ExportContent, Written
from spatial_assets.resources.exports.postgis.destination import Destination


class PostgisTable(Export):
    """An export that is a table in PostGIS."""

    url_key = "postgis"

    @property
    def _destination(self) -> Destination:
        given = self.settings
        return Destination(self.layer, given.schema, given.table, given.is_multi, given.key)

    @property
    def target(self) -> str:
        return self._destination.target

    @property
    def title(self) -> str:
        given = self.settings
        return f"PostGIS table {'.'.join(filter(None, [given.schema, given.table or self.layer]))}"

    @classmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        """Return the id of each table's version, or `EMPTIED`, or None if missing or not ours."""
        from spatial_assets.resources.exports.postgis.replacing import exported_versions

        url = str(exports[0].settings.url)
        return exported_versions(
            url, [each._destination for each in exports], exports[0].ledger.owner
        )

    def write(self, content: ExportContent) -> Written:
        from spatial_assets.resources.exports.postgis.replacing import export_table

        url = str(self.settings.url)
        return Written(export_table(url, self._destination, self.ledger.owner, content))

    @property
    def shaping_settings(self) -> list[object]:
        shaping_settings = super().shaping_settings
        if self.settings.is_multi:
            shaping_settings.append("multi")
        if self.settings.key:
            shaping_settings.append(self.settings.key)
        return shaping_settings

    def announce(self, describe: Describe, target: str | None = None) -> None:
        if destination := Destination.from_target(self.layer, target or self.target):
            from spatial_assets.resources.exports.postgis.comments import announce

            announce(str(self.settings.url), destination, self.ledger.owner, describe)

    def abandon(self, target: str) -> None:
        if destination := Destination.from_target(self.layer, target):
            from spatial_assets.resources.exports.postgis.comments import abandon

            abandon(str(self.settings.url), destination, self.ledger.owner)

    def take_over(self) -> bool:
        from spatial_assets.resources.exports.postgis.ownership import take_over

        return take_over(str(self.settings.url), self._destination, self.ledger.owner)
