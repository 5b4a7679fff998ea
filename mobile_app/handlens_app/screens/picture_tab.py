"""A sample's photos, with the determination of a hand specimen or a crystal, or the finding of another subject."""

from functools import partial

from handlens.core.manifest import PICTURE, UNKNOWN
from handlens.core.rock_results import Finding
from handlens.determination import OPTICAL_MODEL
from handlens.notebook.sample import HAND_SPECIMEN
from handlens.pictures.identifier import UNSURE_REASON
from handlens_app import theme
from handlens_app.controllers.sample import ModelInfo
from handlens_app.formatting import format_count, format_sentence
from handlens_app.screens import findings
from handlens_app.screens.count_setup import FieldsScreen, create_categories_tile
from handlens_app.screens.counting import CountingScreen
from handlens_app.screens.determination import DeterminationPanel
from handlens_app.screens.editing import EditScreen, SampleTab
from handlens_app.widgets.controls import Link, TextButton
from handlens_app.widgets.layout import Card, Child, EmptyState, Heading, Text

PHOTO_HINTS = {  # by `Model.subject`
    HAND_SPECIMEN: "Show the whole specimen, large in the frame, with a fresh, dry face, in shade. More views help.",
    OPTICAL_MODEL: "Fill the frame with one crystal, in plane light and between crossed polars.",
    "grain": "Centre one grain and fill the frame with it. Add views in both lights, at several stage angles.",
    "section": "Add whole fields of one section, in both lights, at several stage angles.",
    "count": "Add each field of the section in plane-polarized light and, if you can, between crossed polars.",
}
SUMMARY_THUMBNAIL_SIDE = 76  # dp


class PictureTab(SampleTab):
    def __init__(self, screen: EditScreen) -> None:
        super().__init__(screen)
        self._panel, self._hint = DeterminationPanel(self.shell, self.controller), Text("", 14)
        self._thumbnail: Child = None
        self._displayed_state: object = None
        self._displayed_observations: dict[str, str] = {}

    def create_buttons(self) -> list[Child]:
        return self.screen.create_photo_buttons("plain" if self.controller.sample.photos else "primary")

    def refresh_content(self) -> None:
        """For a hand specimen or a crystal, an answer updates only the panel."""
        sample, model = self.controller.sample, self.controller.get_model_info(PICTURE)
        has_questions = model.subject == HAND_SPECIMEN or sample.is_thin_section
        self._hint.text = PHOTO_HINTS[OPTICAL_MODEL if sample.is_thin_section else HAND_SPECIMEN]
        if not has_questions:
            self._thumbnail = self._displayed_state = None
            self.set_content(*self._create_finding_content(model), self._panel if sample.observations else None)
        elif (state := (sample.photos, sample.picture, model)) != self._displayed_state:
            self._displayed_state = state
            self.set_content(*self._create_specimen_content())
        if has_questions and sample.observations != self._displayed_observations:
            self._displayed_observations, self.scroll_y = sample.observations, 1  # to the new result and question
        if self._panel.parent:
            self._panel.refresh_content(self._thumbnail, self._hint)

    def _create_specimen_content(self) -> list[Child]:
        sample, screen = self.controller.sample, self.screen
        self._thumbnail = screen.create_thumbnail(sample.photos[-1], SUMMARY_THUMBNAIL_SIDE) if sample.photos else None
        finding = sample.picture or Finding("")
        has_warning = finding.suggested_model or (sample.picture and not sample.photo_probabilities)
        notes = [format_sentence(reason) for reason in finding.reasons if reason != UNSURE_REASON]
        return [
            self._create_warning(finding, can_force=bool(finding.suggested_model)) if has_warning else None,
            self._panel,
            screen.update_thumbnails() if len(sample.photos) > 1 else None,
            Text(" ".join(notes), 14) if notes and not has_warning else None,
            screen.create_model_selector(PICTURE),
            findings.create_provenance(finding),
        ]

    def _create_finding_content(self, model: ModelInfo) -> list[Child]:
        sample, subject = self.controller.sample, model.subject
        categories = create_categories_tile(self.shell, self.controller) if model.is_count else None
        thumbnails, model_selector = self.screen.update_thumbnails(), self.screen.create_model_selector(PICTURE)
        if not (finding := sample.picture):
            hint = PHOTO_HINTS.get(subject, "The middle square of each photo is what the model sees.")
            return [model_selector, categories, thumbnails or EmptyState("No photo yet", hint)]
        open_fields = partial(self.shell.open_screen, FieldsScreen, self.controller)
        has_fields = model.is_count and len(sample.photos) > 1
        fields = Link("Fields", "Which photos show the same field", open_fields) if has_fields else None
        if finding.label == UNKNOWN and not finding.candidates:  # a refused count
            return [thumbnails, self._create_warning(finding, can_force=True), fields, categories, model_selector]
        checked_count = sum(key.rpartition("#")[0] in sample.photos for key in sample.checks)
        reasons, progress = findings.create_reasons(finding), f"{format_count(checked_count, 'point')} checked"
        open_counting = partial(self.shell.open_screen, CountingScreen, self.controller)
        return [
            thumbnails,
            findings.create_summary(
                finding, sample.own_name, findings.describe_other_result(sample, finding, "photos")
            ),
            Link("Check the points", progress, open_counting) if model.is_count else None,
            categories,
            fields,
            findings.create_mode(finding.mode, "Mode" if sample.categories else "Q, F and L"),
            None if finding.is_named else reasons,
            findings.create_candidates(finding.candidates, self.controller.use_candidate),
            findings.create_hand_tests(finding.candidates, thin_section=subject in ("grain", OPTICAL_MODEL)),
            reasons if finding.is_named else None,
            model_selector,
            findings.create_provenance(finding),
        ]

    def _create_warning(self, finding: Finding, can_force: bool) -> Card:
        """Show why the photo was rejected, or may be of another subject, and offer the remedies."""
        sample, set_field, buttons = self.controller.sample, self.controller.set_field, []
        if name := finding.suggested_model:
            title = self.controller.get_model_info(PICTURE, name).title
            buttons.append(TextButton(f"Use “{title}”", partial(set_field, "model", name), "primary"))
        if can_force and sample.forced_model != sample.model:
            buttons.append(TextButton("Keep this model", partial(set_field, "forced_model", sample.model)))
        heading = Heading("Is this the right model?" if finding.suggested_model else "The photo was not used")
        reasons = (Text(format_sentence(reason), 15) for reason in finding.reasons)
        return Card(heading, *reasons, *buttons, color=theme.WARNING)
