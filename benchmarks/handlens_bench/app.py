"""Response times of the field app, with a usual notebook and one ten times as large."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageChops

from handlens.benchmark.inputs import generate_image
from handlens.core.errors import HandlensError
from handlens.handover.contents import Selection
from handlens.handover.formats import ARCHIVE_SUFFIX, FORMATS
from handlens.notebook.archive import restore_archive
from handlens.notebook.store import Notebook
from handlens_bench.app_notebook import Workload, create_notebook, write_schema_2_notebook, write_spectra
from handlens_bench.machine import describe_environment
from handlens_runtimes.timing import measure_interleaved
from handlens_train.report import Cell, Table

NOTEBOOK_SIZES = 1000, 10_000  # stations; every other amount of a `Workload` is in proportion
TimingsByJob = dict[str, list[list[float]]]  # for each round, a `Timing` of the probe, or only the wall time
Statistics = dict[str, tuple[Callable[..., Any], int]]  # by column: its function, and the index of its clock
WALL_TIME, UI_CPU_TIME, TOTAL_CPU_TIME = range(3)
START_JOB = "start to first screen"


def measure_app(rounds: int, sizes: Sequence[int] = NOTEBOOK_SIZES) -> Iterator[Table]:
    yield describe_environment()
    workloads = list(map(Workload.scale_to, sizes))
    with tempfile.TemporaryDirectory() as temporary:
        timings = [_time_jobs(Path(temporary), workload, rounds) for workload in workloads]
    names = [f"{size:,} stations" for size in sizes]

    def build_table(title: str, jobs: list[str], statistics: Statistics) -> Table:
        cells = [(by_job, function, clock) for by_job in timings for function, clock in statistics.values()]
        rows: list[list[Cell]] = [
            [job, *(round(1000 * function([t[clock] for t in by_job[job]])) for by_job, function, clock in cells)]
            for job in jobs
        ]
        return Table(title, ["job", *(f"{name}: {column} ms" for name in names for column in statistics)], rows)

    jobs = [job for job in timings[0] if all(job in by_job for by_job in timings)]
    wall_statistics: Statistics = {"median": (np.median, WALL_TIME), "slowest": (np.max, WALL_TIME)}
    yield build_table(f"The field app ({rounds} rounds)", jobs, wall_statistics)
    rates: list[list[Cell]] = [
        [job, *(round(1 / np.mean(by_job[job])) for by_job in timings)] for job in jobs if job.startswith("map pan")
    ]
    yield Table("The map (frames a second)", ["job", *names], rates)
    cpu_statistics: Statistics = {"UI thread": (np.median, UI_CPU_TIME), "all threads": (np.median, TOTAL_CPU_TIME)}
    yield build_table("CPU time (medians)", [job for job in jobs if len(timings[0][job][0]) > 1], cpu_statistics)
    amounts: list[list[Cell]] = [
        [name.replace("_", " "), *values] for name, *values in zip(Workload._fields, *workloads, strict=True)
    ]
    yield Table("The notebooks", ["amount", *names], amounts)


def write_inputs(directory: Path, workload: Workload, rounds: int) -> Path:
    """Write distinct files for each round, because the notebook deduplicates files by content."""
    scene, rng = generate_image(4000, 3000), np.random.default_rng(1)
    directory.mkdir()
    for index in range(rounds):
        ImageChops.offset(scene, 97 * index).save(directory / f"{index}.jpg", quality=90)
        write_spectra(directory / f"{index}.csv", workload.raman_points, rng)
    return directory


def _time_jobs(directory: Path, workload: Workload, rounds: int) -> TimingsByJob:
    notebook = create_notebook(directory / f"notebook-{workload.stations}", workload)
    inputs = write_inputs(notebook / "inputs", workload, rounds)
    os.sync()  # Otherwise one of the app's commits would wait for these files to reach the disk.
    _run_probe(notebook)  # writes the bytecode, which an installed app has
    starts = [_run_probe(notebook) for _ in range(rounds)]
    start_timings = {START_JOB: [start[START_JOB][0] for start in starts]}
    return _run_probe(notebook, inputs) | start_timings | _time_storage_jobs(notebook)


def _run_probe(*paths: Path) -> TimingsByJob:
    command = [sys.executable, "-m", "handlens_bench.app_probe", str(time.time()), *map(str, paths)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    if process.returncode:
        raise HandlensError(f"the app did not run; is a display available? {process.stderr.strip()[-200:]}")
    timings: TimingsByJob = json.loads(process.stdout)
    return timings


def _time_storage_jobs(directory: Path) -> TimingsByJob:
    with Notebook(directory) as notebook, Notebook(directory / "restored") as restored:
        write_schema_2_notebook(notebook, old_directory := directory / "old")
        jobs: dict[str, Callable[[], object]] = {
            f"export {export_format.title}": partial(export_format.write, notebook, directory / f"a{suffix}")
            for suffix, export_format in FORMATS.items()
        }
        full_day = Selection(day=date.fromisoformat(notebook.list_days()[-2:][0]))
        jobs["export Day report"] = partial(FORMATS[".html"].write, notebook, directory / "a.html", full_day)
        jobs["restore the archive"] = partial(restore_archive, restored, directory / f"a{ARCHIVE_SUFFIX}")
        jobs["migrate a notebook of samples"] = lambda: Notebook(old_directory).close()
        return {job: [seconds] for job, seconds in measure_interleaved(jobs, rounds=1, warm_up_rounds=0).items()}
