"""Inference on a sample's photos, Raman points and manually counted minerals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handlens.core.manifest import PICTURE, UNDETERMINED, UNKNOWN
from handlens.core.results import Component, Identification
from handlens.core.rock_results import Finding
from handlens.determination import SpecimenEvidence, compute_determination
from handlens.geology.explanation import Explanation, explain_points
from handlens.geology.knowledge import load_knowledge
from handlens.geology.reranking import rerank_points
from handlens.inference.identification import identify, load_identifier
from handlens.notebook.file_store import FileStore, get_original_name
from handlens.notebook.model_store import Model, read_model
from handlens.notebook.sample import HAND_SPECIMEN, MODEL_FIELDS, Sample, Scan
from handlens.notebook.serialization import decode_record, encode_record
from handlens.notebook.store import Notebook
from handlens.packs.archive import DEFAULT_RUNTIME, find_pack
from handlens.pictures.identifier import View
from handlens.pictures.subjects import FIELD_MODEL
from handlens.raman.reading import read_spectra
from handlens.raman.spectrum import Spectrum


class RamanPoint(NamedTuple):
    key: str
    file: str
    identification: Identification
    correction: str | None
    dropped: bool

    @property
    def label(self) -> str:
        return self.correction or self.identification.label

    @property
    def finding(self) -> Finding:
        """The model's result, whether or not it is corrected."""
        result = self.identification
        reranking = (
            result.reranked_from and f"was {result.reranked_from}: the rock's other points favour {result.label}"
        )
        reasons = [reason for reason in (result.reason, reranking) if reason]
        return Finding(result.label, result.probability, reasons=reasons)

    def apply_correction(self) -> Identification:
        """Return the result under the file's original name. A correction replaces all the model's components."""
        result = replace(self.identification, file=get_original_name(self.file))
        if not self.correction:
            return result
        fields = result.file, result.index, self.correction, None, None, "named by the geologist", result.candidates
        return Identification(*fields, result.position, [Component(self.correction, None, 1.0)])


def save_images_as_sample(
    notebook: Notebook, images: Sequence[Path], *, model: str | Path, runtime: str = DEFAULT_RUNTIME, notes: str = ""
) -> Sample:
    """Save views of one grain or specimen as a new sample, with their fused prediction."""
    base_model = read_model(find_pack(model))
    with notebook.protect_files():
        photos = list(dict.fromkeys(map(notebook.file_store.store_file, images)))
        sample = Sample("", photos=photos, model=base_model.name)
        finding = compute_image_finding(notebook.file_store, sample, base_model, runtime)
        return notebook.add_sample(status="saved", notes=notes, photos=photos, model=base_model.name, picture=finding)


def preload_model(notebook: Notebook) -> None:
    """Warm up the selected image model and the catalog, so that the first photo does not wait for them."""
    compute_determination(SpecimenEvidence(), {})
    name = notebook.get_setting(MODEL_FIELDS[PICTURE]) or FIELD_MODEL
    model = notebook.model_store.load_model(name)
    blank = np.zeros(model.manifest.grid.shape, np.uint8)
    load_identifier(model.path, DEFAULT_RUNTIME).identify_views([View(blank, model.signature)])


def compute_image_finding(store: FileStore, sample: Sample, model: Model, runtime: str = DEFAULT_RUNTIME) -> Finding:
    finding, missing = Finding(UNKNOWN), _describe_missing_files(store, {photo: photo for photo in sample.photos})
    if photos := _list_stored_photos(store, sample):
        identifier, is_forced = load_identifier(model.path, runtime), sample.forced_model == model.name
        finding = model.picture_task.compute_finding(identifier, photos, sample.count_settings, is_forced)
    probabilities = finding.probabilities if model.subject == HAND_SPECIMEN or sample.is_thin_section else {}
    return replace(finding, reasons=missing + finding.reasons, pack=model.signature, probabilities=probabilities)


def create_scan(store: FileStore, file: str, model: Model) -> Scan:
    """Identify the spectra in `file` and store the results. Raise `HandlensError` if it holds none."""
    results = identify(load_spectra(store.get_path(file)), model=model.path)
    return Scan(file, store.store_content("answers.json", encode_record(results).encode()), model.signature)


def load_raman_points(store: FileStore, sample: Sample) -> list[RamanPoint]:
    points, dropped = [], set(sample.dropped)
    for scan in sample.scans:
        if (path := store.get_path(scan.answers)).exists():
            for identification in _load_identifications(path):
                key = f"{scan.file}#{identification.index}"
                points.append(RamanPoint(key, scan.file, identification, sample.corrections.get(key), key in dropped))
    return points


def load_reranked_points(store: FileStore, sample: Sample, model: Model | None) -> list[RamanPoint]:
    """Return all the points, with the labels that the rock counts. `model` is the one that identified them."""
    points = load_raman_points(store, sample)
    if not model:
        return points
    manual_labels, measured = _collect_evidence(sample, points)
    results = rerank_points(manual_labels, [*measured.values()], model.manifest, load_knowledge(), sample.texture)
    reranked = dict(zip(measured, results, strict=True))
    return [point._replace(identification=reranked.get(i, point.identification)) for i, point in enumerate(points)]


def explain_rock(store: FileStore, sample: Sample, model: Model | None) -> Explanation | None:
    """Deduce the rock, or return None if no mineral was named. `model` is the one that identified the Raman points."""
    manual_labels, measured = _collect_evidence(sample, load_raman_points(store, sample))
    manifest = model.manifest if model else None
    return explain_points(manual_labels, [*measured.values()], manifest, load_knowledge(), sample.texture)[0]


def compute_rock_finding(store: FileStore, sample: Sample, model: Model | None) -> Finding:
    pack = model.signature if model else ""
    missing = _describe_missing_files(store, {scan.file: scan.answers for scan in sample.scans})
    if not (result := explain_rock(store, sample, model)):
        return Finding(UNDETERMINED, reasons=["no mineral was named", *missing], pack=pack)
    probability = next((rock.probability for rock in result.candidates if rock.label == result.rock), None)
    reasons = result.reasons + missing
    return Finding(result.name, probability, result.candidates, reasons, result.mode, pack, result.is_provisional)


@lru_cache(maxsize=1)  # A map takes seconds to read, and its points are viewed one after another.
def load_spectra(file: Path) -> list[Spectrum]:
    return read_spectra(file)


def _collect_evidence(sample: Sample, points: Sequence[RamanPoint]) -> tuple[list[str], dict[int, Identification]]:
    """Return the labels that the user gave, and the model's results for the other kept `points`, by index."""
    kept = {index: point for index, point in enumerate(points) if not point.dropped}
    manual_labels = [name for name, count in sample.tapped.items() for _ in range(count)]
    manual_labels += [point.correction.casefold() for point in kept.values() if point.correction]
    return manual_labels, {index: point.identification for index, point in kept.items() if not point.correction}


def _describe_missing_files(store: FileStore, required_files: dict[str, str]) -> list[str]:
    """`required_files` maps each attached file to the stored file that its result is read from."""
    missing = (name for name, required in required_files.items() if not store.get_path(required).exists())
    return [f"{get_original_name(name)} is missing from the notebook, and was left out" for name in missing]


def _list_stored_photos(store: FileStore, sample: Sample) -> list[Path]:
    return [path for path in map(store.get_path, sample.photos) if path.exists()]


@lru_cache(maxsize=2048)
def _load_identifications(file: Path) -> list[Identification]:
    return decode_record(file.read_bytes(), list[Identification])
