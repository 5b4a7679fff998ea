"""The results of `identify`, `inspect` and `teach`. Field names are the keys that `--json` prints."""

from dataclasses import dataclass, field
from typing import Generic, SupportsFloat, TypeVar

from handlens.core.manifest import UNKNOWN

Position = tuple[float, float]  # x and y on the stage, in the file's own unit
CANDIDATE_COUNT = 5
GLASS, ORGANIC, DISORDERED_CARBON = "glass", "organic", "disordered carbon"  # labels of spectra that are not species
NOT_A_MINERAL = "not a mineral"  # prefix of `reason` for the label ORGANIC
NO_BAND = "no band"  # prefix of `reason` for a spectrum of only fluorescence or noise


@dataclass(frozen=True)
class Failure:
    """A file that could not be used."""

    file: str | None
    error: str


@dataclass(frozen=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True)
class MineralCandidate(Candidate):
    group: str | None
    spread: float  # standard deviation of the probability over the Monte Carlo dropout passes


@dataclass(frozen=True)
class Component:
    """One phase under a Raman point."""

    label: str
    group: str | None
    fraction: float  # of the Raman signal, not of the volume


@dataclass(frozen=True)
class Composition:
    """A position in a solid-solution series, from fitted peaks."""

    measure: str  # such as "Fo"
    value: float  # mol%
    uncertainty: float  # one standard deviation, in mol%


@dataclass(frozen=True)
class LibraryMatch:
    """A spectrum in the user's reference library."""

    label: str
    file: str
    index: int
    correlation: float


@dataclass(frozen=True)
class AssignedPeak:
    position: float  # cm⁻¹
    height: float  # relative to the strongest band
    label: str | None  # of the component that has an expected band there


CandidateT = TypeVar("CandidateT", bound=Candidate)


@dataclass(frozen=True)
class BaseIdentification(Generic[CandidateT]):
    file: str | None  # None for an in-memory input
    index: int  # in its file, or among the in-memory inputs, from 0
    label: str  # a class, a mineral group when the species is ambiguous, or "unknown"
    group: str | None
    probability: float | None  # of the label
    reason: str | None  # why the label is "unknown"
    candidates: list[CandidateT]


@dataclass(frozen=True)
class Identification(BaseIdentification[MineralCandidate]):
    """The result for a spectrum."""

    position: Position | None = None
    components: list[Component] = field(default_factory=list)  # strongest first; empty if the label is "unknown"
    composition: Composition | None = None  # of the first component
    library_matches: list[LibraryMatch] = field(default_factory=list)  # best first, if a library was searched
    reranked_from: str | None = None  # the model's label, if a rock's assemblage changed it
    plot: str | None = None  # the file that `explain` wrote
    peaks: list[AssignedPeak] = field(default_factory=list)  # those labelled in `plot`, by position
    phase_map: str | None = None  # the file that `explain` wrote for this point's map


@dataclass(frozen=True)
class PictureIdentification(BaseIdentification[Candidate]):
    shortlist: list[str]  # the prediction set, for about 90% coverage; empty if the image is rejected
    views: list[str | None]  # the files that were used: those that are neither blank nor blurred
    model: str
    classes: list[str]  # all of the model's classes
    heat_map: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)  # of every class; empty if the image is rejected
    group_probability: float | None = None  # when `group` is the answer, because no label is probable enough
    suggested_model: str | None = None  # the shipped model for the image, if it is of another subject

    @property
    def is_unsure(self) -> bool:
        """Whether the image is accepted, but no class is probable enough to be its label."""
        return self.label == UNKNOWN and bool(self.probabilities)


@dataclass(frozen=True)
class SpectrumFile:
    file: str
    spectra: int
    points: int  # of the longest spectrum
    min_shift: float  # cm⁻¹
    max_shift: float


@dataclass(frozen=True)
class PictureFile:
    file: str
    format: str
    width: int  # pixels, after applying the orientation tag
    height: int
    mode: str  # as Pillow names it


@dataclass(frozen=True)
class PackFile:
    file: str
    name: str
    task: str
    labels: list[str]
    runtimes: list[str]
    card: str  # Markdown


@dataclass(frozen=True)
class Taught:
    """A pack that `teach` wrote."""

    file: str
    name: str
    task: str
    labels: list[str]  # every taught class in the pack, from this call and earlier ones
    examples: dict[str, int]  # the example count of each
    base: str  # the pack that the network came from
    inherited: int  # how many classes of that pack are kept
    warnings: list[str]  # about classes that are likely to be misclassified
    failures: list[Failure]  # examples that were left out


def round_probability(probability: SupportsFloat) -> float:
    return round(float(probability), 4)
