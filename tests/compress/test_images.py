import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper
from PIL import Image

import handlens
import handlens_compress
import handlens_runtimes
import handlens_train
import toy_network  # noqa: F401  (it registers models with timm)
from drawn import MINERALS, draw_grain_image, format_set_options, write_grains
from handlens.packs.archive import Pack, find_pack
from handlens_compress import tflite
from handlens_compress.pictures import parity
from handlens_compress.pictures.calibration import calibrate_scoring
from handlens_compress.pictures.deployment import remove_outliers
from handlens_compress.pictures.distillation import Student
from handlens_compress.pictures.equalization import equalize_channels
from handlens_compress.pictures.quantization_aware_training import enable_fake_quantization
from handlens_compress.tensorrt_rules import find_rule_violations
from handlens_train.api import load_recipe
from handlens_train.pictures.dataset import read_images
from handlens_train.pictures.metrics import Predictions
from handlens_train.pictures.networks import Classifier, Encoder
from support import disable_compression, parse_json_lines, run_handlens, write_modified_pack

SHIPPED = {"grain": "grains", "microfacies": "microfacies", "specimen": "specimens"}


def run_json_command(*arguments):
    result = run_handlens(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return parse_json_lines(result)


def create_student_network(side=64):
    return Classifier(Encoder(load_recipe("grain").network.model_copy(update={"side": side})), 3).eval()


@pytest.fixture(scope="module")
def fresh_grains(tmp_path_factory):
    return write_grains(tmp_path_factory.mktemp("fresh"), first_specimen=100)


@pytest.fixture(scope="module")
def student_build(drawn_grains, rock_vit_run, tmp_path_factory):
    """Every stage: a search, two teachers, unlabelled images, pruning, and quantization-aware training."""
    directory = tmp_path_factory.mktemp("student")
    teacher = shutil.copytree(rock_vit_run, directory / "rock-vit")  # A teacher's run caches its outputs.
    (directory / "probe.toml").write_text(
        'extends = "teacher"\nmembers = [{ backbone = "resnet18.a1_in1k", side = 64 }]'
    )
    (write_grains(directory / "more", specimen_count=1, first_specimen=50) / "labels.csv").unlink()
    settings = format_set_options(
        f"distillation.teachers=[{teacher},{directory}/probe.toml] distillation.unlabelled=[{directory}/more] "
        "network.backbone=mobilenet_toy folds=2 training.epochs=16 training.batch_size=14 quantization.methods=[aware] "
        "search.sides=[64] search.ratios=[0,0.3]"
    )
    rows = run_json_command(
        "build", "grain", "--data", drawn_grains, "--run", directory / "run", "--max-size-mb", "0.58", *settings
    )
    return Pack(directory / "run/grain.hlpack"), rows


@pytest.fixture(scope="module")
def student_pack(student_build):
    return student_build[0]


@pytest.fixture(scope="module")
def rock_vit_pack(rock_vit_run, tmp_path_factory):
    run = shutil.copytree(rock_vit_run, tmp_path_factory.mktemp("compressed") / "run")
    run_json_command("compress", run, "--set", "final=false")
    return Pack(run / "rock-vit.hlpack")


@pytest.fixture(scope="module")
def inception_pack(drawn_grains, tmp_path_factory):
    run = tmp_path_factory.mktemp("inception")
    settings = format_set_options(
        "network.backbone=inception_shallow network.side=75 network.auxiliary=0 folds=2 final=false "
        "training.batch_size=12 quantization.methods=[post-training]"
    )
    with disable_compression():
        run_json_command("build", "inception", "--data", drawn_grains, "--run", run, *settings)
    return Pack(run / "inception.hlpack")


@pytest.mark.parametrize("family", ["student_pack", "rock_vit_pack", "inception_pack"])
def test_int8_matches_fp32_for_every_network_and_runtime(family, request, fresh_grains):
    result = handlens_compress.parity(request.getfixturevalue(family).path, fresh_grains)
    rows = result.tables[1].records()
    assert (result.faults, result.tables[1].title) == ([], "Parity on 72 images of unseen specimens")
    assert len(rows) == 4
    assert min(row["top-1 %"] for row in rows) > 85
    assert min(row["of those, same %"] for row in rows) >= 98.6  # one image of 72


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_packs_pass_the_gate_on_real_images(name, data_dir):
    result = handlens_compress.parity(name, data_dir / SHIPPED[name])
    assert result.faults == []
    assert all(row["change"] >= -1 and row["of those, same %"] >= 99 for row in result.tables[1].records())


@pytest.mark.parametrize("name", [*SHIPPED, "mineral", "section"])
def test_a_shipped_student_is_small_integer_and_wholly_on_xnnpack(name):
    content = Pack(find_pack(name)).read_bytes("int8.tflite")
    interpreter = Interpreter(model_content=content)
    assert len(content) < 3e6
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details() if tensor["name"]} == {np.int8, np.int32}
    interpreter.allocate_tensors()
    (delegate,) = (op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE")
    assert {output["index"] for output in interpreter.get_output_details()} == set(delegate["outputs"])
    assert interpreter.get_input_details()[0]["index"] in delegate["inputs"]


def test_the_search_keeps_to_its_limit_and_each_stage_is_reported(student_build):
    pack, rows = student_build
    assert [row["verdict"] for row in rows if "verdict" in row] == ["over the limit", "chosen"]
    assert len(pack.read_bytes("int8.tflite")) <= 0.58e6
    assert "pruned 30%" in (pack.path.parent / "search.svg").read_text()
    stages = [row["stage"].split(":")[0] for row in rows if "stage" in row]
    assert stages == ["teacher", "teacher", "distilled", "pruned by 30%", "INT8"]


def test_an_unreachable_limit_reports_the_minimum(student_pack):
    result = run_handlens("compress", student_pack.path.parent, "--max-latency-ms", "0.001")
    assert (result.exit_code, "the quickest takes" in result.stderr) == (1, True)


def test_a_built_pack_identifies_new_grains_and_rejects_out_of_distribution_input(student_pack, rng):
    images = [draw_grain_image(mineral, rng) for mineral in MINERALS]
    ood_image = Image.effect_mandelbrot((96, 96), (-2, -1.5, 1, 1.5), 50)
    answers = handlens.identify([*images, ood_image], model=student_pack.path)
    assert [answer.candidates[0].label for answer in answers[:3]] == list(MINERALS)
    assert answers[3].label == "unknown"


def test_a_pack_whose_embedding_follows_a_relu_can_be_taught_without_losing_its_classes(inception_pack, tmp_path, rng):
    """Such embeddings all point one way. Unless they are centred, the new class takes every image."""

    def draw_mosaic():
        return Image.fromarray(rng.integers(256, size=(24, 24, 3), dtype=np.uint8)).resize((96, 96), Image.NEAREST)

    examples = {"new": [draw_mosaic() for _ in range(5)]}
    taught = handlens.teach(examples, tmp_path / "t.hlpack", model=inception_pack.path)
    expected = ["new", *MINERALS] * 4
    images = [draw_mosaic() if label == "new" else draw_grain_image(label, rng) for label in expected]
    assert [answer.candidates[0].label for answer in handlens.identify(images, model=taught.file)] == expected


def test_evaluate_leaves_out_a_packs_own_specimens(student_pack, drawn_grains, fresh_grains, tmp_path):
    with pytest.raises(handlens.HandlensError, match="trained on every specimen"):
        handlens_train.evaluate(student_pack.path, drawn_grains)
    tables = handlens_train.evaluate(student_pack.path, fresh_grains, report=tmp_path / "page.html")
    assert (tables[0].title.split()[2::3], tables[0].rows[0][1] > 85) == (["72", "6"], True)


def test_the_gate_fails_a_damaged_image_model(student_pack, fresh_grains, tmp_path, rng):
    model = onnx.load_from_string(student_pack.read_bytes("int8.onnx"))
    for tensor in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 2 and min(tensor.dims) == 3):
        tensor.CopyFrom(
            numpy_helper.from_array(np.roll(numpy_helper.to_array(tensor), 1, tensor.dims[:].index(3)), tensor.name)
        )
    damaged = write_modified_pack(student_pack, tmp_path / "damaged.hlpack", {"int8.onnx": model.SerializeToString()})
    faults = handlens_compress.parity(damaged.path, fresh_grains).faults
    assert all(fault.startswith("onnx ") for fault in faults)
    assert all(any(words in fault for fault in faults) for words in ("of 72", "confident", "of 24", "the probability"))


def test_no_pack_is_written_when_every_method_fails(rock_vit_pack, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "MAX_DRIFT", -1)
    run = handlens_train.Run.resume(rock_vit_pack.path.parent, {"final": True})
    with pytest.raises(handlens.HandlensError, match=r"parity gate failed.*INT8 quantization \(mixed\) caused this"):
        handlens_compress.compress(run, output=tmp_path / "new.hlpack")
    assert not list(tmp_path.iterdir())
    assert not list(run.folder.glob("folds/all-mixed*"))
    report = json.loads((run.folder / "pack-report.json").read_text())
    assert [row["method"] for row in report["tables"]["INT8 method, chosen on 36 tuning images"]] == [
        "post-training",
        "mixed",
    ]
    monkeypatch.undo()
    mixed_pack = Pack(run.get_fold_pack_path("fold-1-mixed"))
    assert parity.check_dataset(mixed_pack, run.examples).faults == []


def test_a_teacher_with_other_folds_is_rejected(drawn_grains, rock_vit_run, tmp_path):
    run = handlens_train.start(
        "grain", drawn_grains, tmp_path, settings={"distillation": {"teachers": [str(rock_vit_run)]}}
    )
    with pytest.raises(handlens.HandlensError, match="other images, classes or folds"):
        Student(run)


def test_channels_last_weights_of_one_shape_stay_distinct_in_tflite(rng):
    class RepeatedShapes(torch.nn.Sequential):
        def forward(self, pixels):
            return {"scores": super().forward(pixels)}

    model = (
        RepeatedShapes(*(torch.nn.Conv2d(64, 64, 3, padding=1) for _ in range(2)))
        .to(memory_format=torch.channels_last)
        .eval()
    )
    examples = rng.normal(size=(4, 64, 4, 4)).astype(np.float32)
    exported = handlens_runtimes.load("litert", tflite.export_int8(model, examples)).run(examples)["scores"]
    assert exported == pytest.approx(model(torch.from_numpy(examples))["scores"].detach().numpy(), abs=0.05)


@torch.no_grad()
def test_equalization_preserves_outputs_and_balances_channels(rng):
    def compute_imbalance(model):
        peaks = model.encoder.backbone(model.encoder._normalize_pixels(pixels))[2].abs().amax(dim=(0, 2, 3))
        return peaks.max() / peaks.median()

    pixels = torch.tensor(np.stack([draw_grain_image(mineral, rng, (64, 64)) for mineral in MINERALS])).float()
    original, equalized = create_student_network(), create_student_network()
    equalize_channels(equalized, pixels)
    assert torch.allclose(equalized(pixels)["embedding"], original(pixels)["embedding"], atol=2e-3)
    assert compute_imbalance(equalized) < 0.5 * compute_imbalance(original)


def test_quantization_aware_training_leaves_weights_on_the_int8_grid():
    model = create_student_network()
    with enable_fake_quantization(model):
        pass
    steps = model.head.weight / model.head.weight.abs().amax(dim=1, keepdim=True) * 127
    assert torch.allclose(steps, steps.round(), atol=1e-3)


def test_calibration_recovers_the_temperature_and_prediction_set_coverage(drawn_grains, rng):
    images = read_images(drawn_grains)[rng.integers(72, size=4000)]
    targets = np.searchsorted(list(MINERALS), images.labels)
    log_likelihoods = rng.normal(size=(4000, 3)) + np.eye(3)[targets]  # These are exactly the log-likelihoods.
    scoring = calibrate_scoring(Predictions(list(MINERALS), images, 3 * log_likelihoods), accept=0.999)
    predictions = Predictions(list(MINERALS), images, log_likelihoods)
    covered = predictions.correct | (predictions.probabilities[np.arange(4000), targets] >= scoring.min_listed)
    assert (scoring.temperature, covered.mean()) == (pytest.approx(3, rel=0.08), pytest.approx(0.9, abs=0.01))


@pytest.mark.parametrize(
    ("scale", "zero", "fault"),
    [
        (0.1, np.int8(0), None),
        (0.1, np.uint8(0), "uint8, not int8"),
        (0.1, np.int8(3), "zero point is not 0"),
        (-0.1, np.int8(0), "not positive"),
        ([0.1, 0.2], np.int8([0, 0]), "only weights"),
    ],
)
def test_the_tensorrt_checker(scale, zero, fault):
    constants = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in (("s", np.float32(scale)), ("z", zero))
    ]
    node = helper.make_node("DequantizeLinear", ["x", "s", "z"], ["y"])
    faults = find_rule_violations(helper.make_model(helper.make_graph([node], "one", [], [], constants)))
    assert [fault in violation for violation in faults] == ([True] if fault else [])


def test_the_tensorrt_checker_rejects_the_other_onnx_files(student_pack):
    assert find_rule_violations(onnx.load_from_string(student_pack.read_bytes("int8-tensorrt.onnx"))) == []
    assert find_rule_violations(onnx.load_from_string(student_pack.read_bytes("fp32.onnx"))) == [
        "the model has no Q/DQ nodes"
    ]
    assert find_rule_violations(onnx.load_from_string(student_pack.read_bytes("int8.onnx")))


def test_calibration_drops_only_a_few_images_with_extreme_activations():
    network, images = torch.nn.Conv2d(3, 4, 1, bias=False), torch.ones(40, 3, 8, 8)
    images[:20] *= 3
    assert len(remove_outliers(network, images)) == 40
    images[0] *= 100
    assert torch.equal(remove_outliers(network, images), images[1:])
    images[1:10] *= torch.arange(50, 59).reshape(-1, 1, 1, 1)
    assert len(remove_outliers(network, images)) == 38
