"""Vector tiles in a PMTiles file. Start with `writer.py`."""
