"""Counting image files in a notebook, which stores each checked point, so that a count can be resumed."""

from collections.abc import Sequence
from pathlib import Path

from handlens.core.errors import HandlensError
from handlens.core.results import Failure
from handlens.core.rock_results import Count
from handlens.counting.categories import format_categories, load_categories
from handlens.counting.corrections import parse_checks, read_corrections
from handlens.counting.pairing import group_field_files
from handlens.counting.point_count import load_count_identifier, report_field, report_section, validate_options
from handlens.counting.section import MAX_FIELDS, Section
from handlens.counting.settings import DEFAULT_POINT_COUNT
from handlens.notebook.editor import SampleEditor, create_sample_editor
from handlens.notebook.file_store import DIGEST_LENGTH
from handlens.notebook.sample import Sample
from handlens.notebook.storage import collect_failure
from handlens.notebook.store import Notebook
from handlens.packs.archive import DEFAULT_RUNTIME, SHIPPED_PACKS, find_pack


class NotebookCount:
    """Resumes the latest sample whose photos are all among `sources`, or else adds one.

    A sample is resumed only if it has the given `categories` and `point_count`; either may be left unset.
    """

    def __init__(
        self,
        notebook: Notebook,
        sources: Sequence[str],
        *,
        point_count: int | None = None,
        categories: str = "",
        texture: str = "",
        random_checks: bool = False,
        force: bool = False,
        model: str = "count",
    ) -> None:
        validate_options(point_count or DEFAULT_POINT_COUNT, texture)
        required: dict[str, object] = {"point_count": point_count} if point_count else {}
        if categories:
            required["categories"] = format_categories(load_categories(categories))
        load_count_identifier(model, DEFAULT_RUNTIME)
        if len(groups := group_field_files(sources, pool=True)) > MAX_FIELDS:
            raise HandlensError(f"--window takes at most {MAX_FIELDS} fields, got {len(groups):,}")
        self._notebook, self._failures = notebook, list[Failure]()
        self._originals: dict[str, Path] = {}  # by the digest of the stored copy
        model = model if model in SHIPPED_PACKS else notebook.model_store.import_pack(find_pack(model)).name
        with notebook.protect_files():
            stored_groups = [names for views in groups if (names := self._store_views(views))]
            if not stored_groups:
                raise HandlensError(f"{self._failures[0].file}: {self._failures[0].error}")
            sample = self._find_sample(model, required)
            self.is_resumed = sample is not None
            self.editor = (
                SampleEditor(notebook, sample)
                if sample
                else create_sample_editor(notebook, status="saved", model=model, **required)
            )
            self._add_fields(stored_groups)
        options = {"texture": texture, "random_checks": random_checks, "forced_model": model * force}
        self.editor.store_fields(**{name: value for name, value in options.items() if value})
        if not (section := self.editor.load_section()).fields:
            if not self.is_resumed:
                self.editor.store_fields(photos=[])
                self.editor.discard_if_empty()
            raise HandlensError("\n".join(f"{item.file}: {item.error}" for item in self.list_failures(section)))

    def import_corrections(self, tables: Sequence[Path]) -> None:
        """Check the points that `tables` give, except those that are checked already."""
        section, checks = self.editor.load_section(), self.editor.sample.checks
        fields = [field._replace(files=self._get_originals(field.files)) for field in section.fields]
        rows = read_corrections(tables, [field.files for field in fields])
        checked_points = set(section.index_checks(checks).values())
        imported = {
            section.format_key((field_index, index)): label
            for field_index, field in enumerate(fields)
            for index, label in parse_checks(rows[field.files], field, section.categories).items()
            if (field_index, index) not in checked_points
        }
        self.editor.store_fields(checks=checks | imported)

    def list_failures(self, section: Section | None = None) -> list[Failure]:
        errors = (section or self.editor.load_section()).errors.items()
        return self._failures + [Failure(str(self._get_originals(views)[0]), str(error)) for views, error in errors]

    def report_results(self, save: Path | None) -> list[Count | Failure]:
        """Return the results that `handlens.count` gives with `pool`, for the sample as it is stored now."""
        self.editor.reload_record()
        self.editor.compute_findings()
        sample, section = self.editor.sample, self.editor.load_section()
        fields = [field._replace(files=self._get_originals(field.files)) for field in section.fields]
        checks, options = section.split_checks(sample.checks), (section.options, save)
        counts = [report_field(*pair, *options, has_diagrams=False) for pair in zip(fields, checks, strict=True)]
        return [*self.list_failures(section), *counts, *([report_section(fields, checks, *options)] if fields else [])]

    def _store_views(self, views: Sequence[Path]) -> list[str]:
        names = []
        for file in views:
            with collect_failure(self._failures, str(file)):
                if file.is_dir():
                    raise HandlensError("the directory holds no images")
                names.append(self._notebook.file_store.store_file(file))
                self._originals[names[-1][:DIGEST_LENGTH]] = file
        return names

    def _find_sample(self, model: str, required: dict[str, object]) -> Sample | None:
        samples = (
            sample
            for sample in self._notebook.read_intact_samples()[0]
            if sample.photos
            and all(photo[:DIGEST_LENGTH] in self._originals for photo in sample.photos)
            and (required | {"model": model}).items() <= vars(sample).items()
        )
        return max(samples, key=lambda sample: (len(sample.photos), sample.changed), default=None)

    def _add_fields(self, groups: Sequence[list[str]]) -> None:
        """Add the new photos, paired as in `groups`. A photo that was renamed keeps its stored name and its checks."""
        sample = self.editor.sample
        photos, first_views = {photo[:DIGEST_LENGTH]: photo for photo in sample.photos}, dict(sample.first_views)
        for names in groups:
            has_new_photo = any(name[:DIGEST_LENGTH] not in photos for name in names)
            views = [photos.setdefault(name[:DIGEST_LENGTH], name) for name in names]
            first_views |= dict.fromkeys(views, views[0]) if has_new_photo else {}
        self.editor.store_fields(photos=list(photos.values()), first_views=first_views)

    def _get_originals(self, views: Sequence[Path]) -> tuple[Path, ...]:
        return tuple(self._originals.get(file.name[:DIGEST_LENGTH], file) for file in views)
