"""Rewrites a compressed image encoder and its head into a network that converts to TFLite with its INT4 weights."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from handlens_train.pictures.prompt_head import PromptHead
from handlens_train.pictures.towers import ImageTower
from handlens_train.uncertainty import MonteCarloNetwork

ACTIVATION_LIMIT = 1e4  # far above any normalized activation


class PromptClassifier(nn.Module):
    def __init__(self, tower: ImageTower, head: PromptHead) -> None:
        super().__init__()
        self.tower, self.head = tower, head

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.tower(pixels)
        return self.head(embedding), embedding


class FixedQueryAttention(nn.Module):
    """Attention with one constant query, which is folded into the keys: LiteRT can't multiply by an INT8 left side."""

    def __init__(self, attention: nn.MultiheadAttention, query: Tensor) -> None:
        super().__init__()
        self.shape, width = (attention.num_heads, attention.head_dim), attention.embed_dim
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        query = (weights[0] @ query.flatten() + biases[0]) / attention.head_dim**0.5
        self.keys, self.values = nn.Linear(width, attention.num_heads, bias=False), nn.Linear(width, width)
        self.keys.weight.data = torch.unflatten(query[:, None] * weights[1], 0, self.shape).sum(1)
        self.values.weight.data, self.values.bias.data = weights[2].clone(), biases[2].clone()
        self.output = attention.out_proj

    def forward(self, _query: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor]:
        weighted = self.keys(keys).softmax(1)[..., None] * self.values(values).unflatten(-1, self.shape)
        return (self.output(weighted.sum(1, keepdim=True).flatten(2)),)


def prepare_for_export(tower: ImageTower, head: PromptHead) -> MonteCarloNetwork:
    tower = deepcopy(tower)
    pooling, positions = tower.network.head, tower.network.embeddings.position_embedding.weight
    positions.data = positions.bfloat16().float()  # They stay in float, and this halves their size in the pack.
    pooling.attention = FixedQueryAttention(pooling.attention, pooling.probe)
    # The converter would fold a normalization's gain into the next layer's weights, which takes them off their grid.
    for name, module in list(tower.named_modules()):
        if isinstance(module, nn.LayerNorm):
            tower.set_submodule(name, nn.Sequential(module, nn.Hardtanh(-ACTIVATION_LIMIT, ACTIVATION_LIMIT)))
    return MonteCarloNetwork(PromptClassifier(tower, head), torch.zeros(1, tower.side, tower.side, 3), passes=1)
