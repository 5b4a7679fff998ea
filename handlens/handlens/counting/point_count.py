"""`handlens.count`: classifies a grid of points on each field, and estimates the composition from the checked ones."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from handlens.core.errors import HandlensError
from handlens.core.files import find_unused_path, write_atomically
from handlens.core.results import Failure
from handlens.core.rock_results import Count
from handlens.counting.categories import CLASSES, DEFAULT_CATEGORIES, is_sandstone, load_categories
from handlens.counting.classification import ClassifiedField, classify_field, has_count_labels
from handlens.counting.corrections import parse_checks, read_corrections
from handlens.counting.diagrams import render_svg
from handlens.counting.fields import read_field, validate_lights
from handlens.counting.pairing import group_field_files
from handlens.counting.review_files import write_review_files
from handlens.counting.settings import DEFAULT_POINT_COUNT, MAX_POINT_COUNT
from handlens.counting.summary import Checks, Summary, SummaryOptions, summarize_fields
from handlens.geology.knowledge import load_knowledge
from handlens.inference.identification import load_identifier
from handlens.packs.archive import DEFAULT_RUNTIME
from handlens.pictures.identifier import ImageIdentifier

File = str | os.PathLike[str]


def count(
    fields: File | Iterable[File],
    *,
    pool: bool = False,
    points: int = DEFAULT_POINT_COUNT,
    categories: File = "",
    texture: str = "",
    corrections: File | Iterable[File] = (),
    random_checks: bool = False,
    save: File | None = None,
    force: bool = False,
    model: str | Path = "count",
    runtime: str = DEFAULT_RUNTIME,
) -> list[Count | Failure]:
    """Point-count each field: an image, an image and its cross-polarized view, or many of either.

    `pool` appends a result for all fields as one section. `categories` is a preset, a file, or text such as
    "q=quartz, b=biotite". `texture` is as for `rock`, for categories that are not a sandstone's. `save` is the output
    directory for overlays, tables of points and diagrams, and `corrections` are edited copies of those tables.
    `random_checks` states that their checked points are a random sample, although not in the tables' order. With a
    sandstone's categories, an image that does not look like one gives a `Failure`, unless `force`.
    """
    category_list = load_categories(categories)
    options = SummaryOptions(category_list, texture, random_checks)
    validate_options(points, texture)
    identifier = load_count_identifier(model, runtime)
    groups = group_field_files(_list_paths(fields), pool)
    correction_rows = read_corrections(_list_paths(corrections), groups)
    results: list[Count | Failure] = []
    classified, checks = [], []
    for files in groups:
        try:
            validate_lights(files, views := read_field(files))
            field = classify_field(identifier, files, views, points, force or not is_sandstone(category_list))
            checks.append(parse_checks(correction_rows[files], field, category_list))
        except HandlensError as error:
            results.append(Failure(str(files[0]), str(error)))
            continue
        classified.append(field)
        results.append(report_field(field, checks[-1], options, save, has_diagrams=not pool))
    if pool and classified:
        results.append(report_section(classified, checks, options, save))
    return results


def validate_options(point_count: int, texture: str) -> None:
    if not 1 <= point_count <= MAX_POINT_COUNT:
        raise HandlensError(f"points must be from 1 to {MAX_POINT_COUNT:,}, got {point_count}")
    if texture:
        load_knowledge().match_texture(texture)


def load_count_identifier(model: str | Path, runtime: str) -> ImageIdentifier:
    identifier: ImageIdentifier = load_identifier(model, runtime)
    if not has_count_labels(identifier.manifest.labels):
        raise HandlensError(f"{model} is not a point-counting pack: its labels must be {', '.join(CLASSES)}")
    return identifier


def report_field(
    field: ClassifiedField, checks: Checks, options: SummaryOptions, save: File | None, has_diagrams: bool
) -> Count:
    """Summarize one field, and write its files if `save` names a directory."""
    summary = summarize_fields([field], [checks], options)
    if not save:
        return summary.count
    saved = write_review_files(Path(save), field, summary.count.points, options.categories)
    if has_diagrams and options.categories != DEFAULT_CATEGORIES:
        saved += _write_diagrams(Path(save), field.files[0].stem, summary)
    return replace(summary.count, saved=saved)


def report_section(
    fields: Sequence[ClassifiedField], checks: Sequence[Checks], options: SummaryOptions, save: File | None
) -> Count:
    """Summarize `fields` together, and write the diagrams if `save` names a directory."""
    summary = summarize_fields(fields, checks, options)
    saved = _write_diagrams(Path(save), "section", summary) if save else []
    return replace(summary.count, file=None, points=[], saved=saved)


def _write_diagrams(output_directory: Path, stem: str, summary: Summary) -> list[str]:
    paths = [find_unused_path(output_directory / f"{stem}-{ternary.name}.svg") for ternary in summary.ternaries]
    for path, ternary in zip(paths, summary.ternaries, strict=True):
        write_atomically(path, render_svg(ternary, summary.count))
    return list(map(str, paths))


def _list_paths(files: File | Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
