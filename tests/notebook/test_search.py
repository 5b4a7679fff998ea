"""Searching and filtering stations."""

import pytest

from handlens import HandlensError
from handlens.core.rock_results import Finding, Share
from handlens.notebook import table
from handlens.notebook.sample import Location
from handlens.notebook.search import StationFilter, StationSummary
from handlens.notebook.station import Measurement

JOINT, BEDDING = Measurement("joint", 10, 80, notes="calcite-filled"), Measurement("bedding", 120, 25)
MODE = [Share("quartz", 30, 20, 40), Share("alkali feldspar", 60, 50, 70), Share("clay", 5, 0, 40)]


@pytest.fixture(autouse=True)
def stations(notebook):
    """B is earlier than A in UTC, but has a later local date."""
    first = notebook.add_station(
        id="A",
        time="2026-05-01T23:30:00-08:00",
        unit="Grès d'Annot",
        notes="50% exposed",
        place=Location(1, 2, "typed"),
        measurements=[JOINT, BEDDING],
    )
    second = notebook.add_station(
        id="B", time="2026-05-02T08:00:00+02:00", unit="Jm", context_photos=["b.jpg"], captions={"b.jpg": "cliff"}
    )
    third = notebook.add_station(id="C", time="2026-05-03T08:00:00+02:00", unit="JM ", project="Skye")
    notebook.add_sample(id="S-1", station=first.uid, own_name="Aplite", rock=Finding("granite", mode=MODE))
    notebook.add_sample(id="S-2", station=first.uid, notes="Château", photos=["a.jpg"], captions={"a.jpg": "fresh"})
    notebook.add_sample(id="S-3", station=second.uid, own_name="pyrite", tapped={"quartzine": 1}, photos=["c.jpg"])
    notebook.add_sample(id="S-4", station=third.uid, own_name="basalt", status="deleted")
    return first, second, third


def find_ids(notebook, **fields):
    return "".join(summary.id for summary in notebook.search_stations(StationFilter(**fields)))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "CAB"),
        ({"project": "Skye"}, "C"),
        ({"statuses": ["deleted"]}, ""),
        *(({"query": query}, "A") for query in ("ANNOT gres", "50%", "s-2", "chateau aplite", "fresh", "filled")),
        *(({"query": query}, "") for query in ("aplite cliff", "basalt", "' OR 1=1 --", "a%e")),
        ({"query": "cliff pyrite"}, "B"),
        ({"first_day": "2026-05-02"}, "CB"),
        ({"last_day": "2026-05-01"}, "A"),
        ({"first_day": "2026-05-02", "last_day": " 2026-05-02"}, "B"),
        ({"unit": " Jm"}, "B"),
        ({"unit": "JM"}, "C"),
        ({"unit": "Gre\u0300s  d'Annot"}, "A"),
        ({"unit": "j"}, ""),
        ({"mineral": "Quartz"}, "A"),
        ({"mineral": "pyrite"}, "B"),
        ({"mineral": "clay"}, ""),
        ({"name": "apl"}, "A"),
        ({"name": "granite"}, "A"),
        ({"name": "chateau"}, ""),
        ({"unit": "Jm", "name": "ite", "project": "My project"}, "B"),
    ],
    ids=str,
)
def test_filter_selects_the_matching_stations_newest_first(notebook, fields, expected):
    assert find_ids(notebook, **fields) == expected


def test_summary_separates_own_names_from_suggestions_and_decodes_no_record(notebook, stations, monkeypatch):
    monkeypatch.delattr(table, "decode_record")
    _, first, second = notebook.search_stations(StationFilter())
    uid, time = stations[0].uid, stations[0].time
    assert first == StationSummary(
        uid, "A", time, "saved", "Grès d'Annot", 1, 2, "Aplite", "granite", "a.jpg", 2, 2, "bedding", 120, 25
    )
    assert (second.photo, second.latitude, second.kind) == ("b.jpg", None, None)


def test_results_follow_an_edited_moved_and_deleted_sample(notebook, stations):
    sample = notebook.update_sample(notebook.list_station_samples(stations[1].uid)[0], own_name="galena")
    assert (find_ids(notebook, name="pyrite"), find_ids(notebook, name="galena")) == ("", "B")
    sample = notebook.update_sample(sample, station=stations[2].uid)
    assert find_ids(notebook, query="galena") == "C"
    notebook.delete_sample(sample)
    assert find_ids(notebook, query="galena") == ""


def test_filter_values_are_listed(notebook):
    assert notebook.list_units() == ["Grès d'Annot", "JM", "Jm"]
    assert notebook.list_units(recent_first=True) == ["JM", "Grès d'Annot", "Jm"]
    assert notebook.list_minerals() == ["alkali feldspar", "quartz", "quartzine"]
    assert notebook.list_names() == ["Aplite", "granite", "pyrite"]
    assert notebook.list_days() == ["2026-05-03", "2026-05-02", "2026-05-01"]
    methods = notebook.list_units, notebook.list_minerals, notebook.list_names, notebook.list_days
    assert [method("Skye") for method in methods] == [["JM"], [], [], ["2026-05-03"]]


def test_measurements_are_read_from_the_matching_stations(notebook):
    assert notebook.read_measurements(StationFilter(name="aplite")) == [JOINT, BEDDING]
    assert notebook.read_measurements(StationFilter(unit="Jm")) == []


def test_ambiguous_date_is_rejected(notebook):
    with pytest.raises(HandlensError, match="year-month-day"):
        find_ids(notebook, first_day="01/05/2026")
