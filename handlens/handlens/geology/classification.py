"""A rock's root name, scheme field and mode, derived from the posterior."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from handlens.core.manifest import UNDETERMINED
from handlens.core.results import CANDIDATE_COUNT, DISORDERED_CARBON, Candidate, round_probability
from handlens.core.rock_results import Share
from handlens.geology import schemes
from handlens.geology.deduction import Posterior, classify_mode, compute_posterior, sum_weights_by_key
from handlens.geology.minerals import get_group_names, normalize_species_name

CONFIDENT_PROBABILITY = 0.8  # of the top name, from which more points are not suggested
EXTRA_POINTS = 50
MIN_PROBABILITY_GAIN = 0.05  # from EXTRA_POINTS, for more points to be suggested
Z_95 = 1.96  # standard deviations on each side of a 95% interval
CARBONACEOUS_MATTER = "carbonaceous matter"


class Classification:
    def __init__(self, posterior: Posterior, texture: str = "") -> None:
        self.posterior, self.texture = posterior, texture
        self.evidence, self.knowledge = posterior.evidence, posterior.knowledge
        self.rock, self.is_provisional = next(iter(posterior.root_probabilities)), self.evidence.is_provisional
        self.probability = posterior.root_probabilities[self.rock]
        index, self._is_calcic, self.scheme_name = _select_classification(posterior, self.rock)
        (self.title, self.rock_type), self.matches_texture = posterior.rocks[index], posterior.texture_mask[index]
        self.parts = self.knowledge.compute_parts(posterior.mode[None], [self._is_calcic])[0]
        # The constituents that each identified name may stand for.
        self.constituents = {
            mineral: [self.knowledge.constituent_names[column] for column in np.flatnonzero(row)]
            for mineral, row in zip(self.evidence.minerals, posterior.membership, strict=True)
        }

    @property
    def candidates(self) -> list[Candidate]:
        ranked = list(self.posterior.root_probabilities.items())[:CANDIDATE_COUNT]
        return [Candidate(root, round_probability(probability)) for root, probability in ranked]

    @property
    def diagram(self) -> str:
        """The title of the ternary diagram that gave the name, or "" if none did."""
        return "" if self.is_provisional or self.ambiguous_minerals else self.scheme_name.diagram

    @cached_property
    def mode(self) -> list[Share]:
        """The identified minerals as counted. Each 95% interval allows the unidentified share to be that mineral."""
        minerals, unidentified = self.evidence.minerals, self.evidence.unidentified_share
        amounts = sum_weights_by_key(map(self.get_label, minerals), np.array(list(minerals.values())))
        shares = []
        for label, amount in amounts.items():
            share = amount / self.evidence.identified_amount
            interval = _compute_wilson_interval(share, self.evidence.point_count)
            low, high = ((1 - unidentified) * bound for bound in interval)
            shares.append(Share(label, *(round(100 * value, 1) for value in (share, low, high + unidentified))))
        return [share for share in shares if share.percent]

    @property
    def more_points_would_help(self) -> bool:
        return self.is_provisional or self.projected_probability >= self.probability + MIN_PROBABILITY_GAIN

    @cached_property
    def projected_probability(self) -> float:
        """The top name's probability after EXTRA_POINTS more points with the same distribution."""
        evidence = self.evidence
        if evidence.is_mode or self.probability >= CONFIDENT_PROBABILITY:
            return self.probability
        extended = replace(evidence, counts=evidence.counts * (1 + EXTRA_POINTS / evidence.point_count))
        return max(compute_posterior(extended, self.knowledge, self.texture).root_probabilities.values())

    @cached_property
    def ambiguous_minerals(self) -> list[str]:
        """The names, such as plain "feldspar", whose division among constituents would change the field."""
        mean, ambiguous = self.posterior.weights @ self.posterior.modes, []
        for mineral, row in zip(self.evidence.minerals, self.posterior.membership, strict=True):
            if self.scheme_name.diagram and not self._is_one_part(mineral):
                modes = self.posterior.compute_modes(np.vstack([mean, mean + 1e9 * np.diag(row)[row > 0]]))
                extremes = self.knowledge.compute_parts(modes, [self._is_calcic] * len(modes))
                if any(classify_mode(self.title, self.rock_type, parts) != self.scheme_name for parts in extremes):
                    ambiguous.append(mineral)
        return ambiguous

    def get_label(self, mineral: str) -> str:
        """Return the constituent that is `mineral` or one of its groups, or else the mineral's own name."""
        if mineral == DISORDERED_CARBON:
            return CARBONACEOUS_MATTER
        names = [normalize_species_name(mineral), *get_group_names(mineral)]
        return next((name for name in names if name in self.constituents[mineral]), mineral)

    def find_labels(self, constituents: set[str]) -> list[str]:
        """Return the labels in the reported mode that may stand for any of `constituents`."""
        labels = {self.get_label(mineral) for mineral, names in self.constituents.items() if constituents & {*names}}
        return [share.mineral for share in self.mode if share.mineral in labels]

    def _is_one_part(self, mineral: str) -> bool:
        """Return whether all constituents of `mineral` belong to the same scheme part, or to none."""
        names = set(self.constituents[mineral])
        return all(names.issubset(part) or names.isdisjoint(part) for part in schemes.PART_CONSTITUENTS.values())


def _select_classification(posterior: Posterior, root: str) -> tuple[int, bool, schemes.RockName]:
    """Return the most probable rock type index, calcic flag and scheme name among the particles named `root`."""
    keys = zip(posterior.type_indices.tolist(), posterior.is_calcic.tolist(), posterior.counted_names, strict=True)
    matches = (key for key in sum_weights_by_key(keys, posterior.weights) if key[2].root == root != UNDETERMINED)
    return next(matches, (len(posterior.rocks) - 1, False, schemes.RockName(UNDETERMINED, UNDETERMINED)))


def _compute_wilson_interval(share: float, point_count: float) -> tuple[float, float]:
    ratio = Z_95**2 / point_count
    centre, radius = share + ratio / 2, math.sqrt(max(ratio * share * (1 - share), 0) + ratio**2 / 4)
    return max(centre - radius, 0) / (1 + ratio), (centre + radius) / (1 + ratio)
