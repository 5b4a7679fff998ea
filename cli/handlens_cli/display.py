"""Prints the results of `identify`, `inspect` and `teach`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, starmap
from pathlib import Path
from typing import Any

from handlens import Candidate, Identification, PackFile, PictureFile, PictureIdentification, SpectrumFile, Taught
from handlens.core.results import BaseIdentification
from handlens.raman.descriptions import FRACTION_NOTE, describe_point
from handlens_cli.terminal import show_heading, show_lines, show_paragraph, show_rows, show_table

MIN_DISPLAYED_PROBABILITY = 0.02  # for candidates after the first
MAX_LISTED_LABELS = 8  # of a prediction set; the rest are only counted
MAX_LISTED_CLASSES = 40  # of a model; more are only counted
MAX_LISTED_MATCHES = 3  # of a library search


def show_results(results: Sequence[Any]) -> None:
    if isinstance(results[0], BaseIdentification):
        show_identifications(results)
    else:
        for result in results:
            (show_taught if isinstance(result, Taught) else show_contents)(result)


def show_identifications(results: Sequence[BaseIdentification[Any]]) -> None:
    files = {result.file or "" for result in results}
    has_unique_names = len({Path(file).name for file in files}) == len(files)
    multi_input_files = {result.file for result in results if result.index}
    rows = []
    for result in results:
        source = Path(result.file or "").name if has_unique_names else result.file or ""
        if result.file in multi_input_files:
            source += f" #{result.index + 1}"
        if isinstance(result, PictureIdentification) and len(result.views) > 1:
            source += f" and {len(result.views) - 1} more"
        rows.append([source, _format_label(result), _format_candidates(result)])
    points = [(row[0], result) for row, result in zip(rows, results, strict=True) if isinstance(result, Identification)]
    columns = ["answer", "candidates"]
    if any(point.library_matches for _, point in points):
        columns.append("library (correlation)")
        rows = [[*row, _format_library_matches(result)] for row, result in zip(rows, results, strict=True)]
    image_results = [result for result in results if isinstance(result, PictureIdentification)]
    show_rows(["file" if image_results else "spectrum", *columns], rows)
    if any(len(point.components) > 1 for _, point in points):
        show_paragraph(f"Mixtures are in {FRACTION_NOTE}.")
    _show_plots([(source, point) for source, point in points if point.plot])
    _show_phase_maps([point for _, point in points if point.phase_map])
    if unsure := next(filter(_has_footnote, image_results), None):
        show_paragraph(f"† {unsure.reason}")
    if image_results:
        show_paragraph("* on the short list, which holds the truth nine times in ten on pictures like the model's own")
        model, classes = image_results[0].model, image_results[0].classes
        listing = ", ".join(classes) if len(classes) <= MAX_LISTED_CLASSES else f"{len(classes)} classes (see --json)"
        show_paragraph(f"{model} knows only: {listing}")
    for result in image_results:
        if result.heat_map:
            print(f"Wrote {result.heat_map}")


def show_taught(taught: Taught) -> None:
    show_table(["taught class", "examples"], [[label, str(count)] for label, count in taught.examples.items()])
    classes = f"these and the {taught.inherited:,} classes of {taught.base}" if taught.inherited else "only these"
    show_lines({}, {f"Wrote {taught.file}": f"it names {classes}. Use it with --model."}, taught.warnings)


def show_contents(contents: SpectrumFile | PictureFile | PackFile) -> None:
    if isinstance(contents, PackFile):
        from rich.console import Console
        from rich.markdown import Markdown

        Console(emoji=False).print(Markdown(contents.card))
        print(f"\nRuntimes: {', '.join(contents.runtimes)}")
    elif isinstance(contents, PictureFile):
        size = f"{contents.width} by {contents.height} pixels"
        print(f"{contents.file}: a {contents.format} picture, {size}, {contents.mode}")
    else:
        count = f"{contents.spectra} {'spectrum' if contents.spectra == 1 else 'spectra'}"
        span = f"{contents.min_shift:g} to {contents.max_shift:g} cm⁻¹"
        print(f"{contents.file}: {count} of {contents.points} points, {span}")


def format_ranking(candidates: Sequence[Candidate], prediction_set: Sequence[str] = ()) -> list[str]:
    return [
        f"{candidate.label}{'*' * (candidate.label in prediction_set)} {candidate.probability:.0%}"
        for rank, candidate in enumerate(candidates)
        if rank == 0 or candidate.probability >= MIN_DISPLAYED_PROBABILITY or candidate.label in prediction_set
    ]


def _show_plots(points: Iterable[tuple[str, Identification]]) -> None:
    for source, point in points:
        positions = defaultdict(list)
        for peak in point.peaks:
            positions[peak.label or ""].append(f"{peak.position:.0f}")
        if len(positions) > 1 and "" in positions:
            positions["unassigned"] = positions.pop("")
        listing = "; ".join(f"{label} {', '.join(values)}".strip() for label, values in positions.items())
        show_lines({}, {source: f"peaks (cm⁻¹): {listing}" if listing else "no peak stands above the noise"}, ())
        print(f"  Wrote {point.plot}")


def _show_phase_maps(points: Iterable[Identification]) -> None:
    for path, group in groupby(points, lambda point: point.phase_map):
        from handlens.raman.phase_map import compute_map_mode, format_share

        mode = compute_map_mode(map_points := list(group))
        show_heading(f"{map_points[0].file}: {len(map_points):,} points")
        lists = {f"Mode ({FRACTION_NOTE})": mode.phase_fractions, "Left out (of all points)": mode.excluded_fractions}
        for title, fractions in lists.items():
            show_lines({title: starmap(format_share, fractions.items())}, {}, ())
        print(f"  Wrote {path}")


def _format_library_matches(result: BaseIdentification[Any]) -> str:
    matches = result.library_matches[:MAX_LISTED_MATCHES] if isinstance(result, Identification) else []
    return ", ".join(f"{match.label} {match.correlation:.2f}" for match in matches)


def _has_footnote(result: PictureIdentification) -> bool:
    """Such results all have the same reason, which is printed once."""
    return result.is_unsure and not result.suggested_model


def _format_label(result: BaseIdentification[Any]) -> str:
    if isinstance(result, Identification):
        return describe_point(result)
    if isinstance(result, PictureIdentification) and _has_footnote(result):
        return f"{result.group} {result.group_probability:.0%} †" if result.group else f"{result.label} †"
    if result.probability is None:
        return f"{result.label}: {result.reason}"
    group = f" ({result.group})" if result.group and result.group != result.label else ""
    return f"{result.label}{group} {result.probability:.0%}"


def _format_candidates(result: BaseIdentification[Any]) -> str:
    prediction_set = result.shortlist if isinstance(result, PictureIdentification) else []
    remaining_labels = [f"{label}*" for label in prediction_set[len(result.candidates) : MAX_LISTED_LABELS]]
    if hidden_count := len(prediction_set[MAX_LISTED_LABELS:]):
        remaining_labels.append(f"and {hidden_count} more*")
    return ", ".join(format_ranking(result.candidates, prediction_set) + remaining_labels)
