"""The single answer that a sample's photos, minerals and observations give."""

from typing import NamedTuple

from handlens.core.components import get_components
from handlens.core.manifest import UNKNOWN
from handlens.core.results import CANDIDATE_COUNT, ORGANIC, Candidate
from handlens.core.rock_results import Finding
from handlens.determination import (
    SKIP,
    Determination,
    SpecimenEvidence,
    compute_determination,
    load_catalog,
    select_known_answers,
)
from handlens.determination.posterior import MIN_LABEL_PROBABILITY
from handlens.notebook.file_store import FileStore
from handlens.notebook.findings import load_raman_points
from handlens.notebook.sample import Sample

TEXTURE_OBSERVATIONS = {  # what each fabric of rocks.toml implies; the user's own answers take precedence
    "plutonic": {"kind": "rock", "fabric": "crystalline"},
    "volcanic": {"kind": "rock", "grain": "fine"},
    "volcaniclastic": {"kind": "rock", "fabric": "clastic"},
    "clastic": {"kind": "rock", "fabric": "clastic"},
    "muddy": {"kind": "rock", "grain": "fine"},
    "chemical": {"kind": "rock"},
    "schistose": {"kind": "rock", "fabric": "foliated"},
    "gneissic": {"kind": "rock", "fabric": "banded"},
    "granoblastic": {"kind": "rock", "fabric": "crystalline"},
}


class Answer(NamedTuple):
    finding: Finding | None  # None without evidence
    is_combined: bool  # If False, `finding` is the sample's `picture` or `rock`.
    sources: list[str]  # those of "photos", "minerals" and "observations" that are evidence
    determination: Determination  # has the next observation, and each candidate's support


def compute_answer(store: FileStore, sample: Sample) -> Answer:
    """Run no model. Photos alone keep the result of `identify`, and minerals alone a name that `rock` gives."""
    rock = sample.rock if sample.rock and sample.rock.mode and not sample.is_thin_section else None
    minerals, observations = [], select_known_answers(sample.observations, sample.is_thin_section)
    evidence = {
        "photos": sample.photo_probabilities,
        "minerals": rock,
        "observations": {*observations.values()} - {SKIP},
    }
    sources = [source for source, value in evidence.items() if value]
    if rock:
        results = (point.apply_correction() for point in load_raman_points(store, sample) if not point.dropped)
        minerals = [part.label for result in results for part in get_components(result) if part.label != ORGANIC]
        minerals += [name for name, count in sample.tapped.items() for _ in range(count)]
        implied = TEXTURE_OBSERVATIONS.get(sample.texture, {})
        observations |= {key: value for key, value in implied.items() if observations.get(key, SKIP) == SKIP}
    specimen_evidence = SpecimenEvidence(sample.photo_probabilities, minerals, is_thin_section=sample.is_thin_section)
    determination = compute_determination(specimen_evidence, observations)
    if sources == ["photos"]:
        return Answer(sample.picture, False, sources, determination)
    if not sources or (sources == ["minerals"] and rock and rock.is_named):
        return Answer(rock, False, sources, determination)
    return Answer(_create_finding(determination, rock), True, sources, determination)


def _create_finding(determination: Determination, rock: Finding | None) -> Finding:
    """Use the full name of `rock`, such as "biotite monzogranite", if its root name is the best candidate."""
    candidates = [Candidate(item.label, item.probability) for item in determination.candidates[:CANDIDATE_COUNT]]
    best, family, reasons = candidates[0], determination.family, determination.reasons
    root_entry = load_catalog().find_entry(rock.candidates[0].label) if rock and rock.is_named else None
    if rock and root_entry and root_entry.label == best.label:
        return Finding(rock.label, best.probability, candidates, reasons)
    group = family.label if determination.label == UNKNOWN and family.probability >= MIN_LABEL_PROBABILITY else None
    return Finding(determination.label, determination.probability, candidates, reasons, group=group)
