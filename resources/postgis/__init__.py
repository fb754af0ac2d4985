"""What the PostGIS source and the PostGIS export share: sessions, tables, schemas and SRIDs.

Start with `session.py`, which connects, and `reading.py`, which reads a table into GeoParquet. The
source itself is `sources/postgis.py`, and the export is in `exports/postgis/`.
"""
