"""Mineral groups, abundances and synonyms, from `minerals.toml`."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from handlens.core.errors import HandlensError

CHEMICAL_SUFFIX = re.compile(r"-(\(.*\)|[a-z]{1,2})$")  # as in allanite-(Ce) and stilbite-Ca


@dataclass(frozen=True)
class Group:
    name: str
    solid_solution: bool


@cache
def find_groups(mineral: str) -> tuple[Group, ...]:
    """Return the groups that contain `mineral`, narrowest first. A group's own name belongs to that group."""
    name = _build_group_index().get(normalize_species_name(mineral))
    groups: list[Group] = []
    while name:
        entry = load_table("minerals.toml")["groups"].get(name)
        if entry is None or any(group.name == name for group in groups):
            raise HandlensError(f"in minerals.toml, `within = {name!r}` must name another, wider group")
        groups.append(Group(name, entry.get("solid_solution", False)))
        name = entry.get("within")
    return tuple(groups)


@cache
def find_narrowest_group(mineral: str) -> str | None:
    return next(iter(get_group_names(mineral)), None)


def get_group_names(mineral: str) -> list[str]:
    return [group.name for group in find_groups(mineral)]


@cache
def get_narrowest_label(mineral: str) -> str:
    """Return the narrowest label that a spectrum of `mineral` can get: the series, for a solid solution."""
    groups = find_groups(mineral)  # A reference that is labelled only "Tourmaline" names no species.
    return groups[0].name if groups and (groups[0].solid_solution or groups[0].name == mineral.casefold()) else mineral


def get_abundance(species: str) -> float:
    """Return the prior weight of `species`, relative to 1 for a rare species."""
    return _load_abundance_weights().get(species.casefold(), 1.0)


def build_name_index() -> dict[str, str]:
    """Map every name in `minerals.toml`, in lower case, to its canonical name."""
    table = load_table("minerals.toml")["synonyms"]
    synonyms = {alias.casefold(): name for name, aliases in table.items() for alias in aliases}
    return {name: name for name in (*_build_group_index(), *_load_abundance_weights(), *synonyms.values())} | synonyms


def normalize_species_name(mineral: str) -> str:
    return CHEMICAL_SUFFIX.sub("", mineral.casefold())


def read_toml(path: Path) -> dict[str, Any]:
    import tomli  # `identify` needs no table for most photos.

    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (RecursionError, ValueError) as error:
        raise HandlensError(f"{path.name} is not UTF-8 TOML: {error}") from error


@cache
def load_table(file_name: str) -> dict[str, Any]:
    """Read a TOML file of this package. The result is shared, so callers must not modify it."""
    return read_toml(Path(__file__).with_name(file_name))


@cache
def _build_group_index() -> dict[str, str]:
    groups = load_table("minerals.toml")["groups"].items()
    return {member.casefold(): name for name, group in groups for member in (name, *group["species"])}


@cache
def _load_abundance_weights() -> dict[str, float]:
    tiers = load_table("minerals.toml")["abundance"].values()
    return {species.casefold(): float(tier["weight"]) for tier in tiers for species in tier["species"]}
