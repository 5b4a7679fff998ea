"""The compression API, and the registry of pack builders that it dispatches on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handlens.core.errors import HandlensError
from handlens.packs.archive import FULL_PRECISION_RUNTIME, SUFFIX, Pack, find_pack
from handlens_compress.gate import GateError, Parity, check_recorded_outputs
from handlens_compress.packing import BuiltPack, PackBuilder
from handlens_compress.pictures.pipeline import NETWORK_BUILDER
from handlens_compress.raman.pipeline import PAPER_BUILDER, SPECIES_BUILDER
from handlens_compress.release import Limits, check_output, release_pack
from handlens_compress.vision_language.pipeline import VISION_LANGUAGE_BUILDER
from handlens_train.api import RECIPE_KINDS, Run, start
from handlens_train.report import Table

REPORT_FILE = "pack-report.html"
PACK_BUILDERS: dict[str, PackBuilder] = {  # by recipe kind
    "raman-species": SPECIES_BUILDER,
    "raman-paper": PAPER_BUILDER,
    "picture-network": NETWORK_BUILDER,
    "vision-language": VISION_LANGUAGE_BUILDER,
}


def build(
    recipe: str | Path,
    data: str | Path,
    *,
    run: str | Path | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    training: Mapping[str, object] | None = None,
    settings: Mapping[str, Any] | None = None,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
) -> tuple[Path, list[Table]]:
    """Run every stage, from labelled data to a pack. Returns the pack's path and its metrics."""
    check_output(output, overwrite)
    opened = start(recipe, data, run, training, settings)
    return compress(opened, output=output, overwrite=overwrite, max_latency_ms=max_latency_ms, max_size_mb=max_size_mb)


def compress(
    run: Run,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
) -> tuple[Path, list[Table]]:
    """Export and score each fold's model, then pack the final one, unless the parity gate fails.

    The pack is written to `output`, by default NAME.hlpack in the run directory, and pack-report.html there either way.
    `max_latency_ms` and `max_size_mb` limit the final TFLite file; an image student is first searched for within them.
    """
    path = Path(output or run.folder / f"{run.recipe.name}{SUFFIX}")
    check_output(path, overwrite or not output)
    if not (builder := PACK_BUILDERS.get(run.recipe.kind)):
        raise HandlensError(f"{run.recipe.name} is only a teacher: list it in a student's distillation.teachers")
    run.write_record()
    limits = Limits(max_latency_ms, max_size_mb)
    return path, release_pack(lambda: _build_pack(builder, run, limits), path, run.folder / REPORT_FILE, limits)


def parity(model: str | Path, data: str | Path | None = None) -> Parity:
    """Check a pack's files against its recorded outputs and, given labelled data, against each other."""
    pack = Pack(find_pack(model))
    result = check_recorded_outputs(pack)
    if data is None:
        return result
    if FULL_PRECISION_RUNTIME not in pack.runtimes:
        raise HandlensError(f"{pack.path.name} has no fp32 file to compare with on data; omit --data")
    for name, builder in PACK_BUILDERS.items():
        if (kind := RECIPE_KINDS[name]).family == pack.manifest.task and builder.check_parity:
            return result + builder.check_parity(pack, kind.read_dataset(Path(data), pack.manifest.name))
    raise HandlensError(f"no pack builder checks the family {pack.manifest.task!r} on data; omit --data")


def _build_pack(builder: PackBuilder, run: Run, limits: Limits) -> BuiltPack:
    selected_run, search_tables = builder.search(run, *limits) if builder.search and limits.is_set else (run, [])
    try:
        built = builder.build(selected_run)
    except GateError as error:
        note = ". The search chose the network and its pruning, so set those in [search]" if search_tables else ""
        raise GateError(Parity(search_tables, []) + error.parity, error.advice + note, error.evaluation) from error
    metadata = run.recipe.model_dump(include={"title", "subject", "picture_task"})
    return built._replace(manifest=replace(built.manifest, **metadata), tables=search_tables + built.tables)
