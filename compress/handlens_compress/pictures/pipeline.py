"""From an image run to its pack: distil, prune, quantize, calibrate, and pass the gate."""

from dataclasses import replace
from functools import cache, partial
from hashlib import sha256

import numpy as np

from handlens.core.arrays import Booleans
from handlens.core.errors import HandlensError
from handlens.core.manifest import PICTURE, Manifest, Naming, Scoring
from handlens.packs.archive import DEFAULT_RUNTIME, Pack, write_pack
from handlens.pictures.preprocess import preprocess_image
from handlens.pictures.screening import compute_sharpness
from handlens_compress.gate import MAX_SEEN_EXAMPLES, TRAINING_DATA, GateError, Parity, check_recorded_outputs
from handlens_compress.packing import BuiltPack, PackBuilder
from handlens_compress.pictures.calibration import calibrate_answers, calibrate_grid
from handlens_compress.pictures.deployment import Deployment
from handlens_compress.pictures.distillation import Student
from handlens_compress.pictures.model_card import METHOD_DESCRIPTIONS, STUDENT_NOTES, render_card
from handlens_compress.pictures.parity import check_cases, check_dataset, check_stage, choose_method, summarize_stages
from handlens_compress.pictures.search import search_students
from handlens_compress.pictures.teacher_outputs import predict_teacher_folds
from handlens_runtimes import RUNTIMES
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.evaluation import evaluate_folds, predict_folds
from handlens_train.pictures.experiment import DEVELOPMENT_FOLD, Fold
from handlens_train.pictures.metrics import Predictions, concatenate_predictions
from handlens_train.pictures.network_experiment import run_classifier
from handlens_train.pictures.networks import Classifier
from handlens_train.pictures.pack_evaluation import PackCase, score_cases
from handlens_train.pictures.recipes import NetworkRecipe, QuantizationMethod
from handlens_train.progress import show_progress
from handlens_train.run import TrainingRun

HELD_OUT_DATA = "specimens unseen by the folds' models"
BACKBONE_ADVICE = "Choose a network.backbone with ReLU activations, such as the one in the recipe `grain`"
METHOD_ADVICE = {
    "post-training": "Set quantization.methods=[aware]",
    "aware": "Set quantization.methods=[mixed]",
    "mixed": BACKBONE_ADVICE,
}


class FoldModels:
    """Trains, runs and exports each fold's network on demand, once."""

    def __init__(self, student: Student) -> None:
        self.student, self.recipe = student, student.recipe
        self.get_deployment = cache(partial(Deployment, student))
        self.train_network, self.predict_fold = cache(self._train_network), cache(self._predict_fold)
        self.predict_other_classes = cache(self._predict_other_classes)
        side = self.recipe.network.side
        self._sharpness = np.array([compute_sharpness(preprocess_image(file, side)) for file in student.images.files])

    def predict_reported(self, method: QuantizationMethod) -> Predictions:
        return concatenate_predictions(self.predict_fold(fold, method) for fold in self.student.reported_folds)

    def export_tuning_pack(self, method: QuantizationMethod) -> Pack:
        return self._export_pack(DEVELOPMENT_FOLD, method, [DEVELOPMENT_FOLD])

    def export_pack(self, fold: Fold, method: QuantizationMethod) -> Pack:
        """Calibrate on the other folds' predictions, never on those that the model is scored on."""
        return self._export_pack(fold, method, [other for other in self.student.held_out_folds if other != fold])

    def export_case(self, fold: int, method: QuantizationMethod) -> PackCase:
        ood_sets = [(name, each.images[~each.is_outside(fold)]) for name, each in self.student.ood_sets.items()]
        images, vary_backgrounds = self.predict_fold(fold, method).images, self.recipe.augmentation == "specimen"
        other_images = self.predict_other_classes(fold, method).images
        return PackCase(self.export_pack(fold, method), images, ood_sets, vary_backgrounds, other_images)

    def _train_network(self, fold: Fold, method: QuantizationMethod) -> Classifier:
        return self.get_deployment(fold).train_network(method)

    def _predict_fold(self, fold: int, method: QuantizationMethod) -> Predictions:
        return self.get_deployment(fold).predict_held_out(self.train_network(fold, method))

    def _predict_other_classes(self, fold: int, method: QuantizationMethod) -> Predictions:
        """Predict the images that the fold's sources have of classes outside the recipe; none in any other split."""
        images, scores = ImageSet([]), np.zeros((0, len(self.student.classes)), np.float32)
        if self.recipe.split == "source":
            other = self.student.other_images
            images = other.images[np.array([max(folds, default=-1) == fold for folds in other.folds], bool)]
        if images:
            scores = run_classifier(self.train_network(fold, method), images).scores
        return Predictions(self.student.classes, images, scores)

    def _predict_all(self, fold: int, method: QuantizationMethod) -> tuple[Predictions, Booleans]:
        """Return every held-out prediction, and whether the fold's model was trained on the class of each."""
        held_out = concatenate_predictions([self.predict_fold(fold, method), self.predict_other_classes(fold, method)])
        trained_labels = self.student.images.labels[self.student.get_training_mask(fold)]
        return held_out, np.isin(held_out.images.labels, trained_labels)

    def _calibrate_manifest(self, folds: list[int], method: QuantizationMethod) -> tuple[Scoring, Naming | None]:
        parts, masks = zip(*(self._predict_all(fold, method) for fold in folds), strict=True)
        return calibrate_answers(concatenate_predictions(parts), np.concatenate(masks), self.recipe)

    def _export_pack(self, fold: Fold, method: QuantizationMethod, calibration_folds: list[int]) -> Pack:
        student, recipe, deployment = self.student, self.recipe, self.get_deployment(fold)
        scoring, naming = self._calibrate_manifest(calibration_folds, method)
        grid = calibrate_grid(recipe.network.side, self._sharpness[student.get_training_mask(fold)])
        final = fold == student.model_folds[-1]
        file = student.run.get_fold_pack_path(f"{deployment.name}-{method}{'-final' if final else ''}")
        if file.exists():  # from an earlier build
            members = Pack(file).read_members()
        else:
            network = self.train_network(fold, method)
            with show_progress(file.stem, 1) as advance:
                members = deployment.export_members(network, method, final)
                advance("exported")
        encoder = sha256(members[RUNTIMES[DEFAULT_RUNTIME].member]).hexdigest()[:16]
        manifest = Manifest(recipe.name, PICTURE, student.classes, grid, scoring, naming=naming, encoder=encoder)
        return write_pack(file, manifest, members)


def build_image_pack(run: TrainingRun[NetworkRecipe, ImageSet]) -> BuiltPack:
    """Gate pruning, choose the INT8 method on the tuning fold, gate the reported folds, then train the final model."""
    student, recipe, budget = Student(run), run.recipe, run.recipe.accuracy_budget
    if len(student.held_out_folds) < 2:
        raise HandlensError(f"held_out needs 2 folds or more, to calibrate each on another; got {recipe.held_out}")
    method, *fallbacks = methods = recipe.quantization.methods
    if fallbacks and not recipe.development_fold:
        raise HandlensError(f"with development_fold = false, quantization.methods must have one value; got {methods}")
    models, gate = FoldModels(student), Parity([], [])
    trained = pruned = models.predict_reported("post-training")
    stages = {f"teacher: {teacher.model_description}": predict_teacher_folds(teacher) for teacher in student.teachers}
    if recipe.pruning.ratio:
        trained = predict_folds(student)
    stages["distilled" if student.teachers else "trained"] = trained
    pruning_advice = f"Pruning caused this: lower pruning.ratio from {recipe.pruning.ratio:g}"
    if recipe.pruning.ratio:
        stages[f"pruned by {recipe.pruning.ratio:.0%}"] = pruned
        gate = check_stage("Pruning", "the pruned model", pruned, trained, budget)
        if not gate.passed:
            evaluation = evaluate_folds(student, pruned, ", pruned")
            raise GateError(summarize_stages(stages) + gate, pruning_advice, evaluation)

    if fallbacks:  # Against the pruned model, since no method can undo pruning.
        tuning = models.predict_fold(DEVELOPMENT_FOLD, "post-training")
        method, method_tables = choose_method(methods, models.export_tuning_pack, tuning, budget)
        gate += Parity(method_tables, [])

    cases = [models.export_case(fold, method) for fold in student.reported_folds]
    check_folds = partial(check_cases, cases, HELD_OUT_DATA, budget=budget)
    int8, answer_tables = score_cases(cases)
    evaluation = replace(evaluate_folds(student, int8, ", in INT8"), extra_tables=answer_tables)
    gate = summarize_stages(stages | {"INT8": int8}) + gate + check_folds(trained)
    advice = f"INT8 quantization ({method}) caused this. {METHOD_ADVICE[method]}"
    pruning_loss, int8_loss = -np.diff([stage.correct.sum() for stage in (trained, pruned, int8)])
    if not gate.passed and pruning_loss > max(int8_loss, 0) and check_folds(pruned).passed:
        gate.enforce(pruning_advice, evaluation)
    gate.enforce(advice, evaluation)

    pack = models.export_pack(student.model_folds[-1], method)
    gate += check_recorded_outputs(pack)
    if recipe.final:
        case = PackCase(pack, student.images.sample_items(MAX_SEEN_EXAMPLES))
        gate += check_cases([case], TRAINING_DATA, budget=budget, held_out=False)
    gate.enforce(f"The folds passed, but not the final model. {advice}", evaluation)
    tables = evaluation.build_summary() + gate.tables
    card = render_card(student, METHOD_DESCRIPTIONS[method], STUDENT_NOTES, tables)
    return BuiltPack(pack.manifest, pack.read_members(), card, tables, evaluation)


NETWORK_BUILDER = PackBuilder(build_image_pack, check_dataset, search_students)
