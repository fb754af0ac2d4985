"""Place names, and where points lie."""

import re

import numpy as np
import pytest

from spatial_assets.geo.places.gazetteer import find_place
from spatial_assets.geo.places.whereabouts import whereabouts


@pytest.mark.parametrize(
    ("asked", "name", "inside"),
    [
        ("Leeds, GB", "Leeds, England, United Kingdom", (-1.55, 53.8)),
        (" leeds ,uk", "Leeds, England, United Kingdom", (-1.55, 53.8)),
        ("Paris, TX", "Paris, Texas, United States", (-95.55, 33.66)),
        ("Munchen", "Munich, Bavaria, Germany", (11.58, 48.14)),
        ("Saint Johns, Canada", "St. John's, Newfoundland and Labrador, Canada", (-52.7, 47.56)),
        ("New York", "New York, United States", (-78.88, 42.89)),
        ("Sydney, NSW", "Sydney, New South Wales, Australia", (151.2, -33.87)),
        ("Washington (the state), US", "Washington (the state), United States", (-122.33, 47.6)),
        ("Taipei, Taiwan", "Taipei, Taiwan, Taiwan", (121.55, 25.04)),
        ("Cornwall", "Cornwall, England, United Kingdom", (-5.05, 50.26)),
        ("Burma", "Myanmar", (96.16, 16.84)),
        ("NO", "Norway", (18.96, 69.65)),
        ("Fiji", "Fiji", (-179.9, -16.8)),
    ],
)
def test_name_means_its_town_state_or_country(asked, name, inside):
    place = find_place(asked)
    assert place.name == name
    assert place.extent.holds(np.array([inside]).T).all()


@pytest.mark.parametrize(
    ("asked", "choice"),
    [
        ("Springfield", "Springfield, Illinois, United States"),
        ("Georgia", "Georgia, United States"),
        ("Washington", "Washington, District of Columbia, United States"),
        ("York", "York, England, United Kingdom"),
        ("Java", "West Java, Indonesia"),
        ("Leeds, FR", "Leeds, England, United Kingdom"),
        ("Manchestr", "Manchester, England, United Kingdom"),
    ],
)
def test_unclear_name_gets_choices_that_can_be_pasted(asked, choice):
    with pytest.raises(ValueError, match=f'"{choice}"'):
        find_place(asked)
    assert find_place(choice).name == choice


@pytest.mark.parametrize(
    "asked",
    ["San Jose", "Cordoba", "Washington", "Santa Cruz", "Korea", "Buenavista", "Kralendijk, FR"],
)
def test_every_name_that_is_offered_means_the_place_that_it_spells(asked):
    with pytest.raises(ValueError, match=r"may be|Perhaps") as refusal:
        find_place(asked)
    _, *choices = re.findall(r'"(.*?)"', str(refusal.value).partition("Write a name")[0])
    assert choices
    for choice in choices:
        place = find_place(choice)
        # A state may be answered by its city, whose name then ends with the state's.
        assert choice == place.country or place.name.replace(" (the state)", "").endswith(choice)


CAMBRIDGE = "in Cambridge, Massachusetts, United States"


def test_town_in_near_is_named_only_if_the_points_lie_in_it():
    union_square = np.array([[-71.097], [42.379]])
    for town in ("Somerville", "Cambridge"):
        assert whereabouts(union_square, find_place(f"{town}, MA")).startswith(f"in {town},")
    assert "Worcester" not in whereabouts(union_square, find_place("Worcester, MA"))


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([(6.95, 50.94)], "in Köln, Germany"),
        ([(-71.14, 42.39), (-71.11, 42.37), (-71.085, 42.365), (-71.1, 42.36)], CAMBRIDGE),
        ([(-0.16, 51.5), (-0.134, 51.513), (-0.09, 51.52)], "in London, United Kingdom"),
        ([(-87, 43)], "in a lake, 66 km off Muskegon, Michigan, United States"),
        ([(-1.2, 52.5)], "16 km south of Leicester, United Kingdom"),
        ([(-83.03, 42.31)], "in Windsor, Canada"),
        ([(22, 61), (25, 62), (27, 64), (26, 67)], "across Finland"),
        ([(40, -74)], "in Antarctica"),
        ([(400, 50)], None),
    ],
)
def test_points_are_told_by_what_a_person_would_know(points, words):
    assert whereabouts(np.array(points, float).T) == words
