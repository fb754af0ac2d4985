"""GeoPackage and SQLite. GDAL reads them under `guard.py`, and `writer.py` writes GeoPackage."""

from spatial_assets.resources.formats.base import Format, Writer

FORMAT = Format(
    suffixes=(".gpkg", ".sqlite"),
    other_suffixes=(".db",),
    journals=("-wal", "-journal"),
    signatures={rb"SQLite format 3\x00.{52}GP": ".gpkg", rb"SQLite format 3\x00": ".sqlite"},
    guard=f"{__name__}.guard:GeoPackageGuard",
    drivers=("GPKG", "SQLite"),
    writer=Writer(
        "gpkg",
        ".gpkg",
        "application/geopackage+sqlite3",
        f"{__name__}.writer:write_geopackage",
        takes_tables=True,
    ),
)
