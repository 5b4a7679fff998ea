"""Accuracy on hand specimens that a pack was not trained on: from a photo alone, and with simulated observations."""

import logging
from collections.abc import Iterator, Sequence
from itertools import compress, product
from pathlib import Path
from typing import cast

import numpy as np

import handlens
from handlens.benchmark.measurements import Timing
from handlens.core.errors import HandlensError
from handlens.core.headings import normalize_name
from handlens.core.manifest import PICTURE, UNKNOWN
from handlens.core.results import PictureIdentification
from handlens.datasets.labelled_images import read_labelled_images
from handlens.determination import OBSERVATIONS, SpecimenEvidence, load_catalog
from handlens.packs.archive import Pack, find_pack
from handlens_bench.determination_simulation import (
    ERROR_RATE,
    load_answer_table,
    sample_answers,
    simulate_determination,
)
from handlens_train.bootstrap import compute_interval
from handlens_train.pictures import pack_evaluation, splitting
from handlens_train.pictures.dataset import ImageSet, read_images
from handlens_train.report import Rows, Table, compute_percentage

QUESTION_COUNTS = {"0": 0, "2": 2, "4": 4, "6": 6, "all": len(OBSERVATIONS)}
STANDARD_KEYS = [key for key, observation in OBSERVATIONS.items() if observation.is_standard]
# Whether the photo is used, and the keys that are answered. A question about any other key is skipped.
CONDITIONS = {
    "photo": (True, list(OBSERVATIONS)),
    "photo, standard keys": (True, STANDARD_KEYS),
    "no photo": (False, list(OBSERVATIONS)),
}

log = logging.getLogger(__name__)


def measure_determination(
    data: Path, sources: Sequence[str], model: str, subset: Path | None, repeat_count: int
) -> Iterator[Table]:
    """`subset` is another data set, whose labels select the photos of an extra row of the photo-alone table."""
    pack = Pack(find_pack(model))
    if pack.manifest.task != PICTURE:
        raise HandlensError(f"{model} is a {pack.manifest.task} model; expected a model of hand specimen photos")
    label_sets = {"the model's": pack.manifest.labels}
    if subset:
        label_sets[f"those of {subset.name}"] = [image.label for image in read_labelled_images(subset)]
    images = select_test_images(pack, data, sources)
    results = cast(list[PictureIdentification], handlens.identify(images.files, model=pack.path))
    yield _build_photo_table(images, results, label_sets)
    yield from simulate_observations(images, [result.probabilities for result in results], repeat_count)


def select_test_images(pack: Pack, data: Path, sources: Sequence[str]) -> ImageSet:
    """Return the images of `sources`, or of all if it is empty, without the specimens that `pack` was trained on."""
    images = read_images(data, pack.manifest.name)
    available, selected = set(splitting.list_sources(images)), set(map(normalize_name, sources))
    if missing := sorted(selected - available):
        raise HandlensError(f"{data} lacks the sources {missing}; it has {sorted(available - {''})}")
    # Group before selecting sources: an image may be a duplicate of a training image of another source.
    images = images.replace_column("specimen", splitting.group_specimens(images))
    unseen = pack_evaluation.select_unseen(pack, images)
    images, unseen = (
        part[np.isin(splitting.list_sources(part), list(selected or available)) & (part.labels != UNKNOWN)]
        for part in (images, unseen)
    )
    if not len(unseen):
        raise HandlensError(f"{pack.path.name} was trained on every selected specimen in {data}; give other photos")
    if excluded_count := len(images) - len(unseen):
        log.warning("left out %d of %d photos: the model was trained on their specimens", excluded_count, len(images))
    spellings = {normalize_name(label): label for label in pack.manifest.labels}
    return unseen.replace_column("label", (spellings.get(normalize_name(label), label) for label in unseen.labels))


def simulate_observations(
    images: ImageSet, photo_probabilities: Sequence[dict[str, float]], repeat_count: int
) -> Iterator[Table]:
    """Yield the accuracy and the update time. All conditions get the same answers, so their rows are paired."""
    table, labels = load_answer_table(), list(map(normalize_name, images.labels))
    indices = [index for index, label in enumerate(labels) if label in table]
    if unlisted := sorted(set(labels) - set(table)):
        log.warning("left out of the simulation, which has no answers for them: %s", ", ".join(unlisted))
    if not indices:
        return
    load_catalog()  # Loading is not part of an update.
    rng, seconds = np.random.default_rng(0), list[float]()
    hits = np.zeros((len(indices), len(CONDITIONS), len(QUESTION_COUNTS), 2))
    for (row, index), _ in product(enumerate(indices), range(repeat_count)):
        answers = sample_answers(table[labels[index]], rng)
        for column, (uses_photo, keys) in enumerate(CONDITIONS.values()):
            evidence = SpecimenEvidence(photo_probabilities[index] if uses_photo else {})
            steps = simulate_determination(evidence, {key: answers[key] for key in keys}, labels[index])
            hits[row, column] += [steps[min(count, len(steps) - 1)][:2] for count in QUESTION_COUNTS.values()]
            seconds += [step.seconds for step in steps if uses_photo]
    percentages, specimens = 100 * hits.reshape(len(indices), -1, 2) / repeat_count, images.specimens[indices]
    intervals = compute_interval(specimens, lambda weights: np.average(percentages, axis=0, weights=weights))
    figures = np.stack([percentages.mean(axis=0), *intervals], axis=-1).reshape(-1, 6).round(1).tolist()
    rows: Rows = [[*names, *row] for names, row in zip(product(CONDITIONS, QUESTION_COUNTS), figures, strict=True)]
    title = (
        f"Simulation: answers from a model-labelled table, with {ERROR_RATE:.0%} errors "
        f"({len(indices)} photos, {len(set(specimens))} specimens, {repeat_count} repeats; 95% intervals)"
    )
    columns = "first %", "first low", "first high", "top three %", "top three low", "top three high"
    yield Table(title, ["evidence", "questions", *columns], rows)
    timing = Timing.from_seconds(seconds)
    yield Table("One update, with a photo", ["updates", "p50 ms", "p99 ms"], [[timing.rounds, timing.p50, timing.p99]])


def _build_photo_table(
    images: ImageSet, results: Sequence[PictureIdentification], label_sets: dict[str, list[str]]
) -> Table:
    """Return a column for all images and one for each of `label_sets`. A rejected image counts in every figure."""
    pairs = [(result, item.metadata) for result, item in zip(results, images.items, strict=True)]
    labels, columns = list(map(normalize_name, images.labels)), {}
    for name, label_set in {"all": labels, **label_sets}.items():
        if selected := list(compress(pairs, np.isin(labels, list(map(normalize_name, label_set))))):
            is_in_top_3 = [truth.label in [each.label for each in result.candidates[:3]] for result, truth in selected]
            cells = pack_evaluation.summarize_outcomes([pack_evaluation.score_answer(*pair) for pair in selected])
            ranks = np.array([_rank_among(result, truth.label, label_set) for result, truth in selected])
            columns[f"labels: {name}"] = cells | {
                "top three %": compute_percentage(np.array(is_in_top_3)),
                "first among these labels %": compute_percentage(ranks == 1),
                "top three among these labels %": compute_percentage(ranks <= 3),
            }
    rows: Rows = [[figure, *(cells[figure] for cells in columns.values())] for figure in columns["labels: all"]]
    return Table("The photo alone, by `identify`", ["figure", *columns], rows)


def _rank_among(result: PictureIdentification, label: str, label_set: list[str]) -> float:
    """Return the rank of `label` if only `label_set` could be answered. It is infinite for a rejected image."""
    if not (true_probability := result.probabilities.get(label)):
        return np.inf
    names = set(map(normalize_name, label_set))
    return sum(
        value >= true_probability for name, value in result.probabilities.items() if normalize_name(name) in names
    )
