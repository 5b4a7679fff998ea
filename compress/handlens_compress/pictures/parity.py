"""The parity gate on images, and the choice of an INT8 method."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from handlens.packs.archive import FULL_PRECISION_RUNTIME, Pack
from handlens_compress.gate import Check, Parity, build_parity, check_accuracy, compare_runtimes, select_parity_examples
from handlens_compress.significance import is_mean_over_limit
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.metrics import Predictions
from handlens_train.pictures.pack_evaluation import PackCase, record_predictions, select_known_classes, select_unseen
from handlens_train.pictures.recipes import DEFAULT_BUDGET, QuantizationMethod
from handlens_train.report import Records, Rows, Table, compute_percentage, create_records

MAX_DRIFT = 0.05  # the mean total variation distance from fp32's probabilities

log = logging.getLogger(__name__)


def choose_method(
    methods: Sequence[QuantizationMethod],
    export_pack: Callable[[QuantizationMethod], Pack],
    tuning: Predictions,
    budget: float = DEFAULT_BUDGET,
) -> tuple[QuantizationMethod, list[Table]]:
    """Return the first of `methods` that passes on the reference predictions `tuning`, and a table of the trials.

    The last method is the fallback, so it is not exported here.
    """
    rows: Rows = []
    for chosen in methods[:-1]:
        gate = check_cases([PackCase(export_pack(chosen), tuning.images)], "", tuning, budget, tuning=True)
        if gate.passed:
            break
        log.warning("%s INT8 is rejected on the tuning images: %s", chosen, gate.faults[0])
        rows.append([chosen, gate.faults[0]])
    else:
        chosen = methods[-1]
    title = f"INT8 method, chosen on {len(tuning):,} tuning images"
    return chosen, [Table(title, ["method", "result"], [*rows, [chosen, "chosen"]])] if len(methods) > 1 else []


def check_cases(
    cases: Sequence[PackCase],
    description: str,
    reference: Predictions | None = None,
    budget: float = DEFAULT_BUDGET,
    *,
    held_out: bool = True,
    tuning: bool = False,
) -> Parity:
    """`reference` has the trained model's predictions for the images of `cases`, in order; by default fp32's.

    With `tuning`, drift gets no allowance for sampling error, since the larger held-out set would then fail it.
    """
    runtimes = cases[0].pack.runtimes
    by_case = [record_predictions(case.pack, case.unseen, runtimes) for case in cases]
    answers = {runtime: np.concatenate([records[runtime] for records in by_case]) for runtime in runtimes}
    title = f"Parity on {len(answers[FULL_PRECISION_RUNTIME]):,} images of {description}"
    records = _convert_to_records(reference) if reference else None
    return compare_runtimes(title, answers, partial(_check_drift, tuning=tuning), budget, held_out, records)


def check_dataset(pack: Pack, images: ImageSet) -> Parity:
    images = select_known_classes(pack, images)
    examples, description = select_parity_examples(images, unseen := select_unseen(pack, images))
    return check_cases([PackCase(pack, examples)], description, held_out=bool(unseen))


def check_stage(stage: str, model_name: str, actual: Predictions, trained: Predictions, budget: float) -> Parity:
    checks = check_accuracy(_convert_to_records(actual), _convert_to_records(trained), budget)
    title = f"{stage}, on {len(trained):,} held-out images, against the trained model"
    return build_parity(title, {model_name: checks}, "model")


def summarize_stages(stages: dict[str, Predictions]) -> Parity:
    rows = [(name, compute_percentage(stage.correct)) for name, stage in stages.items()]
    return Parity([Table("Each stage, on the same images", ["stage", "accuracy %"], rows)], [])


def _convert_to_records(predictions: Predictions) -> Records:
    return create_records(
        label=predictions.images.labels,
        probability=predictions.probabilities.max(axis=1),
        correct=predictions.correct,
        known=np.ones(len(predictions), bool),
    )


def _check_drift(actual: Records, fp32: Records, tuning: bool) -> list[Check]:
    distances = np.abs(actual["probabilities"] - fp32["probabilities"]).sum(axis=1) / 2
    drift = float(distances.mean())
    failed = not drift <= MAX_DRIFT if tuning else is_mean_over_limit(distances, MAX_DRIFT)
    return [Check("drift", round(drift, 3), failed, f"moves {drift:.1%} of the probability")]
