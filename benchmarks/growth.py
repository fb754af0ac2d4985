"""Whether awkward jobs cost no more than ten times as much at ten times the size."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from geopandas import GeoDataFrame

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, measure

FACTOR = 10
TOWN, FAR_TOWN, COUNTRY = (6.8, 50.8, 7.1, 51.1), (-105.1, 39.6, -104.8, 39.9), (0, 40, 20, 55)
LONG_TEXT = "Subject to the conditions of use. " * 600  # 20 kB
LEFT_AND_RIGHT = {"left": "left", "right": "right"}

Box = tuple[float, float, float, float]


def _places(count: int, box: Box, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(box[:2], box[2:], (count, 2))


def _grid(count: int, box: Box) -> tuple[np.ndarray, float]:
    """Places in a random order, and how far apart they are at least."""
    side = int(np.ceil(np.sqrt(count)))
    cells = np.column_stack(np.divmod(np.random.default_rng(0).permutation(side**2)[:count], side))
    steps = np.subtract(box[2:], box[:2]) / side
    return box[:2] + (cells + 0.5) * steps, steps.min()


def _squares(count: int, box: Box, share: float = 0.5) -> np.ndarray:
    """Apart from each other, each as wide as this share of the distance to the next."""
    centres, step = _grid(count, box)
    return shapely.box(*(centres - share * step / 2).T, *(centres + share * step / 2).T)


def _parquet(bench: Bench, name: str, geometries: np.ndarray, **columns: object) -> Path:
    path = bench.work / f"{name}.parquet"
    GeoDataFrame(columns, geometry=geometries, crs=4326).to_parquet(path)
    return path


def _pair(bench: Bench, left: np.ndarray, right: np.ndarray, **columns: object) -> dict[str, Path]:
    return {
        "left": _parquet(bench, "left", left),
        "right": _parquet(bench, "right", right, **columns),
    }


def nearest_far_away(bench: Bench, count: int) -> Entrant:
    """As many points as there are streets, on another continent."""
    bends = np.random.default_rng(1).normal(0, 3e-4, (count, 5, 2)).cumsum(axis=1)
    streets = shapely.linestrings(_places(count, TOWN)[:, None] + bends)
    sources = _pair(bench, shapely.points(_places(count, FAR_TOWN)), streets)
    return bench.build(sources, {"nearest": LEFT_AND_RIGHT})


def nearest_with_itself(bench: Bench, count: int) -> Entrant:
    """Twenty-five islands, whose coasts have this many vertices in all."""
    centres, step = _grid(25, TOWN)
    angles = np.linspace(0, 2 * np.pi, max(count // 25, 3), endpoint=False)
    radii = step * (0.3 + 0.05 * np.sin(7 * angles))
    coast = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    sources = {"islands": _parquet(bench, "islands", shapely.polygons(centres[:, None] + coast))}
    return bench.build(sources, {"nearest": {"left": "islands", "right": "islands"}})


def kml_folders(bench: Bench, count: int) -> Entrant:
    folders = "".join(
        f"<Folder><name>Route {n}</name><Placemark><name>Stop {n}</name>"
        f"<Point><coordinates>{x},{y}</coordinates></Point></Placemark></Folder>"
        for n, (x, y) in enumerate(_places(count, TOWN))
    )
    path = bench.work / "folders.kml"
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>'
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    )
    return bench.first_delivery(path)


def parts_of_one_feature(bench: Bench, count: int) -> Entrant:
    archipelago = np.array([shapely.multipolygons(_squares(count, TOWN))])
    return bench.first_delivery(_parquet(bench, "parts", archipelago))


def join_to_long_text(bench: Bench, count: int) -> Entrant:
    """Points, in four zones that each have a long description."""
    points, zones = shapely.points(_places(count, TOWN)), _squares(4, TOWN, share=1)
    sources = _pair(bench, points, zones, terms=[f"{n}. {LONG_TEXT}" for n in range(4)])
    return bench.build(sources, {"join": LEFT_AND_RIGHT})


def join_to_scattered_multipolygons(bench: Bench, count: int) -> Entrant:
    """Points, and a twentieth as many estates of ten plots each, anywhere in a country."""
    estates = shapely.multipolygons(_squares(10 * max(count // 20, 1), COUNTRY).reshape(-1, 10))
    sources = _pair(bench, shapely.points(_places(count, COUNTRY)), estates)
    return bench.build(sources, {"join": LEFT_AND_RIGHT})


def parquet_with_repeated_text(bench: Bench, count: int) -> Entrant:
    """The file holds the text once, and does not tell Arrow to keep it so."""
    path = _parquet(bench, "repeated", shapely.points(_places(count, TOWN)))
    table = pq.read_table(path)
    terms = pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [LONG_TEXT])
    table = table.append_column("terms", terms)
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": table.schema.metadata[b"geo"]})
    return bench.first_delivery(path)


def workbook_with_a_stray_cell(bench: Bench, count: int) -> Entrant:
    """Rows of points, and a space typed fifty times as far down, in the 200th column."""
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.active
    sheet.append(["name", "longitude", "latitude"])
    for n, (x, y) in enumerate(_places(count, TOWN)):
        sheet.append([f"Stop {n}", x, y])
    sheet.cell(50 * count, 200, " ")
    workbook.save(path := bench.work / "stray.xlsx")
    return bench.first_delivery(path)


def _with_rule(bench: Bench, sources: dict[str, Path], rule: object, status: int = 0) -> Entrant:
    """A first delivery of the last source under a rule, after the others have been published."""
    *others, (name, last) = ((name, {"source": path}) for name, path in sources.items())

    def prepare() -> None:
        if others:
            bench.publish(dict(others))
        bench.configure({**dict(others), name: last | {"rules": {"r": rule}}}, fresh=not others)

    return Entrant(bench.command("run"), prepare, status)


def _blocks_and_road(bench: Bench, count: int, *, strays: int = 0) -> dict[str, Path]:
    blocks = _squares(count, TOWN)
    road = shapely.Polygon(shapely.box(*TOWN).exterior, shapely.get_exterior_ring(blocks))
    blocks[:strays] = shapely.transform(blocks[:strays], lambda points: points + 1e-5)
    return {"land": _parquet(bench, "land", np.append(blocks, road))}


def coverage_with_one_road(bench: Bench, count: int) -> Entrant:
    """Blocks, and one polygon of road that touches them all."""
    return _with_rule(bench, _blocks_and_road(bench, count), {"coverage": {}})


def coverage_with_stray_blocks(bench: Bench, count: int) -> Entrant:
    """The same, with ten blocks that overlap the road."""
    return _with_rule(bench, _blocks_and_road(bench, count, strays=10), {"coverage": {}}, status=1)


def coverage_of_copies(bench: Bench, count: int) -> Entrant:
    """One footprint, once for each flat in the building."""
    copies = {"flats": _parquet(bench, "flats", _squares(1, TOWN).repeat(count))}
    return _with_rule(bench, copies, {"coverage": {}}, status=1)


def within_a_long_border(bench: Bench, count: int) -> Entrant:
    """Plots that cross a border, which has fifty times as many vertices as there are plots."""
    angles = np.linspace(0, 2 * np.pi, 50 * count, endpoint=False)
    radii = 0.1 + 0.005 * np.sin(40 * angles)
    border = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]) + TOWN[:2]
    plots = shapely.box(*(border[::50] - 2e-5).T, *(border[::50] + 2e-5).T)
    sources = _pair(bench, shapely.polygons([border]), plots)
    return _with_rule(bench, sources, {"within": "left"}, status=1)


def unique_on_long_text(bench: Bench, count: int) -> Entrant:
    """Every text is there twice."""
    terms = [f"{n // 2}. {LONG_TEXT}" for n in range(count)]
    path = _parquet(bench, "terms", shapely.points(_places(count, TOWN)), terms=terms)
    return _with_rule(bench, {"terms": path}, {"unique": "terms"}, status=1)


# Each job, with the smaller of its two sizes.
JOBS = {
    nearest_far_away: 5000,
    nearest_with_itself: 30_000,
    kml_folders: 400,
    parts_of_one_feature: 20_000,
    join_to_long_text: 10_000,
    join_to_scattered_multipolygons: 20_000,
    parquet_with_repeated_text: 10_000,
    workbook_with_a_stray_cell: 2000,
    coverage_with_one_road: 5000,
    coverage_with_stray_blocks: 5000,
    coverage_of_copies: 300,
    within_a_long_border: 500,
    unique_on_long_text: 3000,
}


def growth(bench: Bench) -> None:
    """Each is timed once: what this looks for is a factor of ten, far above the noise."""
    print(f"\n{'Growth':34}{'size':>7}{'':20}{f'{FACTOR} times the size':>20}{'ratios':>16}")
    for job, size in JOBS.items():
        count = max(int(size * bench.scale), 1)
        small, large = (measure(job(bench, n)) for n in (count, FACTOR * count))
        costs = "".join(f"{seconds:8.2f} s{peak:6.0f} MiB" for seconds, peak in (small, large))
        ratios = "".join(f"{ratio:8.1f}" for ratio in np.divide(large, small))
        print(f"  {job.__name__.replace('_', ' '):32}{count:7,}{costs}{ratios}", flush=True)
