"""The `teach` command: base model selection for notebook archives, and `--assume-raman`."""

import numpy as np
import pytest

from handlens.notebook import findings
from handlens.notebook.archive import write_archive
from handlens.notebook.editor import create_sample_editor
from handlens.packs.archive import SHIPPED_PACKS, Pack
from handlens_bench.simulate import simulate_spectrum
from support import parse_json_lines, run_handlens, write_modified_pack


@pytest.fixture
def add_sample(notebook, photo):
    def add_sample(model, name="stripe"):
        photos = [notebook.file_store.store_file(photo(mineral="biotite")) for _ in range(4)]
        return notebook.add_sample(model=model, own_name=name, photos=photos)

    return add_sample


@pytest.fixture
def run_teach(notebook, tmp_path):
    def run_teach(*options, output="taught.hlpack"):
        write_archive(notebook, tmp_path / "a.zip")
        return run_handlens("teach", tmp_path / "a.zip", "--output", tmp_path / output, "--json", *options)

    return run_teach


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (["grain"], "grain"),
        (["my-grain", "grain"], "grain"),
        (["specimen"], "specimen"),
        (["specimen", "specimen-large"], "specimen-large"),
    ],
)
def test_base_model_defaults_to_that_of_the_samples(add_sample, run_teach, models, expected):
    for model in models:
        add_sample(model)
    add_sample("count", "arkose")
    (taught,) = parse_json_lines(run_teach())
    assert (taught["base"], taught["examples"]) == (expected, {"stripe": 4 * len(models)})


def test_imported_base_model_is_read_from_the_archive(notebook, add_sample, run_teach, tmp_path):
    pack = write_modified_pack(Pack(SHIPPED_PACKS["grain"]), tmp_path / "ores.hlpack", {"card.md": b"ore card"})
    notebook.model_store.import_pack(pack.path)
    add_sample("ores")
    assert run_teach().exit_code == 0
    assert Pack(tmp_path / "taught.hlpack").read_bytes("card.md").endswith(b"ore card")


def test_several_models_require_the_model_option(add_sample, run_teach, tmp_path):
    add_sample("grain")
    add_sample("specimen", "tuff")
    result = run_teach()
    assert (result.exit_code, "grain and specimen; choose one with --model" in result.output) == (1, True)
    for model in "grain", tmp_path / "taught.hlpack":
        (taught,) = parse_json_lines(run_teach("--model", model, "--overwrite"))
        assert (taught["base"], taught["examples"]) == ("grain", {"stripe": 4})


def test_missing_photo_is_reported_and_the_others_are_taught(notebook, add_sample, run_teach):
    notebook.file_store.get_path(add_sample("grain").photos[0]).unlink()
    failure, taught = parse_json_lines(run_teach())
    assert (failure["file"], taught["examples"]) == ("photo.jpg (HL-0001)", {"stripe": 3})


def test_corrected_spectra_teach_the_raman_model(notebook, run_teach, example):
    editor = create_sample_editor(notebook)
    editor.add_spectra([example])
    points = findings.load_raman_points(notebook.file_store, editor.sample)
    editor.update_fields(corrections={point.key: "quartz" for point in points[:3]})
    (taught,) = parse_json_lines(run_teach())
    assert (taught["base"], taught["examples"]) == ("raman", {"Quartz": 3})


def test_spectra_with_an_infrared_header_require_assume_raman(tmp_path, rng):
    files = [tmp_path / f"{index}.csv" for index in range(3)]
    for file in files:
        spectrum = simulate_spectrum("Quartz", rng)
        table = np.column_stack([spectrum.shift, spectrum.intensity])
        np.savetxt(file, table, delimiter=",", header="Wavenumber,Absorbance", comments="")
    arguments = "teach", *files, "--label", "vein", "--output", tmp_path / "taught.hlpack", "--json"
    result = run_handlens(*arguments)
    assert (result.exit_code, (tmp_path / "taught.hlpack").exists()) == (1, False)
    assert "--assume-raman" in result.output
    (taught,) = parse_json_lines(run_handlens(*arguments, "--assume-raman"))
    assert (taught["base"], taught["examples"]) == ("raman", {"vein": 3})
