"""Predicts one label from all of a sample's photos."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

from handlens.core.rock_results import Finding
from handlens.counting.settings import CountSettings
from handlens.pictures.identifier import ImageIdentifier, View
from handlens.pictures.preprocess import preprocess_image
from handlens.tasks.base import PictureTask, remove_advice


@lru_cache(maxsize=64)  # so that adding a view decodes only that one, and runs the network only on it
def load_view(file: Path, side: int) -> View:
    return View(preprocess_image(file, side), file.name, output_cache=WeakKeyDictionary())


def _compute_finding(
    identifier: ImageIdentifier, photos: Sequence[Path], _: CountSettings, force: bool = False
) -> Finding:
    result = identifier.identify_views([load_view(photo, identifier.manifest.grid.side) for photo in photos], force)
    reasons = [remove_advice(result.reason)] if result.reason else []
    if result.views and len(photos) > 1:
        rejected = len(photos) - len(result.views)
        reasons.append(f"{len(result.views)} views fused" + f"; {rejected} blank or blurred, left out" * bool(rejected))
    return Finding(
        result.label,
        result.probability,
        result.candidates,
        reasons,
        probabilities=result.probabilities,
        group=result.group,
        suggested_model=result.suggested_model,
    )


TASK = PictureTask(lambda _: True, _compute_finding, is_teachable=True)
