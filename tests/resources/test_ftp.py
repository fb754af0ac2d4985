import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import ConfigError, DeliveryError, ServiceError
from tests.support.fetching import fetch
from tests.support.ftp import ftp_server


@pytest.fixture
def served(tmp_path):
    folder = tmp_path / "served" / "open data"
    town.deliver(town.wards(), folder / "wards.shp")
    for name, count in {"s_2024-01-01": 30, "s_2024-02-01": 40, "part_a": 5, "part_b": 6}.items():
        town.deliver(town.stations(count), folder / f"{name}.gpkg")
    return folder


def test_shapefile_comes_with_its_parts_and_a_change_is_seen(site, served):
    with ftp_server(served.parent) as origin:
        site.configure(wards={"source": f"{origin}/open%20data/wards.shp"})
        site.settle()
        assert site.read("wards")["ward"].tolist() == [*town.WARDS]
        before = site.project.sources["wards"].stamp()
        town.deliver(town.wards()[1:], served / "wards.shp")
        assert site.project.sources["wards"].stamp() != before
        site.settle()
    assert site.read("wards")["ward"].tolist() == [*town.WARDS][1:]


def test_pattern_gives_the_newest_match_or_all(served):
    with ftp_server(served.parent) as origin:
        assert len(fetch(f"{origin}/open data/s_*.gpkg", matches="newest").frame) == 40
        assert len(fetch(f"{origin}/open data/part_?.gpkg", matches="all").frame) == 11
        with pytest.raises(ConfigError, match="`matches: newest` or `matches: all`"):
            fetch(f"{origin}/open data/part_*.gpkg")


def test_newest_match_is_never_a_sidecar(served):
    with ftp_server(served) as origin:
        assert len(fetch(f"{origin}/wards*", matches="newest").frame) == len(town.WARDS)


def test_login_is_used_and_never_shown(served):
    with ftp_server(served, "ann", "s3cret/1") as origin:
        assert len(fetch(origin.replace("://", "://ann:s3cret%2F1@") + "/part_a.gpkg").frame) == 5
        with pytest.raises(ServiceError, match='The server says: "530') as failure:
            fetch(origin.replace("://", "://ann:s3cret@") + "/part_a.gpkg")
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize("path", ["/none.zip", "/none/wards.shp"])
def test_missing_file_is_a_missing_delivery(served, path):
    with ftp_server(served) as origin, pytest.raises(DeliveryError, match="nothing is at ftp://"):
        fetch(origin + path)


def test_line_break_in_a_name_is_no_second_command(served):
    with ftp_server(served) as origin, pytest.raises(ServiceError):
        fetch(origin + "/a%0D%0ADELE%20wards.shp")
    assert not any("DELE" in command for command in origin.commands)


def test_password_may_hold_any_character(site, served, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p@ss/w#rd")
    with ftp_server(served, "ann", "p@ss/w#rd") as origin:
        site.configure(a={"source": origin.replace("://", "://ann:${PASSWORD}@") + "/part_a.gpkg"})
        site.settle()
        site.configure(a={"source": origin.replace("://", "://ann:p@ss/w#rd@") + "/part_a.gpkg"})
        told = site.cli("run", status=2)
    assert "write / as %2F" in told
    assert "w#rd" not in told
    site.configure(a={"source": origin.replace("://", "://ann:s3cret?a=1@") + "/part_a.gpkg"})
    told = site.cli("run", status=2)
    assert ("write ? as %3F" in told, "s3cret" in told) == (True, False)
