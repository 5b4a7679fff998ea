"""Mutation tests of the self-check: broken model files fail it and sound ones pass, in every runtime."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from scipy.spatial.distance import pdist
from torch import nn

import handlens_runtimes
from drawn import MINERALS, draw_grain_image
from handlens import HandlensError
from handlens.core.manifest import PICTURE, Manifest, Scoring
from handlens.notebook.model_store import ModelStore
from handlens.packs import self_check
from handlens.packs.archive import SELF_CHECK_MEMBER, SHIPPED_PACKS, Pack, serialize_npz, write_pack
from handlens.pictures.preprocess import PixelGrid
from handlens_compress.packing import export_members
from handlens_compress.pictures.check_images import synthesize_check_images
from handlens_runtimes import RUNTIMES
from handlens_train.uncertainty import MonteCarloNetwork
from model_mutations import Mutation, list_mutations, mutate_member
from nvidia_doubles import install_nvidia_doubles
from support import run_handlens, write_modified_pack

SIDE = 32
GPU_RUNTIMES = [name for name, spec in RUNTIMES.items() if spec.built_on_device]


class PixelClassifier(nn.Module):
    def __init__(self, backbone, class_count):
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(backbone.num_features, class_count)

    def forward(self, pixels):
        embedding = self.backbone((pixels / 64 - 2).permute(0, 3, 1, 2))
        return self.head(embedding), embedding


def create_model(backbone, class_count, step_count=0, **options):
    """Return a network that has had `step_count` training steps on three classes, and its calibration images."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    images = np.array([draw_grain_image(mineral, rng, (SIDE, SIDE)) for mineral in [*MINERALS] * 8], np.float32)
    network = PixelClassifier(timm.create_model(backbone, num_classes=0, **options), class_count)
    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(step_count):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(torch.from_numpy(images))[0], torch.arange(len(images)) % 3).backward()
        optimizer.step()
    return MonteCarloNetwork(network, torch.from_numpy(images[:1]), passes=1), images


def export_pack(path, model, images, mixed=False):
    count = model.network.head.out_features
    labels = [f"class {index}" for index in range(count)]
    manifest = Manifest(path.stem, PICTURE, labels, PixelGrid(SIDE, 0), Scoring(False, 1.0, [1] * count, [0.0] * count))
    members = export_members(model, images, synthesize_check_images(model, images), {}, mixed, labels)
    return write_pack(path, manifest, members)


@pytest.fixture(scope="module")
def image_pack(tmp_path_factory):
    # Zero-initialized residual branches would make most weights irrelevant after so few steps.
    model, images = create_model("test_resnet", 3, step_count=30, zero_init_last=False)
    return export_pack(tmp_path_factory.mktemp("pack") / "cnn.hlpack", model, images)


def load_mutated_network(pack, runtime, mutation):
    return handlens_runtimes.load(runtime, mutate_member(pack, RUNTIMES[runtime].member, mutation))


def create_replaying_network(outputs, mutation):
    """Return a network that gives `outputs` with mutated scores, which saves running a large model again."""
    scores = outputs["scores"][..., mutation.indices] * mutation.factor
    return SimpleNamespace(run=lambda _: outputs | {"scores": scores})


def list_undetected_mutations(pack, names=None):
    """First assert that each sound file passes, even with the operators that a mutation inserts."""
    identity, undetected = Mutation("scores", list(range(pack.manifest.network_column_count))), []
    mutations = {name: each for name, each in list_mutations(pack.manifest).items() if name in (names or [name])}
    for runtime in pack.runtimes:
        outputs = load_mutated_network(pack, runtime, identity).run(pack.read_arrays(SELF_CHECK_MEMBER)["inputs"])
        assert pack.compare_outputs(runtime, create_replaying_network(outputs, identity)).fault is None
        for name, mutation in mutations.items():
            if mutation.tensor == "scores":
                network = create_replaying_network(outputs, mutation)
            else:
                network = load_mutated_network(pack, runtime, mutation)
            undetected += [] if pack.compare_outputs(runtime, network).fault else [(runtime, name)]
    return undetected


def write_mutated_pack(pack, path, runtime, mutation):
    member = RUNTIMES[runtime].member
    return write_modified_pack(pack, path, {member: mutate_member(pack, member, mutation)})


@pytest.mark.parametrize("name", SHIPPED_PACKS)
def test_shipped_pack_detects_every_mutation(name):
    assert list_undetected_mutations(Pack(SHIPPED_PACKS[name])) == []


def test_exported_image_pack_detects_every_mutation(image_pack):
    assert list_undetected_mutations(image_pack) == []


def test_exported_raman_pack_detects_every_mutation(small_pack):
    assert list_undetected_mutations(small_pack) == []


def test_untrained_transformer_with_1000_classes_detects_permutations(tmp_path):
    pack = export_pack(tmp_path / "vit.hlpack", *create_model("test_vit", 1000, img_size=SIDE, depth=2), mixed=True)
    assert list_undetected_mutations(pack, ["shifted head", "swapped classes", "reversed channels"]) == []


@pytest.mark.parametrize("runtime", GPU_RUNTIMES)
@pytest.mark.parametrize("pack_fixture", ["image_pack", "small_pack"])
def test_tensorrt_loads_sound_file_and_rejects_every_mutation(pack_fixture, runtime, request, tmp_path):
    pack = request.getfixturevalue(pack_fixture)
    with install_nvidia_doubles(tmp_path):
        assert self_check.check_runtime(pack, runtime).fault is None
        for mutation in list_mutations(pack.manifest).values():
            with pytest.raises(HandlensError, match=r"fails the self-check of mutated\.hlpack"):
                write_mutated_pack(pack, tmp_path / "mutated.hlpack", runtime, mutation).load_model(runtime)


@pytest.mark.parametrize("name", ["shifted head", "reversed channels"])
def test_parity_and_app_import_reject_mutated_tflite(image_pack, tmp_path, name):
    assert run_handlens("parity", image_pack.path).exit_code == 0
    pack = write_mutated_pack(image_pack, tmp_path / "p.hlpack", "litert", list_mutations(image_pack.manifest)[name])
    result = run_handlens("parity", pack.path)
    assert (result.exit_code, "litert fails the self-check" in result.output) == (1, True)
    with pytest.raises(HandlensError, match="does not reproduce its reference outputs"):
        ModelStore(tmp_path / "models").import_pack(pack.path)


def test_parity_rejects_reordered_labels_and_accepts_renamed_ones(image_pack, tmp_path):
    def run_parity(labels):
        manifest = replace(image_pack.manifest, labels=labels)
        return run_handlens("parity", write_modified_pack(image_pack, tmp_path / "p.hlpack", manifest=manifest).path)

    assert run_parity(["class 0", "Quarz", "class 2"]).exit_code == 0
    result = run_parity(["class 0", "class 2", "class 1"])
    assert (result.exit_code, "'class 2' at index 1" in result.output) == (1, True)


def test_file_that_is_broken_at_export_does_not_set_its_own_limit(image_pack):
    recorded = image_pack.read_arrays(SELF_CHECK_MEMBER)
    content = mutate_member(image_pack, "int8.tflite", list_mutations(image_pack.manifest)["halved scores"])
    broken, sound = handlens_runtimes.load("litert", content), image_pack.load_network("onnx")

    def record_limits(networks):
        member = self_check.record_outputs(lambda _: recorded, recorded["inputs"], networks, [])
        return np.load(io.BytesIO(member))["limits"].tolist()

    assert record_limits([broken, sound, sound]) == record_limits([sound] * 3)
    assert record_limits([broken] * 3) == [self_check.MAX_LIMIT] * 2


def test_pack_without_recorded_limits_uses_family_tolerance(image_pack, tmp_path):
    recorded = image_pack.read_arrays(SELF_CHECK_MEMBER)
    member = serialize_npz({name: recorded[name] for name in ("inputs", "scores", "embedding")})
    pack = write_modified_pack(image_pack, tmp_path / "old.hlpack", {SELF_CHECK_MEMBER: member})
    assert run_handlens("parity", pack.path).exit_code == 0
    with install_nvidia_doubles(tmp_path):
        assert self_check.check_runtime(pack, "tensorrt").limits == (0.7, np.inf)


@pytest.mark.parametrize("change", [{"limits": [0.25]}, {"limits": ["a", "b"]}, {"scores": np.ones((3, 2, 7))}])
def test_malformed_member_is_reported_as_damaged(image_pack, tmp_path, change):
    member = serialize_npz(image_pack.read_arrays(SELF_CHECK_MEMBER) | change)
    pack = write_modified_pack(image_pack, tmp_path / "p.hlpack", {SELF_CHECK_MEMBER: member})
    with pytest.raises(HandlensError, match="is damaged"):
        self_check.check_runtime(pack, "litert")


def test_images_are_deterministic_and_separate_classes_when_two_have_no_weights():
    model, images = create_model("test_resnet", 5, step_count=30)
    model.network.head.weight[3:], model.network.head.bias[3:] = 0, 0
    inputs = synthesize_check_images(model, images)
    np.testing.assert_array_equal(inputs, synthesize_check_images(model, images))
    scores = model.run(inputs.astype(np.float32))["scores"][:, 0]
    swap_errors = pdist(scores[:, :4].T) / np.sqrt(len(scores) * scores.var(axis=1).mean())
    assert swap_errors.min() > self_check.MAX_LIMIT
