"""The sample record. Field names are serialized, so renaming one requires a migration."""

import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal
from uuid import uuid4

from handlens.core.errors import HandlensError
from handlens.core.manifest import PICTURE, RAMAN, UNKNOWN
from handlens.core.rock_results import Finding
from handlens.counting.settings import DEFAULT_POINT_COUNT, MAX_POINT_COUNT, CountSettings
from handlens.families import FAMILIES
from handlens.notebook.model_store import TAUGHT_PREFIX, get_model_subject
from handlens.pictures.subjects import FIELD_MODEL

MODEL_FIELDS = {PICTURE: "model", RAMAN: "raman_model"}  # Settings of the same names hold the last selection.
MAX_TAPPED_POINTS = 100_000
HAND_SPECIMEN = "specimen"  # the `Model.subject` whose photos are evidence in a determination
FINDING_INPUTS = {  # the fields that each finding is computed from
    "picture": {
        "photos",
        "model",
        "forced_model",
        "checks",
        "categories",
        "first_views",
        "point_count",
        "random_checks",
    },
    "rock": {"scans", "raman_model", "corrections", "dropped", "tapped", "texture"},
}
ANSWER_INPUTS = "picture", "rock", "observations", "model"  # Every other input of `determination` resets one of these.
Status = Literal["draft", "saved", "deleted", "lesson"]  # "lesson": the examples of a class to teach
LISTED_STATUSES: tuple[Status, ...] = "draft", "saved"
RETAINED_STATUSES: tuple[Status, ...] = *LISTED_STATUSES, "lesson"  # all but the bin
PhotoRole = Literal["specimen", "context"]
PHOTO_FIELDS: dict[PhotoRole, str] = {"specimen": "photos", "context": "context_photos"}


def format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")


def get_finding_name(finding: Finding | None) -> str:
    """Return the label, or else the family if only that is probable, or else ""."""
    return (finding.label if finding.is_named else finding.group or "").replace("_", " ") if finding else ""


@dataclass(frozen=True)
class Location:
    latitude: float  # WGS 84 degrees
    longitude: float
    source: str  # gps, photo or typed
    accuracy: float | None = None  # metres
    altitude: float | None = None

    def __post_init__(self) -> None:
        if not abs(self.latitude) <= 90:
            raise HandlensError(f"latitude comes first and must be within ±90°, got {self.latitude}")
        if not abs(self.longitude) <= 180:
            raise HandlensError(f"longitude follows latitude and must be within ±180°, got {self.longitude}")


@dataclass(frozen=True)
class Scan:
    file: str  # of one or more spectra
    answers: str  # the file of their identifications, which are too many for the record in the case of a map
    pack: str


@dataclass(frozen=True)
class Sample:
    """Files are referenced by their names in the `FileStore`. A Raman or counted point's key is "file#index"."""

    id: str  # the field number, as written on the bag
    uid: str = field(default_factory=lambda: uuid4().hex)
    status: Status = "draft"
    time: str = field(default_factory=lambda: format_timestamp(time.time()))  # ISO 8601, with the UTC offset
    original_time: str = ""  # the value of `time` before a photo's replaced it
    changed: float = 0.0  # Unix timestamp of the last edit
    edit_times: dict[str, float] = field(default_factory=dict, compare=False)  # the same by field and item
    igsn: str = ""
    own_name: str = ""
    notes: str = ""
    station: str = ""  # the uid of its station, which holds the position; "" for a lesson
    context_photos: list[str] = field(default_factory=list)  # neither identified nor used for training
    captions: dict[str, str] = field(default_factory=dict)  # by file name, for photos of either role

    photos: list[str] = field(default_factory=list)
    model: str = FIELD_MODEL
    forced_model: str = ""  # the model that the user applied although it refused the photos' subject
    checks: dict[str, str] = field(default_factory=dict)  # the categories of counted points, in the order given
    categories: str = ""  # of a point count, as `parse_categories` takes them
    first_views: dict[str, str] = field(default_factory=dict)  # the user's pairing of photos: see `group_photos`
    point_count: int = DEFAULT_POINT_COUNT  # of each field's grid
    random_checks: bool = False  # whether the checks are a random sample that is not in the checking order
    picture: Finding | None = None

    scans: list[Scan] = field(default_factory=list)
    raman_model: str = FAMILIES[RAMAN].default_model
    corrections: dict[str, str] = field(default_factory=dict)  # the geologist's minerals for Raman points
    dropped: list[str] = field(default_factory=list)
    tapped: dict[str, int] = field(default_factory=dict)  # manually counted points per mineral
    texture: str = ""
    rock: Finding | None = None

    observations: dict[str, str] = field(default_factory=dict)  # in the order given; may hold another version's keys
    determination: Finding | None = None  # the combined result; None where `picture` or `rock` is the only evidence

    def __post_init__(self) -> None:
        for text in self.time, self.original_time or self.time:
            datetime.fromisoformat(text).timestamp()  # Raises for an invalid time.
        if (point_count := sum(map(abs, self.tapped.values()))) > MAX_TAPPED_POINTS:
            raise HandlensError(f"a sample takes at most {MAX_TAPPED_POINTS:,} tapped points, got {point_count:,}")
        if not 1 <= self.point_count <= MAX_POINT_COUNT:
            raise HandlensError(f"point_count must be from 1 to {MAX_POINT_COUNT:,}, got {self.point_count:,}")
        if self.photos and any(str(key).isdecimal() for key in self.checks):  # Schema 1 has the first photo's indices.
            checks = {
                f"{self.photos[0]}#{key}" if str(key).isdecimal() else key: label for key, label in self.checks.items()
            }
            object.__setattr__(self, "checks", checks)
            object.__setattr__(self, "random_checks", True)  # Its app shuffled the points.

    @property
    def count_settings(self) -> CountSettings:
        return CountSettings(*(getattr(self, name) for name in CountSettings._fields))

    @property
    def is_thin_section(self) -> bool:
        """Whether it is one crystal under the microscope: its model is OPTICAL_MODEL, or a copy of that."""
        from handlens.determination import OPTICAL_MODEL  # The import would delay the app's first screen.

        return bool(re.fullmatch(rf"({TAUGHT_PREFIX})?{OPTICAL_MODEL}(-\d+)?", self.model))

    @property
    def photo_probabilities(self) -> dict[str, float]:
        """The class probabilities that a determination uses. A record of schema 1 has only the best five."""
        if not (picture := self.picture):
            return {}
        if picture.probabilities or not picture.is_named or get_model_subject(self.model) != HAND_SPECIMEN:
            return picture.probabilities
        return {candidate.label: candidate.probability for candidate in picture.candidates}

    @property
    def result(self) -> Finding | None:
        """The finding that names the sample: `determination`, or else `rock`, or else a `picture` that neither uses."""
        picture = None if self.determination and self.photo_probabilities else self.picture
        findings = filter(None, (self.determination or self.rock, picture))
        return max(findings, key=lambda finding: (finding.is_named, bool(get_finding_name(finding))), default=None)

    @property
    def suggestion(self) -> str:
        """The model's name for the sample, whatever `own_name` is."""
        return get_finding_name(self.result)

    @property
    def name(self) -> str:
        return self.own_name.strip() or self.suggestion

    @property
    def minerals(self) -> list[str]:
        """The minerals that were tapped in, confirmed or measured. A share whose interval reaches 0 is omitted."""
        dropped = set(self.dropped)
        corrected = (name.casefold() for key, name in self.corrections.items() if key not in dropped)
        measured = (share.mineral for share in (self.rock.mode if self.rock else ()) if share.low)
        return [name for name in dict.fromkeys([*measured, *self.tapped, *corrected]) if name != UNKNOWN]

    @property
    def all_photos(self) -> list[str]:
        return [*self.photos, *self.context_photos]

    @property
    def file_names(self) -> list[str]:
        return [*self.all_photos, *(file for scan in self.scans for file in (scan.file, scan.answers))]

    @property
    def is_empty(self) -> bool:
        text = (self.own_name + self.notes + self.igsn).strip()
        return not (self.file_names or self.tapped or self.observations or text)
