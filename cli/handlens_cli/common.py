"""Options, output and error handling that the `handlens` and `bench` commands share."""

import errno
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from handlens_train.report import Table

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines instead of tables.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")]

# torch, the inference engines, the loader and `threading` report a failed allocation without raising MemoryError.
OUT_OF_MEMORY = re.compile(
    r"(out of|not enough|insufficient|allocate) memory|bad_alloc|failed to (allocate|map segment)|start new thread"
    r"|killed by signal: (killed|bus error)",
    re.IGNORECASE,
)


class ErrorHandlingGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Run a command under `handle_errors`, up to its last write to standard output."""
        with handle_errors():
            try:
                return super().invoke(ctx)
            finally:
                _flush_output()


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and print the exception.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def create_app(summary: str, group_class: type[TyperGroup] = ErrorHandlingGroup) -> typer.Typer:
    return typer.Typer(
        cls=group_class,
        help=summary,
        callback=_configure_stdout,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def _configure_stdout() -> None:
    # A Windows pipe can't encode "cm⁻¹", and no encoding can take some file names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def print_json(record: object) -> None:
    print(json.dumps(record, default=vars))


def show_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


def print_tables(tables: "Iterable[Table]", as_json: bool) -> None:
    from handlens_cli.terminal import show_table

    for table in tables:
        if as_json:
            for record in table.records():
                print_json(record)
        else:
            show_table(table.columns, table.cells(), table.title)


@contextmanager
def handle_errors(extra: str | None = None) -> Iterator[None]:
    """Report an expected error in one line, with exit status 1. `extra` is the pip extra that the command needs."""
    try:
        yield
    except (BrokenPipeError, typer.Exit, typer.BadParameter):
        raise  # Typer handles these. It exits silently when a reader such as `head` closes the pipe.
    except Exception as error:
        if (message := _describe_error(error, extra)) is None:
            raise
        show_error(message)
        raise typer.Exit(1) from error


def _describe_error(error: Exception, extra: str | None) -> str | None:
    """Return the message for the user, or None if `error` is a defect of the program."""
    # Importing here could fail again, if memory ran out while Handlens was loading.
    if (errors := sys.modules.get("handlens.core.errors")) and isinstance(error, errors.HandlensError):
        return str(error)
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return "out of memory; close other programs, or use fewer or smaller inputs or a smaller training.batch_size"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"can't write {error.filename or 'the output'}: the disk is full; free some space and try again"
    from handlens_runtimes.extras import describe_broken_library, format_install_hint

    if reason := describe_broken_library(error):
        return reason
    if isinstance(error, ModuleNotFoundError) and extra:
        return f"this command needs {error.name}: {format_install_hint(extra)}"
    return str(error) if isinstance(error, OSError) else None
