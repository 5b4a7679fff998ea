"""Finds the most accurate student within a limit of latency or size, judged on the development fold alone."""

import json
import platform
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from torch.optim.swa_utils import update_bn

from handlens.core.files import write_atomically
from handlens_compress import tflite
from handlens_compress.gate import GateError, Parity
from handlens_compress.packing import suppress_output
from handlens_compress.pictures.deployment import Deployment, wrap_for_export
from handlens_compress.pictures.distillation import Student
from handlens_compress.pictures.pruning import prune_channels
from handlens_compress.release import Cost, Limits, measure_costs
from handlens_train.pictures import plots
from handlens_train.pictures.dataset import ImageSet
from handlens_train.pictures.experiment import DEVELOPMENT_FOLD
from handlens_train.pictures.networks import Classifier, Encoder
from handlens_train.pictures.recipes import NetworkRecipe, Pruning
from handlens_train.recipe import merge_settings
from handlens_train.report import Table, compute_percentage
from handlens_train.run import TrainingRun
from handlens_train.stages import compute_digest

StudentRun = TrainingRun[NetworkRecipe, ImageSet]


class Candidate(NamedTuple):
    backbone: str
    side: int
    ratio: float

    def __str__(self) -> str:
        return f"{self.backbone.split('.')[0]}, {self.side} px" + (f", pruned {self.ratio:.0%}" if self.ratio else "")


def search_students(run: StudentRun, max_ms: float | None, max_mb: float | None) -> tuple[StudentRun, list[Table]]:
    """Return the best candidate's run, inside `run`, and every candidate's metrics. Also writes search.svg."""
    recipe, limits = run.recipe, Limits(max_ms, max_mb)
    if not (recipe.is_student and recipe.development_fold):  # Candidates are compared on that fold.
        return run, []
    options = recipe.search.backbones or [recipe.network.backbone], recipe.search.sides, recipe.search.ratios
    costs = _measure_costs(run, [Candidate(*choice) for choice in product(*options)])
    allowed = [candidate for candidate, cost in costs.items() if not limits.find_faults(cost)]
    if not allowed:
        min_latency, min_size = np.min(list(costs.values()), axis=0)
        minima = f"the quickest takes {min_latency:g} ms and the smallest is {min_size:g} MB"
        gate = Parity([_build_table(costs, {}, None)], [f"no candidate is within the limit: {minima}"])
        raise GateError(gate, "Raise the limit, or add smaller search.sides or larger search.ratios")
    teachers = [str(teacher.run.folder) for teacher in Student(run).teachers]

    def create_run(candidate: Candidate) -> StudentRun:
        network = {"backbone": candidate.backbone, "side": candidate.side}
        changes = {"network": network, "pruning": {"ratio": candidate.ratio}, "distillation": {"teachers": teachers}}
        candidate_recipe = NetworkRecipe.model_validate(merge_settings(recipe.model_dump(), changes))
        directory = run.folder / "search" / f"{candidate.backbone.replace('/', '-')}-{candidate.side}"
        return replace(run, folder=directory, recipe=candidate_recipe)

    accuracy = {}
    for candidate in allowed:
        deployment = Deployment(Student(create_run(candidate)), DEVELOPMENT_FOLD)
        predictions = deployment.predict_held_out(deployment.train_network("post-training"))
        accuracy[candidate] = compute_percentage(predictions.correct) or 0.0
    best = max(allowed, key=lambda candidate: (accuracy[candidate], -costs[candidate].latency_ms))
    write_atomically(run.folder / "search.svg", _plot_candidates(costs, accuracy, best))
    return create_run(best), [_build_table(costs, accuracy, best)]


def _build_table(costs: dict[Candidate, Cost], accuracy: dict[Candidate, float], best: Candidate | None) -> Table:
    verdicts = dict.fromkeys(accuracy, "") | {best: "chosen"}
    rows = [
        (str(each), cost.latency_ms, round(cost.size_mb, 2), accuracy.get(each), verdicts.get(each, "over the limit"))
        for each, cost in costs.items()
    ]
    return Table("Search, on fold 0", ["student", "ms", "MB", "fp32 accuracy %", "verdict"], rows)


def _measure_costs(run: StudentRun, candidates: list[Candidate]) -> dict[Candidate, Cost]:
    """Untrained networks cost the same as trained ones. Costs are cached, so a resumed search is repeatable."""
    file, class_count = run.folder / "search" / "costs.json", len(set(run.examples.labels))
    settings = run.recipe.network.model_dump(mode="json"), run.recipe.pruning.method
    key = compute_digest([candidates, settings, class_count, platform.node()])
    if not file.exists() or key not in json.loads(file.read_bytes()):
        costs = measure_costs([_export_untrained(run.recipe, candidate, class_count) for candidate in candidates])
        write_atomically(file, json.dumps({key: costs}).encode())
    rows = json.loads(file.read_bytes())[key]
    return {candidate: Cost(*row) for candidate, row in zip(candidates, rows, strict=True)}


def _export_untrained(recipe: NetworkRecipe, candidate: Candidate, class_count: int) -> bytes:
    changes = {"backbone": candidate.backbone, "side": candidate.side, "frozen": 0, "fixed_statistics": False}
    model = Classifier(Encoder(recipe.network.model_copy(update=changes), class_count=class_count), class_count)
    images = 255 * np.random.default_rng(0).random((4, candidate.side, candidate.side, 3), np.float32)
    batches = [torch.from_numpy(images)]
    with suppress_output():
        if candidate.ratio:
            prune_channels(model, Pruning(method=recipe.pruning.method, ratio=candidate.ratio), batches)
        update_bn(batches, model)  # XNNPACK rejects the extreme scales of unfitted statistics.
        return tflite.export_int8(wrap_for_export(model), images)


@rc_context(plots.STYLE)
def _plot_candidates(costs: dict[Candidate, Cost], accuracy: dict[Candidate, float], best: Candidate) -> bytes:
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    for candidate, value in accuracy.items():
        marker = "*" if candidate == best else "o"
        axes.plot(costs[candidate].latency_ms, value, marker, markersize=11, label=str(candidate))
    axes.set(xlabel="INT8 latency on one thread (ms)", ylabel="accuracy on fold 0 (%)", xlim=(0, None))
    axes.legend(frameon=False, fontsize="small")
    return plots.render_svg(figure)
