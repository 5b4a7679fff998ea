"""Briefly trained versions of two shipped packs, with some classes and some other specimens held out."""

from pathlib import Path

import numpy as np

from handlens.core.manifest import PICTURE, Manifest
from handlens.datasets.labelled_images import read_labelled_images
from handlens.packs.archive import Pack, find_pack, write_pack
from handlens.pictures.preprocess import PixelGrid
from handlens_compress.pictures.calibration import calibrate_scoring
from handlens_compress.pictures.deployment import Deployment
from handlens_compress.pictures.distillation import Student
from handlens_compress.raman.pipeline import export_raman_members
from handlens_train.api import start
from handlens_train.raman.species import train_model

MIN_SPECIMENS = 4  # of a species that is withheld: enough for five spectra and a test
IMAGE_SIDE = 128  # pixels


def load_or_train_raman_pack(spectra: Path, directory: Path) -> Pack:
    """Hold out every second well-sampled species, and a fifth of the other specimens."""
    file, shipped = directory / "raman.hlpack", Pack(find_pack("raman")).manifest
    if not file.exists():
        run = start("raman", spectra, directory / "raman", {"epochs": 50})
        references = run.examples
        counts = references[references.original].count_specimens()
        withheld = [species for species, count in counts.items() if count >= MIN_SPECIMENS][::2]
        kept = np.isin(references.species, list(set(shipped.labels) - set(withheld))) & (references.assign_folds(5) > 0)
        trained = train_model(run, "withheld", references[kept], references[~kept])
        calibration = {"min_evidence": shipped.scoring.min_evidence, "temperature": shipped.scoring.temperature}
        write_pack(file, trained.manifest.replace_scoring(**calibration), export_raman_members(trained))
    return Pack(file)


def load_or_train_specimen_pack(images: Path, directory: Path) -> Pack:
    """Hold out every third class and a third of the other specimens. Use no teacher or out-of-distribution images."""
    if not (file := directory / "specimen.hlpack").exists():
        labels = sorted({image.label for image in read_labelled_images(images)})
        kept: dict[str, list[str]] = {label: [] for index, label in enumerate(labels) if index % 3}
        settings = {"classes": kept, "folds": 3, "distillation": {"teachers": []}, "network": {"side": IMAGE_SIDE}}
        run = start("specimen", images, directory / "specimen", {"epochs": 8}, settings)
        deployment = Deployment(Student(run), 0)
        network = deployment.train_network("aware")
        scoring = calibrate_scoring(deployment.predict_held_out(network), run.recipe.accept)
        manifest = Manifest(run.recipe.name, PICTURE, deployment.student.classes, PixelGrid(IMAGE_SIDE), scoring)
        write_pack(file, manifest, deployment.export_members(network, "aware"))
    return Pack(file)
