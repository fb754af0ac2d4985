"""KML, which is read without GDAL. Start with `reader.py`."""
