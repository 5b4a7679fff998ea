"""Prunes the channels inside a network's blocks, and refits the layers that read them (Optimal Brain Surgeon).

A mobile network spends most of its time on these channels, and they are strongly correlated, so a least-squares fit on
the remaining ones replaces most of what is removed. The embedding keeps its width.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from handlens.core.errors import HandlensError
from handlens_compress.pictures.weight_rounding import compute_ridge
from handlens_train.pictures.networks import Classifier

CHANNEL_MULTIPLE = 16  # depthwise kernels work on this many channels at a time
DAMPING = 0.001  # of the least-squares fit
IMAGE_MEAN_WEIGHT = 4  # Pooling averages a pixel's own error away, but not one that all of an image's pixels share.
MAX_ROWS_PER_BATCH = 4096
CHANNEL_OVERHEAD = 32  # the time of a depthwise filter and of rescaling to INT8, in multiply-adds per activation


class HiddenLayer(NamedTuple):
    """Channels that one convolution writes and only one pointwise convolution reads."""

    writer: nn.Conv2d
    reader: nn.Conv2d


class LayerStatistics(NamedTuple):
    moments: Tensor  # the second moments of the reader's inputs
    sensitivities: Tensor  # the second moments of the scores' gradient with respect to the reader's outputs
    channel_cost: float  # in multiply-adds


class Candidate(NamedTuple):
    """A layer with some of its channels removed."""

    removed_indices: list[int]
    weights: Tensor  # of the reader, refitted
    error: float  # the expected squared change of the scores


def prune_hidden_channels(model: Classifier, ratio: float, batches: Iterable[Tensor]) -> None:
    """Remove the hidden channels that matter least on `batches`, until `ratio` of their cost is gone."""
    import torch_pruning  # slow to load

    graph = torch_pruning.DependencyGraph().build_dependency(
        model, model.encoder.create_blank_input(), output_transform=lambda outputs: outputs["scores"]
    )

    def find_group(reader: nn.Conv2d, indices: Iterable[int]) -> Any:
        return graph.get_pruning_group(reader, torch_pruning.prune_conv_in_channels, list(indices))

    layers = []
    for reader in graph.module2node:
        if isinstance(reader, nn.Conv2d) and reader.kernel_size == (1, 1) and reader.groups == 1:
            coupled = {item.dep.target.module for item in find_group(reader, range(reader.in_channels))}
            match [module for module in coupled - {reader} if _mixes_channels(module)]:
                case [nn.Conv2d(groups=1) as writer]:
                    layers.append(HiddenLayer(writer, reader))
    if not layers:
        raise HandlensError("this backbone has no hidden channels to prune; set pruning.method=magnitude")
    choices = _allocate_removals(layers, _measure_layers(model, layers, batches), ratio)
    for layer, choice in zip(layers, choices, strict=True):
        layer.reader.weight.data.copy_(choice.weights[..., None, None])
    for layer, choice in zip(layers, choices, strict=True):  # after all refits: a reader may be the next writer
        find_group(layer.reader, choice.removed_indices).prune()


def _mixes_channels(module: object) -> bool:
    return isinstance(module, nn.Linear) or (isinstance(module, nn.Conv2d) and module.groups < module.in_channels)


def _measure_layers(model: Classifier, layers: list[HiddenLayer], batches: Iterable[Tensor]) -> list[LayerStatistics]:
    inputs, outputs = dict[nn.Module, Tensor](), dict[nn.Module, Tensor]()
    moments, sensitivities = defaultdict[nn.Module, Any](float), defaultdict[nn.Module, Any](float)
    generator, readers = torch.Generator().manual_seed(0), [layer.reader for layer in layers]

    def record_tensors(module: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        inputs[module], outputs[module] = arguments[0].detach(), output

    hooks = [module.register_forward_hook(record_tensors) for layer in layers for module in layer]
    for batch in batches:
        scores = model(batch)["scores"]
        directions = torch.randn(scores.shape, generator=generator)
        gradients = torch.autograd.grad(scores, [outputs[reader] for reader in readers], directions)
        for reader, gradient in zip(readers, gradients, strict=True):
            rows, gradient_rows = (each.permute(0, 2, 3, 1).flatten(end_dim=2) for each in (inputs[reader], gradient))
            rows = rows[torch.randperm(len(rows), generator=generator)[:MAX_ROWS_PER_BATCH]]
            means = inputs[reader].mean(dim=(2, 3))
            moments[reader] += (rows.T @ rows / len(rows) + IMAGE_MEAN_WEIGHT * means.T @ means / len(means)).double()
            sensitivities[reader] += (gradient_rows.T @ gradient_rows).double()
    for hook in hooks:
        hook.remove()

    def count_multiply_adds(layer: HiddenLayer) -> float:
        written, read = (outputs[module][0, 0].numel() for module in layer)
        return float(written * (layer.writer.weight[0].numel() + CHANNEL_OVERHEAD) + read * layer.reader.out_channels)

    return [
        LayerStatistics(moments[layer.reader], sensitivities[layer.reader], count_multiply_adds(layer))
        for layer in layers
    ]


def _allocate_removals(layers: list[HiddenLayer], statistics: list[LayerStatistics], ratio: float) -> list[Candidate]:
    """Repeatedly shrink the layer that adds the least error for the cost that it saves."""
    sequences = list(map(_generate_candidates, layers, statistics))
    choices = [next(sequence) for sequence in sequences]
    successors = {index: each for index, sequence in enumerate(sequences) if (each := next(sequence, None))}
    costs = [each.channel_cost for each in statistics]
    excess_cost = ratio * sum(cost * layer.reader.in_channels for cost, layer in zip(costs, layers, strict=True))
    while excess_cost > 0 and successors:
        index = min(successors, key=lambda i: (successors[i].error - choices[i].error) / costs[i])
        choices[index] = successors.pop(index)
        excess_cost -= CHANNEL_MULTIPLE * costs[index]
        if successor := next(sequences[index], None):
            successors[index] = successor
    return choices


def _generate_candidates(layer: HiddenLayer, statistics: LayerStatistics) -> Iterator[Candidate]:
    """Yield the unchanged layer, then each with CHANNEL_MULTIPLE fewer channels, down to that many."""
    moments, sensitivities, _ = statistics
    inverse = torch.linalg.inv(moments + compute_ridge(moments.diagonal(), DAMPING).diag())
    weights, removed_indices, error = layer.reader.weight.detach().flatten(1).double(), list[int](), 0.0
    score_weights = sensitivities @ weights
    yield Candidate([], weights.float(), error)
    while len(moments) - len(removed_indices) >= 2 * CHANNEL_MULTIPLE:
        for _step in range(CHANNEL_MULTIPLE):
            errors = (weights * score_weights).sum(dim=0) / inverse.diagonal()
            errors[removed_indices] = torch.inf
            removed_indices.append(index := int(errors.argmin()))
            error += float(errors[index])
            coefficients = inverse[index] / inverse[index, index]
            for matrix in weights, score_weights, inverse:
                matrix.addr_(matrix[:, index].clone(), coefficients, alpha=-1)
        yield Candidate(removed_indices.copy(), weights.float(), error)
