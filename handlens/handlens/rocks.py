"""The `rock` and `rock_table` API: classification from spectra, typed minerals, a mode or a table of samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from handlens.core.errors import HandlensError
from handlens.core.files import compute_file_digest, write_atomically
from handlens.core.manifest import RAMAN, UNDETERMINED, UNKNOWN, Manifest
from handlens.core.results import NO_BAND, ORGANIC, Candidate, Failure, Identification
from handlens.core.rock_results import Rock
from handlens.geology import paper_rules
from handlens.geology.caveats import describe_excluded_points
from handlens.geology.evidence import build_mode_evidence, count_points
from handlens.geology.explanation import BROAD_CLASSES, Explanation, explain_evidence, explain_points
from handlens.geology.knowledge import KnowledgeBase, load_knowledge
from handlens.geology.parsing import Vocabulary
from handlens.inference.identification import load_band_table, load_identifier
from handlens.inference.inputs import Source, read_inputs
from handlens.packs.archive import DEFAULT_RUNTIME, Pack, find_pack
from handlens.raman.spectrum import SpectrumInput

Method = Literal["probabilistic", "paper"]
MAX_SOURCE_NAMES = 3  # in a report's default sample name
NOT_PLOTTED = "not plotted"  # prefix of the last of `reasons`, for a sample that is left out of a table's diagram


class _Row(NamedTuple):
    label: str
    result: Rock | Failure
    explanation: Explanation | None


def rock(
    sources: Source | Iterable[Source] = (),
    *,
    minerals: str | Iterable[str] = (),
    mode: str | Mapping[str, float] = "",
    texture: str = "",
    method: Method = "probabilistic",
    rocks: str | Path | None = None,
    model: str | Path = "raman",
    runtime: str = DEFAULT_RUNTIME,
    laser: float | None = None,
    assume_raman: bool = False,
    report: str | Path | None = None,
    sample: str = "",
    rerank: bool = True,
) -> Rock:
    """Name one sample from its `mode`, or from its points: every spectrum in `sources`, and each of `minerals`.

    `texture` is the geologist's description, such as "clastic". `rocks` is a file that adds to the knowledge base.
    `laser` is the wavelength in nm, for spectra with a wavelength axis. `assume_raman` is as for `identify`.
    `report` is the path of an HTML page to write or overwrite. `sample` names the sample in it; the default is the
    names of the paths in `sources`. `rerank` lets the other points decide among a spectrum's close candidates.
    """
    _validate_method(method, rocks, bool(mode or texture))
    knowledge = load_knowledge(rocks)
    knowledge.match_texture(texture)  # Validate `texture` before reading any spectrum.
    vocabulary = _build_vocabulary(knowledge, model)
    typed, amounts = vocabulary.parse_minerals(minerals), vocabulary.parse_mode(mode) if mode else {}
    if mode and (typed or sources):
        raise HandlensError("give either a mode or points, not both")
    identifier = load_identifier(model, runtime) if sources else None
    manifest = identifier.manifest if identifier else None
    if manifest and manifest.task != RAMAN:
        raise HandlensError(f"a rock is deduced from spectra, and {model} names pictures")
    items = list(read_inputs(sources, [RAMAN], laser, assume_raman)) if identifier else []
    measured = [item for item in items if isinstance(item, SpectrumInput)]
    points = list(identifier.identify(measured)) if identifier else []
    result, explanation = _classify_sample(amounts, typed, points, manifest, knowledge, texture, method, rerank)
    result = replace(result, failures=[item for item in items if isinstance(item, Failure)])
    if report and result.minerals:
        from handlens.reports.rock import Provenance, write_report

        pack = f"{(path := find_pack(model)).stem} {compute_file_digest(path)[:12]}" if points else ""
        provenance = Provenance(sample.strip() or _describe_sources(sources), pack)
        spectra, band_table = [point.spectrum for point in measured], load_band_table(model) if points else None
        write_report(Path(report), result, explanation, spectra, band_table, provenance)
    return result


def rock_table(
    table: str | Path,
    *,
    texture: str = "",
    method: Method = "probabilistic",
    rocks: str | Path | None = None,
    diagram: str | Path | None = None,
    scheme: str = "",
) -> Iterator[Rock | Failure]:
    """Name each sample in a CSV or XLSX table: from a `minerals` or a `mode` column, or one amount in each cell.

    `diagram` is the path of an SVG file, which is written or overwritten before this returns. `scheme`, such as "qapf"
    or "folk", selects its fields; the default is the commonest among the samples. A sample that is left out says why in
    its last reason. If all are left out, no file is written, and the last result is a `Failure`.
    """
    rows = _classify_rows(table, texture, method, rocks)
    if diagram:
        if method == "paper":
            raise HandlensError("the paper's method gives no mode to plot in a diagram")
        return iter(_write_diagram(rows, Path(diagram), scheme))
    if scheme:
        raise HandlensError(f"the scheme {scheme!r} selects the fields of a diagram; give `diagram` too")
    return (row.result for row in rows)


def count_labels(typed: Mapping[str, float], points: Sequence[Identification]) -> dict[str, float]:
    """Return `Rock.minerals`: the points under each name, the largest first, with mixed points divided by fraction."""
    totals: dict[str, float] = defaultdict(int, typed)
    for label, amount in count_points(points).items():
        totals[UNKNOWN if label == NO_BAND else label] += int(amount) if amount.is_integer() else amount
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _classify_sample(
    amounts: Mapping[str, float],
    typed: list[str],
    points: list[Identification],
    manifest: Manifest[Any] | None,
    knowledge: KnowledgeBase,
    texture: str,
    method: Method,
    rerank: bool = False,
) -> tuple[Rock, Explanation | None]:
    """Classify the mode `amounts`, or if it is empty, `typed` and `points`."""
    if method == "paper":
        return _classify_by_paper_rules(typed, points), None
    if amounts:
        explanation = explain_evidence(build_mode_evidence(amounts, knowledge), knowledge, texture)
    else:
        explanation, points = explain_points(typed, points, manifest, knowledge, texture, rerank)
    minerals = amounts or count_labels(Counter(typed), points)
    fields = {"method": method, "minerals": minerals, "points": points, "failures": []}
    return build_rock_result(explanation, fields), explanation


def _classify_rows(table: str | Path, texture: str, method: Method, rocks: str | Path | None) -> Iterator[_Row]:
    from handlens.core.tables import read_columns
    from handlens.geology.mode_tables import HEADINGS, parse_mode_table

    _validate_method(method, rocks, bool(texture))
    knowledge = load_knowledge(rocks)
    knowledge.match_texture(texture)
    vocabulary = _build_vocabulary(knowledge, "raman")
    parse_layout = partial(parse_mode_table, vocabulary=vocabulary)
    rows = read_columns(Path(table), HEADINGS, lists=("minerals", "mode"), parse_layout=parse_layout)
    if not rows:
        raise HandlensError(f"{table} has no rows under its headings")
    for line_number, cells in rows:
        position = cells.get("position", f"line {line_number}")
        label = cells.get("sample") or position
        try:
            if cells.get("error"):
                raise HandlensError(cells["error"])
            if not (cells["mode"] or cells["minerals"]):
                raise HandlensError("it has no minerals and no mode")
            use_mode = bool(cells["mode"]) and not (method == "paper" and cells["minerals"])
            _validate_method(method, rocks, use_mode)
            knowledge.match_texture(row_texture := "" if method == "paper" else cells["texture"] or texture)
            amounts = vocabulary.parse_mode(cells["mode"]) if use_mode else {}
            typed = [] if use_mode else vocabulary.parse_minerals(cells["minerals"])
            result, explanation = _classify_sample(amounts, typed, [], None, knowledge, row_texture, method)
            yield _Row(label, replace(result, sample=label), explanation)
        except HandlensError as error:
            yield _Row(label, Failure(str(table), f"{position}: {error}"), None)


def _write_diagram(rows: Iterable[_Row], path: Path, scheme: str) -> list[Rock | Failure]:
    from handlens.reports.rock_diagram import Sample, check_scheme, create_sample, draw_table_diagram

    check_scheme(scheme)
    if path.suffix.lower() != ".svg":
        raise HandlensError(f"a diagram is written as SVG, so its name must end in .svg, got {path.name}")
    results, samples = [], []
    for label, result, explanation in rows:
        results.append(result)
        samples.append(create_sample(label, explanation) if isinstance(result, Rock) else Sample(label, "unreadable"))
    svg, omissions = draw_table_diagram(samples, scheme)
    for result, omission in zip(results, omissions, strict=True):
        if omission and isinstance(result, Rock):
            result.reasons.append(f"{NOT_PLOTTED}: {omission}")
    if not svg:
        return [*results, Failure(str(path), "not written, because no sample can be plotted")]
    write_atomically(path, svg.encode())
    return results


def _validate_method(method: Method, rocks: str | Path | None, has_mode_or_texture: bool) -> None:
    if method not in ("probabilistic", "paper"):
        raise HandlensError(f"there is no method {method!r}; choose 'probabilistic' or 'paper'")
    if method == "paper" and (rocks or has_mode_or_texture):
        raise HandlensError("the paper's method takes only points: no mode, texture or rocks file")


def _describe_sources(sources: object) -> str:
    items = sources if isinstance(sources, list | tuple) else [sources]
    names = [Path(item).absolute().name for item in items if isinstance(item, str | PathLike)]
    omitted_count = len(names) - MAX_SOURCE_NAMES
    return ", ".join(names[:MAX_SOURCE_NAMES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


@lru_cache(maxsize=4)
def _build_vocabulary(knowledge: KnowledgeBase, model: str | Path) -> Vocabulary:
    return Vocabulary(knowledge, lambda: Pack(find_pack(model)).manifest.labels)


def build_rock_result(explanation: Explanation | None, fields: dict[str, Any]) -> Rock:
    if explanation is None:
        reasons = ["no mineral was named", *describe_excluded_points(fields["points"])]
        return Rock(UNDETERMINED, UNDETERMINED, "other", [], reasons, **fields, provisional=True)
    return Rock(
        rock=explanation.rock,
        name=explanation.name,
        broad=BROAD_CLASSES.get(explanation.rock, "other"),
        candidates=explanation.candidates,
        reasons=explanation.reasons,
        names=explanation.names,
        mode=explanation.mode,
        provisional=explanation.is_provisional,
        more_points_would_help=explanation.more_points_would_help,
        **fields,
    )


def _classify_by_paper_rules(typed: list[str], points: list[Identification]) -> Rock:
    """Count each point as its top candidate, as the paper does."""
    measured = [UNKNOWN if point.label in (UNKNOWN, ORGANIC) else point.candidates[0].label for point in points]
    result = paper_rules.classify_points(typed + measured)
    accepted, matches = result.accepted, [match for match in result.matches if match.weight]
    total_weight = sum(match.weight for match in matches)
    return Rock(
        rock=accepted.rock if accepted else UNDETERMINED,
        name=accepted.case if accepted and accepted.case else UNDETERMINED,
        broad=accepted.rock if accepted else "other",
        candidates=[Candidate(match.rock, round(match.weight / total_weight, 4)) for match in matches],
        reasons=result.reasons,
        method="paper",
        minerals=dict(Counter(typed + [point.label for point in points]).most_common()),
        points=points,
        failures=[],
    )
