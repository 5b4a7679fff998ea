"""The results of `rock` and `count`, and a result's stored form. Field names are the keys that `--json` prints."""

from dataclasses import dataclass, field

from handlens.core.manifest import UNDETERMINED, UNKNOWN
from handlens.core.results import Candidate, Failure, Identification


@dataclass(frozen=True)
class Share:
    """A mineral's percentage of a rock's volume, with a 95% interval."""

    mineral: str
    percent: float
    low: float
    high: float


@dataclass(frozen=True)
class Rock:
    rock: str  # a root name, or "undetermined"
    name: str
    broad: str  # granite, sandstone, limestone or other
    candidates: list[Candidate]
    reasons: list[str]
    method: str
    minerals: dict[str, float]  # the points, or the amount in a mode, under each name
    points: list[Identification]
    failures: list[Failure]
    names: dict[str, str] = field(default_factory=dict)  # a sandstone's, by scheme
    mode: list[Share] = field(default_factory=list)
    provisional: bool = False  # fewer than ten points were named
    more_points_would_help: bool | None = None
    sample: str | None = None  # a table row's id


@dataclass(frozen=True)
class CountedPoint:
    x: float  # fractions of the field's width and height, from the top left
    y: float
    label: str
    model: str  # the model's own label
    probability: float  # of the model's label
    checked: bool = False  # whether the label is the petrographer's


@dataclass(frozen=True)
class Count:
    file: str | None  # None for pooled fields
    views: list[str]
    qfl: list[float]  # percent of the framework grains; empty if the categories are not a sandstone's
    qfl_low: list[float]  # 95% intervals, with the model's error
    qfl_high: list[float]
    name: str  # Garzanti's for a sandstone, or "undetermined"
    names: dict[str, str]  # by scheme
    candidates: list[Candidate]
    shares: dict[str, float]  # percent of all the points
    reasons: list[str]
    points: list[CountedPoint]
    saved: list[str] = field(default_factory=list)  # the overlay, the table of points, and any diagrams
    mode: list[Share] = field(default_factory=list)  # `shares` with their intervals
    ternaries: dict[str, list[Share]] = field(default_factory=dict)  # each diagram's corners, by a name such as QmFLt
    point_count: int = 0
    checked_count: int = 0
    more_points: int | None = None  # to check for a name, or a more probable one; None if the fields have too few
    probability: float | None = None  # of the scheme's field that gives `name`; None if there is no name


@dataclass(frozen=True)
class Finding:
    """A result as the notebook stores it. Changing a field needs a migration."""

    label: str
    probability: float | None = None  # a rock's is that of its root name, the first candidate
    candidates: list[Candidate] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    mode: list[Share] = field(default_factory=list)
    pack: str = ""  # its name and the start of its SHA-256; none for tapped minerals
    provisional: bool = False  # a rock from fewer than ten named points
    probabilities: dict[str, float] = field(default_factory=dict)  # these three as in `PictureIdentification`
    group: str | None = None
    suggested_model: str | None = None

    @property
    def is_named(self) -> bool:
        return self.label not in (UNKNOWN, UNDETERMINED)
