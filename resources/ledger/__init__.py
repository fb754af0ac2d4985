"""The one record of what arrived, how it was judged, what is published and who decided what."""

TABLE_TARGET = "postgis"
"""In `Progress.exports`, how the name of a table in PostGIS begins."""
