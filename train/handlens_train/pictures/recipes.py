"""The tables of an image recipe. docs/recipes.md explains each setting."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from handlens.core.errors import HandlensError
from handlens_train.loop import Precision, Training
from handlens_train.pictures.stages import (
    NETWORK_STAGES,
    PROBE_STAGES,
    TEACHER_IGNORED,
    VISION_LANGUAGE_STAGES,
    compute_path_digests,
)
from handlens_train.recipe import Proportion, Settings, parse_recipe, read_recipe
from handlens_train.run import RECORD_FILE, read_run_record
from handlens_train.stages import StagedRecipe, compute_digest, compute_settings_digest

AbsolutePath = Annotated[Path, pydantic.AfterValidator(Path.resolve)]  # so that a run resumes from any directory
NoneIfFalse = pydantic.BeforeValidator(lambda table: None if table is False else table)  # TOML has no null
Augmentation = Literal["none", "rock-vit", "inception", "thin-section", "texture", "field", "specimen", "point"]
QuantizationMethod = Literal["post-training", "aware", "mixed"]
Side = Annotated[int, Field(ge=32, le=1024)]
Ratio = Annotated[float, Field(ge=0, lt=1)]
SplitRule = Literal["specimen", "source", "picture", "augmented-picture"]
PROMPT_PATTERN = r"^([^{}]|\{(name|kind|look)\})+$"
DEFAULT_BUDGET = 1.0  # points of accuracy


class Backbone(Settings):
    backbone: str  # a timm name, or torchvision/NAME
    side: Side = 224


class Network(Backbone):
    weights: Literal["pretrained", "none"] | AbsolutePath = Field(default="pretrained", union_mode="left_to_right")
    frozen: Proportion = 0.0  # the fraction of the backbone's parameter tensors, from the first, that are frozen
    fixed_statistics: bool = False  # whether batch normalization keeps its pretrained statistics
    auxiliary: Proportion = 0.0  # weight of the loss on Inception's auxiliary head
    features: Literal["final", "stages", "early-stages"] = "final"
    normalization: Literal["backbone", "data"] = "backbone"
    dropout: Ratio = 0.0
    head: Literal["random", "probe"] = "random"  # the initial weights of the classifier
    drop_path: Ratio | None = None  # the stochastic depth rate of the last block; by default the backbone's own


class Contrastive(Settings):
    cross_entropy: Proportion = 1.0  # λ of the Rock-ViT paper's Eq. 6; the contrastive loss has the rest
    temperature: PositiveFloat = 0.1
    views: Literal[1, 2] = 1
    projection: NonNegativeInt = 0  # output width of the projection head; with 0, the loss is on the embedding itself


class WarmStart(Settings):
    teacher: Backbone
    pictures: list[AbsolutePath] = []  # if none, each model's own training images
    training: Training


class Distillation(Settings):
    teachers: list[str] = []  # recipes, or directories of runs on the same data; if empty, only labels are used
    weights: list[PositiveFloat] = []  # one per teacher; by default equal
    unlabelled: list[AbsolutePath] = []
    unrelated: list[AbsolutePath] = []  # out-of-distribution images
    logits: Proportion = 0.5  # weight of the teachers' logits in the target; the label has the rest
    temperature: PositiveFloat = 2.0
    features: NonNegativeFloat = 6.0  # weight of the loss on the teachers' embeddings
    strangers: Proportion = 0.12  # out-of-distribution images per in-distribution image in an epoch

    @model_validator(mode="after")
    def _check_weights(self) -> "Distillation":
        if self.weights and len(self.weights) != len(self.teachers):
            raise ValueError("give one weight for each of distillation.teachers")
        return self


class Pruning(Settings):
    method: Literal["magnitude", "hidden"] = "magnitude"
    ratio: Ratio = 0.0  # fraction to remove: of each layer's channels, or of the hidden channels' multiply-adds
    recovery: NonNegativeFloat = 0.5  # fine-tuning epochs, as a fraction of training.epochs


class Quantization(Settings):
    # The first that passes the gate on the tuning fold is used; the last is the fallback.
    methods: list[QuantizationMethod] = Field(default=["post-training", "aware", "mixed"], min_length=1)
    epochs: PositiveInt = 1  # of quantization-aware training


class Search(Settings):
    backbones: list[str] = []  # by default the network's own
    sides: list[Side] = Field(default=[96, 128, 160, 224], min_length=1)
    ratios: list[Ratio] = Field(default=[0, 0.3], min_length=1)


class ImageRecipe(StagedRecipe):
    classes: dict[str, list[str]] = {}  # each with its aliases; if empty, the data's own
    min_class_size: PositiveInt = 1  # classes with fewer images are left out
    split: SplitRule = "specimen"
    source_folds: list[Annotated[list[str], Field(min_length=1)]] = []  # the sources of the first folds
    near_duplicates: bool = True  # whether near-duplicate images merge their specimens into one group
    balanced: bool = False  # whether every class has the same weight in the loss, whatever its size
    held_out: list[NonNegativeInt] | None = Field(None, min_length=1)  # folds that get a model; by default all
    development_fold: bool = True  # whether fold 0 is reserved for choosing settings, and so is not reported
    final: bool = True  # whether to train a model on every image too

    @property
    def is_student(self) -> bool:
        return bool(getattr(self, "distillation", None))

    @model_validator(mode="after")
    def _check_folds(self) -> "ImageRecipe":
        if max(self.held_out or [0]) >= self.folds:
            raise ValueError(f"held_out must be between 0 and folds - 1 = {self.folds - 1}, got {self.held_out}")
        if self.source_folds and (self.split != "source" or len(self.source_folds) > self.folds):
            raise ValueError(f'source_folds needs split = "source", and at most folds = {self.folds} lists')
        return self


class PackableRecipe(ImageRecipe):
    accept: float = Field(0.97, gt=0, lt=1)  # the minimum fraction of in-distribution images that is accepted
    max_wrong: Annotated[Proportion | None, NoneIfFalse] = None  # the fraction of images that may get a wrong label
    accuracy_budget: float = Field(DEFAULT_BUDGET, ge=0, le=100)  # points that compression may lose
    limits: list[str] = []  # for the model card


class NetworkRecipe(PackableRecipe):
    STAGES = NETWORK_STAGES

    kind: Literal["picture-network"]
    network: Network
    augmentation: Augmentation
    contrastive: Contrastive = Contrastive()
    warm_start: Annotated[WarmStart | None, NoneIfFalse] = None
    training: Training
    distillation: Annotated[Distillation | None, NoneIfFalse] = None
    pruning: Pruning = Pruning()
    quantization: Quantization = Quantization()
    search: Search = Search()

    def compute_input_digests(self, run_directory: Path | None = None) -> dict[str, str]:
        digests = compute_path_digests(self)
        if self.distillation and (names := self.distillation.teachers):
            teachers = [_read_teacher_recipe(name, run_directory) for name in names]
            # Each teacher that is no directory is trained in teachers/NAME.
            nested = [teacher.name for name, teacher in zip(names, teachers, strict=True) if not Path(name).is_dir()]
            if len(set(nested)) < len(nested):
                raise HandlensError(f"the recipes in distillation.teachers need distinct names, got {nested}")
            digests["distillation.teachers"] = compute_digest(
                [compute_settings_digest(each, compute_path_digests(each), TEACHER_IGNORED) for each in teachers]
            )
        return digests


class ProbeRecipe(ImageRecipe):
    STAGES = PROBE_STAGES

    kind: Literal["picture-probe"]
    members: list[Backbone] = Field(min_length=1)
    depths: list[Annotated[float, Field(gt=0, le=1)]] = []  # intermediate layers to pool too, as fractions of the depth
    precision: Precision = "fp32"


class Compression(Settings):
    ratio: Ratio = 0.25  # fraction of the MLP neurons to remove
    bits: float = Field(default=2.33, ge=0.5, le=4)  # of entropy, for each weight of the original's dense layers
    images: PositiveInt = 448  # that each layer is refitted to


class VisionLanguageRecipe(PackableRecipe):
    STAGES = VISION_LANGUAGE_STAGES

    kind: Literal["vision-language"]
    model: str  # a SigLIP model's name on Hugging Face, or its directory
    prompts: list[Annotated[str, Field(pattern=PROMPT_PATTERN)]] = Field(min_length=1)
    unrelated_prompts: list[str] = Field(min_length=1)
    knowledge: bool = False  # whether every rock and mineral of `handlens determine` is a class
    unrelated: list[AbsolutePath] = []  # out-of-distribution images, which are only scored
    compression: Compression = Compression()
    development_fold: Literal[True] = True  # The encoder is compressed on images outside the reported folds.


RECIPE_CLASSES: dict[str, type[ImageRecipe]] = {
    "picture-network": NetworkRecipe,
    "picture-probe": ProbeRecipe,
    "vision-language": VisionLanguageRecipe,
}


def _read_teacher_recipe(name: str, student_directory: Path | None) -> ImageRecipe:
    if not (directory := Path(name)).is_dir():
        recipe = read_recipe(name, RECIPE_CLASSES)
        if not student_directory or not (student_directory / "teachers" / recipe.name / RECORD_FILE).exists():
            return recipe
        directory = student_directory / "teachers" / recipe.name
    return parse_recipe(read_run_record(directory)[0], RECIPE_CLASSES, name)
