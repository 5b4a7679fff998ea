"""Decides which neurons to remove, and how coarsely to round each row of weights, for a given total size.

A weight's rounding error costs its row's sensitivity times its input's residual variance. The total cost is least
when that product is the same for every row (reverse water-filling), so one multiplier sets all the steps.
"""

from typing import Any, NamedTuple

import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from handlens_compress.int4 import LEVELS
from handlens_compress.pictures.weight_rounding import factorize_moments
from handlens_train.pictures.towers import ImageTower

MIN_DAMPING = 0.003
SAMPLING_DAMPING = 0.1  # for each input per calibration row: few rows understate the small eigenvalues
MIN_RANGE = 0.65  # of a row's largest weight. Clipping a few outliers costs less than a coarser step for all.
ENTROPY_ROW_STRIDE = 8
LOG_MULTIPLIER_BOUNDS = -20.0, 10.0


class LayerStatistics(NamedTuple):
    sensitivities: Tensor  # for each output, the squared gradient of the scores, summed over tokens
    moments: Tensor  # the covariance of the inputs
    damping: float


class Allocation(NamedTuple):
    kept_neurons: dict[nn.Module, Tensor]  # by MLP
    steps: dict[nn.Linear, Tensor]  # for each kept row


def compute_damping(input_count: int, row_count: int) -> float:
    return MIN_DAMPING + SAMPLING_DAMPING * input_count / row_count


def limit_clipping(steps: Tensor, weights: Tensor) -> Tensor:
    return steps.maximum(MIN_RANGE * weights.abs().amax(1) / LEVELS + 1e-30)


def allocate_bits(
    statistics: dict[nn.Linear, LayerStatistics], mlps: list[Any], ratio: float, bits: float
) -> Allocation:
    """Remove the fraction `ratio` of the neurons of `mlps`, and choose steps for `bits` per original weight."""
    bit_count = bits * sum(layer.weight.numel() for layer in statistics)
    saliencies = {mlp: _compute_saliencies(mlp.fc2, statistics[mlp.fc2]) for mlp in mlps}
    threshold = torch.cat(list(saliencies.values())).quantile(ratio)
    # XNNPACK needs an even number of INT4 columns, and is fastest with multiples of its tile.
    kept = {
        mlp: each.topk(16 * (int((each >= threshold).sum()) // 16 or 1)).indices for mlp, each in saliencies.items()
    }
    rows, columns = {mlp.fc1: kept[mlp] for mlp in mlps}, {mlp.fc2: kept[mlp] for mlp in mlps}
    weights, unit_steps = {}, {}
    for layer, (sensitivities, moments, damping) in statistics.items():
        row, column = rows.get(layer, slice(None)), columns.get(layer, slice(None))
        variance = factorize_moments(moments[column][:, column], damping).residual_variances.mean()
        weights[layer], unit_steps[layer] = (
            layer.weight[row][:, column],
            (sensitivities[row] * variance + 1e-30).rsqrt(),
        )

    def compute_steps(log_multiplier: float) -> dict[nn.Linear, Tensor]:
        multiplier = torch.tensor(log_multiplier).exp()
        return {layer: limit_clipping(multiplier * unit_steps[layer], each) for layer, each in weights.items()}

    def count_excess_bits(log_multiplier: float) -> float:
        return (
            sum(_estimate_bits(weights[layer], steps) for layer, steps in compute_steps(log_multiplier).items())
            - bit_count
        )

    finest, coarsest = LOG_MULTIPLIER_BOUNDS
    fitted = finest if count_excess_bits(finest) <= 0 else brentq(count_excess_bits, finest, coarsest, xtol=0.002)
    return Allocation(kept, compute_steps(fitted))


def measure_layers(
    tower: ImageTower, layers: list[nn.Linear], images: Tensor, directions: Tensor
) -> dict[nn.Linear, LayerStatistics]:
    """Backpropagate a random combination of `directions`, the rows that score an embedding, for each of `images`."""
    inputs: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    sensitivities = {layer: torch.zeros(layer.out_features) for layer in layers}

    def record_layer(layer: nn.Linear, arguments: tuple[Tensor, ...], output: Any) -> None:
        def accumulate_gradient(gradient: Tensor) -> None:
            sensitivities[layer] += gradient.flatten(0, -2).square().sum(0) / len(images)

        inputs[layer].append(arguments[0].detach().flatten(0, -2))
        output.register_hook(accumulate_gradient)

    hooks = [layer.register_forward_hook(record_layer) for layer in layers]
    mixtures = torch.randn(len(images), len(directions), generator=torch.Generator().manual_seed(0))
    with torch.enable_grad():
        for image, direction in zip(images, mixtures @ (directions - directions.mean(0)), strict=True):
            tower(image[None].float().requires_grad_()).backward(direction[None])
    for hook in hooks:
        hook.remove()
    rows = {layer: torch.cat(inputs.pop(layer)) for layer in layers}
    return {
        layer: LayerStatistics(sensitivities[layer], each.T.cov(), compute_damping(layer.in_features, len(each)))
        for layer, each in rows.items()
    }


def _compute_saliencies(layer: nn.Linear, statistics: LayerStatistics) -> Tensor:
    """Return the cost of removing each input, once the others have compensated (Optimal Brain Surgeon)."""
    moments = statistics.moments + torch.diag(statistics.damping * statistics.moments.diagonal() + 1e-12)
    precisions = torch.cholesky_inverse(torch.linalg.cholesky(moments)).diagonal()
    return statistics.sensitivities @ layer.weight.square() / precisions


def _estimate_bits(weights: Tensor, steps: Tensor) -> float:
    levels = (weights[::ENTROPY_ROW_STRIDE] / steps[::ENTROPY_ROW_STRIDE, None]).round().long().clamp(
        -LEVELS, LEVELS
    ) + LEVELS
    frequencies = levels.flatten().bincount() / levels.numel()
    return weights.numel() * float(torch.special.entr(frequencies).sum() / torch.tensor(2.0).log())
