"""GeoPackage and SQLite files. GDAL reads them under our guard."""
