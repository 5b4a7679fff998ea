"""Widgets that display a finding."""

from collections.abc import Sequence
from functools import partial

from handlens import Candidate, Identification, Share
from handlens.core.rock_results import Finding
from handlens.determination.diagnostics import find_diagnostic_tests
from handlens.notebook.sample import Sample, get_finding_name
from handlens.raman.descriptions import FRACTION_NOTE, format_composition
from handlens_app import theme
from handlens_app.background import Callback
from handlens_app.formatting import format_label, format_percent, format_sentence
from handlens_app.widgets.controls import Tile
from handlens_app.widgets.figures import Meter
from handlens_app.widgets.layout import Caption, Card, Child, Column, Heading, Row, Text, ValueText
from handlens_app.widgets.text import has_large_font

MIN_PROBABILITY = 0.005  # to list a candidate after the second


class LabelledMeter(Column):
    def __init__(self, is_compact: bool = False) -> None:
        size_sp, height_dp, gap = (15, 5, 1) if is_compact else (16, 10, 4)
        self._label, self._value, self._meter = Text("", size_sp, is_compact), ValueText("", size_sp), Meter(height_dp)
        super().__init__(Row(self._label, self._value), self._meter, gap=gap)

    def set_value(self, label: str, text: str, fraction: float, interval: Sequence[float] = ()) -> None:
        self._label.text, self._value.text = format_label(label), text
        self._meter.set_fraction(fraction, interval)

    def set_candidate(self, candidate: Candidate) -> None:
        self.set_value(candidate.label, format_percent(candidate.probability), candidate.probability)


def create_summary(finding: Finding, own_name: str = "", note: str = "") -> Card:
    """Show `own_name`, if any, above the model's label, and `note` below it."""
    label, own_name = format_label(get_finding_name(finding) or finding.label), own_name.strip()
    confidence = format_percent(finding.probability) if finding.probability else ""
    root_label = finding.candidates[0].label if confidence and finding.mode else finding.label
    if root_label != finding.label:  # The probability is that of the root name, not the full name.
        confidence = f"{root_label} {confidence}"
    rows: list[Child]
    if own_name:
        suffix = f" ({confidence})" if confidence else ""
        rows = [Heading(own_name, 26), Text(f"Your name. Handlens says: {label}{suffix}")]
    elif root_label != finding.label:
        rows = [Heading(label, 26), Heading(format_label(confidence), color=theme.ACCENT)]
    else:
        value = ValueText(confidence, 22, bold=True, color=theme.ACCENT) if confidence else None
        rows = [Row(Heading(label, 26), value)]
    warning = Caption("Provisional: fewer than ten points.") if finding.provisional else None
    color = theme.SURFACE if get_finding_name(finding) or own_name else theme.WARNING
    return Card(*rows, warning, Caption(note) if note else None, color=color)


def describe_other_result(sample: Sample, finding: Finding, source: str) -> str:
    """Explain that `finding`, from `source`, is only a part of the evidence. Return "" if it names the sample."""
    if sample.result == finding or not (sample.determination or get_finding_name(sample.result)):
        return ""
    return f"From the {source} alone. The sample's result: {get_finding_name(sample.result) or 'not sure yet'}."


def select_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [*candidates[:2], *(candidate for candidate in candidates[2:] if candidate.probability >= MIN_PROBABILITY)]


def create_candidates(candidates: Sequence[Candidate], on_select: Callback[str]) -> Child:
    tiles = []
    for candidate in select_candidates(candidates):
        (row := LabelledMeter()).set_candidate(candidate)
        tiles.append(Tile(row, action=partial(on_select, candidate.label)))
    return Column(create_header("Candidates", "Tap to make it yours"), *tiles, gap=6) if tiles else None


def create_hand_tests(candidates: Sequence[Candidate], thin_section: bool = False) -> Child:
    columns = []
    for test in find_diagnostic_tests(candidates, thin_section):
        results = [Text(f"{format_label(label)}: {result}", 15) for label, result in test.results.items()]
        columns.append(Column(Heading(test.title, 16, color=theme.ACCENT), *results, gap=4))
    return Card(Heading("To tell them apart"), *columns) if columns else None


def create_mode(shares: Sequence[Share], title: str) -> Child:
    rows = []
    for share in shares:
        text = f"{share.percent:.0f}% ({share.low:.0f}–{share.high:.0f})"
        rows.append(LabelledMeter())
        rows[-1].set_value(share.mineral, text, share.percent / 100, (share.low / 100, share.high / 100))
    return Card(create_header(title, "95% intervals"), *rows) if rows else None


def create_components(point: Identification, correction: str | None) -> Child:
    """Show the model's components of a mixture, and the first component's composition."""
    rows: list[Child] = []
    if len(point.components) > 1:
        rows += [Heading("Components"), Caption(format_sentence(FRACTION_NOTE))]
        for component in point.components:
            rows.append(meter := LabelledMeter())
            meter.set_value(component.label, f"{component.fraction:.2f}", component.fraction)
        if correction:
            rows.append(Text(f"The rock counts this point as {correction} alone. It is not used for teaching.", 15))
    if point.composition:
        rows += [Heading("Composition"), Text(f"{format_label(point.label)}: {format_composition(point.composition)}")]
    return Card(*rows) if rows else None


def create_reasons(finding: Finding) -> Child:
    rows = [Text(format_sentence(reason), 15) for reason in finding.reasons]
    return Card(Heading("Why"), *rows) if rows else None


def create_provenance(finding: Finding) -> Child:
    return Caption(f"Pack: {finding.pack}", halign="center") if finding.pack else None


def create_header(title: str, caption: str) -> Row:
    return (
        Column(Heading(title), Caption(caption), gap=0)
        if has_large_font()
        else Row(Heading(title), Caption(caption, halign="right"))
    )
