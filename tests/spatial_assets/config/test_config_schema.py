"""Editors agree with the loader on `layers.yaml`, and the loader's hints fit the place."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from spatial_assets import ConfigError
from spatial_assets.config.loading import load_config
from spatial_assets.config.model import ProjectConfig
from spatial_assets.config.schema import config_schema
from spatial_assets.demo import town
from spatial_assets.layers.registry import KINDS

ROOT = Path(__file__).parents[3]
SCHEMA = Draft7Validator(config_schema())


def examples():
    """Whole files, and layers that are shown without the key above them."""
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            shown = yaml.safe_load(block)
            if shown.keys() & ProjectConfig.model_fields.keys():
                yield {"layers": {"a": {"source": "a"}}} | shown
            elif all(isinstance(each, dict) and each.keys() & KINDS for each in shown.values()):
                yield {"layers": shown}


def loaded(tmp_path, text):
    (tmp_path / "layers.yaml").write_text(text)
    return load_config(tmp_path / "layers.yaml")


def test_every_example_in_the_manual_fits_the_schema():
    Draft7Validator.check_schema(SCHEMA.schema)
    found = [*examples()]
    assert len(found) > 5
    for example in found:
        SCHEMA.validate(example)


@pytest.mark.parametrize(
    "settings",
    [
        "crs: 27700, layer: 2024, description: no, near: , alerts: {clean_for: 7d}",
        "quarantine_up_to: 1%, max_loss: 0.2, allow_empty: 'Yes'",
        "exports: 'gpkg, fgb', xy: [E, N], extent: '-1, 51, 1, 52'",
        "exports: [gpkg], xy: 'E, N', extent: [-1, '51', '${ONE}', 52]",
        "allow_empty: '${ONE}', invalid: '${WORD}', alerts: {failures_per_hour: '${ONE}'}",
        "override: {declared: 4326, actual: EPSG:3857, swap_axes: }",
        "group: bikes, owners: 'a@example.org, team:gis', tags: {tier: 1, old: }, deps: [raw/a]",
        "columns: 'a, b'",
        "columns: [a, 2020, {name: b, from: B, type: INT}]",
        "columns: {a: , b: B, c: {from: C, type: date, format: '%Y'}, d: {type: }}",
    ],
)
def test_schema_takes_each_form_that_the_loader_takes(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("ONE", "1")
    monkeypatch.setenv("WORD", "repair")
    top = "x-mine: {any: 1}\nschedule: off\nstore:\nkeep_versions: ${ONE}\n"
    text = f"{top}layers: {{a: {{source: a, {settings}}}}}"
    loaded(tmp_path, text)
    SCHEMA.validate(yaml.safe_load(text))


def test_schema_takes_a_function_as_a_source():
    SCHEMA.validate({"layers": {"a": {"source": {"python": "module:function"}}}})


@pytest.mark.parametrize(
    "text",
    [
        "layers: {a: {source: a}}\nstores: b",
        "layers: {a: {source: a, exprots: [gpkg]}}",
        "layers: {a: {source: a, exports: [docx]}}",
        "layers: {a: {source: a, invalid: ignore}}",
        "layers: {a: {source: a, max_loss: 2}}",
        "layers: {a: {source: a, columns: {b: {form: B}}}}",
        "layers: {a: {source: a}, b: {measure: a, crs: 4326}}",
        "layers: {a: {source: a}, b: {join: {left: a}}}",
        "layers: {a: {source: [a, b]}}",
        "layers: {a: {crs: 4326}}",
    ],
)
def test_schema_flags_what_the_loader_refuses(tmp_path, text):
    assert not SCHEMA.is_valid(yaml.safe_load(text))
    with pytest.raises(ConfigError):
        loaded(tmp_path, text)


def test_init_points_editors_to_the_schema_that_the_command_prints(site):
    town.deliver(town.wards(), site.root / "wards.gpkg")
    site.cli("init", site.root)
    text = site.config.read_text()
    name = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
    assert (site.root / name).read_text() == site.cli("schema")
    Draft7Validator(json.loads(site.cli("schema"))).validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("layer", "ending"),
    [
        ("source: a, owner: [ann@example.org]", 'did you mean "owners".'),
        ("source: a, nearests: b", "unknown key."),
        ("source: a, stores: b", "unknown key."),
        ("source: a, newest: b", "unknown key."),
        ("source: a, override: {declared: 4326, actual: 3857, swap_axis: 1}", '"swap_axes".'),
        ("join: {left: a, right: a, exprots: b}", "unknown key."),
        ("measure: a, encodings: b", "unknown key."),
    ],
)
def test_hint_offers_only_a_close_key_that_belongs_there(tmp_path, layer, ending):
    with pytest.raises(ConfigError) as raised:
        loaded(tmp_path, f"layers: {{a: {{{layer}}}}}")
    assert str(raised.value).endswith(ending)


def test_list_as_a_source_points_to_a_glob_and_to_union(tmp_path):
    with pytest.raises(ConfigError, match=r"layers\.a\.source: .*matches: all.*union"):
        loaded(tmp_path, "layers: {a: {source: [a.shp, b.shp]}}")
