"""What `order: spatial` costs a run, and what it saves a reader who wants a small box."""

import sys
from functools import partial

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race

BOX = (15.0, 49.0, 15.1, 49.1)


def order(bench: Bench) -> None:
    source, project = bench.input("polygons", 2_000_000), bench.work / "project"
    readers = {
        "read_layer": "import spatial_assets; "
        f"spatial_assets.read_layer('layer', {str(project)!r}, bbox={BOX})",
        "geopandas, from the store": "import geopandas; "
        f"geopandas.read_parquet({str(project / 'published' / 'layer.parquet')!r}, bbox={BOX})",
    }
    for title, settings in ("as delivered", {}), ("order: spatial", {"order": "spatial"}):
        layers = {"layer": {"source": source, **settings}}
        entrants = {"run": Entrant(bench.command("run"), partial(bench.configure, layers))}
        entrants |= {name: Entrant([sys.executable, "-c", code]) for name, code in readers.items()}
        race(f"{source.stem}, {title}", entrants, bench.rounds)
