"""The training API, and the registry of recipe kinds that it dispatches on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from handlens.core.errors import HandlensError
from handlens.packs.archive import DEFAULT_RUNTIME, SHIPPED_PACKS, Pack, find_pack
from handlens_train.pictures.api import NETWORK_KIND, PROBE_KIND, VISION_LANGUAGE_KIND
from handlens_train.raman.api import PAPER_KIND, SPECIES_KIND
from handlens_train.recipe import Recipe, merge_settings, parse_recipe, read_recipe
from handlens_train.report import Table
from handlens_train.run import RECORD_FILE, RecipeKind, TrainingRun, read_run_record
from handlens_train.tensorrt_compiler import load_torch_tensorrt

RECIPE_KINDS: dict[str, RecipeKind] = {
    "raman-species": SPECIES_KIND,
    "raman-paper": PAPER_KIND,
    "picture-network": NETWORK_KIND,
    "picture-probe": PROBE_KIND,
    "vision-language": VISION_LANGUAGE_KIND,
}


class Run(TrainingRun[Any, Any]):
    """A run of any kind in RECIPE_KINDS."""

    @staticmethod
    def start(recipe: Recipe, data: Path, folder: Path) -> "Run":
        run = Run(folder, recipe, data, RECIPE_KINDS[recipe.kind].read_dataset(data, recipe.name))
        run.write_record()
        return run

    @staticmethod
    def resume(folder: Path, settings: Mapping[str, Any] | None = None) -> "Run":
        """`settings` override those of the run's current recipe, as in `start`."""
        fields, _, data = read_run_record(folder)
        recipe = parse_recipe(merge_settings(fields, settings or {}), _get_recipe_classes(), folder / RECORD_FILE)
        return Run.start(recipe, data, folder)


def load_recipe(name_or_path: str | Path, settings: Mapping[str, Any] | None = None) -> Recipe:
    return read_recipe(name_or_path, _get_recipe_classes(), settings)


def start(
    recipe: str | Path,
    data: str | Path,
    run: str | Path | None = None,
    training: Mapping[str, object] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Start or resume a run in the directory `run`, by default runs/NAME.

    `settings` override the recipe's, table by table; `training` overrides its [training] table. If they differ from
    the directory's, only the stages that depend on them are redone.
    """
    loaded_recipe = load_recipe(recipe, merge_settings(settings or {}, {"training": training} if training else {}))
    return Run.start(loaded_recipe, Path(data), Path(run or Path("runs", loaded_recipe.name)))


def train(run: Run) -> list[Table]:
    """Train the run's unfinished models and return their metrics. For a student recipe, these are its teachers."""
    run.write_record()  # Another Run may have changed the directory's settings.
    return RECIPE_KINDS[run.recipe.kind].train(run)


def evaluate(
    model: str | Path,
    data: str | Path | None = None,
    runtime: str = DEFAULT_RUNTIME,
    report: str | Path | None = None,
    torch_tensorrt: bool = False,
) -> list[Table]:
    """Score a pack or an image run's directory, excluding every specimen that it was trained on.

    With no `data`, a run is scored on its held-out folds. For images, `report` is an HTML file to write, with the
    same metrics beside it as JSON. `torch_tensorrt` compiles a run's networks for the GPU.
    """
    report_path = Path(report) if report else None
    if Path(model).is_dir() and str(model) not in SHIPPED_PACKS:
        if torch_tensorrt:
            load_torch_tensorrt()  # to fail before the dataset is read
        run = Run.resume(Path(model))
        if not (evaluate_run := RECIPE_KINDS[run.recipe.kind].evaluate_run):
            raise HandlensError(f"{model} is scored through its pack: `handlens compress {model}` does that")
        return evaluate_run(run, Path(data) if data else None, report_path, torch_tensorrt)
    if torch_tensorrt:
        raise HandlensError("Torch-TensorRT compiles a run's PyTorch models; for a pack, use --runtime tensorrt-fp32")
    if data is None:
        raise HandlensError(f"give --data to score {model} on; `handlens inspect {model}` shows its own metrics")
    pack = Pack(find_pack(model))
    for kind in RECIPE_KINDS.values():
        if kind.family == pack.manifest.task and kind.evaluate_pack:
            return kind.evaluate_pack(pack, Path(data), runtime, report_path)
    raise HandlensError(f"no recipe kind evaluates packs of the family {pack.manifest.task!r}")


def _get_recipe_classes() -> dict[str, type[Recipe]]:
    return {name: kind.recipe_class for name, kind in RECIPE_KINDS.items()}
