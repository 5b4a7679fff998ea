"""Structured pruning: whole channels are removed, so the model is smaller and faster on any hardware."""

from collections.abc import Iterable

from torch import Tensor

from handlens.core.errors import HandlensError
from handlens_compress.pictures.hidden_pruning import prune_hidden_channels
from handlens_train.pictures.networks import Classifier
from handlens_train.pictures.recipes import Pruning

CHANNEL_MULTIPLE = 8  # integer kernels work on this many channels at a time


def prune_channels(model: Classifier, settings: Pruning, batches: Iterable[Tensor]) -> Classifier:
    """Prune `model` in place. The method "hidden" measures each channel's importance on `batches` of images."""
    trainable = {name: value.requires_grad for name, value in model.named_parameters()}
    model.requires_grad_().eval()  # Dependencies are traced through autograd.
    try:
        if settings.method == "hidden":
            prune_hidden_channels(model, settings.ratio, batches)
        else:
            _prune_by_magnitude(model, settings.ratio)
        model(model.encoder.create_blank_input())
    except (IndexError, RuntimeError) as error:
        raise HandlensError(f"this backbone can't be pruned; distil it into a convolutional one ({error})") from error
    for name, value in model.named_parameters():
        value.requires_grad_(trainable[name])
    return model


def _prune_by_magnitude(model: Classifier, ratio: float) -> None:
    """Remove the fraction `ratio` of each layer's channels: those with the smallest weights across coupled layers."""
    import torch_pruning  # slow to load

    torch_pruning.pruner.MetaPruner(
        model,
        model.encoder.create_blank_input(),
        torch_pruning.importance.GroupMagnitudeImportance(),
        pruning_ratio=ratio,
        round_to=CHANNEL_MULTIPLE,
        ignored_layers=[model.head],
        output_transform=lambda outputs: outputs["scores"],
    ).step()
