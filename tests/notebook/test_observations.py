"""Observations, and the single answer that they give with a sample's photos and minerals."""

import json
import zipfile
from dataclasses import replace

import pytest

import handlens
from handlens import Candidate, HandlensError
from handlens.core.rock_results import Finding
from handlens.determination import normalize_observations
from handlens.geology.knowledge import load_knowledge
from handlens.handover.formats import FORMATS
from handlens.notebook import findings
from handlens.notebook.answer import TEXTURE_OBSERVATIONS
from handlens.notebook.archive import restore_archive, write_archive
from handlens.notebook.editor import SampleEditor, create_sample_editor
from handlens.notebook.store import Notebook
from support import read_csv_rows

PHOTO_PROBABILITIES = {"quartzite": 0.45, "marble": 0.4, "gneiss": 0.15}
CANDIDATES = [Candidate(*item) for item in PHOTO_PROBABILITIES.items()]
UNSURE_PICTURE = Finding("unknown", candidates=CANDIDATES, probabilities=PHOTO_PROBABILITIES)


def test_answers_are_stored_changed_and_removed_without_running_a_model(editor, data_dir, example, monkeypatch):
    file = min((data_dir / "specimens").rglob("granite/*.jpg"))
    editor.add_photos([file])
    editor.add_spectra([example])
    initial = editor.sample
    for name in "load_identifier", "identify", "explain_points":
        monkeypatch.delattr(findings, name)
    for key, value in ("acid", "strong"), ("Color", "Gray"), ("streak", "skip"), ("acid", "none"):
        with Notebook(editor.notebook.directory) as reopened:
            SampleEditor(reopened, reopened.read_sample(initial.uid)).set_observation(key, value)
    editor = SampleEditor(editor.notebook, editor.notebook.read_sample(initial.uid))
    assert editor.sample.observations == {"acid": "none", "colour": "grey", "streak": "skip"}
    expected = handlens.determine_specimen([file, example], editor.sample.observations)
    assert editor.get_answer().determination.next_observation == expected.next_observation
    assert editor.sample.determination.candidates == [
        Candidate(candidate.label, candidate.probability) for candidate in expected.candidates[:5]
    ]
    for key in list(editor.sample.observations):
        editor.set_observation(key, None)
    assert replace(editor.sample, changed=initial.changed) == initial


def test_invalid_answer_is_rejected(editor):
    with pytest.raises(HandlensError, match="acid can't be 'loud'"):
        editor.set_observation("acid", "loud")
    assert editor.sample.is_empty


@pytest.mark.parametrize(("acid", "expected_name"), [("strong", "marble"), ("none", "quartzite")])
def test_observation_names_an_unsure_photo(editor, acid, expected_name):
    editor.update_fields(picture=UNSURE_PICTURE)
    editor.set_observation("streak", "skip")
    assert (editor.sample.name, editor.sample.determination) == ("", None)
    editor.set_observation("acid", acid)
    assert [summary.name for summary in editor.notebook.search_samples(expected_name)] == [expected_name]
    editor.update_fields(own_name="Tor stone")
    assert (editor.sample.name, editor.sample.result.label) == ("Tor stone", expected_name)


def test_family_names_a_sample_whose_species_is_unsure(editor):
    editor.update_fields(picture=replace(UNSURE_PICTURE, group="metamorphic rock"))
    assert editor.sample.name == "metamorphic rock"
    editor.update_fields(picture=replace(UNSURE_PICTURE, probabilities={"shale": 0.5, "mudstone": 0.5}))
    editor.set_observation("kind", "rock")
    assert (editor.sample.result.label, editor.sample.name) == ("unknown", "mudrock")


def test_observations_override_a_named_photo_of_schema_1(notebook):
    editor = create_sample_editor(notebook, picture=Finding("quartzite", 0.45, CANDIDATES))
    editor.compute_findings()
    assert editor.sample.name == "quartzite"
    editor.set_observation("acid", "strong")
    assert editor.sample.name == "marble"


def test_full_rock_name_is_kept_until_other_evidence_contradicts_it(editor, example):
    editor.add_spectra([example])
    assert (editor.sample.result, editor.sample.determination) == (editor.sample.rock, None)
    editor.update_fields(observations={"grain": "coarse", "fabric": "crystalline"})
    assert editor.sample.name == editor.sample.rock.label == "muscovite monzogranite"
    assert editor.sample.result.candidates[0].label == "granite"
    editor.set_observation("fabric", "banded")
    assert editor.sample.rock.label == "muscovite monzogranite"
    assert editor.sample.result.candidates[0].label in {"gneiss", "migmatite"}  # both banded, with a granite's minerals
    assert editor.sample.name != editor.sample.rock.label


def test_texture_is_evidence_unless_an_answer_replaces_it(editor):
    assert TEXTURE_OBSERVATIONS.keys() == load_knowledge().fabrics.keys()
    assert all(normalize_observations(implied) == implied for implied in TEXTURE_OBSERVATIONS.values())
    editor.update_fields(tapped={"calcite": 5}, texture="granoblastic", observations={"acid": "strong"})
    assert editor.sample.name == "marble"
    editor.set_observation("fabric", "clastic")
    assert editor.get_answer().determination.observations["fabric"] == "clastic"


def test_thin_section_is_no_evidence_in_the_determination(notebook, photo):
    editor = create_sample_editor(notebook, model="grain")
    editor.add_photos([photo()])
    editor.set_observation("acid", "strong")
    assert editor.get_answer().determination == handlens.determine_specimen(observations={"acid": "strong"})


def test_keys_and_values_of_another_version_are_kept_and_ignored(notebook):
    unknown = {"taste": "salty", "kind": "fossil"}
    editor = create_sample_editor(notebook, observations=unknown)
    editor.set_observation("acid", "strong")
    assert notebook.read_sample(editor.sample.uid).observations == unknown | {"acid": "strong"}
    assert editor.get_answer().determination.observations == {"kind": "skip", "acid": "strong"}


def test_answer_is_stored_when_raman_results_are_damaged(editor, example):
    editor.add_spectra([example])
    damaged = editor.notebook.file_store.store_content("answers.json", b"{")
    sample = editor.notebook.update_sample(editor.sample, scans=[replace(editor.sample.scans[0], answers=damaged)])
    SampleEditor(editor.notebook, sample).set_observation("acid", "none")
    assert editor.notebook.read_sample(sample.uid).observations == {"acid": "none"}


def test_concurrent_answers_merge_by_key(notebook, editor):
    editor.update_fields(picture=UNSURE_PICTURE, observations={"heft": "heavy"})
    other_editor, late_editor = SampleEditor(notebook, editor.sample), SampleEditor(notebook, editor.sample)
    editor.update_fields(observations={"acid": "strong"})
    other_editor.set_observation("kind", "rock")
    (sample,) = notebook.list_samples(["draft", "deleted"])
    assert (sample.observations, sample.name) == ({"acid": "strong", "kind": "rock"}, "marble")
    late_editor.set_observation("acid", "none")
    assert (late_editor.sample.name, notebook.list_samples(["deleted"])[0].name) == ("quartzite", "marble")


def test_every_export_has_the_observations_and_the_determination(notebook, editor, tmp_path):
    editor.update_fields(picture=UNSURE_PICTURE, observations={"=1+1": "<b>", "acid": "strong", "heft": "skip"})
    expected = "=1+1=<b>; acid=strong; heft=skip"
    FORMATS[".csv"].write(notebook, tmp_path / "a.csv")
    FORMATS[".geojson"].write(notebook, tmp_path / "a.geojson")
    FORMATS[".kmz"].write(notebook, tmp_path / "a.kmz")
    (row,) = read_csv_rows(tmp_path / "a.csv")
    feature = json.loads((tmp_path / "a.geojson").read_text())["features"][0]
    assert (row["observations"], feature["properties"]["observations"]) == (f"'{expected}", expected)
    assert (row["best_name"], row["determination_label"], row["picture_label"]) == ("marble", "marble", "unknown")
    assert feature["properties"]["determination_probability"] == editor.sample.determination.probability
    with zipfile.ZipFile(tmp_path / "a.kmz") as kmz:
        assert b'name="observations"><value>=1+1=&lt;b&gt;; acid=strong; heft=skip<' in kmz.read("doc.kml")


def test_restore_applies_later_observations_and_bins_the_other_version(notebook, other_notebook, editor, tmp_path):
    editor.update_fields(picture=UNSURE_PICTURE)
    write_archive(notebook, first := tmp_path / "first.zip")
    restore_archive(other_notebook, first)
    SampleEditor(other_notebook, editor.sample).set_observation("acid", "none")
    editor.update_fields(observations={"acid": "strong", "heft": "skip", "taste": "salty"})
    write_archive(notebook, second := tmp_path / "second.zip")
    for path in second, first, second:
        restore_archive(other_notebook, path)
    assert other_notebook.list_samples() == [editor.sample]
    assert {"acid": "none"} in [sample.observations for sample in other_notebook.list_samples(["deleted"])]
