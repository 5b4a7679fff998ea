"""A command imports only what its task needs."""

import re
import subprocess
import sys

import pytest
import typer
from typer._click.exceptions import UsageError
from typer.core import TyperCommand

import handlens
from handlens.benchmark.inputs import write_inputs
from handlens_cli import lazy
from handlens_cli.main import COMMANDS, app

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from handlens_cli.main import app
app()
"""
NEVER_IMPORTED = (
    r"pydantic|torch|scipy|onnx|cv2|kivy|openpyxl|pillow_heif|sqlite3|rich\.console|handlens_(app|bench|train)"
    r"|handlens\.(counting|notebook|reports|core\.tables)|handlens_cli\.(building|counting|data|teaching|watching)"
)
RAMAN_CODE = r"handlens\.raman\.(identifier|reading|table)"
ROCK_CODE = r"handlens\.(rocks|geology\.deduction|core\.rock_results)"


@pytest.mark.parametrize(
    ("arguments", "unused_modules"),
    [
        ("identify picture.jpg", rf"{RAMAN_CODE}|{ROCK_CODE}|handlens\.determination|handlens_cli\.(rocks|determ)"),
        ("identify spectrum.csv --json --runtime litert", rf"rich|{ROCK_CODE}|handlens\.determination"),
        ("rock --mode quartz:30;albite:70", rf"ai_edge_litert|{RAMAN_CODE}|handlens\.determination"),
        ("determine --observe acid=strong", rf"ai_edge_litert|{RAMAN_CODE}|handlens\.rocks"),
    ],
)
def test_command_imports_no_unused_module(arguments, unused_modules, tmp_path):
    write_inputs(tmp_path)
    command = sys.executable, "-c", SCRIPT, *arguments.split()
    modules = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split()
    assert "numpy" in modules
    assert [name for name in modules if re.match(f"{NEVER_IMPORTED}|{unused_modules}", name)] == []


def parse_arguments(name, arguments):
    """Return the parsed values, or the error message."""
    try:
        values = typer.main.get_command(app).commands[name].make_context(name, arguments.split()).params
    except UsageError as error:
        return error.format_message()
    # Typer 0.29 gives () for an omitted list, although the function's default is None.
    return {key: None if value == () else value for key, value in values.items()}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, arguments) for name in sorted({*COMMANDS} - {"data", "notebook"}) for arguments in ("", ".")),
        ("identify", "a b --model grain --laser 532 --runtime onnx --json"),
        ("identify", "a --runtime absent"),
        ("identify", "a --laser green"),
        ("rock", "--method paper --table a.csv --no-rerank"),
        ("determine", "--observe a=b --observe c=d"),
        ("count", "a --points 0"),
        ("train", "grain --data . --set a=1"),
    ],
)
def test_skipping_conversions_gives_the_same_values_and_errors_as_typer(name, arguments, monkeypatch):
    actual = parse_arguments(name, arguments)
    monkeypatch.setattr(lazy, "LazyConversionCommand", TyperCommand)
    assert actual == parse_arguments(name, arguments)


def test_package_lists_and_resolves_its_lazy_names():
    assert set(handlens.__all__) <= set(dir(handlens))
    assert [getattr(handlens, name).__name__ for name in handlens.__all__] == handlens.__all__
    assert not hasattr(handlens, "identfy")
