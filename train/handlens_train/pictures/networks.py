"""Any timm or torchvision network, wrapped to take pixels and give an embedding and class scores."""

import logging
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, cast

import timm
import torch
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from handlens.core.errors import HandlensError
from handlens_train.pictures import regionvit, regionvit_swin  # noqa: F401  (they register models with timm)
from handlens_train.pictures.recipes import Network
from handlens_train.pictures.weights import load_timm_backbone, load_torchvision_weights

logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # It lists the classifier weights that go unused.

TORCHVISION_PREFIX = "torchvision/"
STAGE_COUNT = 4
ChannelStatistics = tuple[Sequence[float], Sequence[float]]  # each channel's mean and standard deviation, in 0-1


class StagePooling(nn.Module):
    """Concatenates every stage's mean. A small network's early stages keep texture that its last one drops."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.BatchNorm2d(count, eps=1e-3) for count in channels)

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        means = (norm(stage.mean(dim=(2, 3), keepdim=True)) for norm, stage in zip(self.norms, stages, strict=True))
        return torch.cat(list(means), dim=1).flatten(1)

    def freeze_for_export(self) -> "StagePooling":
        """Fuse into convolutions: a lone batch normalization becomes four INT8 operations, each of which rounds."""
        pooling = deepcopy(self).eval()
        for index, norm in enumerate(cast(list[nn.BatchNorm2d], list(pooling.norms))):
            identity = nn.Conv2d(norm.num_features, norm.num_features, 1, groups=norm.num_features, bias=False)
            nn.init.ones_(identity.weight)
            pooling.norms[index] = fuse_conv_bn_eval(identity.eval(), norm)
        return pooling


class Encoder(nn.Module):
    """From pixels, (images, side, side, RGB) in 0-255, to embeddings."""

    gain: Tensor
    offset: Tensor

    def __init__(self, network: Network, statistics: ChannelStatistics | None = None, class_count: int = 0) -> None:
        super().__init__()
        self.backbone = _create_backbone(network, class_count).to(memory_format=torch.channels_last)
        self.side = network.side
        # Batch statistics would change the features that a probe was fitted to, and its loss would diverge.
        self.fixed_statistics = network.fixed_statistics or network.frozen == 1 or network.head == "probe"
        config = getattr(self.backbone, "pretrained_cfg", {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD})
        mean, std = map(torch.tensor, statistics or (config["mean"], config["std"]))
        self.register_buffer("gain", 1 / (255 * std))
        self.register_buffer("offset", -mean / std)
        pools_stages = network.features != "final"
        self.pooling = StagePooling(self.backbone.feature_info.channels()) if pools_stages else nn.Identity()
        self.fixed_pooling = network.head == "probe"  # The probe standardizes with all the training images.
        self.pooling.requires_grad_(not self.fixed_pooling)
        parameters = list(self.backbone.parameters())
        for parameter in parameters[: round(network.frozen * len(parameters))]:
            parameter.requires_grad_(False)
        if network.auxiliary:
            self.backbone.AuxLogits.requires_grad_()  # always trained: timm's pretrained weights have no auxiliary head

    def train(self, mode: bool = True) -> "Encoder":
        super().train(mode)
        self.backbone.train(mode and not self.fixed_statistics)
        self.pooling.train(mode and not self.fixed_pooling)
        return self

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.backbone(self._normalize_pixels(pixels))
        if isinstance(output, tuple):
            return {"embedding": output[0], "auxiliary": output[1]}
        return {"embedding": self.pooling(output)}

    def extract_features(self, pixels: Tensor, indices: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """Return the embeddings, and the feature maps of the blocks or stages at `indices`."""
        if not indices:
            return self(pixels)["embedding"], []
        if not hasattr(self.backbone, "forward_intermediates"):
            raise HandlensError(f"{type(self.backbone).__name__} has no forward_intermediates; choose another")
        last, feature_maps = self.backbone.forward_intermediates(self._normalize_pixels(pixels), indices=list(indices))
        return self.backbone.forward_head(last, pre_logits=True), feature_maps

    def freeze_for_export(self) -> "Encoder":
        """Repeat the normalization's constants along a row, in place: LiteRT takes 0.2 ms to broadcast three values."""
        self.gain, self.offset = (values.expand(self.side, 3).clone() for values in (self.gain, self.offset))
        return self

    def create_blank_input(self) -> Tensor:
        return self.gain.new_zeros(1, self.side, self.side, 3)

    def _normalize_pixels(self, pixels: Tensor) -> Tensor:
        return (pixels * self.gain + self.offset).permute(0, 3, 1, 2).to(next(self.backbone.parameters()).dtype)


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, class_count: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder.eval(), dropout
        try:
            with torch.no_grad():
                width = encoder(encoder.create_blank_input())["embedding"].shape[1]
        except (AssertionError, RuntimeError) as error:
            raise HandlensError(f"this backbone does not accept network.side={encoder.side}: {error}") from error
        self.head = nn.Linear(width, class_count)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = self.encoder(pixels)
        return outputs | {"scores": self.head(functional.dropout(outputs["embedding"], self.dropout, self.training))}


class ProjectedClassifier(nn.Module):
    """A classifier with heads that only training uses: onto the teachers' embedding, and for the contrastive loss."""

    def __init__(self, classifier: Classifier, teacher_width: int = 0, contrastive_width: int = 0) -> None:
        super().__init__()
        width = classifier.head.in_features
        self.classifier, self.projection = classifier, nn.Linear(width, max(teacher_width, 1))
        self.contrastive = _create_contrastive_head(width, contrastive_width) if contrastive_width else nn.Identity()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = self.classifier(pixels)
        embedding = outputs["embedding"]
        return outputs | {"projection": self.projection(embedding), "contrastive": self.contrastive(embedding)}


def _create_contrastive_head(input_width: int, output_width: int) -> nn.Module:
    """Batch normalization removes the component that all embeddings share, which would make every cosine about 1."""
    hidden_width = 2 * output_width
    return nn.Sequential(
        *(nn.Linear(input_width, hidden_width, bias=False), nn.BatchNorm1d(hidden_width), nn.ReLU()),
        *(nn.Linear(hidden_width, output_width, bias=False), nn.BatchNorm1d(output_width, affine=False)),
    )


def get_inference_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _create_backbone(network: Network, class_count: int) -> Any:
    name, pretrained = network.backbone, network.weights == "pretrained"
    try:
        if name.startswith(TORCHVISION_PREFIX):
            backbone = _create_torchvision_model(name.removeprefix(TORCHVISION_PREFIX), pretrained)
            if isinstance(network.weights, Path):
                load_torchvision_weights(backbone, network.weights)
        else:
            backbone = _create_timm_model(network, pretrained, class_count)
    # Downloads fail with the exceptions of whichever HTTP library is in use.
    except Exception as error:
        advice = '; set network.weights to a file, or to "none"' if pretrained else ""
        raise HandlensError(f"can't make the backbone {name}: {str(error).splitlines()[0]}{advice}") from error
    return backbone


def _create_timm_model(network: Network, pretrained: bool, class_count: int) -> nn.Module:
    create_model: Callable[..., nn.Module] = partial(timm.create_model, network.backbone, pretrained)
    if isinstance(network.weights, Path):
        create_model = partial(load_timm_backbone, network.backbone, network.weights)
    create_model = partial(create_model, drop_path_rate=network.drop_path)  # timm ignores None
    if network.features == "stages":
        return create_model(features_only=True, out_indices=range(-STAGE_COUNT, 0))
    if network.features == "early-stages":  # timm's "getter" drops the layers after them
        return create_model(features_only=True, out_indices=range(STAGE_COUNT), feature_cls="getter")
    if network.auxiliary:
        inception: Any = create_model(num_classes=class_count, aux_logits=True)
        inception.fc = nn.Identity()
        return inception  # type: ignore[no-any-return]
    # Transformers with position embeddings need the input size, to interpolate them.
    defaults = timm.get_pretrained_cfg(network.backbone)
    return create_model(num_classes=0, img_size=network.side if defaults and defaults.fixed_input_size else None)


def _create_torchvision_model(name: str, pretrained: bool) -> nn.Module:
    # A pretrained GoogLeNet has no auxiliary heads, so an untrained one omits them too.
    options = {"aux_logits": False, "init_weights": True} if name == "googlenet" and not pretrained else {}
    model: nn.Module = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None, **options)
    *_, classifier = (path for path, module in model.named_modules() if isinstance(module, nn.Linear))
    model.set_submodule(classifier, nn.Identity())
    return model
