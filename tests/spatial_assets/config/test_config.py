import json
from datetime import time, timedelta

import dagster as dg
import pytest

import spatial_assets
from spatial_assets import ConfigError
from spatial_assets.config.loading import load_config


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "layers.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "layers.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "layers: {a: {source: a, exprots: [gpkg]}}",
            'layers.a.exprots: unknown key; did you mean "exports"',
        ),
        ("layers: {a: {soruce: a}}", "layers.a: a layer needs one of the keys .* but has soruce"),
        ("layers: {a: {source: a, crs: EPSG:99999}}", "layers.a.crs: .* not a CRS"),
        ("layers: {a: {source: a, crs: Britain}}", "layers.a.crs: .* not a CRS"),
        ("layers: {a: {source: a, crs: EPSG:5701}}", "layers.a.crs: .* no horizontal position"),
        ("layers: {../a: {source: a}}", r"layers.\.\./a: a layer's name"),
        ("layers: {a: {source: a}, A: {source: b}}", "layers.A: differs from a only in case"),
        (
            "layers: {a: {source: a, extent: [0,5, 51, 1, 52]}}",
            "layers.a.extent: give four numbers",
        ),
        (
            "layers: {a: {source: a, extent: [0, 52, 1, 51]}}",
            "layers.a.extent: .* south below north",
        ),
        ("layers: {a: {source: a, quarantine_up_to: 5}}", "layers.a.quarantine_up_to"),
        ("layers: {a: {source: a, expected_every: 7}}", "layers.a.expected_every: .* 7d"),
        ("layers: {a: {source: a, encoding: klingon}}", "layers.a.encoding"),
        ("layers: {a: {source: a, encoding: base64}}", "layers.a.encoding"),
        ("layers: {a: {source: a, exports: [postgis]}}", "layers.a.exports: postgis needs"),
        ("layers: {a: {measure: b}}", 'layers.a.measure: there is no layer "b"'),
        (
            "layers: {a: {source: a}, b: {measure: a, crs: 4326}}",
            "layers.b.crs: this key does not belong",
        ),
        ("layers: {a: {join: {left: a}}}", "layers.a.join.right: this key is required"),
        ("layers: {a: {measure: b}, b: {measure: a}}", "a feeds b feeds a, which is a cycle"),
        ("layers:\n  a: {source: a}\n  a: {source: b}", 'line 3: "a" is given twice'),
        ("layers:\n\ta: {source: a}", "line 2: .* not tabs"),
        (
            "layers:\n  a:\n    source: ${NOT_SET_ANYWHERE}",
            "layers.a.source: the environment has no NOT_SET_ANYWHERE",
        ),
        ("layers:\n  a:\n", "layers.a: a layer needs"),
        ("", "should have the key `layers`"),
    ],
)
def test_mistake_is_named_by_its_key(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


@pytest.mark.parametrize(
    "settings",
    [
        *({"owners": [each]} for each in ("gis", "team:", "team:a b", "a.b+c@example.org")),
        *({"owners": [each]} for each in (".a@example.org", "ä@example.org", "a@b.engineering")),
        *({"tags": {each: "a"}} for each in ("a b", "a/b", "a/b/c", "dagster/kind/c", "k" * 64)),
        *({"tags": {"a": each}} for each in ("", "1.0-b_c", "a b", "a/b", "ä", "v" * 64)),
    ],
)
def test_owners_and_tags_are_refused_on_loading_just_where_dagster_would(load, settings):
    text = json.dumps({"layers": {"a": {"source": "a", **settings}}})
    try:
        dg.AssetSpec("a", **settings)
    except dg.DagsterInvalidDefinitionError:
        with pytest.raises(ConfigError, match=r"layers\.a: Invalid (owner|tag)"):
            load(text)
    else:
        load(text)


def test_values_mean_what_their_typist_meant(load, monkeypatch):
    monkeypatch.setenv("DROP", "in: coming")
    config = load(
        "\ufeffschedule: 13:30\r\nlayers:\r\n  no:\r\n"
        "    source: ${DROP}\\a.gpkg\r\n    layer: 007\r\n    crs: 27700\r\n"
        "    extent: 170, -20, -170, -10\r\n    exports: gpkg\r\n"
        "    expected_every: 2 weeks\r\n    encoding:\r\n    allow_empty: yes\r\n"
    )
    layer = config.layers["no"]
    assert (config.schedule, layer.source, layer.layer, layer.crs) == (
        time(13, 30),
        "in: coming/a.gpkg",
        "007",
        "EPSG:27700",
    )
    assert (layer.extent.width, layer.exports, layer.expected_every, layer.allow_empty) == (
        20,
        ("gpkg",),
        timedelta(days=14),
        True,
    )


@pytest.mark.parametrize(
    "rest", ["", " : :", "\nledger: again", "\nlayers: {a: {source: a}}\nunknown: 1"]
)
def test_password_is_in_no_message(load, rest):
    with pytest.raises(ConfigError) as error:
        load(f"ledger: postgresql://me:hunter2@db/x{rest}")
    assert "hunter2" not in str(error.value)
    assert "hunter2" not in repr(
        load("ledger: postgresql://me:hunter2@db/x\nlayers: {a: {source: a}}")
    )


def test_infinite_distance_is_the_same_as_none(load):
    text = "layers: {a: {source: a}, b: {nearest: {left: a, right: a%s}}}"
    assert load(text % ", within_m: inf") == load(text % "")


@pytest.mark.parametrize("name", spatial_assets.__all__)
def test_every_public_name_can_be_imported(name):
    assert getattr(spatial_assets, name).__name__ == name
