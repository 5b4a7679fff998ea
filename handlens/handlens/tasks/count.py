"""Point-counts a sample's photos as the fields of one thin section."""

from collections.abc import Sequence
from pathlib import Path

from handlens.core.errors import HandlensError
from handlens.core.manifest import UNKNOWN
from handlens.core.rock_results import Finding, Share
from handlens.counting.categories import CLASSES, DEFAULT_CATEGORIES
from handlens.counting.classification import has_count_labels
from handlens.counting.section import Section, get_photo_name
from handlens.counting.settings import CountSettings
from handlens.pictures.identifier import ImageIdentifier
from handlens.pictures.subjects import SubjectError
from handlens.tasks.base import PictureTask, remove_advice


def _compute_finding(
    identifier: ImageIdentifier, photos: Sequence[Path], settings: CountSettings, force: bool = False
) -> Finding:
    """The finding's mode is QFL for the default categories, and otherwise all categories."""
    try:
        section = Section(identifier, photos, settings, force)
        count = section.summarize_checks(settings.checks).count
    except SubjectError as error:
        return Finding(UNKNOWN, reasons=[remove_advice(str(error))], suggested_model=error.suggested_model)
    except HandlensError as error:
        return Finding(UNKNOWN, reasons=[str(error)])
    failures = [
        f"{get_photo_name(views[0])} was left out: {remove_advice(str(error))}"
        for views, error in section.errors.items()
    ]
    qfl = list(map(Share, CLASSES, count.qfl, count.qfl_low, count.qfl_high))
    mode = qfl if section.categories == DEFAULT_CATEGORIES else count.mode
    return Finding(count.name, None, count.candidates, count.reasons + failures, mode)


TASK = PictureTask(has_count_labels, _compute_finding, is_teachable=False)
