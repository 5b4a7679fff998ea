"""A set of images, each decoded once to validate it and compute its hash."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from handlens.core.arrays import Floats
from handlens.core.errors import HandlensError
from handlens.core.files import compute_file_digest
from handlens.core.results import Failure
from handlens.datasets.labelled_images import LabelledImage, read_labelled_images
from handlens.pictures.preprocess import preprocess_image
from handlens_runtimes.cores import map_in_parallel
from handlens_train.dataset import Dataset
from handlens_train.pictures import duplicates

Strings = NDArray[np.str_]

log = logging.getLogger(__name__)


class ScannedImage(NamedTuple):
    metadata: LabelledImage
    digest: str  # of the file's bytes
    texture: Floats  # see `duplicates.extract_texture`


class ImageSet(Dataset[ScannedImage]):
    def __add__(self, other: "ImageSet") -> "ImageSet":
        return ImageSet(self.items + other.items)

    @property
    def files(self) -> list[Path]:
        return [item.metadata.file for item in self.items]

    @property
    def digests(self) -> Strings:
        return np.array([item.digest for item in self.items], str)

    @property
    def labels(self) -> Strings:
        return self.get_column("label")

    @property
    def specimens(self) -> Strings:
        return self.get_column("specimen")

    def get_column(self, field: str) -> Strings:
        """Return one metadata field of every image."""
        return np.array([getattr(item.metadata, field) for item in self.items], str)

    def replace_column(self, field: str, values: Iterable[str]) -> "ImageSet":
        pairs = zip(self.items, values, strict=True)
        changed = [item._replace(metadata=item.metadata._replace(**{field: str(value)})) for item, value in pairs]  # type: ignore[arg-type]
        return ImageSet(changed)

    def compute_fingerprint(self) -> str:
        rows = [(item.digest, item.metadata.label, item.metadata.specimen, item.metadata.grain) for item in self.items]
        return hashlib.sha256(repr(rows).encode()).hexdigest()


def read_images(data: Path, model: str | None = None, labelled: bool = True) -> ImageSet:
    """Unreadable images are logged and skipped, as are unlabelled ones unless `labelled` is false."""
    images, failures = scan_images(read_labelled_images(data, model))
    if labelled:
        unlabelled = images.labels == ""
        failures += [Failure(str(file), "it has no label") for file in images[unlabelled].files]
        images = images[~unlabelled]
    if not len(images):
        raise HandlensError(f"no image in {data} can be used; the first, {failures[0].file}: {failures[0].error}")
    for failure in failures:
        log.warning("left out %s: %s", failure.file, failure.error)
    return images


def read_unlabelled(directories: Iterable[Path]) -> ImageSet:
    return sum((read_images(directory, labelled=False) for directory in directories), ImageSet([]))


def scan_images(images: Sequence[LabelledImage]) -> tuple[ImageSet, list[Failure]]:
    """Results are sorted by path, so the row order of a label table has no effect."""
    results = list(map_in_parallel(_scan_image, sorted(images, key=lambda image: image.file.as_posix())))
    failures = [result for result in results if isinstance(result, Failure)]
    return ImageSet([result for result in results if isinstance(result, ScannedImage)]), failures


def _scan_image(image: LabelledImage) -> ScannedImage | Failure:
    try:
        texture = duplicates.extract_texture(preprocess_image(image.file, duplicates.THUMBNAIL_SIDE))
    except HandlensError as error:
        return Failure(str(image.file), str(error))
    return ScannedImage(image, compute_file_digest(image.file), texture)
