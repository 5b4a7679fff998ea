"""The image and text encoders of a SigLIP model, which embed both into one space."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from handlens.core.arrays import Floats
from handlens.core.errors import HandlensError
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.loaders import PreprocessedImages
from handlens_train.pictures.networks import get_inference_device
from handlens_train.progress import show_progress

TEXT_BATCH_SIZE = 16


class ImageTower(nn.Module):
    """From pixels, (images, side, side, RGB) in 0-255, to embeddings of unit length."""

    def __init__(self, model_name: str) -> None:
        super().__init__()
        self.network = _load_pretrained("SiglipVisionModel", model_name)
        self.side: int = self.network.config.image_size
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.normalize(self.network(self.normalize_pixels(pixels)).pooler_output)

    @staticmethod
    def normalize_pixels(pixels: Tensor) -> Tensor:
        return (pixels * (2 / 255) - 1).permute(0, 3, 1, 2)


def embed_images(tower: ImageTower, images: ImageSet) -> Floats:
    device, batches = get_inference_device(), []
    tower.to(device)
    with show_progress("image embeddings", len(images)) as advance:
        for pixels, _ in PreprocessedImages(images.files, tower.side).create_loader(4):
            batches.append(tower(pixels.to(device)).cpu())
            advance(steps=len(pixels))
    return torch.cat(batches).numpy()


@torch.no_grad()
def embed_texts(model_name: str, texts: Sequence[str]) -> Tensor:
    """SigLIP was trained on lower-case text, padded to its full length, and pools the last position."""
    network, tokenizer = (_load_pretrained(name, model_name) for name in ("SiglipTextModel", "AutoTokenizer"))
    options = {"padding": "max_length", "truncation": True, "max_length": network.config.max_position_embeddings}
    tokens = tokenizer([text.lower() for text in texts], return_tensors="pt", **options)["input_ids"]
    batches = [network(batch).pooler_output for batch in tokens.split(TEXT_BATCH_SIZE)]
    return functional.normalize(torch.cat(batches))


def _load_pretrained(class_name: str, model_name: str) -> Any:
    transformers = import_module("transformers")  # takes seconds, and no other recipe kind needs it
    transformers.logging.set_verbosity_error()  # Each tower would list the other's weights as unused.
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, class_name).from_pretrained(model_name)
    except (OSError, ValueError) as error:
        raise HandlensError(f"can't load the SigLIP model {model_name}: {str(error).splitlines()[0]}") from error
