"""Find the town, state or country that a name such as "Denver, US" means."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Indices, as_bounds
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
    "holland": "NL", "czech republic": "CZ", "drc": "CD", "turkiye": "TR",
}  # fmt: skip
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001


@dataclass(frozen=True, eq=False)
class _Option:
    """A town, state or country that a name may mean, with the towns that lie in it."""

    towns: Indices
    country: str
    state: str | None = None
    is_town: bool = False

    @property
    def population(self) -> float:
        return float(towns().populations[self.towns].sum())

    @property
    def name(self) -> str:
        town = towns().name(self.towns[0]) if self.is_town else None
        return ", ".join(filter(None, [town, self.state, country_name(self.country)]))

    @property
    def spelling(self) -> str:
        """What to write in order to mean this option alone, in quotes for a message."""
        return (
            f'"{self.name}"' if self.state or self.is_town else f'"{self.country}" for the country'
        )


def find_place(asked: str) -> Place:
    """Return the town, state or country that a name means, with an extent round it.

    >>> find_place("Cologne").name, find_place("denver, co").name
    ('Köln, North Rhine-Westphalia, Germany', 'Denver, Colorado, United States')

    Raises:
        ValueError: The name is unknown or ambiguous. The message gives the choices.
    """
    name, *qualifiers = [_key(part) for part in asked.split(",")]
    namesakes = sorted(_named(name) if name else [], key=lambda option: -option.population)
    options = [each for each in namesakes if all(_lies_in(each, word) for word in qualifiers)]
    if not options:
        similar = namesakes or [each for close in _close_names(name) for each in _named(close)[:2]]
        choices = f" Perhaps {_choices(similar)}?" if similar else ""
        raise ValueError(
            f'"{asked}" is not a known town, state or country.{choices} Names are like '
            '"Leeds, GB". A small place goes by the nearest town, or by an `extent`'
        )

    best = options[0]
    # A city and the state of its name are one answer.
    rivals = [each for each in options[1:] if not np.isin(each.towns, best.towns).all()]
    if rivals and best.population < DOMINANCE * rivals[0].population:
        raise ValueError(
            f'"{asked}" may be {_choices([best, *rivals])}. Write the one that is meant'
        )

    cities = [each for each in options if each.is_town and each.country == best.country]
    if cities and cities[0] not in rivals and cities[0].population > CITY_SHARE * best.population:
        best = cities[0]
    is_namesake = cities and best.state and not best.is_town
    name = best.name.replace(",", " (the state),", 1) if is_namesake else best.name
    return Place(asked, name, _extent(best), best.country, best.state)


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


def _with_key(names: pa.Array, key: str) -> list[int]:
    """Return the positions of the names whose `_key` is `key`.

    Their letters are compared in bulk first, since a key for each name would take seconds.
    """

    def letters(texts: pa.Array) -> pa.Array:
        # Normalising splits off the accents, and the few letters that stay whole are left out.
        plain = pc.utf8_normalize(pc.utf8_lower(texts), "NFKD")
        return pc.replace_substring_regex(plain, r"saint|\bthe\b|[^\pL]|[aeiodlstøłđıæœß]", "")  # noqa: RUF001

    alike = np.flatnonzero(pc.equal(letters(names), letters(pa.array([key]))[0]))
    return [row for row in alike.tolist() if _key(names[row].as_py()) == key]


@lru_cache(maxsize=64)
def _named(name: str) -> list[_Option]:
    """Return the countries, states and towns whose name has this `_key`."""
    known, options = towns(), []
    if code := _country_codes().get(name):
        members = [t for (country, _), each in _states().items() if country == code for t in each]
        options += [_Option(np.array(members), code)] if members else []
    if options and len(name) == 2:
        return options

    for (country, state), members in _states().items():
        if state and _key(state) == name:
            options.append(_Option(np.array(members), country, state))

    found = _with_key(known.names, name)
    populations = [*known.populations[found], *(option.population for option in options)]
    if max(populations, default=0) < WELL_KNOWN_POPULATION:
        found += _also_called(name)
    for town in dict.fromkeys(found):
        options.append(
            _Option(np.array([town]), known.country(town), known.state(town) or None, True)
        )
    return options


def _also_called(name: str) -> Iterator[int]:
    """Yield the larger towns that have this name in another language, as Cologne or München."""
    known, cities = towns(), [*geonames("cities15000").values()]
    names = pa.array([[city["name"], *city["alternatenames"]] for city in cities])
    owners = np.asarray(names.value_parent_indices())[_with_key(names.flatten(), name)]
    for number in np.unique(owners).tolist():
        place = np.array([[cities[number]["longitude"]], [cities[number]["latitude"]]])
        near = np.flatnonzero(known.distances_m(place) < SAME_TOWN_M).tolist()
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
