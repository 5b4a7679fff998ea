"""Identification of images, against the image peer: one at a time, in a new process, and a whole directory."""

import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import handlens
from handlens.benchmark.stages import Job
from handlens.core.errors import HandlensError
from handlens.core.manifest import PICTURE
from handlens.families import FAMILIES
from handlens.packs.archive import DEFAULT_RUNTIME, Pack, find_pack
from handlens.pictures.preprocess import preprocess_image
from handlens.pictures.reading import read_image
from handlens_bench.peers_cold_start import LIBRARIES_SCRIPT, measure_process
from handlens_bench.peers_inputs import ImageWorkload, link_files, write_images, write_mixed_directory
from handlens_bench.peers_timing import HANDLENS, PEER, PeerComparison, PeerResults, time_with_cooldown
from handlens_bench.peers_yolo import YoloClient, build_environment, run_server
from handlens_runtimes.cores import map_in_parallel
from handlens_train.report import Cell

LARGE_IMAGE = "12-megapixel JPEG"
IMAGE_WORKLOADS = {  # each with its target speedup over the peer
    LARGE_IMAGE: (ImageWorkload((4000, 3000), ".jpg", 4), 4),
    "640×480 JPEG": (ImageWorkload((640, 480), ".jpg", 48), 2.5),
    "1080p frame": (ImageWorkload((1920, 1080), ".npy", 32), 4),
}
DIRECTORY_WORKLOADS = (
    ImageWorkload((4000, 3000), ".jpg", 150),
    ImageWorkload((4000, 3000), ".jpg", 150, is_portrait=True),
    ImageWorkload((1920, 1080), ".jpg", 330),
    ImageWorkload((640, 480), ".jpg", 330),
    ImageWorkload((1920, 1080), ".png", 20),
    ImageWorkload((2048, 1536), ".tif", 20),
)
COLD_START_TARGET, MEMORY_TARGET, DIRECTORY_TARGET = 12, 8, 5
PEER_BATCH_SIZES = 1, 8, 32  # The directory is timed with the one that is fastest on `TUNING_FILE_COUNT` of its files.
TUNING_FILE_COUNT = 32


@dataclass(frozen=True)
class ImagePeerConfig:
    python: Path  # the peer's interpreter
    photos: Path
    models: Sequence[str]  # names or pack paths, timed as variants of the default model
    directory_rounds: int  # 0 omits the directory


def compare_image_peer(config: ImagePeerConfig, rounds: int, rng: np.random.Generator) -> PeerResults:
    pack, variants = Pack(find_pack(FAMILIES[PICTURE].default_model)), _name_variants(config.models)
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        files = {name: write_images(config.photos, spec, directory, rng) for name, (spec, _) in IMAGE_WORKLOADS.items()}
        with run_server(config.python, directory, len(pack.manifest.labels), files) as yolo:
            comparisons = [_compare_images(name, files[name], yolo, pack, variants, rounds) for name in files]
            comparisons += _compare_cold_starts(yolo, files[LARGE_IMAGE][0], pack, variants, rounds)
            conditions: list[list[Cell]] = [
                ["picture peer", ", ".join(f"{name} {version}" for name, version in yolo.versions.items())],
                ["picture model", f"{pack.manifest.name}, {pack.manifest.grid.side} px"],
                ["mean input", ", ".join(f"{name} {_sum_mb(files[name]) / len(files[name]):.2f} MB" for name in files)],
            ]
            if config.directory_rounds:
                mixed = write_mixed_directory(config.photos, DIRECTORY_WORKLOADS, directory / "mixed", rng)
                results = _compare_directory(mixed, yolo, pack, variants, config.directory_rounds)
                comparisons += results.comparisons
                conditions += results.conditions
    return PeerResults(comparisons, conditions)


def _name_variants(models: Sequence[str]) -> dict[str, str]:
    """Return `models` by row name. Raise `HandlensError` for one that is not an image model."""
    for model in models:
        if (task := Pack(find_pack(model)).manifest.task) != PICTURE:
            raise HandlensError(f"--model must be a picture model, but {model} is a {task} model")
    return {f"all, with `{model}`": model for model in models}


def _compare_images(
    workload: str, files: Sequence[Path], yolo: YoloClient, pack: Pack, variants: dict[str, str], rounds: int
) -> PeerComparison:
    (spec, target), side = IMAGE_WORKLOADS[workload], pack.manifest.grid.side
    inputs = [np.load(file) if spec.suffix == ".npy" else file for file in files]
    single_threaded, network = pack.load_model(DEFAULT_RUNTIME), pack.load_model(DEFAULT_RUNTIME)
    network.enable_thread_tuning()
    batches = [preprocess_image(image, side)[None] for image in inputs]

    def decode_and_infer(pair: tuple[Path, Any]) -> object:
        return read_image(pair[0], side), network.run(pair[1])

    jobs: dict[str, Job] = {PEER: partial(yolo.classify_inputs, workload)}
    jobs[HANDLENS] = _create_per_input_job(handlens.identify, inputs)
    if spec.suffix == ".npy":
        jobs["resizing alone"] = _create_per_input_job(partial(preprocess_image, side=side), inputs)
    else:
        pairs = list(zip(files, batches, strict=True))
        jobs["decoding alone"] = _create_per_input_job(partial(read_image, side=side), inputs)
        jobs["decoding and resizing"] = _create_per_input_job(partial(preprocess_image, side=side), inputs)
        jobs["decoding and the network"] = _create_per_input_job(decode_and_infer, pairs)
    if workload != LARGE_IMAGE:
        jobs["the network alone"] = _create_per_input_job(network.run, batches)
        jobs["the network alone, on one thread"] = _create_per_input_job(single_threaded.run, batches)
    for name, model in variants.items():
        jobs[name] = _create_per_input_job(partial(handlens.identify, model=model), inputs)
    return PeerComparison(f"{workload}, ms", target, time_with_cooldown(jobs, rounds, 1e3 / len(inputs)))


def _compare_cold_starts(
    yolo: YoloClient, photo: Path, pack: Pack, variants: dict[str, str], rounds: int
) -> list[PeerComparison]:
    identify_command = [str(Path(sys.executable).with_name("handlens")), "identify", str(photo)]
    import_code = "import numpy, PIL.JpegImagePlugin, ai_edge_litert.interpreter"
    libraries_command = [sys.executable, "-c", LIBRARIES_SCRIPT, str(photo), str(pack.path)]
    commands = {
        PEER: partial(measure_process, yolo.build_command(photo), build_environment(photo.parent)),
        HANDLENS: partial(measure_process, identify_command),
        "all, with `--json`": partial(measure_process, [*identify_command, "--json"]),
        "importing NumPy, Pillow and LiteRT alone": partial(measure_process, [sys.executable, "-c", import_code]),
        "all libraries, decoding and the network": partial(measure_process, libraries_command),
        **{name: partial(measure_process, [*identify_command, "--model", model]) for name, model in variants.items()},
    }
    _, *costs = [{name: run() for name, run in commands.items()} for _ in range(1 + rounds)]  # The first warms up.
    milliseconds = {name: [1e3 * cost[name].seconds for cost in costs] for name in commands}
    megabytes = {name: [cost[name].megabytes for cost in costs] for name in commands}
    return [
        PeerComparison("cold command, ms", COLD_START_TARGET, milliseconds),
        PeerComparison("cold command, MB", MEMORY_TARGET, megabytes),
    ]


def _compare_directory(
    directory: Path, yolo: YoloClient, pack: Pack, variants: dict[str, str], rounds: int
) -> PeerResults:
    files = sorted(directory.iterdir())
    batch_size, decode = _tune_peer_batch_size(yolo, files), partial(read_image, side=pack.manifest.grid.side)

    def identify_directory(model: str | None) -> int:
        return sum(not isinstance(result, handlens.Failure) for result in handlens.identify(directory, model=model))

    def run_checked(name: str, job: Callable[[], int]) -> None:
        if (result_count := job()) != len(files):  # A side that skipped files would appear faster.
            raise HandlensError(f"{name} classified {result_count} of the directory's {len(files)} files")

    counting_jobs: dict[str, Callable[[], int]] = {
        PEER: partial(yolo.classify_directory, directory, batch_size),
        HANDLENS: partial(identify_directory, None),
        "decoding alone, on every core": lambda: sum(1 for _ in map_in_parallel(decode, files)),
        **{name: partial(identify_directory, model) for name, model in variants.items()},
    }
    jobs = {name: partial(run_checked, name, job) for name, job in counting_jobs.items()}
    # The models have run already, and the files are in the page cache.
    milliseconds = time_with_cooldown(jobs, rounds, 1e3 / len(files), warm_up_rounds=0)
    comparison = PeerComparison(
        f"a directory of {len(files):,} mixed photos, ms per file", DIRECTORY_TARGET, milliseconds
    )
    description = f"{_sum_mb(files):,.0f} MB, rounds {rounds}, the peer's batch size {batch_size}"
    return PeerResults([comparison], [["directory", description]])


def _tune_peer_batch_size(yolo: YoloClient, files: Sequence[Path]) -> int:
    parent = files[0].parents[1]
    warm_up, sample = (
        link_files(files[:1], parent / "warm-up"),
        link_files(files[:TUNING_FILE_COUNT], parent / "sample"),
    )
    for batch_size in PEER_BATCH_SIZES:
        yolo.classify_directory(warm_up, batch_size)
    jobs = {str(size): partial(yolo.classify_directory, sample, size) for size in PEER_BATCH_SIZES}
    seconds = time_with_cooldown(jobs, 1, 1, warm_up_rounds=0)
    return int(min(seconds, key=seconds.__getitem__))


def _create_per_input_job(function: Callable[[Any], object], inputs: Sequence[Any]) -> Job:
    """Create a job that calls `function` once per input, to measure latency rather than batch throughput."""
    return lambda: deque(map(function, inputs), maxlen=0)


def _sum_mb(files: Iterable[Path]) -> float:
    return sum(file.stat().st_size for file in files) / 1e6
