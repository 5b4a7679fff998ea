"""The `count` command."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handlens_cli.common import Json, handle_errors
from handlens_cli.identification import Model, Runtime, print_results

if TYPE_CHECKING:
    from handlens import Count, Failure

CATEGORIES_HELP = "gazzi-dickinson, igneous, a file, or a list such as q=quartz,b=biotite. The default is sandstone."


def count_points(
    fields: Annotated[
        list[str],
        typer.Argument(metavar="FIELD [XPL_VIEW]...", help="Images or directories. PPL and XPL in names pair them."),
    ],
    window: Annotated[
        bool, typer.Option("--window", help="Check points in a window, one key each. The same command resumes.")
    ] = False,
    pool: Annotated[bool, typer.Option("--pool", help="The fields are of one section: add their total.")] = False,
    categories: Annotated[str, typer.Option(help=CATEGORIES_HELP, show_default=False)] = "",
    texture: Annotated[str, typer.Option(help="As for `rock`, to name a rock other than a sandstone.")] = "",
    points: Annotated[
        int | None, typer.Option(min=1, help="The approximate number of points in each field.", show_default="400")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(file_okay=False, help="A directory for overlays, tables of points and diagrams.")
    ] = None,
    corrections: Annotated[list[Path] | None, typer.Option(help="A saved table of points that you edited.")] = None,
    random_checks: Annotated[
        bool, typer.Option("--random-checks", help="The checked points are a random sample, out of the table's order.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Count an image that does not look like a sandstone.")] = False,
    notebook: Annotated[
        Path | None, typer.Option(file_okay=False, help="The notebook that --window stores in, if not the app's own.")
    ] = None,
    model: Model = "count",
    runtime: Runtime = "litert",
    as_json: Json = False,
) -> None:
    """Point-count a thin section, and name the rock."""
    import handlens

    options: dict[str, Any] = {"categories": categories, "texture": texture, "force": force, "model": model}
    options["random_checks"] = random_checks
    if window:
        if runtime != "litert":
            raise typer.BadParameter(f"--window runs in litert, got --runtime {runtime}")
        results = _count_in_window(fields, notebook, corrections or [], save, options | {"point_count": points})
    elif notebook:
        raise typer.BadParameter("--notebook needs --window")
    else:
        options |= {"points": points} if points else {}
        results = handlens.count(
            fields, pool=pool, corrections=corrections or (), save=save, runtime=runtime, **options
        )
    print_results(results, as_json, show_counts)


def _count_in_window(
    fields: list[str], directory: Path | None, corrections: list[Path], save: Path | None, options: dict[str, Any]
) -> "list[Count | Failure]":
    with handle_errors("app"):
        from handlens.notebook.counts import NotebookCount
        from handlens.notebook.store import Notebook, get_default_directory
        from handlens_app.counting_window import open_counting_window, run_counting_window

        open_counting_window()
    with Notebook(directory or get_default_directory()) as notebook:
        count = NotebookCount(notebook, fields, **options)
        count.import_corrections(corrections)
        sample, verb = count.editor.sample, "Resuming" if count.is_resumed else "Storing the count as"
        print(f"{verb} sample {sample.id} in {notebook.directory}", file=sys.stderr)
        run_counting_window(notebook.directory, sample.uid)
        return count.report_results(save)


def show_counts(counts: "Sequence[Count]") -> None:
    """Show only the name, the composition and the files of a field that is pooled."""
    for count in counts:
        show_count(count, is_brief=counts[-1].file is None and count.file is not None)


def show_count(count: "Count", is_brief: bool) -> None:
    from handlens.counting.diagrams import format_share
    from handlens.counting.summary import format_name
    from handlens_cli.display import format_ranking
    from handlens_cli.terminal import show_heading, show_lines

    title = " + ".join(count.views) if count.file else "Pooled"
    show_heading(f"{title}: {format_name(count)}")
    ternaries = list(count.ternaries.items())[: 1 if is_brief else None]
    lists = {
        **{name: map(format_share, shares) for name, shares in ternaries},
        "Points (%)": map(format_share, count.mode),
        "Candidates": [] if is_brief else format_ranking(count.candidates),
        "Wrote": count.saved,
    }
    show_lines(lists, {} if is_brief else count.names, [] if is_brief else count.reasons)
