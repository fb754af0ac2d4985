"""A month on 30 layers, run by cron. The messages and the report must match what happened."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
import time_machine

from spatial_assets.demo import town
from tests.support.browser import browser_page
from tests.support.wells import WELLS

# In the future, or each file would seem to be still arriving.
FIRST_NIGHT = datetime(2041, 3, 1, 3, tzinfo=UTC)
DAY_S = 24 * 3600
PUBLISHERS = {
    "Transport": ["stops", "cycle_racks", "signals", "car_parks", "crossings", "shelters"],
    "Water": ["wells", "hydrants", "valves", "outfalls", "pumps", "gauges"],
    "Parks": ["trees", "benches", "bins", "fountains", "playgrounds", "statues", "kiosks"],
    "Survey": ["addresses", "markers", "masts", "lamps", "schools", "clinics", "libraries"],
}
PLACES = town.stations(400)[["geometry"]].join(WELLS.drop(columns="geometry"))
PLACES["id"] = range(400)


def rows(first=0, end=200):
    return PLACES[first:end]


def edited(frame, count):
    return frame.assign(use=["sold"] * count + [*frame["use"][count:]])


def shifted(frame, count):
    return pd.concat([frame[:count].set_geometry(frame[:count].translate(30, 0)), frame[count:]])


# What comes before each night's run. Gauges are expected every three days, and masts every 20.
DELIVERIES = {
    2: {"gauges": rows(0, 202), "stops": rows(0, 210)},
    4: {"gauges": rows(0, 204)},
    5: {
        "wells": rows().assign(depth=rows()["depth"] / 0.3048),
        "hydrants": town.mislabelled(rows(), really=3857),
        "valves": rows().drop(columns="flow"),
    },
    6: {"gauges": rows(0, 206), "wells": rows(0, 205).assign(depth=rows(0, 205)["depth"] / 0.3048)},
    8: {"gauges": rows(0, 208), "wells": rows(0, 205), "hydrants": rows(0, 201)},
    11: {"stops": rows(0, 260)},
    15: {"gauges": rows(0, 210)},
    17: {"gauges": rows(0, 212), "masts": rows(0, 203)},
    19: {"gauges": rows(0, 214), "trees": pd.concat([rows(), rows()])},
    21: {"gauges": rows(0, 216), "trees": rows(0, 220)},
    23: {"gauges": rows(0, 218)},
    25: {"gauges": rows(0, 220)},
    27: {"gauges": rows(0, 222)},
    29: {"gauges": rows(0, 224)},
    30: {
        "addresses": shifted(edited(rows(12, 230)[::-1], 39)[::-1], 5),
        "benches": rows(3, 207),
        "bins": rows()[::-1],
        "signals": town.mislabelled(rows(), really=3857),
    },
}
MAIL_IS_DOWN = 19
SUBJECTS = {
    5: ["site: 3 layers held up"],
    7: ["site: valves resolved"],
    8: ["site: 2 layers resolved"],
    12: ["site: gauges overdue"],
    13: ["site: stops recalled", "site: 3 layers resolved"],
    15: ["site: gauges no longer overdue"],
    19: ["site: trees rejected (content)"],
    21: ["site: trees resolved"],
    30: ["site: signals rejected (out_of_domain)"],
}


def set_up(site, mail, hook, monkeypatch):
    monkeypatch.setenv("MAIL_URL", mail.address())
    site.settings |= {"notify": ["${MAIL_URL}", hook.address], "ui_url": "http://127.0.0.1:3000"}
    for group, names in PUBLISHERS.items():
        for name in names:
            site.deliver(name, rows(), source_group=group)
    site.deliver("wards", town.wards(), source_group="Survey")
    site.configure(
        gauges={"expected_every": "3d"},
        masts={"expected_every": "20d"},
        addresses={"key": "id"},
        stops_by_ward={"join": {"left": "stops", "right": "wards"}},
        stops_near_wards={"measure": "stops_by_ward"},
        ward_sizes={"measure": "wards"},
    )
    assert len(site.layers) == 30


@pytest.mark.long
def test_messages_and_report_match_a_month_of_deliveries(site, mail, hook, monkeypatch):
    set_up(site, mail, hook, monkeypatch)
    mails, posts, printed = {}, {}, {}
    with time_machine.travel(FIRST_NIGHT) as clock:
        site.settle()
        for day in range(2, 31):
            clock.move_to(FIRST_NIGHT + timedelta(days=day - 1) - timedelta(minutes=day))
            for name, frame in DELIVERIES.get(day, {}).items():
                town.deliver(frame, site.root / f"incoming/{name}.gpkg")
            if day == 7:
                site.cli("accept", "valves", "--why", "flow is no longer measured")
            if day == 13:
                site.cli("recall", "stops", "--why", "fifty stops are only planned")
            if day == MAIL_IS_DOWN:
                mail.stop()

            printed[day] = site.cli("run", "--quiet", status=None)
            if day == MAIL_IS_DOWN:
                assert "could not be sent to ${MAIL_URL}" in site.cli("status", status=1)
                mail.start()
            mails[day], posts[day] = mail.take(), hook.take()

        check_messages(mails, posts)
        check_output_for_cron(printed)
        check_report(site)
        check_page(site)


def check_messages(mails, posts):
    def subjects(inbox):
        return {day: [subject for subject, _ in each] for day, each in inbox.items() if each}

    assert subjects(posts) == SUBJECTS
    a_day_late = {day + (day == MAIL_IS_DOWN): each for day, each in SUBJECTS.items()}
    assert subjects(mails) == a_day_late

    ((_, stops),) = mails[5]
    assert 'wells: rejected (content). The column "depth" has been multiplied by 3.28084' in stops
    assert "spatial-assets repair hydrants --crs EPSG:3857 --arrival 2" in stops
    assert "spatial-assets accept valves --arrival 2" in stops
    assert stops.count("is still published, and may be used.") == 3
    assert "flow is no longer measured" in mails[7][0][1]
    (_, recall), (_, mended) = mails[13]
    assert "Do not use stops, stops_by_ward, stops_near_wards, which are frozen." in recall
    assert "stops_by_ward, stops_near_wards: no longer frozen" in mended


def check_output_for_cron(printed):
    told = {day: text for day, text in printed.items() if text}
    assert [*told] == [5, 12, MAIL_IS_DOWN, 30]
    assert all(f"{name}: rejected" in told[5] for name in ("wells", "hydrants", "valves"))
    assert told[12].startswith("gauges: overdue. Nothing has arrived since 8 March")
    assert "could not be sent" in told[MAIL_IS_DOWN]


def check_report(site):
    report = json.loads(site.cli("report", "--json", "--since", "12h"))
    assert report["layers"] == {"unsafe": 0, "waiting": 1, "overdue": 0, "behind": 0, "ok": 29}
    assert [(c["layer"], c["heading"]) for c in report["concerns"]] == [
        ("signals", "rejected (out_of_domain)")
    ]
    assert {each["layer"]: each["counts"] for each in report["changed"]} == {
        "addresses": {"added": 30, "removed": 12, "moved": 5, "edited": 9},
        "benches": {"added": 7, "removed": 3, "moved": 0, "edited": 0},
    }
    assert len(report["unchanged"]) == 28

    since_10th = json.loads(site.cli("report", "--json", "--since", "2041-03-10"))["changed"]
    gauges = next(each for each in since_10th if each["layer"] == "gauges")
    assert (gauges["features_before"], gauges["counts"]["added"]) == (208, 16)

    records = {each["name"]: each for each in report["publishers"]}
    counts = {name: (r["deliveries"], r["stopped"], r["withdrawn"]) for name, r in records.items()}
    assert counts == {
        "Transport": (9, 1, 1),
        "Water": (24, 4, 0),
        "Parks": (11, 1, 0),
        "Survey": (10, 0, 0),
    }
    days = {
        name: [[round(s / DAY_S) for s in record[key]] for key in ("late_by_s", "mended_in_s")]
        for name, record in records.items()
    }
    assert days == {
        "Transport": [[], []],
        "Water": [[4], [3, 3]],
        "Parks": [[], [2]],
        "Survey": [[], []],
    }
    assert [(f["layer"], f["fate"]) for f in records["Transport"]["faults"]] == [
        ("signals", "not mended yet"),
        ("stops", "withdrawn"),
    ]
    assert "4 (17%), of which 1 proved right" in site.cli("report", "--publisher", "Water")


def check_page(site):
    file = site.root / "report.html"
    site.cli("report", "-o", file)
    with browser_page() as page:
        page.goto(file.as_uri())
        assert page.title() == "site: 1 layer needs you"
        drawn = page.eval_on_selector_all(
            "img", "all => all.filter(i => i.naturalWidth).map(i => i.alt)"
        )
        assert {"A map of signals", "A map of the changes to addresses"} <= {*drawn}
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    if folder := os.environ.get("SPATIAL_ASSETS_SCREENSHOTS"):
        shutil.copy(file, Path(folder))
