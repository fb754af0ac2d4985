"""GeoJSON, TopoJSON and Esri JSON files. GDAL reads them under our guard."""
