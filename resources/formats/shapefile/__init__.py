"""Shapefiles. GDAL reads them under our guard, and writes only their geometry."""
