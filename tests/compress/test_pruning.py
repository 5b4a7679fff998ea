from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import handlens_train
import toy_network  # noqa: F401  (it registers models with timm)
from drawn import MINERALS, draw_grain_image
from handlens import HandlensError
from handlens_compress.pictures.deployment import Deployment
from handlens_compress.pictures.distillation import Student
from handlens_compress.pictures.pruning import prune_channels
from handlens_train.api import load_recipe
from handlens_train.pictures.networks import Classifier, Encoder
from handlens_train.pictures.recipes import Network, Pruning

SIDE = 64


def create_classifier(recipe):
    torch.manual_seed(0)
    return Classifier(Encoder(load_recipe(recipe).network.model_copy(update={"side": SIDE})), 8).eval()


def draw_images(rng, count_per_mineral):
    minerals = [*MINERALS] * count_per_mineral
    return torch.tensor(np.stack([draw_grain_image(mineral, rng, (SIDE, SIDE)) for mineral in minerals])).float()


def count_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


def count_flops(model):
    with FlopCounterMode(display=False) as counter:
        model(model.encoder.create_blank_input())
    return counter.get_total_flops()


def test_magnitude_pruning_removes_channels_from_every_layer(rng):
    model = create_classifier("grain")
    pruned = prune_channels(deepcopy(model), Pruning(ratio=0.5), [draw_images(rng, 1)])
    assert count_parameters(pruned) < 0.3 * count_parameters(model)
    assert pruned(torch.zeros(2, SIDE, SIDE, 3))["scores"].shape == (2, 8)


@pytest.mark.parametrize("recipe", ["specimen", "grain"])
def test_hidden_pruning_preserves_the_embedding_of_new_images_without_training(recipe, rng):
    model = create_classifier(recipe)
    pruned = prune_channels(deepcopy(model), Pruning(method="hidden", ratio=0.3), draw_images(rng, 32).split(16))
    assert 0.5 < count_flops(pruned) / count_flops(model) < 0.85
    assert [value.requires_grad for value in pruned.parameters()] == [
        value.requires_grad for value in model.parameters()
    ]
    with torch.no_grad():
        images = draw_images(rng, 4)
        expected, actual = model(images)["embedding"], pruned(images)["embedding"]
    assert (actual - expected).square().sum() < 0.1 * (expected - expected.mean(dim=0)).square().sum()


def test_hidden_pruning_names_the_other_method_for_a_backbone_without_pointwise_layers(rng):
    model = Classifier(Encoder(Network(backbone="resnet10t", side=SIDE, weights="none")), 3)
    with pytest.raises(HandlensError, match=r"no hidden channels to prune; set pruning\.method=magnitude"):
        prune_channels(model, Pruning(method="hidden", ratio=0.3), [draw_images(rng, 1)])


@pytest.mark.parametrize("method", ["magnitude", "hidden"])
def test_pruning_without_recovery_resumes_to_the_same_quantization_aware_network(method, drawn_grains, tmp_path):
    settings = {
        "network": {"backbone": "mobilenet_toy", "side": 32},
        "training": {"epochs": 1, "batch_size": 12},
        "pruning": {"method": method, "ratio": 0.3, "recovery": 0},
        "distillation": False,
        "folds": 2,
    }
    student = Student(handlens_train.start("grain", drawn_grains, tmp_path, settings=settings))
    deployment, resumed_deployment = Deployment(student, 1), Deployment(student, 1)
    first, resumed = deployment.train_network("aware"), resumed_deployment.train_network("aware")
    assert {file.stem for file in tmp_path.glob("*.safetensors")} == {"fold-1", "fold-1-pruned-0.3-aware"}
    assert count_flops(first) < 0.9 * count_flops(student.train_model(1))
    torch.testing.assert_close(resumed.state_dict(), first.state_dict())
    after_aware, alone = (each.train_network("post-training") for each in (deployment, Deployment(student, 1)))
    torch.testing.assert_close(after_aware.state_dict(), alone.state_dict())
