import os
import stat

import pytest

from spatial_assets.demo import town


def test_published_file_is_a_copy_of_its_own_with_the_archived_bytes(site):
    layer = town.stations().to_crs(4326)
    layer.loc[0, "geometry"] = layer.translate(9999)[0]
    site.deliver("stations", layer, quarantine_up_to=0.1)  # so that it is written twice
    site.settle()
    (archived,) = site.root.glob(".spatial-assets/versions/stations/*/data.parquet")
    published = site.root / "published" / "stations.parquet"
    assert published.read_bytes() == archived.read_bytes()
    assert not published.samefile(archived)


def test_published_files_take_the_group_of_their_folder(site):
    others = {*os.getgroups(), *([4242] if os.geteuid() == 0 else [])} - {os.getegid()}
    group = min(others, default=None) or pytest.skip("this user has only one group")
    site.deliver("stations", town.stations(), exports=["gpkg"])
    (store := site.root / "published").mkdir()
    os.chown(store, -1, group)
    store.chmod(0o775 | stat.S_ISGID)
    site.settle()
    assert {file.stat().st_gid for file in store.iterdir()} == {group}
