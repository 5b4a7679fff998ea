import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import number_types, table
from PIL import ExifTags, Image

import handlens
from drawn import MINERALS, draw_grain_image
from exported_models import assert_matches_pack, run_exported_model
from handlens.core.manifest import Naming
from handlens.exporting import export
from handlens.packs.archive import Pack, find_pack, write_pack
from handlens.pictures.preprocess import preprocess_image
from handlens.raman.preprocess import preprocess
from handlens_bench.simulate import BANDS, simulate_spectrum
from support import format_rruff_text, list_shipped_models, parse_json_lines, run_handlens, write_modified_pack

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

RUNTIMES = {"tflite": "litert", "onnx": "onnx", "tensorrt": "onnx-for-tensorrt"}
# Runs a script once for each argument, as `python SCRIPT ARGUMENT` does, where importing these packages fails.
ISOLATED_RUNNER = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["handlens", "handlens_runtimes", "onnx", "scipy", "torch"]))
script, *arguments = sys.argv[1:]
sys.path.insert(0, os.path.dirname(script))
for argument in arguments:
    sys.argv = [script, argument]
    runpy.run_path(script, run_name="__main__")
"""


def run_example(directory, files):
    command = sys.executable, "-I", "-X", "utf8", "-c", ISOLATED_RUNNER, directory / "example.py", *files
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def assert_same_answers(lines, results):
    assert len(lines) == len(results)
    for line, result in zip(lines, results, strict=True):
        if result.label == "unknown":
            assert line == "unknown"
        else:
            label, probability = line.rsplit(" ", 1)
            assert label == result.candidates[0].label
            assert float(probability) == pytest.approx(result.candidates[0].probability, abs=1e-3)


def generate_inputs(pack, rng):
    grid = pack.manifest.grid
    if pack.manifest.task == "raman":
        return preprocess([simulate_spectrum(mineral, rng) for mineral in BANDS], grid)
    return np.float32([preprocess_image(draw_grain_image(name, rng), grid.side) for name in [*MINERALS] * 2])


@pytest.fixture
def count_pack():
    return Pack(find_pack("count"))


@pytest.mark.parametrize(("name", "runtime"), list_shipped_models(RUNTIMES.values()))
def test_shipped_packs_give_the_same_outputs_at_any_batch_size(name, runtime, tmp_path, rng):
    pack, file_format = Pack(find_pack(name)), next(key for key in RUNTIMES if RUNTIMES[key] == runtime)
    export(name, tmp_path, format=file_format)
    batch_mode, batch_size = ("fixed", 1) if name == "specimen-large" else ("dynamic", None)
    assert json.loads((tmp_path / "config.json").read_bytes())["batch"] == batch_mode
    assert (tmp_path / "labels.txt").read_text(encoding="utf-8").splitlines() == pack.manifest.labels
    assert_matches_pack(tmp_path, pack, runtime, generate_inputs(pack, rng)[:batch_size])


def test_fp32_onnx_is_valid_and_declares_a_dynamic_batch(count_pack, tmp_path, rng):
    result = run_handlens("export", "count", "--format", "onnx", "--precision", "fp32", "--output", tmp_path, "--json")
    assert sorted(parse_json_lines(result)[0]["files"]) == sorted(path.name for path in tmp_path.iterdir())
    assert_matches_pack(tmp_path, count_pack, "onnx-fp32", generate_inputs(count_pack, rng))
    model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    tensors = [*model.graph.input, *model.graph.output]
    assert [tensor.name for tensor in tensors] == ["input", "scores", "evidence", "embedding"]
    assert {tensor.type.tensor_type.shape.dim[0].dim_param for tensor in tensors} == {"batch"}


@pytest.mark.parametrize("file_format", RUNTIMES)
def test_the_image_example_gives_handlens_answers(file_format, count_pack, tmp_path, rng):
    files = [tmp_path / f"{index}.{suffix}" for index, suffix in enumerate(["jpg"] * 5 + ["png"])]
    for orientation, (file, mineral) in enumerate(zip(files, [*MINERALS] * 2, strict=True), 3):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        draw_grain_image(mineral, rng, (641, 400)).save(file, exif=exif)
    # With the threshold at the median evidence, half of the images are unknown.
    export("count", tmp_path / "probe", format=file_format)
    pixels = np.float32([preprocess_image(file, count_pack.manifest.grid.side) for file in files])
    threshold = float(np.median(run_exported_model(tmp_path / "probe", pixels)[1]))
    labels = [f"{label} 石英 é" for label in count_pack.manifest.labels]
    grid = replace(count_pack.manifest.grid, min_sharpness=0.0)
    manifest = replace(count_pack.manifest, labels=labels, grid=grid, picture_task=None)
    pack = write_modified_pack(
        count_pack, tmp_path / "a.hlpack", None, manifest.replace_scoring(min_evidence=threshold)
    )
    export(pack.path, tmp_path / "模型", format=file_format)
    lines = run_example(tmp_path / "模型", files)
    assert lines.count("unknown") == 3
    assert_same_answers(lines, handlens.identify(files, model=pack.path, runtime=RUNTIMES[file_format]))
    assert (tmp_path / "模型" / "labels.txt").read_text(encoding="utf-8").splitlines() == labels


def test_the_image_example_withholds_improbable_labels_unless_taught(tmp_path, photo, rng):
    grain = Pack(find_pack("grain"))
    manifest = grain.manifest.replace_scoring(min_evidence=None, temperature=50)
    manifest = replace(manifest, grid=replace(manifest.grid, min_sharpness=0.0), naming=Naming(0.9, 1, {}))
    base = write_modified_pack(grain, tmp_path / "a.hlpack", manifest=manifest)
    examples = {"biotite": [draw_grain_image("biotite", rng, (320, 240)) for _ in range(5)]}
    pack, files = (
        handlens.teach(examples, tmp_path / "b.hlpack", model=base.path).file,
        [photo("a.jpg", "biotite"), photo()],
    )
    export(pack, tmp_path / "out", format="tflite")
    lines = run_example(tmp_path / "out", files)
    assert [line.split()[0] for line in lines] == ["biotite", "unknown"]
    assert_same_answers(lines, handlens.identify(files, model=pack))


@pytest.mark.parametrize("file_format", ["tflite", "onnx"])
def test_the_raman_example_gives_handlens_answers(file_format, tmp_path, rng):
    spectra = [simulate_spectrum(mineral, rng) for mineral in BANDS]
    spectra.append(handlens.Spectrum(spectra[0].shift, rng.normal(100, 1, len(spectra[0].shift))))
    files = [tmp_path / f"{index}.txt" for index in range(len(spectra))]
    for file, spectrum in zip(files, spectra, strict=True):
        file.write_text(format_rruff_text("Quartz", "R000001", spectrum))
    np.savetxt(files[0], np.column_stack([spectra[0].shift, spectra[0].intensity])[::-1], delimiter="\t")
    export("raman", tmp_path / "out", format=file_format)
    lines = run_example(tmp_path / "out", files)
    assert lines[0] != lines[-1] == "unknown"
    assert_same_answers(lines, handlens.identify(files, runtime=RUNTIMES[file_format]))


@pytest.mark.parametrize("file_format", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("base", "only_taught", "has_threshold"),
    [(base, only, True) for base in ("count", "raman") for only in (False, True)]
    + [("count", False, False), ("count", True, False)],
)
def test_taught_classes_are_in_the_exported_model(base, only_taught, has_threshold, file_format, tmp_path, rng):
    pack = Pack(find_pack(base))
    if base == "raman":
        generate, kinds, trained_label = simulate_spectrum, list(BANDS), "Actinolite"
    else:
        generate, kinds, trained_label = draw_grain_image, list(MINERALS), "pore"
        manifest = pack.manifest if has_threshold else pack.manifest.replace_scoring(min_evidence=None)
        manifest = replace(manifest, grid=replace(manifest.grid, min_sharpness=0.0))
        pack = write_modified_pack(pack, tmp_path / "base.hlpack", manifest=manifest)
    labels = "新しい", trained_label
    examples = {label: [generate(kind, rng) for _ in range(5)] for label, kind in zip(labels, kinds, strict=False)}
    handlens.teach(examples, tmp_path / "taught.hlpack", model=pack.path, only_taught=only_taught)
    taught = Pack(tmp_path / "taught.hlpack")
    export(taught.path, tmp_path / "out", format=file_format)
    scores = assert_matches_pack(tmp_path / "out", taught, RUNTIMES[file_format], generate_inputs(taught, rng))
    assert tuple(taught.manifest.labels[index] for index in scores[:2].argmax(axis=1)) == labels


def test_an_int8_input_scale_other_than_1_rounds_as_in_handlens(count_pack, tmp_path, rng):
    content = bytearray(count_pack.read_bytes("int8.tflite"))
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    scales = graph.Tensors(graph.Inputs(0)).Quantization().ScaleAsNumpy()  # a view of `content`
    for max_pixel in 254, 250, 210:  # Each puts some pixel values halfway between two levels.
        scales[0] = max_pixel / 255
        pack = write_modified_pack(count_pack, tmp_path / "scaled.hlpack", {"int8.tflite": bytes(content)})
        export(pack.path, tmp_path / "out", format="tflite", overwrite=True)
        assert_matches_pack(tmp_path / "out", pack, "litert", generate_inputs(pack, rng))


def test_an_onnx_network_that_mixes_its_batch_runs_in_a_loop(count_pack, tmp_path, rng):
    model = onnx.load_from_string(count_pack.read_bytes("fp32.onnx"))
    for node in model.graph.node:
        node.input[:] = ["batch_mean" if name == "input" else name for name in node.input]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0]), "batch_axis"))
    model.graph.node.insert(0, onnx.helper.make_node("ReduceMean", ["input", "batch_axis"], ["batch_mean"]))
    pack = write_modified_pack(count_pack, tmp_path / "mixing.hlpack", {"fp32.onnx": model.SerializeToString()})
    export(pack.path, tmp_path / "out", format="onnx", precision="fp32")
    assert json.loads((tmp_path / "out" / "config.json").read_bytes())["batch"] == "loop"
    onnx.checker.check_model(tmp_path / "out" / "model.onnx", full_check=True)
    assert_matches_pack(tmp_path / "out", pack, "onnx-fp32", generate_inputs(pack, rng))


def read_table_field(parent, field_index, item_index=None):
    """Return the table in a FlatBuffers table's field, or in an item of that field's vector."""
    offset = parent.Offset(4 + 2 * field_index)
    position = parent.Pos + offset if item_index is None else parent.Vector(offset) + 4 * item_index
    return table.Table(parent.Bytes, parent.Indirect(position))


def test_tflite_carries_its_metadata_and_labels(tmp_path):
    export("count", tmp_path, format="tflite")
    content = (tmp_path / "model.tflite").read_bytes()
    with zipfile.ZipFile(tmp_path / "model.tflite") as archive:
        assert archive.getinfo("labels.txt").compress_type == zipfile.ZIP_STORED
        assert archive.read("labels.txt") == (tmp_path / "labels.txt").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    start = np.frombuffer(content, np.uint8).ctypes.data
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in model.buffers if buffer.data is not None} == {0}
    (metadata,) = (
        bytes(model.buffers[entry.buffer].data) for entry in model.metadata if entry.name == b"TFLITE_METADATA"
    )
    assert metadata[4:8] == b"M001"
    subgraph = read_table_field(table.Table(metadata, int.from_bytes(metadata[:4], "little")), 3, 0)
    labels_file = read_table_field(read_table_field(subgraph, 3, 0), 6, 0)
    assert labels_file.String(labels_file.Pos + labels_file.Offset(4)) == b"labels.txt"
    normalization = read_table_field(read_table_field(read_table_field(subgraph, 2, 0), 4, 0), 1)
    mean, std = (
        normalization.GetVectorAsNumpy(number_types.Float32Flags, normalization.Offset(slot)) for slot in (4, 6)
    )
    assert (mean.tolist(), std.tolist()) == ([0], [1])


def test_existing_files_are_replaced_only_with_overwrite(tmp_path):
    arguments = "export", "count", "--format", "tflite", "--output", tmp_path
    for name in "labels.txt", "notes.txt":
        (tmp_path / name).write_text("mine")
    result = run_handlens(*arguments)
    assert (result.exit_code, "labels.txt exists" in result.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"labels.txt": "mine", "notes.txt": "mine"}
    (tmp_path / "example.py").mkdir()
    assert "is a directory" in run_handlens(*arguments, "--overwrite").stderr
    assert (tmp_path / "labels.txt").read_text() == "mine"
    (tmp_path / "example.py").rmdir()
    assert run_handlens(*arguments, "--overwrite").exit_code == 0
    assert (tmp_path / "labels.txt").read_text() != (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("fault", ["line break", "no int8.tflite", "precision fp32", "can't load", "off the pack's"])
def test_a_refusal_names_its_cause_and_writes_nothing(fault, count_pack, tmp_path, monkeypatch):
    manifest, members = count_pack.manifest, count_pack.read_members()
    if fault == "line break":
        manifest = replace(manifest, labels=["two\nlines", *manifest.labels[1:]])
    elif fault == "no int8.tflite":
        del members["int8.tflite"]
    elif fault == "can't load":
        members["int8.tflite"] = members["int8.tflite"][:1000]
    elif fault == "off the pack's":
        monkeypatch.setattr("handlens.exporting.tracing.TracedTensor.softmax", lambda logits: logits)
    pack = write_pack(tmp_path / "a.hlpack", manifest, members)
    precision = "fp32" if fault == "precision fp32" else "int8"
    result = run_handlens(
        "export", pack.path, "--format=tflite", "--precision", precision, "--output", tmp_path / "out"
    )
    assert (result.exit_code, fault in result.stderr) == (1, True), result.stderr
    assert not (tmp_path / "out").exists()
