"""The HTML page of one rock, which `rock --report` and the app write."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from html import escape
from pathlib import Path
from string import Template
from typing import NamedTuple

from handlens.core.files import write_atomically
from handlens.core.results import Identification
from handlens.core.rock_results import Rock
from handlens.geology.explanation import Explanation
from handlens.raman.bands import BandTable
from handlens.raman.descriptions import FRACTION_NOTE
from handlens.raman.phase_map import compute_map_mode, draw_phase_map, format_share, group_maps
from handlens.raman.spectrum import Spectrum
from handlens.raman.spectrum_plot import draw_spectrum, select_plotted_points
from handlens.reports.rock_diagram import draw_rock_diagram

MAX_RERANKED_ROWS = 50
Section = tuple[str, str]  # title, HTML


class Provenance(NamedTuple):
    sample: str  # its number or name; "" if it has none
    pack: str  # the name and digest of the model that identified the spectra; "" without spectra
    collected: str = ""  # ISO date
    own_name: str = ""


def write_report(
    path: Path,
    rock: Rock,
    explanation: Explanation | None,
    spectra: Sequence[Spectrum],
    band_table: BandTable | None,
    provenance: Provenance,
) -> None:
    """`spectra` has one item for each of `rock.points`."""
    bodies = [*_render_rock_sections(rock, explanation), *_render_point_sections(rock.points, spectra, band_table)]
    sections = [f"<h2>{escape(title)}</h2>\n{body}" for title, body in bodies]
    reasons = "".join(f"<li>{escape(reason)}</li>" for reason in rock.reasons)
    template = Template(Path(__file__).with_name("rock.html").read_text(encoding="utf-8"))
    page = template.substitute(
        title=escape(" · ".join(filter(None, (provenance.sample, rock.name)))),
        name=escape(rock.name),
        provenance=_render_provenance(provenance, rock.method),
        reasons=reasons,
        sections="\n".join(sections),
    )
    write_atomically(path, page.encode(errors="replace"))


def _render_provenance(provenance: Provenance, method: str) -> str:
    entries = {
        "Sample": provenance.sample or "not named",
        "Geologist's name": provenance.own_name,
        "Collected": provenance.collected,
        "Report date": date.today().isoformat(),
        "Model": provenance.pack or "none: the minerals were typed",
        "Method": method,
    }
    return "".join(f"<div><dt>{term}</dt><dd>{escape(value)}</dd></div>" for term, value in entries.items() if value)


def _render_rock_sections(rock: Rock, explanation: Explanation | None) -> Iterator[Section]:
    yield "Candidates", _render_bars((root.label, 100 * root.probability, "") for root in rock.candidates)
    if rock.names:
        yield "By scheme", "<br>".join(escape(f"{scheme}: {name}") for scheme, name in rock.names.items())
    if rock.mode:
        rows = ((share.mineral, share.percent, f"{share.low:.0f}–{share.high:.0f}") for share in rock.mode)
        has_mixtures = any(len(point.components) > 1 for point in rock.points)
        yield (
            "Mode, with 95% intervals",
            _render_bars(rows) + f"<p>Mixed points give {FRACTION_NOTE}.</p>" * has_mixtures,
        )
        if excluded := compute_map_mode(rock.points).excluded_fractions:
            shares = ", ".join(format_share(label, fraction) for label, fraction in excluded.items())
            yield "Left out of the mode", f"<p>Of {len(rock.points):,} measured points: {shares}.</p>"
    if explanation and explanation.diagram:
        yield explanation.diagram, draw_rock_diagram(explanation)


def _render_point_sections(
    points: Sequence[Identification], spectra: Sequence[Spectrum], band_table: BandTable | None
) -> Iterator[Section]:
    if maps := group_maps(points):
        yield "Phase map", "".join(map(draw_phase_map, maps))
    if reranked := [point for point in points if point.reranked_from]:
        yield "Re-ranked by the assemblage", _render_reranked_points(reranked)
    if indices := select_plotted_points(points):
        title = "Spectra" if len(indices) == len(points) else "The most probable spectrum of each kind"
        yield title, "".join(draw_spectrum(spectra[index], points[index], band_table) for index in indices)


def _render_reranked_points(points: Sequence[Identification]) -> str:
    rows = ["<tr><th>point<th>from the spectrum alone<th>in this rock<th>the model's probabilities"]
    for point in points[:MAX_RERANKED_ROWS]:
        candidates = ", ".join(f"{item.label} {item.probability:.0%}" for item in point.candidates[:3])
        cells = f"{Path(point.file or '').name} #{point.index + 1}", point.reranked_from or "", point.label, candidates
        rows.append("<tr>" + "".join(f"<td>{escape(cell)}" for cell in cells))
    other_count = len(points) - MAX_RERANKED_ROWS
    return f"<table>{''.join(rows)}</table>" + f"<p>And {other_count:,} more.</p>" * (other_count > 0)


def _render_bars(rows: Iterable[tuple[str, float, str]]) -> str:
    cells = (
        f'<tr><td>{escape(name)}<td><meter max="100" value="{value:.1f}"></meter>'
        f"<td>{value:.{int(value < 1)}f}%<td>{note}"
        for name, value, note in rows
    )
    return f"<table>{''.join(cells)}</table>"
