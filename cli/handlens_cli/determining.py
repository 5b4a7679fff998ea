"""The `determine` command, and its dialogue on a terminal."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Annotated

import typer

from handlens_cli.common import Json, show_error
from handlens_cli.identification import AssumeRaman, Laser, Runtime, print_results

if TYPE_CHECKING:
    from handlens import Candidate, Determination
    from handlens.determination import Observation

OBSERVE_HELP = (
    "An observation, such as acid=strong, streak=skip or, in thin section, 'high relief'. Repeat it for each."
)
THIN_SECTION_HELP = "Name one crystal under the microscope. An optical observation implies this."
UNDO, QUIT = "undo", "quit"
MAX_DISPLAYED_CANDIDATES = 5


def determine(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Photos and Raman files of one specimen.")
    ] = None,
    observe: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=OBSERVE_HELP)] = None,
    thin_section: Annotated[bool, typer.Option("--thin-section", help=THIN_SECTION_HELP)] = False,
    minerals: Annotated[str, typer.Option(metavar="A,B,C", help="Minerals that you can see in it.")] = "",
    knowledge: Annotated[Path | None, typer.Option(help="A TOML file of your own rocks and minerals.")] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_PACK", help="A pack to use instead of specimen-large, mineral or raman."),
    ] = None,
    laser: Laser = None,
    assume_raman: AssumeRaman = False,
    runtime: Runtime = "litert",
    as_json: Json = False,
) -> None:
    """Name a hand specimen, or a crystal in thin section, from images and your own tests. On a terminal, it asks."""
    from handlens.determination import compute_determination, load_catalog
    from handlens.specimens import is_optical_model, read_specimen_evidence

    answers, thin_section = _parse_observations(observe or [], thin_section or is_optical_model(model))
    catalog = load_catalog(knowledge, thin_section)
    evidence = read_specimen_evidence(
        files or (),
        thin_section=thin_section,
        minerals=minerals,
        model=model,
        runtime=runtime,
        knowledge=knowledge,
        laser=laser,
        assume_raman=assume_raman,
    )
    compute_result = partial(compute_determination, evidence, catalog=catalog)
    if evidence.failures and not (answers or evidence.photo_probabilities or evidence.minerals or evidence.reasons):
        print_results(evidence.failures, as_json)
    result = compute_result(answers)
    if as_json:
        print_results([*evidence.failures, result], as_json)
    for failure in evidence.failures:
        show_error(f"{failure.file}: {failure.error}")
    if is_interactive():
        for reason in evidence.reasons:
            print(f"  - {reason}")
        result = _run_dialogue(compute_result, answers)
    _show_determination(result)
    raise typer.Exit(int(bool(evidence.failures)))


def is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()


def _parse_observations(assignments: list[str], is_thin_section: bool) -> tuple[dict[str, str], bool]:
    """Return the canonical answers, and whether they or `is_thin_section` select a thin section."""
    from handlens import HandlensError
    from handlens.determination.answers import has_optical_key, normalize_observations, split_answers

    try:
        pairs = split_answers(assignments)
        is_thin_section = is_thin_section or has_optical_key(pairs)
        return normalize_observations(pairs, is_thin_section), is_thin_section
    except HandlensError as error:
        raise typer.BadParameter(str(error), param_hint="--observe KEY=VALUE") from error


def _run_dialogue(
    compute_result: "Callable[[Mapping[str, str]], Determination]", initial_answers: Mapping[str, str]
) -> "Determination":
    """Ask until no observation is left to ask, or the user quits. End of input and Ctrl-C quit too."""
    from handlens.determination import get_observations

    answers = dict(initial_answers)
    with suppress(EOFError, KeyboardInterrupt):
        while key := (result := compute_result(answers)).next_observation:
            print(f"\nSo far: {', '.join(map(_format_candidate, result.candidates[:3]))}")
            if (reply := _ask_observation(get_observations(result.is_thin_section)[key])) == QUIT:
                break
            if reply != UNDO:
                answers[key] = reply
            else:
                print("Removed {}={}".format(*answers.popitem()) if answers else "There is no answer to undo")
    print()
    return compute_result(answers)


def _ask_observation(observation: "Observation") -> str:
    """Return a value, SKIP, UNDO or QUIT."""
    from handlens import HandlensError
    from handlens.determination import OPTICAL_OBSERVATIONS, SKIP

    # "none" is number 0, so that the number of a cleavage is its count of directions.
    values = {str(number): value for number, value in enumerate(observation.values, "none" not in observation.values)}
    if observation.key in OPTICAL_OBSERVATIONS:  # Letters, because a typed number is a measurement.
        values = dict(zip(ascii_lowercase, observation.values, strict=False))
    print(f"{observation.title}. {observation.instructions}")
    width = max(12, *map(len, observation.values))
    for shortcut, value in values.items():
        print(f"  {shortcut:>2}  {value:<{width}} {observation.values[value]}".rstrip())
    replies = values | {spelling: word for word in (SKIP, UNDO, QUIT) for spelling in (word, word[0])}
    while True:
        text = input(f"{observation.key} (or {SKIP}, {UNDO}, {QUIT}): ").strip().casefold()
        try:
            return replies.get(text) or observation.parse_value(text)
        except HandlensError as error:
            show_error(str(error))


def _show_determination(result: "Determination") -> None:
    from handlens_cli.terminal import show_heading, show_table

    def format_keys(keys: list[str]) -> str:
        return ", ".join(f"{key}={result.observations[key]}" if key in result.observations else key for key in keys)

    best = result.candidates[0]
    rows = [
        [_format_candidate(candidate), format_keys(candidate.support), format_keys(candidate.contradictions)]
        for candidate in result.candidates[:MAX_DISPLAYED_CANDIDATES]
        if candidate.probability >= 0.005
    ]
    subject = "Mineral" if result.is_thin_section else "Specimen"
    show_heading(f"{subject}: {_format_candidate(best) if result.probability else result.label}")
    print(f"Family: {_format_candidate(result.family)}")
    show_table(["candidate", "supported by", "contradicted by"], rows)
    if result.probability and best.look:
        print(f"Check: {best.look}")
    if key := result.next_observation:
        from handlens.determination import get_observations

        values = get_observations(result.is_thin_section)[key].values
        print(f"Next: --observe {key}={'|'.join(values)}\n  {result.instructions}")
    for reason in result.reasons:
        print(f"  - {reason}")


def _format_candidate(candidate: "Candidate") -> str:
    return f"{candidate.label} {candidate.probability:.0%}"
