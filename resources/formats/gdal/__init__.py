"""What the formats that GDAL reads or writes have in common."""
