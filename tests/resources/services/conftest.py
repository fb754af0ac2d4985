import pytest

from spatial_assets.resources.sources.web import client


@pytest.fixture(autouse=True)
def _direct_and_without_pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(client, "PAUSES_S", (0,) * len(client.PAUSES_S))
    monkeypatch.setattr(client, "LONGEST_PAUSE_S", 0)
