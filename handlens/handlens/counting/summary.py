"""Summarizes classified fields and their checked points as a `Count`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handlens.core.manifest import UNDETERMINED
from handlens.core.results import round_probability
from handlens.core.rock_results import Count, CountedPoint
from handlens.counting.adaptation import UNCHECKED
from handlens.counting.categories import CLASSES, DEFAULT_CATEGORIES, Categories, build_class_weights
from handlens.counting.classification import ClassifiedField
from handlens.counting.diagrams import QAP, QFL, Ternary, compute_shares, list_sandstone_corners
from handlens.counting.estimation import compute_checking_order, estimate_shares
from handlens.counting.naming import CONFIDENT_PROBABILITY, Naming, name_rock
from handlens.counting.sampling import MIN_SAMPLE_SIZE

CONVENTION = "each point takes the class of the whole grain under it, so a crystal in a rock fragment counts as lithic"
OUT_OF_ORDER_REASON = (
    "points that were checked out of order count only for themselves; follow the table's `order`, or add"
    " --random-checks if they were chosen without looking at the image or the labels"
)
MIN_REPRESENTATIVE_FIELDS = 5
MIN_SAMPLED_FRACTION = 0.8  # of the checked points, below which the user is reminded of the order
Checks = Mapping[int, str]  # a category's name by grid index
PointIndex = tuple[int, int]  # the index of a field, and an index into its grid


class SummaryOptions(NamedTuple):
    categories: Categories = DEFAULT_CATEGORIES
    texture: str = ""
    random_checks: bool = False  # whether the checked points are a random sample, whatever the checking order


@dataclass(frozen=True)
class Summary:
    count: Count
    ternaries: list[Ternary]


def order_points(fields: Sequence[ClassifiedField]) -> list[PointIndex]:
    """Return all points in the order in which they must be checked to be a probability sample."""
    points = [(field_index, index) for field_index, field in enumerate(fields) for index in field.indices.tolist()]
    return [points[row] for row in compute_checking_order([field.features for field in fields]).tolist()]


def summarize_fields(fields: Sequence[ClassifiedField], checks: Sequence[Checks], options: SummaryOptions) -> Summary:
    """Summarize `fields` as one section. `checks` has an item for each, whose labels are the categories' names."""
    categories, texture, is_random = options
    names = [category.name for category in categories]
    pairs = zip(fields, checks, strict=True)
    checked = [labels.get(index) for field, labels in pairs for index in field.indices.tolist()]
    labels = np.array([names.index(name) if name else UNCHECKED for name in checked])
    estimate = estimate_shares(
        [field.features for field in fields], labels, build_class_weights(categories), is_random=is_random
    )
    checked_count, is_default = int((labels != UNCHECKED).sum()), categories == DEFAULT_CATEGORIES
    has_mode = is_default or estimate.sample_size >= MIN_SAMPLE_SIZE or checked_count == len(labels)

    corners, naming = list_sandstone_corners(categories), name_rock(categories, estimate, texture)
    if naming.qap_weights is not None:
        corners = [dict(zip(QAP, naming.qap_weights.T, strict=True))]
    ternaries = [compute_shares(item, estimate) for item in (corners if has_mode else corners[:1])]
    qfl = next((ternary.shares for ternary in ternaries if ternary.name == QFL), [])
    ternaries = [ternary for ternary in ternaries if any(share.percent for share in ternary.shares)]
    mode = compute_shares(dict(zip(names, np.eye(len(names)), strict=True)), estimate).shares if has_mode else []

    outside_count = sum(len(field.grid) - len(field.indices) for field in fields)
    extent = f"{len(labels)} points" + f" in {len(fields)} fields" * (len(fields) > 1)
    reasons = [f"{extent}, {checked_count} of them checked" + f"; {CONVENTION}" * is_default, *naming.reasons]
    if not has_mode:
        reasons.append(f"no mode until {MIN_SAMPLE_SIZE} points are checked: the model does not know these categories")
    reasons.append(describe_more_points(naming))
    if estimate.sample_size < MIN_SAMPLED_FRACTION * checked_count:
        reasons.append(OUT_OF_ORDER_REASON)
    if naming.name != UNDETERMINED and len(fields) < MIN_REPRESENTATIVE_FIELDS:
        reasons.append("the intervals are for the counted area only, and so few fields may not represent the section")
    if outside_count:
        reasons.append(f"{outside_count} grid points in the black surround were left out")

    probabilities = np.vstack([field.probabilities for field in fields])
    positions = np.vstack([field.grid[field.indices] for field in fields]).round(4).tolist()
    classes = [CLASSES[index] for index in probabilities.argmax(axis=1).tolist()]
    predicted = classes if is_default else [names[index] for index in estimate.probabilities.argmax(axis=1).tolist()]
    rows = zip(positions, checked, predicted, classes, probabilities.max(axis=1).tolist(), strict=True)
    count = Count(
        file=str(fields[0].files[0]) if len(fields) == 1 else None,
        views=[str(file) for field in fields for file in field.files],
        qfl=[share.percent for share in qfl],
        qfl_low=[share.low for share in qfl],
        qfl_high=[share.high for share in qfl],
        name=naming.name,
        names=naming.names,
        candidates=naming.candidates,
        shares={share.mineral: share.percent for share in mode},
        reasons=reasons,
        points=[
            CountedPoint(x, y, label or prediction, model_class, round_probability(probability), bool(label))
            for (x, y), label, prediction, model_class, probability in rows
        ],
        mode=mode,
        ternaries={ternary.name: ternary.shares for ternary in ternaries},
        point_count=len(labels),
        checked_count=checked_count,
        more_points=naming.more_points,
        probability=naming.probability,
    )
    return Summary(count, ternaries)


def format_name(count: Count, template: str = "{name} ({probability:.0%} probable)") -> str:
    """Return the name, in `template` unless its probability is high."""
    is_uncertain = count.probability is not None and count.probability < CONFIDENT_PROBABILITY
    return template.format(name=count.name, probability=count.probability) if is_uncertain else count.name


def describe_more_points(result: Count | Naming) -> str:
    is_named = result.name != UNDETERMINED
    if result.more_points:
        return f"check about {result.more_points} more points to {'confirm the name' if is_named else 'get a name'}"
    if result.more_points == 0:
        return "more points are unlikely to change the name"
    return "near a boundary, so the name may change" if is_named else "add fields to get a name"
