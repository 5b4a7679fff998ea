"""Names minerals and rocks offline."""

from importlib import import_module
from typing import TYPE_CHECKING

from handlens.core.errors import HandlensError
from handlens.core.results import (
    AssignedPeak,
    Candidate,
    Component,
    Composition,
    Failure,
    Identification,
    LibraryMatch,
    MineralCandidate,
    PackFile,
    PictureFile,
    PictureIdentification,
    SpectrumFile,
    Taught,
)

if TYPE_CHECKING:
    from handlens.core.rock_results import Count, CountedPoint, Rock, Share
    from handlens.counting.point_count import count
    from handlens.determination import Determination, SpecimenCandidate
    from handlens.inference.identification import identify, identify_each
    from handlens.inference.inspection import inspect
    from handlens.inference.teaching import teach
    from handlens.raman.spectrum import Spectrum
    from handlens.rocks import rock, rock_table
    from handlens.specimens import determine_specimen

__all__ = [
    "AssignedPeak",
    "Candidate",
    "Component",
    "Composition",
    "Count",
    "CountedPoint",
    "Determination",
    "Failure",
    "HandlensError",
    "Identification",
    "LibraryMatch",
    "MineralCandidate",
    "PackFile",
    "PictureFile",
    "PictureIdentification",
    "Rock",
    "Share",
    "SpecimenCandidate",
    "Spectrum",
    "SpectrumFile",
    "Taught",
    "count",
    "determine_specimen",
    "identify",
    "identify_each",
    "inspect",
    "rock",
    "rock_table",
    "teach",
]

# Each is imported on first use, so that one task does not import the modules of the others.
_MODULES_BY_NAME = {
    "Count": "core.rock_results",
    "CountedPoint": "core.rock_results",
    "Determination": "determination",
    "Rock": "core.rock_results",
    "Share": "core.rock_results",
    "SpecimenCandidate": "determination",
    "Spectrum": "raman.spectrum",
    "count": "counting.point_count",
    "determine_specimen": "specimens",
    "identify": "inference.identification",
    "identify_each": "inference.identification",
    "inspect": "inference.inspection",
    "rock": "rocks",
    "rock_table": "rocks",
    "teach": "inference.teaching",
}

if not TYPE_CHECKING:  # With a `__getattr__`, a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
