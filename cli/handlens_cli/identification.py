"""The `identify` and `inspect` commands, and the options and output that the inference commands share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, NoReturn

import typer

from handlens_cli.common import Json, print_json, show_error

MODEL_HELP = (
    "specimen (the default for images), specimen-large, grain, mineral, section, microfacies, raman, or a pack file."
)
RUNTIME_HELP = "litert, onnx, onnx-fp32, tensorrt, tensorrt-fp16 or tensorrt-fp32."


def _validate_runtime(name: str) -> str:
    from handlens_runtimes import RUNTIMES

    if name not in RUNTIMES:
        raise typer.BadParameter(f"choose from {', '.join(RUNTIMES)}")
    return name


Model = Annotated[str, typer.Option(metavar="NAME_OR_PACK", help="A shipped model or a pack file.")]
Laser = Annotated[float | None, typer.Option(metavar="NM", help="The laser's wavelength, for an axis in nm.")]
AssumeRaman = Annotated[
    bool, typer.Option("--assume-raman", help="Override an infrared label; take an axis with no unit as cm-1.")
]
Runtime = Annotated[str, typer.Option(callback=_validate_runtime, help=RUNTIME_HELP)]


def identify_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Images, spectrum files or directories.")],
    model: Annotated[str | None, typer.Option(metavar="NAME_OR_PACK", help=MODEL_HELP)] = None,
    fuse: Annotated[bool, typer.Option("--fuse", help="The images are views of one grain: give one result.")] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Write images' heat maps to ./heat-maps, and spectra's plots to ./plots.")
    ] = False,
    library: Annotated[
        str | None, typer.Option(metavar="PATH", help="A directory or zip file of reference spectra to search too.")
    ] = None,
    laser: Laser = None,
    assume_raman: AssumeRaman = False,
    runtime: Runtime = "litert",
    as_json: Json = False,
) -> None:
    """Identify each image or spectrum."""
    import handlens

    options: dict[str, Any] = {"model": model, "runtime": runtime, "laser": laser, "assume_raman": assume_raman}
    results = handlens.identify_each(files, fuse=fuse, explain=explain, library=library, **options)
    print_results(results, as_json)


def inspect_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Spectra, images, packs or model names.")],
    laser: Laser = None,
    assume_raman: AssumeRaman = False,
    as_json: Json = False,
) -> None:
    """Describe a spectrum file, an image or a pack."""
    import handlens

    def inspect_file(file: str) -> object:
        try:
            return handlens.inspect(file, laser=laser, assume_raman=assume_raman)
        except handlens.HandlensError as error:
            return handlens.Failure(file, str(error))

    print_results(map(inspect_file, files), as_json)


def print_results(
    results: Iterable[object], as_json: bool, show: Callable[[list[Any]], None] | None = None
) -> NoReturn:
    """Stream JSON, or pass all successful results to `show`, and exit."""
    from handlens import Failure

    successes, has_failure = [], False
    for result in results:
        has_failure |= isinstance(result, Failure)
        if as_json:
            print_json({key: value for key, value in vars(result).items() if key != "failures"})
        elif isinstance(result, Failure):
            show_error(f"{result.file}: {result.error}")
        else:
            successes.append(result)
    if successes:
        from handlens_cli.display import show_results

        (show or show_results)(successes)
    raise typer.Exit(int(has_failure))
