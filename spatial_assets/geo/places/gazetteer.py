"""Find the town, county, state or country that a name such as "Denver, US" means."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Indices, Points, as_bounds
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.places.towns import countries, country_name, geonames, towns

# A name means a place that has this many times the people of any other of that name.
DOMINANCE = 4
# A name that a state shares with its city means the city, if the city has this share of the people.
CITY_SHARE = 1 / 3
# The margin round a place's towns, for the countryside and the coastal waters. A region adds a
# share of its own size.
MARGIN_M = 25_000
MARGIN_SHARE = 0.1
# The two lists of towns are of different years, and a town's point may have moved this far.
SAME_TOWN_M = 10_000
# If a name belongs to a place with this many people, it is not looked for in other languages.
WELL_KNOWN_POPULATION = 100_000
MOST_CHOICES = 8
# A misspelt name is compared with this many of the largest towns.
MOST_SUGGESTED = 20_000
_COUNTRY_ALIASES = {
    "uk": "GB", "britain": "GB", "great britain": "GB", "united states of america": "US",
    "holland": "NL", "czech republic": "CZ", "drc": "CD", "turkiye": "TR", "uae": "AE",
    "burma": "MM", "swaziland": "SZ", "palestine": "PS", "macedonia": "MK", "cote divoire": "CI",
    "east timor": "TL", "cape verde": "CV", "macau": "MO", "vatican city": "VA",
}  # fmt: skip
# "Java" and "Yorkshire" are known only as their parts, such as West Java.
_COMPASS = re.compile(r"^(north|south|east|west|central)(ern)? ")
_THE_STATE = " (the state)"
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001


@dataclass(frozen=True, eq=False)
class _Option:
    """A town, county, state or country that a name may mean, with the towns that lie in it."""

    towns: Indices
    country: str
    state: str | None = None
    is_town: bool = False
    county: str | None = None

    @property
    def population(self) -> float:
        return float(towns().populations[self.towns].sum())

    @property
    def name(self) -> str:
        town = towns().name(self.towns[0]) if self.is_town else None
        return ", ".join(filter(None, [town, self.county, self.state, country_name(self.country)]))

    @property
    def is_capital(self) -> bool:
        capital = countries().get(self.country, {}).get("capital")
        is_large = self.population > WELL_KNOWN_POPULATION
        return self.is_town and is_large and towns().name(self.towns[0]) == capital

    def overlaps(self, other: "_Option") -> bool:
        """Whether the two are one answer, as a city and the region of its name are."""
        if self.country != other.country or (self.is_town and other.is_town):
            return self is other
        smaller, larger = sorted([self, other], key=lambda option: len(option.towns))
        return bool(_extent(larger).holds(towns().lonlat[:, smaller.towns]).all())

    @property
    def spelling(self) -> str:
        """What to write in order to mean this option alone, in quotes for a message."""
        if self.state or self.is_town:
            return f'"{self.name}"'
        return f'"{self.country}" for the country {self.name}'


def find_place(asked: str) -> Place:
    """Return the town, county, state or country that a name means, with an extent round it.

    >>> find_place("Cologne").name, find_place("denver, co").name
    ('Köln, North Rhine-Westphalia, Germany', 'Denver, Colorado, United States')

    Raises:
        ValueError: The name is unknown or ambiguous. The message gives the choices.
    """
    meant = _meant(asked.replace(_THE_STATE, ""), is_state=_THE_STATE in asked)
    best, name = meant[0], meant[0].name
    cities = [each for each in meant if each.is_town]
    if cities and cities[0].population > CITY_SHARE * best.population:
        best, name = cities[0], cities[0].name
    elif (cities or _THE_STATE in asked) and best.state and not (best.is_town or best.county):
        name = name.replace(",", f"{_THE_STATE},", 1)
    return Place(asked, name, _extent(best), best.country, best.state)


def _meant(asked: str, *, is_state: bool) -> list[_Option]:
    """Return the place that a name means, and then any smaller places of that name within it.

    Raises:
        ValueError: The name is unknown or ambiguous.
    """
    name, *qualifiers = [_key(part) for part in asked.split(",")]
    namesakes = _largest_first(_named(name) if name else [])
    options = [each for each in namesakes if all(_lies_in(each, word) for word in qualifiers)]
    if is_state:  # as `find_place` names a state that shares its name with a town
        options = [each for each in options if not each.is_town]
    if len(name) == 2 and not qualifiers and name in _country_codes():
        if whole_countries := [each for each in options if not (each.state or each.is_town)]:
            return whole_countries
        return _unknown(asked, [])

    meant = [each for each in options if each.overlaps(options[0])]
    rivals = [each for each in options if each not in meant]
    parts = [] if qualifiers else _largest_first(_parts_named(name))
    # A name that we offer means its place, however large that place's namesakes are.
    if qualifiers and (spelt := _spelt_out(asked)):
        is_meant = any(each in meant for each in spelt) and not _rivals_count(meant, rivals)
        return meant if is_meant else _joined(spelt)
    if not options:
        return _unknown(asked, namesakes or parts)

    if sum(each.population for each in parts) > meant[0].population:
        parts = [each for each in parts if not each.overlaps(meant[0])]
        rivals = _largest_first([*rivals, *parts])
    if _rivals_count(meant, rivals):
        choices = _choices(_largest_first([meant[0], *rivals]))
        raise ValueError(f'"{asked}" may be {choices}. Write the name that you mean')
    return meant


def _rivals_count(meant: list[_Option], rivals: list[_Option]) -> bool:
    """Whether people might well mean one of the rivals, which come largest first."""
    if not rivals:
        return False
    is_dominant = meant[0].population >= DOMINANCE * rivals[0].population
    # A county is less known than its people suggest: York is a city first, and then in Ontario.
    has_city = any(each.is_town and each.population > WELL_KNOWN_POPULATION for each in rivals)
    if meant[0].county and has_city:
        return True
    return not is_dominant or any(each.is_capital for each in rivals)


def _unknown(asked: str, similar: list[_Option]) -> NoReturn:
    """Refuse a name that means no place, and offer `similar` places or else those spelt alike."""
    name = _key(asked.partition(",")[0])
    similar = similar or [each for close in _close_names(name) for each in _named(close)[:2]]
    choices = f" Perhaps {_choices(similar)}?" if similar else ""
    raise ValueError(
        f'"{asked}" is not a known town, county, state or country.{choices} Write a name such as '
        '"Leeds, GB". For a small place, name the nearest town or give an `extent`'
    )


def _spelt_out(asked: str) -> list[_Option]:
    """Return the places whose full name is the one asked for. A town's own name may have commas."""
    parts = asked.split(",")
    names = (_key(" ".join(parts[:count])) for count in range(1, len(parts)))
    found = [each for name in names if name for each in _named(name)]
    return _largest_first([each for each in found if _key(each.name) == _key(asked)])


def _joined(options: list[_Option]) -> list[_Option]:
    """Return places that share their full name as one place, since no name can tell them apart."""
    return [replace(options[0], towns=np.unique(np.concatenate([o.towns for o in options])))]


def _largest_first(options: list[_Option]) -> list[_Option]:
    return sorted(options, key=lambda option: -option.population)


def _key(text: str) -> str:
    """Return a name without case, accents, punctuation or "the", and with "saint" as "st".

    >>> _key(" Saint-Étienne"), _key("St. John's")
    ('st etienne', 'st johns')
    """
    text = text.casefold()
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text.translate(_UNACCENTED))
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    words = re.findall(r"\w+", re.sub("['\N{RIGHT SINGLE QUOTATION MARK}.]", "", text))
    return " ".join("st" if word == "saint" else word for word in words if word != "the")


@cache
def _country_codes() -> dict[str, str]:
    names = (
        (_key(row[name]), code)
        for code, row in countries().items()
        for name in ("name", "iso", "iso3")
    )
    return dict(names) | _COUNTRY_ALIASES


@cache
def _us_states() -> dict[str, str]:
    return {_key(code): row["name"] for code, row in geonames("us_states").items()}


@cache
def _states() -> dict[tuple[str, str], list[int]]:
    known = towns()
    table = pa.table(
        {"country": known.countries, "state": known.states, "town": np.arange(len(known.names))}
    )
    groups = table.group_by(["country", "state"], use_threads=False).aggregate([("town", "list")])
    return {(row["country"], row["state"]): row["town_list"] for row in groups.to_pylist()}


class _Names:
    """A long list of names, in which one can be found by its `_key`.

    Their letters are compared in bulk first, since a key for each name would take seconds.
    """

    def __init__(self, names: pa.Array) -> None:
        self._names, self._letters = names, self._letters_of(names)

    @staticmethod
    def _letters_of(texts: pa.Array) -> pa.Array:
        # Normalising splits off the accents, and the few letters that stay whole are left out.
        plain = pc.utf8_normalize(pc.utf8_lower(texts), "NFKD")
        return pc.replace_substring_regex(plain, r"saint|\bthe\b|[^\pL]|[aeiodlstøłđıæœß]", "")  # noqa: RUF001

    def with_key(self, key: str) -> list[int]:
        """Return the positions of the names whose `_key` is `key`."""
        alike = np.flatnonzero(pc.equal(self._letters, self._letters_of(pa.array([key]))[0]))
        return [row for row in alike.tolist() if _key(self._names[row].as_py()) == key]


@cache
def _town_names() -> _Names:
    return _Names(towns().names)


@cache
def _county_names() -> _Names:
    return _Names(towns().counties)


@cache
def _other_names() -> tuple[pa.ListArray, _Names, Points]:
    """Return each larger town's names in all languages, the same as one list, and its place."""
    cities = geonames("cities15000").values()
    names = pa.array([[city["name"], *city["alternatenames"]] for city in cities])
    places = np.array([[city["longitude"], city["latitude"]] for city in cities]).T
    return names, _Names(names.flatten()), places


@lru_cache(maxsize=64)
def _named(name: str) -> list[_Option]:
    """Return the countries, states, counties and towns whose name has this `_key`."""
    known, options = towns(), _regions_named(name)
    found = _town_names().with_key(name)
    populations = [*known.populations[found], *(option.population for option in options)]
    if (largest := max(populations, default=0)) < WELL_KNOWN_POPULATION:
        # Other names include nicknames and old names, so they count only for a far larger town.
        found += [t for t in _also_called(name) if known.populations[t] >= DOMINANCE * largest]
    return options + [
        _Option(np.array([town]), known.country(town), known.state(town) or None, is_town=True)
        for town in dict.fromkeys(found)
    ]


def _regions_named(name: str) -> list[_Option]:
    """Return the countries, states and counties whose name has this `_key`."""
    known, options = towns(), []
    if code := _country_codes().get(name):
        members = [t for (country, _), each in _states().items() if country == code for t in each]
        options += [_Option(np.array(members), code)] if members else []

    for (country, state), members in _states().items():
        if state and _key(state) == name:
            options.append(_Option(np.array(members), country, state))

    counties: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for town in _county_names().with_key(name):
        counties[known.country(town), known.state(town), known.counties[town].as_py()].append(town)
    for (country, state, county), members in counties.items():
        # A county of one town adds nothing to that town, if it has the same name.
        if len(members) > 1 or _key(known.name(members[0])) != name:
            options.append(_Option(np.array(members), country, state or None, county=county))
    return options


def _parts_named(name: str) -> list[_Option]:
    """Return the regions that have this name after a point of the compass, as South Korea has."""
    counties = pc.unique(towns().counties)
    is_part = pc.match_substring_regex(counties, _COMPASS.pattern, ignore_case=True)
    names = [*(state for _, state in _states()), *counties.filter(is_part).to_pylist()]
    keys = {*_country_codes(), *map(_key, names)}
    parts = sorted(key for key in keys if key != name and _COMPASS.sub("", key) == name)
    return [option for key in parts for option in _regions_named(key)]


def _also_called(name: str) -> Iterator[int]:
    """Yield the larger towns that have this name in another language, as Cologne or München."""
    known, (names, every_name, places) = towns(), _other_names()
    owners = np.asarray(names.value_parent_indices())[every_name.with_key(name)]
    for number in np.unique(owners).tolist():
        near = np.flatnonzero(known.distances_m(places[:, [number]]) < SAME_TOWN_M).tolist()
        yield from [town for town in near if known.name(town) in names[number].as_py()][:1]


def _lies_in(option: _Option, word: str) -> bool:
    """Whether a word after a name's comma, such as "co", is the option's state or country."""
    state = _key(option.state or "")
    # Outside the United States, a state's code is taken to be its initials or its first letters.
    codes = (
        ()
        if option.country == "US"
        else (state[:2], state[:3], "".join(w[0] for w in state.split()))
    )
    is_state = bool(state) and (word == state or (len(word) > 1 and word in codes))
    is_us_state = option.country == "US" and _us_states().get(word, "") == option.state
    return is_state or is_us_state or _country_codes().get(word) == option.country


def _close_names(name: str) -> list[str]:
    names = [*towns().names[:MOST_SUGGESTED].to_pylist(), *(state for _, state in _states())]
    keys = {*map(_key, names), *_country_codes()}
    countries_so_called = [each for each in _country_codes() if name in each.split()]
    return countries_so_called or difflib.get_close_matches(name, sorted(keys), 2, cutoff=0.8)


def _choices(options: list[_Option]) -> str:
    *first, last = dict.fromkeys(option.spelling for option in options[:MOST_CHOICES])
    return " or ".join(filter(None, [", ".join(first), last]))


def _extent(option: _Option) -> Extent:
    known = towns()
    box = Extent.around(as_bounds(known.lonlat[:, option.towns]))
    assert box is not None
    return box.grown(MARGIN_M + known.radius_m(option.towns.min()) + MARGIN_SHARE * box.diagonal_m)
