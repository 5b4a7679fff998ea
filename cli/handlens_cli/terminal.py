"""Prints tables and paragraphs at the terminal's width. Rich's console would add 7% to a one-image command."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

import typer
from rich.cells import cell_len, chop_cells, set_cell_size

COLUMN_GAP = "   "
MIN_WRAP_WIDTH = 2  # of a double-width character
MAX_TABLE_ROWS = 200  # `show_rows` prints more rows as tab-separated lines


def show_heading(text: str) -> None:
    typer.secho(text, sys.stdout, bold=True)  # Its default stream may have a buffer of its own, and reorder lines.


def show_paragraph(text: str) -> None:
    print(*_wrap_text(text, max(shutil.get_terminal_size().columns, MIN_WRAP_WIDTH)), sep="\n")


def show_lines(lists: Mapping[str, Iterable[str]], names: Mapping[str, str], reasons: Iterable[str]) -> None:
    for title, text in ({title: ", ".join(items) for title, items in lists.items()} | dict(names)).items():
        if text:
            print(f"{title}: {text}")
    for reason in reasons:
        print(f"  - {reason}")


def show_rows(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if len(rows) > MAX_TABLE_ROWS:
        print("\n".join(map("\t".join, rows)))
    elif rows:
        show_table(columns, rows)


def show_table(columns: Sequence[str], rows: Sequence[Sequence[str]], title: str | None = None) -> None:
    total_gap_width = len(COLUMN_GAP) * (len(columns) - 1)
    available_width = shutil.get_terminal_size().columns - 1 - total_gap_width
    widths = _fit_widths([max(map(cell_len, cells)) for cells in zip(columns, *rows, strict=True)], available_width)
    if title:
        show_heading(title)
    show_heading(f"\n{_format_row(columns, widths)}")
    print(" " + "-" * (sum(widths) + total_gap_width))
    print(*(_format_row(row, widths) for row in rows), "", sep="\n")


def _fit_widths(widths: Sequence[int], available_width: int) -> list[int]:
    """Cap `widths` at the largest value for which their sum is at most `available_width`."""
    caps = range(available_width, MIN_WRAP_WIDTH, -1)
    cap = next((cap for cap in caps if sum(min(width, cap) for width in widths) <= available_width), MIN_WRAP_WIDTH)
    return [min(max(width, 1), cap) for width in widths]


def _format_row(cells: Sequence[str], widths: Sequence[int]) -> str:
    lines = zip_longest(*map(_wrap_text, cells, widths), fillvalue="")
    return "\n".join(f" {COLUMN_GAP.join(map(set_cell_size, line, widths))}".rstrip() for line in lines)


def _wrap_text(text: str, width: int) -> list[str]:
    """`textwrap` counts code points, so lines with double-width characters are split again."""
    return [part for line in textwrap.wrap(text, width, break_on_hyphens=False) for part in chop_cells(line, width)]
