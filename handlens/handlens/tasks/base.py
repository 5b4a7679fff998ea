"""The interface of a picture task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from handlens.core.rock_results import Finding
from handlens.counting.settings import CountSettings
from handlens.pictures.identifier import ImageIdentifier


class FindingFunction(Protocol):
    def __call__(
        self, identifier: ImageIdentifier, photos: Sequence[Path], settings: CountSettings, /, force: bool = False
    ) -> Finding:
        """`photos` never change, and so may be cached. `settings` has the user's input to a point count.

        `force` gives a finding for photos of another subject too.
        """


class PictureTask(NamedTuple):
    accepts_labels: Callable[[Sequence[str]], bool]
    compute_finding: FindingFunction
    is_teachable: bool


def remove_advice(reason: str) -> str:
    """A reason's advice follows its first semicolon and names commands, which the app's users do not run."""
    return reason.partition("; ")[0]
