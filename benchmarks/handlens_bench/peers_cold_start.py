"""Wall time and peak memory of a command in a new process."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from handlens.core.errors import HandlensError

# A process inherits its parent's peak memory, so a small launcher starts it. Linux counts in KiB, macOS in bytes.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
if subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL):
    sys.exit(1)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print([seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6])
"""
# What `handlens identify` needs from its libraries, with none of its own code. Arguments: a photo, and a pack.
LIBRARIES_SCRIPT = """
import gc; gc.disable()
import hashlib, sys, zipfile, numpy, rich.cells, typer
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
model = zipfile.ZipFile(sys.argv[2]).read("int8.tflite")
hashlib.sha256(model)
interpreter = Interpreter(model_content=model)
interpreter.allocate_tensors()
image = Image.open(sys.argv[1])
image.draft("RGB", (1, 1))
image.load()
interpreter.invoke()
gc.freeze()
"""


class ProcessCost(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


def measure_process(command: Sequence[str], environment: Mapping[str, str] = os.environ) -> ProcessCost:
    """Run `command` with bytecode caching enabled, as it is for an installed program."""
    environment = {**environment, "PYTHONDONTWRITEBYTECODE": ""}
    arguments = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *command]
    process = subprocess.run(arguments, env=environment, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise HandlensError(f"{command[0]} failed: {''.join(process.stderr.strip().splitlines()[-1:])}")
    return ProcessCost(*json.loads(process.stdout))
