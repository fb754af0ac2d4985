import geopandas
import pytest


@pytest.fixture
def quarantined(site):
    """Gives a layer of the latest quarantine's file of offending rows."""

    def read(name, layer="offending"):
        folder = next(j["quarantine"] for j in site.history(name)["judgements"] if j["quarantine"])
        return geopandas.read_file(f"{folder}/offending.gpkg", layer=layer)

    return read
