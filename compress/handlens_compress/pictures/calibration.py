"""Fits the temperature, the prediction set and the thresholds for an answer on held-out predictions."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from handlens.core.arrays import Booleans, Floats
from handlens.core.manifest import Naming, Scoring
from handlens.determination import get_family
from handlens.pictures.preprocess import PixelGrid
from handlens_train.pictures.metrics import Predictions
from handlens_train.pictures.recipes import PackableRecipe

COVERAGE = 0.9  # probability that the prediction set contains the true class
MAX_TRAINED_COVERAGE = 0.975  # of accepted images of trained classes; the last few would need every class listed
MAX_MIN_LISTED = 1 / 3  # A close second is always in the prediction set.
FAMILY_PRECISION = 0.6  # the fraction of answers by family that are correct
BLUR_QUANTILE = 0.005  # fraction of the training images that may count as blurred
TEMPERATURE_BOUNDS = 0.5, 10
# The source size at which sampling error in accuracy equals a spread of 10 points between sources.
HALF_WEIGHT_SOURCE_SIZE = 20


def calibrate_grid(side: int, sharpness: Floats) -> PixelGrid:
    return PixelGrid(side, round(0.9 * float(np.quantile(sharpness, BLUR_QUANTILE, method="lower")), 3))


def calibrate_answers(
    unseen: Predictions, is_trained: Booleans, recipe: PackableRecipe
) -> tuple[Scoring, Naming | None]:
    """`is_trained` is whether the model that predicted each of `unseen` had learnt its class."""
    if by_source := recipe.split == "source":  # A new source has classes that the final model lacks too.
        scoring = calibrate_scoring_by_source(unseen, is_trained, recipe.accept)
    else:  # Errors on a class that the fold's model never saw say nothing of the final model's confidence.
        scoring = calibrate_scoring(unseen[is_trained] or unseen, recipe.accept)
    max_wrong = recipe.max_wrong
    return scoring, None if max_wrong is None else calibrate_naming(unseen, scoring, max_wrong, by_source)


def calibrate_scoring(unseen: Predictions, accept: float) -> Scoring:
    """Calibrate for new specimens from the training sources. `unseen` holds only classes that were trained on."""

    def compute_likelihood(temperature: float) -> Floats:
        return _compute_probabilities(accepted, temperature)[np.arange(len(accepted)), accepted.true_indices]

    min_evidence = _fit_min_evidence(unseen, accept)
    accepted = unseen[unseen.scores.max(axis=1) >= min_evidence]
    fitted = minimize_scalar(lambda value: -np.log(compute_likelihood(value) + 1e-9).mean(), bounds=TEMPERATURE_BOUNDS)
    # Split conformal prediction. The top class is always in the set, so it is covered at any threshold.
    conformity = np.sort(np.where(accepted.correct, 1, compute_likelihood(fitted.x)))
    min_listed = conformity[max(int((1 - COVERAGE) * (len(accepted) + 1)) - 1, 0)]
    return _create_scoring(len(unseen.classes), min_evidence, fitted.x, min_listed)


def calibrate_scoring_by_source(unseen: Predictions, is_trained: Booleans, accept: float) -> Scoring:
    """Calibrate for every image of a new source. Those outside `is_trained` may have any label, and count as errors.

    Their likelihood is 0 at any temperature, so the temperature instead matches mean confidence to accuracy.
    """

    def compute_gap(temperature: float) -> float:
        return abs(float(weights @ (_compute_probabilities(unseen, temperature).max(axis=1) - is_correct)))

    weights, is_correct = _compute_source_weights(unseen), _check_first_candidates(unseen)
    temperature = minimize_scalar(compute_gap, bounds=TEMPERATURE_BOUNDS).x
    min_evidence, min_listed = _fit_min_evidence(unseen, accept), MAX_MIN_LISTED
    is_coverable = is_trained & (unseen.scores.max(axis=1) >= min_evidence)
    if coverable := unseen[is_coverable]:
        likelihood = _compute_probabilities(coverable, temperature)[np.arange(len(coverable)), coverable.true_indices]
        coverage = min(COVERAGE / float(weights[is_coverable].sum()), MAX_TRAINED_COVERAGE)
        conformity = np.where(coverable.correct, 1, likelihood)
        min_listed = float(np.quantile(conformity, 1 - coverage, weights=weights[is_coverable], method="inverted_cdf"))
    return _create_scoring(len(unseen.classes), min_evidence, temperature, min_listed)


def calibrate_naming(unseen: Predictions, scoring: Scoring, max_wrong: float, by_source: bool) -> Naming:
    """Return the lowest thresholds at which at most `max_wrong` of `unseen`, of any class, get a wrong label."""
    weights = _compute_source_weights(unseen) if by_source else np.full(len(unseen), 1 / len(unseen))
    probabilities, is_accepted = _compute_probabilities(unseen, scoring.temperature), np.ones(len(unseen), bool)
    if scoring.min_evidence is not None:
        is_accepted = unseen.scores.max(axis=1) >= scoring.min_evidence
    confidence, is_wrong = probabilities.max(axis=1), is_accepted & ~_check_first_candidates(unseen)
    min_probability = _find_lowest_threshold(confidence, weights * is_wrong, max_wrong)

    families = {label: family for label in unseen.classes if (family := get_family(label))}
    unlimited, unsure = Naming(0, 0, families), np.flatnonzero(is_accepted & (confidence < min_probability))
    answers = [
        unlimited.find_family(dict(zip(unseen.classes, row, strict=True))) for row in probabilities[unsure].tolist()
    ]
    pairs = zip(answers, unseen.images.labels[unsure].tolist(), strict=True)
    is_correct = np.array([family is not None and family == get_family(label) for (family, _), label in pairs])
    sums = np.array([probability for _, probability in answers])
    min_sum = _find_lowest_threshold(sums, weights[unsure] * (FAMILY_PRECISION - is_correct), 0)
    # A lower minimum would give a family of one class where its label is withheld.
    return Naming(min_probability, max(min_sum, min_probability), families)


def _find_lowest_threshold(values: Floats, costs: Floats, budget: float) -> float:
    """Return the lowest threshold, from 0 to 1, at which the `costs` of the `values` that reach it fit `budget`."""
    order = np.argsort(-values, kind="stable")
    admitted_count = np.flatnonzero(np.append(0, costs[order].cumsum()) <= budget + 1e-9)[-1]
    if admitted_count == len(values):
        return 0.0
    return min((math.floor(values[order[admitted_count]] * 1e4) + 1) / 1e4, 1.0)


def _compute_source_weights(unseen: Predictions) -> Floats:
    """Return random-effects weights that sum to 1, so that no large source decides what to expect of a new one."""
    _, indices, sizes = np.unique(unseen.images.get_column("source"), return_inverse=True, return_counts=True)
    weights = 1 / (sizes[indices] + HALF_WEIGHT_SOURCE_SIZE)
    return np.asarray(weights / weights.sum())


def _check_first_candidates(unseen: Predictions) -> Booleans:
    """Like `Predictions.correct`, but a label may be outside the classes."""
    return np.asarray(np.array(unseen.classes)[unseen.predicted_indices] == unseen.images.labels)


def _compute_probabilities(predictions: Predictions, temperature: float) -> Floats:
    return replace(predictions, scores=predictions.scores / temperature).probabilities


def _fit_min_evidence(unseen: Predictions, accept: float) -> float:
    evidence = unseen.scores.max(axis=1)
    # On easy data even the lowest scores are high, and a threshold among them would reject images by chance.
    median = np.median(evidence)
    return float(min(np.quantile(evidence, 1 - accept, method="lower"), median - abs(median) / 2))


def _create_scoring(class_count: int, min_evidence: float, temperature: float, min_listed: float) -> Scoring:
    thresholds = round(min_evidence, 3), round(float(temperature), 3), float(f"{min(min_listed, MAX_MIN_LISTED):.4g}")
    return Scoring(False, 1.0, [1] * class_count, [0.0] * class_count, *thresholds)
