"""Trains a small student on labels, its teachers' logits and embeddings, and out-of-distribution images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor, nn
from torch.nn import functional

from handlens.core.manifest import UNKNOWN
from handlens_compress.pictures.teacher_outputs import compute_teacher_outputs
from handlens_train.loop import Batch, Training, fit_model
from handlens_train.pictures.api import open_teachers
from handlens_train.pictures.backgrounds import generate_clutter
from handlens_train.pictures.dataset import ImageSet, read_unlabelled
from handlens_train.pictures.experiment import ExternalImages, Fold, format_model_name
from handlens_train.pictures.loaders import AugmentedViews
from handlens_train.pictures.losses import NO_LABEL, combine_losses
from handlens_train.pictures.network_experiment import NetworkExperiment
from handlens_train.pictures.networks import Classifier, ProjectedClassifier
from handlens_train.pictures.recipes import Distillation, NetworkRecipe
from handlens_train.run import TrainingRun


class Targets(NamedTuple):
    """One row for each image, then one for each out-of-distribution index."""

    labels: Tensor  # a class, or NO_LABEL
    weights: Tensor  # of the classification losses; 0 marks an out-of-distribution image
    logits: Tensor
    embeddings: Tensor


@dataclass(frozen=True)
class MixedViews(AugmentedViews):
    """Adds `ood_count` indices that each draw an out-of-distribution image, equally from each set or synthetic."""

    ood_sets: Sequence[ImageSet] = ()
    ood_count: int = 0

    def __len__(self) -> int:
        return len(self.images) + self.ood_count

    def load_image(self, index: int, rng: np.random.Generator) -> Image.Image:
        if index < len(self.images):
            return super().load_image(index, rng)
        source = int(rng.integers(len(self.ood_sets) + 1))
        if source < len(self.ood_sets):
            return self.read_cached(self.ood_sets[source].items[rng.integers(len(self.ood_sets[source]))])
        if rng.random() < 0.5:
            return generate_clutter(self.side, rng)
        image = super().load_image(int(rng.integers(len(self.images))), rng)
        return image.filter(ImageFilter.GaussianBlur(min(image.size) * rng.uniform(0.02, 0.06)))


class Student(NetworkExperiment):
    """Distils the networks of a recipe with a [distillation] table; otherwise reuses those of `train`."""

    def __init__(self, run: TrainingRun[NetworkRecipe, ImageSet]) -> None:
        super().__init__(run)
        self.settings = self.recipe.distillation or Distillation(strangers=0)
        self.teachers = open_teachers(self)
        self.get_training_data = cache(self._prepare_training_data)

    def train_model(self, fold: Fold) -> Classifier:
        return self.train_student(fold).classifier

    def train_student(self, fold: Fold) -> ProjectedClassifier:
        """Train the student that holds out `fold`, and first any teacher's model whose outputs it needs."""
        if not self.recipe.distillation:
            return ProjectedClassifier(super().train_model(fold), 0, self.recipe.contrastive.projection)
        model = self.add_training_heads(self.train_initial_weights(fold), fold)
        return self.train_stage(model, fold, self.recipe.training, format_model_name(fold))

    def add_training_heads(self, classifier: Classifier, fold: Fold) -> ProjectedClassifier:
        _, targets = self.get_training_data(fold)
        torch.manual_seed(self.recipe.training.seed)
        return ProjectedClassifier(classifier, targets.embeddings.shape[1], self.recipe.contrastive.projection)

    def train_stage(self, model: ProjectedClassifier, fold: Fold, training: Training, name: str) -> ProjectedClassifier:
        """Train a new, pruned or fake-quantized student."""
        views, targets = self.get_training_data(fold)
        task = self.add_validation(fold, views.create_task(targets, self._compute_loss, training))
        return fit_model(lambda: model, task, training, self.run.get_checkpoint_path(name))

    @cached_property
    def ood_sets(self) -> dict[str, ExternalImages]:
        """Out-of-distribution images by directory name. Those of no known specimen get a fold too, to hold some out."""
        paths = self.settings.unrelated
        sets = {path.name: read_unlabelled(other for other in paths if other.name == path.name) for path in paths}
        sets[UNKNOWN] = self.run.examples[np.char.lower(self.run.examples.labels) == UNKNOWN]
        assigned = {name: self.assign_to_folds(images) for name, images in sets.items() if len(images)}
        for external in assigned.values():
            for folds, specimen in zip(external.folds, external.images.specimens, strict=True):
                folds.update(() if folds else [crc32(specimen.encode()) % self.recipe.folds])
        return assigned

    @cached_property
    def _unlabelled(self) -> ExternalImages:
        directories = self.settings.unlabelled if self.teachers else []
        return self.assign_to_folds(read_unlabelled(directories)) if directories else ExternalImages(ImageSet([]), [])

    def _prepare_training_data(self, fold: Fold) -> tuple[MixedViews, Targets]:
        """Teachers score each uncropped image once; every augmented view of it has that target."""
        seen, usable = self.get_split_masks(fold)[0], self._unlabelled.is_outside(fold)
        images = self.images[seen] + self._unlabelled.images[usable]
        labels = np.append(self.true_indices[seen], np.full(usable.sum(), NO_LABEL))
        logits, embeddings = torch.zeros(len(images), len(self.classes)), torch.zeros(len(images), 0)
        weights = np.array(self.settings.weights or [1.0] * len(self.teachers))
        for teacher, weight in zip(self.teachers, weights / weights.sum(), strict=True):
            outputs = compute_teacher_outputs(teacher, fold, seen, self._unlabelled)
            scores, features = (torch.from_numpy(rows).float() for rows in outputs)
            logits += weight * scores[:, np.isin(teacher.classes, self.classes).tolist()].log_softmax(dim=1)
            centred = functional.normalize(features - features.mean(dim=0))
            embeddings = torch.cat([embeddings, weight**0.5 * centred], dim=1)
        ood_count = ceil(self.settings.strangers * len(images))
        image_weights = np.append(self.compute_image_weights(seen), np.ones(usable.sum(), np.float32))
        rows = torch.from_numpy(labels), torch.from_numpy(image_weights), logits, embeddings
        targets = Targets(*(torch.cat([row, row.new_zeros(ood_count, *row.shape[1:])]) for row in rows))
        targets.labels[len(images) :] = NO_LABEL
        ood_sets = [external.select_outside(fold) for external in self.ood_sets.values()]
        views = vars(self.create_views(images))
        return MixedViews(**views, ood_sets=list(filter(len, ood_sets)), ood_count=ood_count), targets

    def _compute_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        outputs, targets, settings = model(batch[0]), Targets(*batch[1:]), self.settings
        scores, temperature = outputs["scores"], settings.temperature
        labelled = targets.labels != NO_LABEL
        loss = functional.cross_entropy(scores, targets.labels, ignore_index=NO_LABEL, reduction="none")
        if self.teachers:
            softened = (scores / temperature).log_softmax(dim=1), (targets.logits / temperature).log_softmax(dim=1)
            divergence = temperature**2 * functional.kl_div(*softened, reduction="none", log_target=True).sum(dim=1)
            loss = torch.lerp(divergence, loss, (1 - settings.logits) * labelled)
            cosine_loss = 1 - functional.cosine_similarity(outputs["projection"], targets.embeddings)
            loss = loss + settings.features * cosine_loss
        loss = loss * targets.weights
        if settings.strangers:
            # Softmax is invariant to a common offset, so that offset can encode whether the input is in distribution.
            evidence, is_known = scores.logsumexp(dim=1), targets.weights.sign()
            loss = loss + functional.binary_cross_entropy_with_logits(evidence, is_known, reduction="none")
        return combine_losses(loss.mean(), outputs, targets.labels, self.recipe)
