"""The `rock` command."""

import sys
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handlens_cli.common import Json, Overwrite
from handlens_cli.identification import AssumeRaman, Laser, Model, Runtime, print_results

if TYPE_CHECKING:
    from handlens import Failure, Rock

MAX_ROCK_POINTS = 40  # above this, only re-ranked points are listed, if they are as few
SCHEME_HELP = (
    "The fields of --diagram: qapf, qap, qapf-volcanic, qap-volcanic, garzanti, folk, carbonate, ultramafic or "
    "ultramafic-hornblende. By default, the commonest among the samples."
)


class Method(str, Enum):
    probabilistic = "probabilistic"
    paper = "paper"


def classify_rock(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="The points of one sample: files or directories.")
    ] = None,
    minerals: Annotated[str, typer.Option(metavar="A,B,C", help="One mineral name for each point.")] = "",
    mode: Annotated[str, typer.Option(metavar="A:30;B:70", help="A modal analysis, in percent or in points.")] = "",
    table: Annotated[
        Path | None, typer.Option(help="A CSV or XLSX table with a minerals or a mode column: one sample a row.")
    ] = None,
    texture: Annotated[
        str, typer.Option(metavar="WORD", help="What you see, such as coarse, fine, clastic, foliated or banded.")
    ] = "",
    method: Annotated[Method, typer.Option(help="How to deduce the rock.")] = Method.probabilistic,
    rocks: Annotated[Path | None, typer.Option(help="A TOML file of your own rock types.")] = None,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="An HTML page to write.")] = None,
    sample: Annotated[str, typer.Option(metavar="NAME", help="The sample's number, for --report.")] = "",
    diagram: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="FILE.svg", help="Plot the --table on one ternary diagram.")
    ] = None,
    scheme: Annotated[str, typer.Option(metavar="NAME", help=SCHEME_HELP)] = "",
    rerank: Annotated[
        bool, typer.Option(help="Let the other points decide among a spectrum's close candidates.")
    ] = True,
    overwrite: Overwrite = False,
    laser: Laser = None,
    assume_raman: AssumeRaman = False,
    model: Model = "raman",
    runtime: Runtime = "litert",
    as_json: Json = False,
) -> None:
    """Name a rock from Raman points, typed minerals or a mode."""
    if sum(map(bool, (files or minerals.strip(), mode.strip(), table))) != 1:
        raise typer.BadParameter("give spectrum files or --minerals, or else --mode, or else --table")
    if report and (table or (report.exists() and not overwrite)):
        raise typer.BadParameter("--report is for one sample" if table else f"{report} exists; add --overwrite")
    if sample and not report:
        raise typer.BadParameter("--sample names the sample in a report; add --report")
    if diagram and (not table or (diagram.exists() and not overwrite)):
        raise typer.BadParameter(f"{diagram} exists; add --overwrite" if table else "--diagram plots a --table")
    if scheme and not diagram:
        raise typer.BadParameter("--scheme selects the fields of a diagram; add --diagram")
    import handlens

    options: dict[str, Any] = {"texture": texture, "method": method.value, "rocks": rocks}
    if table:
        results = handlens.rock_table(table, diagram=diagram, scheme=scheme.strip().lower(), **options)
        print_results(_report_diagram(list(results), diagram) if diagram else results, as_json, show_rocks)
    options |= {"model": model, "runtime": runtime, "laser": laser, "assume_raman": assume_raman, "report": report}
    rock = handlens.rock(files or (), minerals=minerals, mode=mode.strip(), sample=sample, rerank=rerank, **options)
    if report and rock.minerals:
        print(f"Wrote {report}", file=sys.stderr)
    print_results([*rock.failures, rock] if rock.minerals or not rock.failures else rock.failures, as_json, show_rocks)


def _report_diagram(results: "list[Rock | Failure]", path: Path) -> "list[Rock | Failure]":
    """Print the samples that are not plotted, and whether `path` was written. Return `results`."""
    from handlens import Rock
    from handlens.rocks import NOT_PLOTTED

    rocks = [result for result in results if isinstance(result, Rock)]
    omitted = [rock for rock in rocks if rock.reasons and rock.reasons[-1].startswith(NOT_PLOTTED)]
    for rock in omitted:
        print(f"{rock.sample}: {rock.reasons[-1]}", file=sys.stderr)
    if plotted_count := len(rocks) - len(omitted):
        print(f"Wrote {path}, with {plotted_count:,} of {len(results):,} samples", file=sys.stderr)
    return results


def show_rocks(rocks: "Sequence[Rock]") -> None:
    from handlens_cli.display import format_ranking
    from handlens_cli.terminal import show_rows

    if rocks[0].sample:
        rows = [[rock.sample or "", rock.name, ", ".join(format_ranking(rock.candidates))] for rock in rocks]
        show_rows(["sample", "rock", "candidates"], rows)
    else:
        for rock in rocks:
            show_rock(rock)


def show_rock(rock: "Rock") -> None:
    from handlens_cli.display import format_ranking, show_identifications
    from handlens_cli.terminal import show_heading, show_lines

    shown = rock.points if len(rock.points) <= MAX_ROCK_POINTS else [p for p in rock.points if p.reranked_from]
    if len(shown) <= MAX_ROCK_POINTS:
        show_identifications(shown)
    show_heading(f"Rock: {rock.name}{' (provisional)' * rock.provisional}")
    mode = (
        f"{share.mineral} {share.percent:.{int(share.percent < 1)}f}% ({share.low:.0f}–{share.high:.0f})"
        for share in rock.mode
    )
    amounts = (
        f"{mineral} {round(amount, 2) if rock.points else amount:g}" for mineral, amount in rock.minerals.items()
    )
    lists = {"Candidates": format_ranking(rock.candidates), "Given": amounts, "Mode": mode}
    show_lines(lists, rock.names, rock.reasons)
