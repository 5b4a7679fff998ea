"""Scores image packs through the inference code that runs on a device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from handlens.core.manifest import UNKNOWN, Manifest
from handlens.core.results import PictureIdentification
from handlens.core.scoring import ClassProbabilities
from handlens.datasets.labelled_images import LabelledImage
from handlens.determination import get_family
from handlens.packs.archive import DEFAULT_RUNTIME, Pack
from handlens.pictures.identifier import ImageIdentifier, View
from handlens.pictures.preprocess import Pixels, preprocess_image
from handlens_runtimes.cores import split_batches
from handlens_train.pictures import backgrounds, splitting
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.experiment import select_classes
from handlens_train.pictures.metrics import Predictions, concatenate_predictions
from handlens_train.report import Cell, Records, Rows, Table, compute_percentage, compute_percentages, create_records

UNCHANGED = "as they are"
BLUR_SIGMA = 0.025  # as a fraction of the side
NEAR_THRESHOLD = 0.5  # in logits; evidence this close to min_evidence is a near-tie
NEAR_MIN_PROBABILITY = 0.1  # a probability this close to the minimum for a label is a near-tie
MAX_OOD_IMAGES = 150  # of each set, for each fold
PREDICTION_BATCH_SIZE = 32  # images for one runtime at a time, so that its weights stay in the CPU cache


class PackCase(NamedTuple):
    pack: Pack
    unseen: ImageSet
    ood_sets: Sequence[tuple[str, ImageSet]] = ()  # named sets of out-of-distribution images
    vary_backgrounds: bool = False  # whether to also score each image on a synthetic background
    other_images: ImageSet | None = None  # unseen too, but of classes that the pack lacks


class Outcome(NamedTuple):
    """The result for one labelled image, scored."""

    source: str
    confidence: float  # the first candidate's probability
    is_correct: bool  # the first candidate
    is_named: bool
    has_family: bool  # instead of a label
    is_family_correct: bool
    is_listed: bool
    list_length: int


def select_known_classes(pack: Pack, images: ImageSet) -> ImageSet:
    known = select_classes(images, {label: [] for label in pack.manifest.labels})
    return known.replace_column("specimen", splitting.group_specimens(known))


def select_unseen(pack: Pack, images: ImageSet) -> ImageSet:
    """Exclude each specimen whose id, or one of whose files, the pack was trained on."""
    seen, specimens = [name for names in pack.read_specimen_ids().values() for name in names], images.specimens
    return images[~np.isin(specimens, [*seen, *specimens[np.isin(images.digests, seen)]])]


def record_predictions(pack: Pack, images: ImageSet, runtimes: Sequence[str]) -> dict[str, Records]:
    """Return the predictions of each of `runtimes`. Each image is decoded once."""
    identifiers = {runtime: ImageIdentifier(pack.manifest, pack.load_model(runtime)) for runtime in runtimes}
    results: dict[str, list[ClassProbabilities]] = {runtime: [] for runtime in runtimes}
    for batch in split_batches(_preprocess_images(pack, images), PREDICTION_BATCH_SIZE):
        for runtime, identifier in identifiers.items():
            results[runtime].append(identifier.predict_probabilities(np.stack(batch)))
    return {runtime: _create_prediction_records(pack.manifest, results[runtime], images) for runtime in runtimes}


def _create_prediction_records(
    manifest: Manifest[Any], results: Sequence[ClassProbabilities], images: ImageSet
) -> Records:
    probabilities, labels = np.concatenate([result.probabilities for result in results]), images.labels
    predicted, min_evidence = probabilities.argmax(axis=1), manifest.scoring.min_evidence or 0
    min_probabilities = np.array([manifest.get_min_probability(label) for label in manifest.labels])[predicted]
    margins = np.where(min_probabilities > 0, probabilities.max(axis=1) - min_probabilities, 1)
    evidence_margins = np.concatenate([result.evidence for result in results]) - min_evidence
    return create_records(
        probabilities=probabilities,
        predicted=predicted,
        probability=probabilities.max(axis=1),
        accepted=np.concatenate([result.in_distribution for result in results]) & (margins >= 0),
        decisive=(abs(evidence_margins) > NEAR_THRESHOLD) & (abs(margins) > NEAR_MIN_PROBABILITY),
        label=labels.astype(object),
        correct=np.array(manifest.labels)[predicted] == labels,
        known=np.ones(len(predicted), bool),
    )


def score_cases(cases: Sequence[PackCase], runtime: str = DEFAULT_RUNTIME) -> tuple[Predictions, list[Table]]:
    """Return pooled predictions, and tables of accepted in-distribution and rejected out-of-distribution images."""
    known: dict[str, list[Outcome]] = defaultdict(list)
    rejected: dict[str, list[bool]] = defaultdict(list)
    parts, other_outcomes = [], list[Outcome]()
    for pack, unseen, ood_sets, vary_backgrounds, other_images in cases:
        identifier = ImageIdentifier(pack.manifest, pack.load_model(runtime))
        identify, probabilities = partial(_identify_image, identifier), []
        rng, side = np.random.default_rng(0), pack.manifest.grid.side
        for pixels, item in zip(_preprocess_images(pack, unseen), unseen.items, strict=True):
            probabilities.append(identifier.predict_probabilities(pixels[None]).probabilities)
            image = Image.fromarray(pixels)
            known[UNCHANGED].append(score_answer(identify(image), item.metadata))
            if vary_backgrounds:
                composite = backgrounds.replace_background(image, side, rng, backgrounds.TEST_VARIANTS)
                known["on drawn ground or in a drawn hand"].append(score_answer(identify(composite), item.metadata))
            blurred = identify(image.filter(ImageFilter.GaussianBlur(BLUR_SIGMA * side)))
            rejected[f"the same images, blurred by {BLUR_SIGMA:.1%} of their side"].append(not blurred.shortlist)
        parts.append(Predictions(pack.manifest.labels, unseen, np.log(np.concatenate(probabilities) + 1e-30)))
        if other_images:
            answers = map(identify, _preprocess_images(pack, other_images))
            other_outcomes += map(score_answer, answers, (item.metadata for item in other_images.items))
        for name, ood_images in ood_sets:
            sample = ood_images.sample_items(MAX_OOD_IMAGES, rng)
            rejected[name] += [not identify(pixels).shortlist for pixels in _preprocess_images(pack, sample)]
    columns = ["pictures", "first right %", "named %", "named right %", "named on short list %", "list's length"]
    tables = [Table("Answers", columns, [[name, *_compute_answer_row(each)] for name, each in known.items()])]
    if other_outcomes or cases[0].pack.manifest.naming:
        tables.append(_build_source_table(known[UNCHANGED] + other_outcomes, len(other_outcomes)))
    rows: Rows = [[name, len(flags), compute_percentage(np.array(flags))] for name, flags in rejected.items()]
    return concatenate_predictions(parts), [*tables, Table("Strangers", ["pictures", "count", "unknown %"], rows)]


def score_answer(answer: PictureIdentification, truth: LabelledImage) -> Outcome:
    has_family = answer.is_unsure and answer.group is not None
    return Outcome(
        source=truth.source,
        confidence=answer.candidates[0].probability,
        is_correct=answer.candidates[0].label == truth.label,
        is_named=answer.label != UNKNOWN,
        has_family=has_family,
        is_family_correct=has_family and answer.group == get_family(truth.label),
        is_listed=truth.label in answer.shortlist,
        list_length=len(answer.shortlist),
    )


def _convert_to_records(outcomes: Sequence[Outcome]) -> Records:
    return create_records(**dict(zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)))


def _compute_answer_row(outcomes: Sequence[Outcome]) -> list[Cell]:
    records = _convert_to_records(outcomes)
    named = records[records["is_named"]]
    shares = compute_percentages(records["is_correct"], records["is_named"], named["is_correct"], named["is_listed"])
    return [*shares, round(int(named["list_length"].sum()) / max(len(named), 1), 1)]


def summarize_outcomes(outcomes: Sequence[Outcome]) -> dict[str, Cell]:
    """Return a table's row, by column title. Every percentage is of all the images, including rejected ones."""
    records = _convert_to_records(outcomes)
    shares = {
        "first right %": records["is_correct"],
        "mean confidence %": records["confidence"],
        "named %": records["is_named"],
        "wrong label %": records["is_named"] & ~records["is_correct"],
        "family only %": records["has_family"],
        "wrong family %": records["has_family"] & ~records["is_family_correct"],
        "on short list %": records["is_listed"],
    }
    percentages = {title: compute_percentage(values) for title, values in shares.items()}
    return {"pictures": len(records), **percentages, "list's length": round(float(records["list_length"].mean()), 1)}


def _build_source_table(outcomes: Sequence[Outcome], other_count: int) -> Table:
    total, sources = summarize_outcomes(outcomes), sorted({outcome.source for outcome in outcomes})
    rows: Rows = [["all", *total.values()]]
    for source in sources if len(sources) > 1 else ():
        rows.append([source, *summarize_outcomes([each for each in outcomes if each.source == source]).values()])
    title = f"Answers by source, with {other_count:,} images of classes that the model lacks"
    return Table(title, ["source", *total], rows)


def _identify_image(identifier: ImageIdentifier, image: Image.Image | Pixels) -> PictureIdentification:
    return identifier.identify_views([View(np.asarray(image))])


def _preprocess_images(pack: Pack, images: ImageSet) -> Iterator[Pixels]:
    return (preprocess_image(file, pack.manifest.grid.side) for file in images.files)
