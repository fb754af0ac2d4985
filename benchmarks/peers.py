"""The same jobs in other engines: `python -m benchmarks.peers NAME PATH...`."""

import sys


def sedonadb(source: str, target: str) -> None:
    import sedonadb

    engine = sedonadb.connect()
    engine.read_pyogrio(source).to_view("features")
    query = "SELECT id, name, ST_IsValid(geom) AS valid, ST_Transform(geom, 'EPSG:4326') AS geom"
    engine.sql(f"{query} FROM features").to_parquet(target)


def duckdb(source: str, target: str) -> None:
    import duckdb

    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    engine.execute("LOAD spatial; SET preserve_insertion_order = false")
    moved = "ST_Transform(geom, 'EPSG:32633', 'EPSG:4326', always_xy := true)"
    query = f"SELECT id, name, ST_IsValid(geom) AS valid, {moved} AS geom FROM ST_Read($source)"
    engine.sql(query, params={"source": source}).write_parquet(target)


def geopandas(source: str, target: str) -> None:
    import geopandas

    layer = geopandas.read_file(source, use_arrow=True)
    layer.assign(valid=layer.is_valid).to_crs(4326).to_parquet(target)


def geopandas_join(left: str, right: str, target: str) -> None:
    import geopandas

    geopandas.read_parquet(left).sjoin(geopandas.read_parquet(right)).to_parquet(target)


def sedonadb_join(left: str, right: str, target: str) -> None:
    import sedonadb

    engine = sedonadb.connect()
    engine.read_parquet(left).to_view("l")
    engine.read_parquet(right).to_view("r")
    columns = "l.id, l.name, r.id AS zone_id, r.name AS zone_name, l.geometry"
    engine.sql(
        f"SELECT {columns} FROM l JOIN r ON ST_Intersects(l.geometry, r.geometry)"
    ).to_parquet(target)


def geopandas_read(source: str) -> None:
    import geopandas

    geopandas.read_file(source)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
