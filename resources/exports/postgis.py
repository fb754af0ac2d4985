"""A table in PostGIS. `resources/postgis/` does the work, and is imported only when needed."""

from collections.abc import Sequence
from typing import Self

from resources.exports.base import Content, Export, Written


class PostgisTable(Export):
    url_key = "postgis"

    @property
    def target(self) -> str:
        return "postgis"

    @classmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        from resources.postgis.export import exported_versions

        url = str(exports[0].settings.url)
        return exported_versions(url, [export.layer for export in exports])

    def write(self, content: Content) -> Written:
        from resources.postgis.export import export_table

        content.confirm_lock()
        export_table(str(self.settings.url), self.layer, content.extract.artifact, content.version)
        return Written()
