"""What the formats that GDAL reads or writes have in common.

Start with `guard.py`, the interface by which a format watches over GDAL's reading. `gdal_layers.py`
makes the calls that read a file, and `writer.py` writes one.
"""
