"""Hold a store's catalog against its files and against `status`."""

import hashlib
import json
from pathlib import Path

import pystac.validation


def assert_catalog_is_true(site):
    layers, items = site.status()["layers"], site.catalog()
    said = {n: (i.ext.version.version, i.ext.version.deprecated) for n, i in items.items()}
    assert said == {n: (v["version"], v["frozen"]) for n, v in layers.items() if v["version"]}
    for file in (site.root / "published").glob("*.json"):
        # pystac has the core's schemas, and would download those of the extensions.
        pystac.validation.validate_dict(json.loads(file.read_bytes()), extensions=[])
    for asset in (asset for item in items.values() for asset in item.assets.values()):
        content = Path(asset.get_absolute_href()).read_bytes()
        assert asset.ext.file.checksum == "1220" + hashlib.sha256(content).hexdigest()
        assert asset.ext.file.size == len(content)
