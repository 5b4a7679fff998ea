"""A notebook of two days and two projects, and GDAL's view of its exports."""

import json
import subprocess

from handlens.notebook.editor import create_sample_editor
from handlens.notebook.sample import Location
from handlens.notebook.station import Measurement

NOTES = '=HYPERLINK("x") <script>alert(1)</script> ]]> $[id] & 花岗岩, "µ"\nsecond line'
RELEASED_COLUMNS = [
    *("sample", "igsn", "time", "latitude", "longitude", "accuracy_m", "altitude_m", "located_by", "best_name"),
    *("own_name", "picture_label", "picture_probability", "picture_pack", "rock_label", "rock_probability"),
    *("rock_pack", "mode", "qfl", "texture", "notes", "photos", "spectra", "status", "determination_label"),
    *("determination_probability", "determination_group", "observations"),
]
CAPTION = "<i>Faltung & Klüfte 🔨"
SYSTEM_PYTHON = "/usr/bin/python3"  # has Debian's bindings of GDAL and QGIS
TIMES = "2027-01-04T23:30:00+11:00", "2027-01-04T23:50:00+11:00", "2027-01-05T08:00:00+11:00"


def fill_notebook(notebook, write_photo, spectra_file):
    """Add the stations S1 (located), S2 (no position) and S3 (another day and project), and a binned one."""
    outcrop, fold = (notebook.file_store.store_file(write_photo(name)) for name in ("outcrop.jpg", "褶皱.png"))
    first = notebook.add_station(
        id="S1",
        project="Côte",
        time=TIMES[0],
        place=Location(-33.5, 151.25, "gps", 4.0, 80),
        unit="<u>Grès",
        notes=NOTES,
        context_photos=[outcrop, fold],
        captions={fold: CAPTION},
        measurements=[
            Measurement("bedding", 45.5, 30, "sensor", 12.7, NOTES, time=TIMES[0]),
            Measurement("lineation", 200, 0, time=TIMES[0]),
        ],
    )
    editor = create_sample_editor(
        notebook, model="specimen", station=first.uid, id="-A1", notes=NOTES, own_name="<b>aplite", time=TIMES[0]
    )
    editor.add_photos([write_photo("specimen.jpg")])
    editor.add_photos([write_photo("outcrop-2.jpg")], role="context")
    editor.add_spectra([spectra_file])
    joint = Measurement("joint", 0, 90, time=TIMES[1])
    second = notebook.add_station(id="S2", project="Côte", time=TIMES[1], measurements=[joint])
    notebook.add_sample(station=second.uid, id="nowhere", notes="no fix", time=TIMES[1])
    notebook.add_sample(station=second.uid, id="binned", status="deleted")
    location = Location(0, -0.1234567, "typed")
    third = notebook.add_station(id="S3", project="Alps", time=TIMES[2], place=location, context_photos=[outcrop])
    notebook.add_sample(station=third.uid, id="B1", time=TIMES[2])
    notebook.add_station(id="binned", project="Alps", status="deleted", measurements=[joint])
    return notebook


def read_features(file, *arguments):
    """Return the GeoJSON features that ogr2ogr reads from `file`, without a warning."""
    command = "ogr2ogr", "-f", "GeoJSON", "/vsistdout/", file, *arguments
    result = subprocess.run(command, capture_output=True, check=True)
    assert result.stderr == b""
    return json.loads(result.stdout)["features"]
