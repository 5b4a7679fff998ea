import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from handlens import HandlensError
from handlens.core.rock_results import Finding
from handlens.notebook import migration
from handlens.notebook.sample import Location
from handlens.notebook.search import StationFilter
from handlens.notebook.store import Notebook


def find_ids(notebook, query=""):
    return [summary.id for summary in notebook.search_samples(query)]


def test_new_id_increments_the_last_id(notebook):
    assert [notebook.add_sample().id for _ in range(2)] == ["HL-0001", "HL-0002"]
    notebook.add_sample(id="JS27-010a")
    notebook.add_sample(id="JS27-009a")
    assert notebook.add_sample().id == "JS27-011a"
    notebook.add_sample(id="quarry")
    assert notebook.add_sample().id == "quarry-2"


def test_search_requires_every_word_and_ignores_case_and_accents(notebook):
    notebook.add_sample(id="A", notes="Grès à 50% près du Château", time="2026-05-01T10:00:00+02:00")
    notebook.add_sample(id="B", picture=Finding("basalt"), own_name="dolerite", time="2026-05-01T09:00:00+00:00")
    assert find_ids(notebook) == ["B", "A"]
    assert find_ids(notebook, "CHATEAU gres") == find_ids(notebook, "50%") == ["A"]
    assert find_ids(notebook, "basalt") == find_ids(notebook, "doler") == ["B"]
    for query in "gres basalt", "' OR 1=1 --", "b%t":
        assert find_ids(notebook, query) == []


def test_own_name_takes_precedence_and_the_finding_is_kept(notebook):
    sample = notebook.add_sample(picture=Finding("rock_salt"), rock=Finding("undetermined"))
    assert sample.name == "rock salt"
    stored = notebook.read_sample(notebook.update_sample(sample, own_name="halite").uid)
    assert (stored.name, stored.suggestion, stored.picture.label) == ("halite", "rock salt", "rock_salt")


def test_empty_bin_removes_only_files_that_no_other_sample_references(notebook):
    names = [notebook.file_store.store_content("a.jpg", content) for content in (b"shared", b"binned", b"unreferenced")]
    shared, exclusive, _ = names
    notebook.add_sample(photos=[shared])
    notebook.add_sample(photos=[shared, exclusive], status="deleted")
    assert len(notebook.search_samples()) == len(notebook.search_samples(statuses=["deleted"])) == 1
    notebook.empty_bin()
    assert [notebook.file_store.get_path(name).exists() for name in names] == [True, False, True]
    assert not notebook.search_samples(statuses=["deleted"])


@seed(1)
@settings(deadline=None, max_examples=60, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    id=st.text(), notes=st.text(), name=st.text(min_size=1), latitude=st.floats(-90, 90), longitude=st.floats(-180, 180)
)
def test_any_text_round_trips_and_is_searchable(notebook, id, notes, name, latitude, longitude):
    station = notebook.add_station(id=id, unit=name, place=Location(latitude, longitude, "typed"))
    sample = notebook.add_sample(id=id, notes=notes, station=station.uid, checks={"a.jpg#3": "pore"})
    assert (notebook.read_station(station.uid), notebook.read_sample(sample.uid)) == (station, sample)
    assert station.uid in [summary.uid for summary in notebook.search_stations(StationFilter(query=notes, unit=name))]
    assert sample.uid in [summary.uid for summary in notebook.search_samples(notes)]
    stored_name = notebook.file_store.store_content(name, b"x")
    assert notebook.file_store.get_path(stored_name).parent == notebook.directory / "files"


def test_migration_runs_once_and_rolls_back_on_failure(notebook, monkeypatch):
    sample = notebook.add_sample(notes="kept")
    step = ("ALTER TABLE samples ADD COLUMN later TEXT",)
    monkeypatch.setattr(migration, "MIGRATIONS", [*migration.MIGRATIONS, (*step, "SELECT nothing")])
    with pytest.raises(HandlensError, match="can't be used"):
        Notebook(notebook.directory)
    migration.MIGRATIONS[-1] = step
    for _ in range(2):
        with Notebook(notebook.directory) as migrated:
            assert migrated.read_sample(sample.uid) == sample
    monkeypatch.undo()
    with pytest.raises(HandlensError, match="a newer Handlens"):
        Notebook(notebook.directory)


def test_damaged_database_is_reported_and_not_modified(tmp_path):
    (tmp_path / "notebook.sqlite").write_bytes(b"invalid" * 1000)
    with pytest.raises(HandlensError, match="can't be used"):
        Notebook(tmp_path)
    assert (tmp_path / "notebook.sqlite").read_bytes() == b"invalid" * 1000
