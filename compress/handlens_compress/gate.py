"""The parity gate: each exported file must keep the trained model's accuracy, and agree with the fp32 file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx

from handlens.core.arrays import Booleans
from handlens.core.errors import HandlensError
from handlens.packs import self_check
from handlens.packs.archive import FULL_PRECISION_RUNTIME, Pack
from handlens_compress.significance import LOSS_SIGNIFICANCE, AccuracyLoss, is_rate_over_limit, measure_loss
from handlens_compress.tensorrt_rules import find_rule_violations
from handlens_runtimes import RUNTIMES
from handlens_train.dataset import DatasetT
from handlens_train.pictures.evaluation import Evaluation
from handlens_train.pictures.recipes import DEFAULT_BUDGET
from handlens_train.report import Cell, Records, Rows, Table, compute_percentage

CLASS_BUDGET_FACTOR = 5  # Near-ties move a class's recall further than the accuracy, where they cancel.
GROSS_LOSS = 10  # points of accuracy over the budget that fail without a significance test
GROSS_CLASS_LOSS = 50  # the same for a class's recall, if MIN_CONFIDENT_REGRESSIONS of its losses were no near-ties
MIN_CONFIDENT_REGRESSIONS = 3
CONFIDENT_PROBABILITY = 0.7  # the minimum fp32 probability at which predictions must agree
MIN_AGREEMENT = 0.99
MIN_OOD_AGREEMENT = 0.97  # on accepting or rejecting an input
MAX_SEEN_EXAMPLES = 2000  # enough to tell 99% from 98%
MAX_QUOTED_FAULTS = 3
TRAINING_DATA = "this pack's training data (so top-1 is no accuracy)"


class Check(NamedTuple):
    column: str
    value: Cell
    failed: bool = False
    fault: str = ""


@dataclass(frozen=True)
class Parity:
    tables: list[Table]
    faults: list[str]

    @property
    def passed(self) -> bool:
        return not self.faults

    def enforce(self, advice: str, evaluation: Evaluation | None = None) -> None:
        if self.faults:
            raise GateError(self, advice, evaluation)

    def __add__(self, other: "Parity") -> "Parity":
        return Parity(self.tables + other.tables, self.faults + other.faults)


class GateError(HandlensError):
    """A refusal, with the results that its report shows."""

    def __init__(self, parity: Parity, advice: str, evaluation: Evaluation | None = None) -> None:
        quoted = "; ".join(parity.faults[:MAX_QUOTED_FAULTS])
        more = f"; and {count} more" if (count := len(parity.faults[MAX_QUOTED_FAULTS:])) else ""
        super().__init__(f"the parity gate failed, so no pack was written: {quoted}{more}. {advice}")
        self.parity, self.advice, self.evaluation = parity, advice, evaluation


def check_recorded_outputs(pack: Pack) -> Parity:
    checks = {}
    for runtime in pack.runtimes:
        result = self_check.check_runtime(pack, runtime)
        errors, limits, fault = result.errors, result.limits, f"fails the self-check: {result.fault}"
        checks[runtime] = [
            Check("relative error", round(errors.relative_error, 4), bool(result.fault), fault),
            Check("limit", limits.relative_error),
            Check("class error", round(errors.class_error, 4)),
            Check("class limit", limits.class_error if math.isfinite(limits.class_error) else None),
        ]
    violations = []
    if (member := RUNTIMES["onnx-for-tensorrt"].member) in pack.members:
        violations = find_rule_violations(onnx.load_from_string(pack.read_bytes(member)))
    tensorrt = Parity([], [f"onnx-for-tensorrt breaks TensorRT's rules at {fault}" for fault in violations[:3]])
    return build_parity("Self-check against the trained network's outputs", checks) + tensorrt


def select_parity_examples(dataset: DatasetT, unseen: DatasetT | None) -> tuple[DatasetT, str]:
    """Return the unseen specimens or, if there are none, a sample of the training data, with a description."""
    return (unseen, "unseen specimens") if unseen else (dataset.sample_items(MAX_SEEN_EXAMPLES), TRAINING_DATA)


def compare_runtimes(
    title: str,
    answers: Mapping[str, Records],
    check_family: Callable[[Records, Records], list[Check]],
    budget: float,
    held_out: bool,
    reference: Records | None = None,
) -> Parity:
    """Compare each runtime's accuracy with `reference` (by default fp32's), and its predictions with fp32's.

    A record has `label`, `predicted`, `probability`, `correct`, `known` (its class is in the model), `accepted` (it is
    not "unknown") and `decisive` (acceptance was no near-tie).
    """
    fp32 = answers[FULL_PRECISION_RUNTIME]
    reference = fp32 if reference is None else reference
    checks = {
        name: check_accuracy(each, reference, budget, held_out)
        + _check_agreement(each, fp32)
        + check_family(each, fp32)
        for name, each in answers.items()
    }
    return build_parity(title, checks)


def check_accuracy(
    actual: Records, reference: Records, budget: float = DEFAULT_BUDGET, held_out: bool = True
) -> list[Check]:
    """Fail a loss of over `budget` points that is significant or gross, overall or in one class.

    Unless the examples are `held_out`, only a gross loss fails: training has pushed its own near-ties to the correct
    side, so any rounding loses more of them than it gains.
    """
    actual, reference = actual[reference["known"]], reference[reference["known"]]
    level = LOSS_SIGNIFICANCE if held_out else 0
    loss = measure_loss(actual["correct"], reference["correct"])
    is_gross = loss.points > budget + GROSS_LOSS and loss.lost > 1
    failed = is_gross or (loss.points > budget and loss.p_value < level)
    fault, summary = f"loses accuracy {loss}" if failed else "loses recall", None
    if worst := _find_worst_class(actual, reference, CLASS_BUDGET_FACTOR * budget, level):
        class_failed, label, class_loss = worst
        fault += f"{', and recall' if failed else ''} of {label} {class_loss}"
        failed, summary = failed or class_failed, f"{class_loss.lost} of {class_loss.total} {label}"
    return [
        Check("top-1 %", compute_percentage(actual["correct"])),
        Check("change", round(-loss.points, 2) + 0.0, failed, fault),
        Check("p", float(f"{loss.p_value:.2g}")),
        Check("worst class loses", summary),
    ]


def build_parity(title: str, checks: Mapping[str, list[Check]], row_heading: str = "runtime") -> Parity:
    columns = [row_heading, *(check.column for check in next(iter(checks.values())))]
    rows: Rows = [[name, *(check.value for check in row)] for name, row in checks.items()]
    faults = [f"{name} {check.fault}" for name, row in checks.items() for check in row if check.failed]
    return Parity([Table(title, columns, rows)], faults)


def _find_worst_class(
    actual: Records, reference: Records, budget: float, level: float
) -> tuple[bool, str, AccuracyLoss] | None:
    """Return whether any class fails, and the label and loss of the worst; None if no class loses recall."""
    correct, reference_correct, labels = actual["correct"], reference["correct"], reference["label"]
    masks = {label: labels == label for label in np.unique(labels[correct != reference_correct])}
    losses = {label: measure_loss(correct[mask], reference_correct[mask]) for label, mask in masks.items()}
    # Bonferroni's correction, over the classes that could reach significance at all.
    class_level = level / max(sum(loss.is_testable for loss in losses.values()), 1)
    confident_regressions = reference_correct & ~correct & (reference["probability"] >= CONFIDENT_PROBABILITY)

    def is_failed(label: str, loss: AccuracyLoss) -> bool:
        is_confident = int(confident_regressions[masks[label]].sum()) >= MIN_CONFIDENT_REGRESSIONS
        is_gross = is_confident and loss.points > budget + GROSS_CLASS_LOSS
        return is_gross or (loss.points > budget and loss.p_value < class_level)

    results = [(is_failed(label, loss), str(label), loss) for label, loss in losses.items() if loss.lost > 0]
    return max(results, key=lambda result: (result[0], result[2].points), default=None)


def _check_agreement(actual: Records, fp32: Records) -> list[Check]:
    def check_rate(column: str, same: Booleans, min_agreement: float, subject: str) -> Check:
        fault = f"agrees with fp32 on {same.sum():,} of {len(same):,} {subject}"
        return Check(column, compute_percentage(same), is_rate_over_limit(~same, 1 - min_agreement), fault)

    confident = fp32["probability"] >= CONFIDENT_PROBABILITY
    same_class, same_acceptance = actual["predicted"] == fp32["predicted"], actual["accepted"] == fp32["accepted"]
    return [
        Check("confident %", compute_percentage(confident)),
        check_rate("of those, same %", same_class[confident], MIN_AGREEMENT, "confident answers"),
        check_rate("same unknowns %", same_acceptance[fp32["decisive"]], MIN_OOD_AGREEMENT, '"unknown" decisions'),
    ]
