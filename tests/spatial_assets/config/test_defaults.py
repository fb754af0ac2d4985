"""`defaults` gives each layer the keys that it takes."""

from datetime import timedelta

import pytest

from tests.support.manual import configure, example


def test_defaults_of_the_manual_go_to_the_layers_that_take_them(site):
    configure(site, example("configuration.md", "defaults:"))
    wards, sizes = site.project.config.layers.values()
    assert ([*wards.exports], wards.expected_every) == (["gpkg"], timedelta(days=7))
    assert ([*sizes.exports], sizes.invalid) == ([], "repair")


@pytest.mark.parametrize(
    ("defaults", "words"),
    [
        ({"export": ["gpkg"]}, 'defaults.export: unknown key; did you mean "exports"'),
        (
            {"headers": {"Authorization": "secret"}},
            "defaults.headers: this key can have no default",
        ),
        ({"invalid": "mend"}, "defaults.invalid: "),
    ],
)
def test_mistake_in_a_default_is_named_once(site, defaults, words):
    site.settings["defaults"] = defaults
    site.configure(a={"source": "a.gpkg"}, b={"source": "b.gpkg"})
    assert site.cli("status", status=2).count(words) == 1
