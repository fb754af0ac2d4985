"""The real pygeoapi, from the environment that `make test` gives it."""

import os
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.servers import free_port, program, running
from tests.support.services.content import Content, is_north_first
from tests.support.services.ogcapi import CRS84, LONLAT, feature_starts

PROGRAMS = Path(__file__).parents[3] / ".venv" / "pygeoapi" / "bin"


def rewrite(folder, name, frame):
    """Replaces a collection's rows in one step. Its CRS stays as first declared."""
    content = Content(frame, list(range(1, len(frame) + 1)))
    # pygeoapi takes what is stored to be in the order of the storage CRS's own axes.
    shapes = content.geojson(frame.crs, is_north_first(frame.crs))
    starts = feature_starts(content)
    features = ",".join(f"{start}{shape}}}" for start, shape in zip(starts, shapes, strict=True))
    draft = folder / f"{name}.draft"
    draft.write_text(f'{{"type":"FeatureCollection","features":[{features}]}}')
    draft.replace(folder / f"{name}.geojson")


@contextmanager
def pygeoapi(folder, frames, cap=100):
    """The landing page's address. Each frame is at /collections/<name>."""
    flask = Path(program("pygeoapi", PROGRAMS)).with_name("flask")
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        rewrite(folder, name, frame)
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    config = {
        "server": {
            "url": origin,
            "mimetype": "application/json; charset=UTF-8",
            "encoding": "utf-8",
            "languages": ["en-US"],
            "limits": {"default_items": min(10, cap), "max_items": cap},
            "map": {"url": origin, "attribution": ""},
        },
        "logging": {"level": "ERROR"},
        "metadata": {
            "identification": _described("Town") | {"url": origin, "terms_of_service": ""},
            "license": {"name": "None", "url": origin},
            "provider": {"name": "Town", "url": origin},
            "contact": {"name": "Town"},
        },
        "resources": {name: _collection(folder, name, frame) for name, frame in frames.items()},
    }
    (folder / "pygeoapi.yml").write_text(yaml.safe_dump(config))
    # Generating the real one would fetch OGC's schemas from the internet.
    (folder / "openapi.yml").write_text("{openapi: 3.0.2, paths: {}}")
    environment = os.environ | {
        "PYGEOAPI_CONFIG": str(folder / "pygeoapi.yml"),
        "PYGEOAPI_OPENAPI": str(folder / "openapi.yml"),
    }
    # `pygeoapi serve` would turn on Flask's debugger and reloader.
    command = [flask, "--app", "pygeoapi.flask_app:APP", "run", "-h", "127.0.0.1", "-p", port]
    with running(command, folder / "pygeoapi.log", port=port, env=environment, cwd=folder):
        yield origin


def _described(name):
    return {"title": name, "description": name, "keywords": [name]}


def _collection(folder, name, frame):
    storage = f"http://www.opengis.net/def/crs/EPSG/0/{frame.crs.to_epsg()}"
    provider = {
        "type": "feature",
        "name": "GeoJSON",
        "data": str(folder / f"{name}.geojson"),
        "id_field": "id",
        "crs": [CRS84, storage],
        "storage_crs": storage,
    }
    return _described(name) | {
        "type": "collection",
        "extents": {"spatial": {"bbox": frame.to_crs(LONLAT).total_bounds.tolist(), "crs": CRS84}},
        "providers": [provider],
    }
