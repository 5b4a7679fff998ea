"""Takes one fold's student through pruning and INT8 quantization to the members of a pack."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from handlens_compress.packing import export_members
from handlens_compress.pictures.check_images import synthesize_check_images
from handlens_compress.pictures.distillation import Student
from handlens_compress.pictures.equalization import equalize_channels
from handlens_compress.pictures.pruning import prune_channels
from handlens_compress.pictures.quantization_aware_training import enable_fake_quantization
from handlens_compress.pictures.weight_rounding import round_weights
from handlens_runtimes.cores import split_batches
from handlens_train.loop import Training
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.experiment import Fold, format_model_name
from handlens_train.pictures.metrics import Predictions
from handlens_train.pictures.network_experiment import run_classifier
from handlens_train.pictures.networks import Classifier, ProjectedClassifier
from handlens_train.pictures.recipes import QuantizationMethod
from handlens_train.uncertainty import MonteCarloNetwork

CALIBRATION_EXAMPLES = 96
PRUNING_EXAMPLES = 1536  # more than a block has hidden channels
BATCH_SIZE = 16
MAX_PEAK_RATIO = 10  # of an image's largest activation in a layer, to the median image's
MAX_OUTLIER_FRACTION = 0.05
RECOVERY_RATE_FACTOR = 0.7  # multiples of training.learning_rate
AWARE_RATE_FACTOR = 0.1


class ScoresAndEmbedding(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.classifier(pixels)
        return outputs["scores"], outputs["embedding"]


class Deployment:
    def __init__(self, student: Student, fold: Fold) -> None:
        self.student, self.fold, self.recipe = student, fold, student.recipe
        ratio = self.recipe.pruning.ratio
        self.name = format_model_name(fold) + (f"-pruned-{ratio}" if ratio else "")

    def train_network(self, method: QuantizationMethod) -> Classifier:
        """Return the fp32 network to export: distilled, pruned, equalized and, for "aware", fine-tuned for INT8."""
        model = deepcopy(self._equalized_model)
        if method == "aware":  # in fp32: bf16 rounding would mask INT8 rounding
            training = self._derive_training(self.recipe.quantization.epochs, AWARE_RATE_FACTOR, precision="fp32")
            # Frozen layers can't adapt to their rounding error, so it is minimized first.
            model.classifier = round_weights(model.classifier.eval(), self._calibration_inputs)
            with enable_fake_quantization(model.classifier):
                model = self.student.train_stage(model, self.fold, training, f"{self.name}-aware")
        return model.classifier

    def predict_held_out(self, network: Classifier) -> Predictions:
        images = self.student.images[~self.student.get_training_mask(self.fold)]
        return Predictions(self.student.classes, images, run_classifier(network, images).scores)

    def export_members(self, network: Classifier, method: QuantizationMethod, final: bool = True) -> dict[str, bytes]:
        """Unless `final`, the pack is only scored, so its self-check gets a blank image instead of costly ones."""
        ids_by_label = list_specimen_ids(self.student.images[self.student.get_training_mask(self.fold)])
        model, examples = wrap_for_export(network), remove_outliers(network, self._calibration_inputs).numpy()
        check_inputs = synthesize_check_images(model, examples) if final else np.zeros_like(examples[:1], np.uint8)
        labels = self.student.classes
        return export_members(model, examples, check_inputs, ids_by_label, mixed=method == "mixed", labels=labels)

    def _derive_training(self, epochs: int, rate_factor: float, **overrides: str) -> Training:
        changes = {"epochs": epochs, "learning_rate": rate_factor * self.recipe.training.learning_rate}
        return self.recipe.training.model_copy(update=changes | {"schedule": "cosine"} | overrides)

    @cached_property
    def _equalized_model(self) -> ProjectedClassifier:
        """The stages that every INT8 method shares."""
        model, pruning = self.student.train_student(self.fold), self.recipe.pruning
        if pruning.ratio:
            pruned = prune_channels(model.classifier, pruning, self._sample_batches(PRUNING_EXAMPLES))
            if pruned.head.in_features != model.projection.in_features:  # The training heads no longer fit.
                model = self.student.add_training_heads(pruned, self.fold)
            if epochs := ceil(self.recipe.training.epochs * pruning.recovery):
                training = self._derive_training(epochs, RECOVERY_RATE_FACTOR)
                model = self.student.train_stage(model, self.fold, training, self.name)
        equalize_channels(model.classifier, self._calibration_inputs)
        return model

    @cached_property
    def _calibration_inputs(self) -> Tensor:
        """The images from which the INT8 ranges are calibrated."""
        return torch.cat(list(self._sample_batches(CALIBRATION_EXAMPLES)))

    def _sample_batches(self, image_count: int) -> Iterator[Tensor]:
        """Yield `image_count` augmented training images, or all if there are fewer."""
        views, _ = self.student.get_training_data(self.fold)
        for indices in split_batches(np.random.default_rng(0).permutation(len(views))[:image_count], BATCH_SIZE):
            yield torch.from_numpy(np.concatenate([views[index, 0][0] for index in indices])).float()


def list_specimen_ids(images: ImageSet) -> dict[str, list[str]]:
    """Return each label's specimen ids and image digests, for a pack's specimens.json."""
    specimens: dict[str, set[str]] = defaultdict(set)
    for item in images.items:
        specimens[item.metadata.label] |= {item.metadata.specimen, item.digest}
    return {label: sorted(ids) for label, ids in sorted(specimens.items())}


@torch.no_grad()
def remove_outliers(network: nn.Module, images: Tensor) -> Tensor:
    """Drop the few `images` whose activations would widen a layer's INT8 range, and so coarsen it for all others."""
    network, peaks = deepcopy(network).eval(), []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(lambda _, __, output: peaks.append(float(output.abs().max())))
    for image in images:  # An imported network may have a fixed batch size of 1.
        network(image[None])
    if not peaks:
        return images
    by_image = torch.tensor(peaks).reshape(len(images), -1)
    ratios = (by_image / by_image.median(0).values.clamp(min=1e-12)).amax(1)
    return images[ratios <= max(MAX_PEAK_RATIO, float(ratios.quantile(1 - MAX_OUTLIER_FRACTION)))]


def wrap_for_export(classifier: Classifier) -> MonteCarloNetwork:
    return MonteCarloNetwork(ScoresAndEmbedding(classifier), classifier.encoder.create_blank_input(), passes=1)
