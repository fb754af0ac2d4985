"""Where some points lie, in words, and how likely a layer is to lie there."""

import math
from collections import Counter

import numpy as np

from spatial_assets.geo.geometry.arrays import MAJORITY, Floats, Points, as_bounds, spread
from spatial_assets.geo.geometry.extent import Extent, distances_m, in_space, offsets_m
from spatial_assets.geo.places.outlines import Surface, surfaces
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.places.towns import country_name, towns
from spatial_assets.geo.proj.domain import outside_degrees

PROBES = 48
# A layer whose rows lie further than this from its middle is described by states and countries.
REGION_M = 100_000
# A layer that reaches this many times as far as its town does is "around" that town, not "in" it.
AROUND_RADII = 3
LEAST_RADIUS_M = 2000
# Larger towns are better known, so a town's claim is its population over this power of distance.
DISTANCE_POWER = 2.5
# But the town must be within the layer, or not much further away than the nearest town.
DETOUR, DETOUR_M = 1.25, 25_000
# A far smaller town than a city beside it may only be an enclave, with the city all round it.
RIVAL_SHARE = 0.05
# A town that lies within this share of a city's radius from its middle is a part of that city.
CORE_SHARE = 1 / 3
# A state or country with a smaller share of the points goes unmentioned.
LEAST_SHARE = 0.1
MOST_NAMED = 3
# If more than this share of the points lie in one state, the state is named.
STATE_SHARE = 0.8
# With no town this near, the nearest one does not show which country a place is in.
HINTERLAND_M = 400_000
ANTARCTIC_DEGREES = -60
# People count towards a place less and less beyond this distance from it.
COMMUTE_M = 10_000
CITY_POPULATION = 1e6
# Points are settled if both `land_share` and `settledness` exceed this. For `settledness`, it is
# about 60,000 people.
SETTLED = 0.8
_COMPASS = "north north-east east south-east south south-west west north-west"


def _probes(lonlat: Points) -> Points:
    return spread(lonlat[:, ~outside_degrees(lonlat)], PROBES)


def whereabouts(lonlat: Points, near: Place | None = None) -> str | None:
    """Describe where some points lie, in words that can follow "they lie".

    Return None if they are nowhere on Earth. If `near` is a town that they lie in, that is named.

    >>> whereabouts(np.array([[-52.2], [47.5]]))
    "in the sea, 39 km off St. John's, Canada"
    """
    points = _probes(lonlat)
    if not points.size:
        return None

    space = in_space(points)
    middle = points[:, [np.linalg.norm(space[:, None] - space, axis=2).sum(axis=1).argmin()]]
    reach_m = float(np.quantile(distances_m(points, middle), 1 - LEAST_SHARE, method="lower"))

    ground = surfaces(points)
    is_wet = np.mean(ground != Surface.LAND) > MAJORITY
    if not is_wet and middle[1, 0] < ANTARCTIC_DEGREES:
        return "in Antarctica"
    if not is_wet and reach_m > REGION_M and (regions := _regions(points)):
        return f"across {regions}"

    known = towns()
    gaps_m = known.distances_m(middle)
    town = _town_of(points, gaps_m, reach_m, near)
    title, gap_m = known.title(town), gaps_m[town]
    distance = f"{round(gap_m / 1000, -1 if gap_m > REGION_M else 0):,.0f} km"
    if is_wet:
        water = "a lake" if np.mean(ground == Surface.LAKE) > MAJORITY else "the sea"
        return f"in {water}, {distance} off {title}"
    radius_m = _radius_m(town)
    if gap_m <= max(radius_m, reach_m):
        return f"{'around' if reach_m > AROUND_RADII * radius_m else 'in'} {title}"
    east, north = offsets_m(known.lonlat[:, [town]], middle)[:, 0]
    return (
        f"{distance} {_COMPASS.split()[round(math.atan2(east, north) / math.tau * 8)]} of {title}"
    )


def _radius_m(town: int) -> float:
    return max(towns().radius_m(town), LEAST_RADIUS_M)


def _town_of(points: Points, gaps_m: Floats, reach_m: float, near: Place | None) -> int:
    """Return the town by which a layer is best described.

    `gaps_m` are the distances from the layer's middle to every town, and `reach_m` is its radius.
    """
    known = towns()
    around = np.flatnonzero(gaps_m <= max(reach_m, DETOUR * gaps_m.min() + DETOUR_M))
    # A city over the border would put the layer in the wrong state.
    around = around[known.in_state_of(int(gaps_m.argmin()))[around]]
    holding = [town for town in around.tolist() if gaps_m[town] <= max(_radius_m(town), reach_m)]
    for town in holding:
        if near and near.name.startswith(f"{known.name(town)}, "):
            return int(town)

    def claim(town: int) -> float:
        distance_m = gaps_m[town] + reach_m + LEAST_RADIUS_M
        return float(known.populations[town] / distance_m**DISTANCE_POWER)

    best_known = int(max(around.tolist(), key=claim))
    rivals = [
        town
        for town in holding
        if known.populations[town] >= RIVAL_SHARE * known.populations[best_known]
    ]
    # Among suburbs, a county shows where one town ends. A city of several counties has none.
    counties = Counter(known.counties.take(known.nearest(points)).to_pylist())
    county, count = counties.most_common(1)[0]
    in_county = [town for town in rivals if known.counties[town].as_py() in (county, "")]
    if county and in_county and count > MAJORITY * counties.total():
        best_known = max(in_county, key=claim)

    # A layer that has the middle and the size of a town is of that town, and not of a larger
    # neighbour. But the middle of a city goes by the city's name.
    from_best_m = known.distances_m(known.lonlat[:, [best_known]])
    for town in holding:
        radius_m = known.radius_m(town)
        is_its_size = gaps_m[town] <= radius_m / 2 <= reach_m <= 2 * radius_m
        is_apart = town <= best_known or from_best_m[town] > CORE_SHARE * _radius_m(best_known)
        if is_its_size and is_apart:
            return int(town)
    return best_known


def _regions(points: Points) -> str | None:
    """Name the state or countries that most points lie in, or return None if no town is near."""
    known = towns()
    nearest = known.nearest(points)
    nearest = nearest[distances_m(points, known.lonlat[:, nearest]) < HINTERLAND_M]

    def main(names: list[str]) -> list[str]:
        counts = Counter(names).most_common()
        return [name for name, count in counts if count >= LEAST_SHARE * len(names)]

    everywhere = [known.country(town) for town in nearest]
    countries = main(everywhere)
    if sum(code in countries for code in everywhere) <= MAJORITY * len(everywhere):
        return "many countries" if everywhere else None

    names = [country_name(code) for code in countries]
    if len(names) > MOST_NAMED:
        return f"{names[0]}, {names[1]} and other countries"
    states = [known.state(town) for town in nearest]
    state, count = Counter(states).most_common(1)[0]
    if len(names) == 1 and count > STATE_SHARE * len(states):
        return ", ".join(filter(None, [state, *names]))
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def land_share(lonlat: Points) -> float:
    """Return the share of the points that lie on land, from a sample of them."""
    points = _probes(lonlat)
    return float(np.mean(surfaces(points) == Surface.LAND)) if points.size else 0.0


def settledness(lonlat: Points) -> float:
    """Return a score from 0 where nobody lives to 1 in a city, by the logarithm of the people."""
    box = Extent.around(as_bounds(_probes(lonlat)))
    if box is None:
        return 0.0
    known = towns()
    near = known.within(box, 5 * COMMUTE_M)
    weights = np.exp(-box.gaps_m(as_bounds(known.lonlat[:, near])) / COMMUTE_M)
    return min(math.log1p(weights @ known.populations[near]) / math.log(CITY_POPULATION), 1)


def is_settled(lonlat: Points) -> bool:
    """Whether the points lie mostly on land, and among many people."""
    return land_share(lonlat) > SETTLED and settledness(lonlat) > SETTLED


def plausibility(lonlat: Points) -> float:
    """Return how likely a layer is to lie at these points: 0 on the open sea, up to 2 in a city."""
    return land_share(lonlat) + settledness(lonlat)
