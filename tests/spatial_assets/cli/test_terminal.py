"""What a publisher wrote reaches the terminal only as text within a line."""

import pytest

from spatial_assets.demo import town

FORGED = "roads: published version 0123456789ab"


@pytest.mark.parametrize("line_break", ["\n", "\r", "\N{LINE SEPARATOR}"])
@pytest.mark.slow_cases
def test_line_break_in_a_column_name_forges_no_line(site, line_break):
    site.deliver("stations", town.stations().assign(**{f"a{line_break}{FORGED}": 1}), ".parquet")
    site.settle()
    delivery = site.deliver("stations", town.stations())
    outputs = [
        site.cli("run", status=1),
        site.cli("status", status=1),
        site.cli("history", "stations"),
        site.cli("diff", "stations", "--pending"),
        site.cli("export", "stations", "-o", site.root / "a.csv", "--columns", "b", status=2),
        site.cli(
            "check", delivery, "--baseline", site.root / "published/stations.parquet", status=1
        ),
    ]
    for output in outputs:
        assert FORGED in output
        assert not any(line.strip().startswith(FORGED) for line in output.splitlines())


def test_each_mistake_in_layers_yaml_has_a_line_of_its_own(site):
    site.configure(a={"source": "a.gpkg", "max_loss": "most", "invalid": "maybe"})
    lines = site.cli("status", status=2).splitlines()
    assert [line.startswith("layers.yaml: ") for line in lines] == [True, True]
