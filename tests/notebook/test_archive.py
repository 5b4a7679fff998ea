"""Writing and restoring archives, and training from them."""

import csv
import io
import re
import zipfile

import pytest

from drawn import MINERALS
from exported_notebook import NOTES, RELEASED_COLUMNS
from handlens import HandlensError
from handlens.notebook import findings
from handlens.notebook.archive import restore_archive, write_archive
from handlens.notebook.editor import create_sample_editor
from handlens.notebook.rows import get_columns
from handlens.notebook.sample import Location
from handlens.notebook.station import Measurement
from handlens.notebook.station_editor import StationEditor, create_station_editor
from handlens.packs.archive import SHIPPED_PACKS, Pack
from support import parse_json_lines, rewrite_zip, run_handlens, write_modified_pack


@pytest.fixture
def filled_notebook(notebook, photo, example):
    station_editor = create_station_editor(notebook, unit="Jm", place=Location(-33.5, 151.25, "gps", 4.0, 80))
    station_editor.put_measurement(Measurement("bedding", 45.1, 20.0, "sensor", -2.5))
    station_editor.put_measurement(Measurement("fold axis", 300, 10))
    station_editor.add_photos([photo("outcrop.jpg")])
    station_editor.set_caption(station_editor.station.context_photos[0], "looking north")
    editor = create_sample_editor(
        notebook, model="specimen", id="-A1", notes=NOTES, own_name="<b>aplite", station=station_editor.station.uid
    )
    editor.add_photos([photo()])
    editor.add_spectra([example])
    notebook.add_sample(id="nowhere", notes="bell \a")
    notebook.add_sample(id="binned", status="deleted")
    return notebook


@pytest.fixture
def archive_path(filled_notebook, tmp_path):
    write_archive(filled_notebook, tmp_path / "notebook.zip")
    return tmp_path / "notebook.zip"


def transform_members(path, transform):
    rewrite_zip(path, lambda members: {name: transform(name, content) for name, content in members.items()})
    return path


def test_restore_copies_everything_and_is_idempotent(filled_notebook, other_notebook, tmp_path):
    user_pack = write_modified_pack(Pack(SHIPPED_PACKS["grain"]), tmp_path / "mine.hlpack", {"card.md": b"mine"})
    filled_notebook.model_store.import_pack(user_pack.path)
    write_archive(filled_notebook, archive_path := tmp_path / "a.zip")
    assert restore_archive(other_notebook, archive_path) == (2, 0, [], 1, [], [], 2, 0, [])
    assert restore_archive(other_notebook, archive_path) == (0, 2, [], 1, [], [], 0, 2, [])
    snapshot = filled_notebook.read_snapshot()
    assert other_notebook.read_snapshot() == snapshot
    for name in snapshot.stations[0].file_names + snapshot.samples[0].file_names:
        assert other_notebook.file_store.read_content(name) == filled_notebook.file_store.read_content(name)
    assert [pack.read_bytes() for pack in other_notebook.model_store.list_user_packs()] == [user_pack.path.read_bytes()]


def test_restore_keeps_the_newer_version_and_bins_the_older(filled_notebook, archive_path):
    first, second = filled_notebook.list_samples()
    filled_notebook.update_sample(first, notes="edited since")
    filled_notebook.update_sample(second, status="deleted")
    for _ in range(2):
        restore_archive(filled_notebook, archive_path)
    assert [sample.notes for sample in filled_notebook.list_samples()] == ["edited since", second.notes]
    assert [sample.notes for sample in filled_notebook.list_samples(["deleted"]) if sample.id == first.id] == [NOTES]


def create_index_edit(old, new):
    return lambda name, content: re.sub(old, new, content, count=1) if name.startswith("notebook") else content


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (create_index_edit(rb'"format":3', b'"format":99'), "upgrade"),
        (create_index_edit(rb"(?s).+", b"[" * 100_000), "damaged"),
        (lambda name, content: bytes(10**8) if name == "samples.csv" else content, "200 times its size"),
    ],
)
def test_restore_rejects_an_invalid_archive_and_adds_no_sample(
    archive_path, other_notebook, tmp_path, transform, message
):
    initial_files = set(tmp_path.iterdir())
    with pytest.raises(HandlensError, match=message):
        restore_archive(other_notebook, transform_members(archive_path, transform))
    assert (other_notebook.list_samples(), set(tmp_path.iterdir())) == ([], initial_files)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (create_index_edit(rb'"photos":\["', b'"photos":["../../'), "not the name of a notebook's file"),
        (create_index_edit(rb'-photo.jpg"]', b'-/../../photo.jpg"]'), "not the name of a notebook's file"),
        (create_index_edit(rb'"tapped":{', b'"tapped":{"quartz":1000000000000'), "at most 100,000"),
        (create_index_edit(rb'"draft","time":"', b'"draft","time":"x'), "damaged"),
        (create_index_edit(rb'"notes":"=', rb'"notes":"\\ud800'), "damaged"),
        (create_index_edit(rb'A1","uid"', b'A1","uxd"'), "damaged"),
    ],
)
def test_restore_reports_an_invalid_record_and_restores_the_others(
    archive_path, other_notebook, tmp_path, transform, message
):
    initial_files = set(tmp_path.iterdir())
    result = restore_archive(other_notebook, transform_members(archive_path, transform))
    assert [sample.id for sample in other_notebook.list_samples()] == ["nowhere"]
    assert set(tmp_path.iterdir()) == initial_files
    assert [(failure.file, message in failure.error) for failure in result.failures] == [("sample -A1", True)]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (create_index_edit(rb'"context_photos":\["', b'"context_photos":["../'), "not the name of a notebook's file"),
        (create_index_edit(rb'"latitude":-33.5', b'"latitude":"south"'), "damaged"),
        (create_index_edit(rb'"accuracy":4.0', b'"accuracy":NaN'), "damaged"),
        (create_index_edit(rb'"inclination":20.0', b'"inclination":120'), "from 0° to 90°"),
        (create_index_edit(rb'"bedding"', b'"beding"'), "kind must be"),
        (create_index_edit(rb'"time":"', b'"time":"x'), "damaged"),
    ],
)
def test_samples_of_an_invalid_station_are_restored_and_an_intact_archive_repairs_it(
    filled_notebook, archive_path, other_notebook, transform, message
):
    intact = archive_path.read_bytes()
    result = restore_archive(other_notebook, transform_members(archive_path, transform))
    assert [(failure.file, message in failure.error) for failure in result.failures] == [("station ST-0001", True)]
    samples = filled_notebook.list_samples()
    assert other_notebook.list_samples() == samples
    assert other_notebook.read_station(samples[0].station).is_empty
    archive_path.write_bytes(intact)
    assert restore_archive(other_notebook, archive_path).binned_ids == []
    assert other_notebook.read_station(samples[0].station) == filled_notebook.read_station(samples[0].station)


def test_restore_keeps_the_newer_station_and_restores_a_deleted_one(filled_notebook, archive_path):
    first, second = (StationEditor(filled_notebook, station) for station in filled_notebook.list_stations())
    first.remove_item("measurements", first.station.measurements[0])
    second.delete_station()
    for _ in range(2):
        restore_archive(filled_notebook, archive_path)
    assert [len(station.measurements) for station in filled_notebook.list_stations()] == [1, 0]
    assert sorted(len(station.measurements) for station in filled_notebook.list_stations(["deleted"])) == [0, 2]
    assert [sample.id for sample in filled_notebook.list_samples()] == ["-A1", "nowhere"]


def test_renamed_project_is_restored_and_selected_without_copies_in_the_bin(notebook, other_notebook, tmp_path):
    notebook.add_station(unit="Jm")
    write_archive(notebook, first := tmp_path / "first.zip")
    notebook.rename_project("My project", "Skye")
    write_archive(notebook, second := tmp_path / "second.zip")
    assert [len(restore_archive(other_notebook, path).binned_ids) for path in (first, second, first)] == [0, 0, 0]
    assert other_notebook.list_projects() == ["Skye"]
    other_notebook.set_project("Mull")
    restore_archive(other_notebook, second)
    assert other_notebook.get_project() == "Mull"


def test_csv_members_hold_every_table(archive_path):
    with zipfile.ZipFile(archive_path) as archive:
        stations, measurements, samples = (
            list(csv.DictReader(io.StringIO(archive.read(f"{name}.csv").decode("utf-8-sig"))))
            for name in ("stations", "measurements", "samples")
        )
    assert list(samples[0])[: len(RELEASED_COLUMNS)] == RELEASED_COLUMNS
    expected = {"latitude": "-33.5", "altitude_m": "80.0", "located_by": "gps", "station": "ST-0001", "unit": "Jm"}
    assert all(expected.items() <= row.items() for row in (stations[0], *measurements, samples[0]))
    assert (samples[0]["own_name"], samples[0]["suggestion"]) == ("<b>aplite", "muscovite monzogranite")
    assert (stations[0]["captions"], stations[0]["sample_count"]) == ("outcrop.jpg: looking north", "1")
    angle_columns = "strike", "dip", "dip_direction", "trend", "plunge", "declination"
    assert [[row[column] for column in angle_columns] for row in measurements] == [
        ["315.1", "20.0", "45.1", "", "", "-2.5"],
        ["", "", "", "300.0", "10.0", ""],
    ]
    assert {get_columns("measurements")[column] for column in angle_columns} == {float}


def test_restore_rejects_files_that_are_not_archives(other_notebook, archive_path, example):
    archive_path.write_bytes(archive_path.read_bytes()[:100])
    for file in archive_path, example, SHIPPED_PACKS["count"]:
        with pytest.raises(HandlensError, match="damaged or not a notebook archive"):
            restore_archive(other_notebook, file)


def test_training_data_has_only_user_labels(filled_notebook, photo, tmp_path):
    editor = create_sample_editor(filled_notebook, id="G1", model="grain", own_name="feldspar")
    editor.add_photos([photo("a.jpg", "feldspar"), photo("b.jpg", "feldspar")])
    editor.add_photos([photo("context.jpg", "feldspar")], role="context")
    create_sample_editor(filled_notebook, model="grain").add_photos([photo("c.jpg")])
    rock = filled_notebook.list_samples()[0]
    keys = [point.key for point in findings.load_raman_points(filled_notebook.file_store, rock)]
    filled_notebook.update_sample(rock, corrections=dict.fromkeys(keys[:3], "allanite-(ce)"), dropped=keys[:1])
    write_archive(filled_notebook, archive_path := tmp_path / "a.zip")
    pytest.importorskip("torch")
    from handlens_train.pictures.dataset import read_images
    from handlens_train.raman.references import read_references

    images = read_images(archive_path, model="grain")
    assert (list(images.get_column("label")), list(images.get_column("specimen"))) == (["feldspar"] * 2, ["G1"] * 2)
    assert read_references(archive_path).group_specimens_by_species() == {"Allanite-(Ce)": ["-A1"]}
    assert len(read_references(archive_path)) == 2
    with pytest.raises(HandlensError, match="grain and specimen"):
        read_images(archive_path, model="rock-vit")


def test_teach_and_train_accept_an_archive(notebook, photo, tmp_path):
    pytest.importorskip("torch")
    from handlens_train import Run
    from toy_network import SMALL_CNN_OPTIONS

    for index, mineral in enumerate(list(MINERALS) * 12):
        editor = create_sample_editor(notebook, model="grain", own_name=mineral)
        editor.add_photos([photo(f"{index}-{view}.jpg", mineral) for view in range(2)])
    write_archive(notebook, archive_path := tmp_path / "notebook.zip")
    taught = run_handlens("teach", archive_path, "--model", "grain", "--output", tmp_path / "mine.hlpack", "--json")
    assert parse_json_lines(taught)[-1]["examples"] == dict.fromkeys(MINERALS, 24)
    options = "--data", archive_path, "--run", tmp_path / "run", *SMALL_CNN_OPTIONS, "--epochs", "1"
    trained = run_handlens("train", "rock-vit", *options)
    assert trained.exit_code == 0, trained.output
    images = Run.resume(tmp_path / "run").examples
    assert (len(images), {"HL-0001", "HL-0034"} <= set(images.specimens[images.labels == "biotite"])) == (72, True)
