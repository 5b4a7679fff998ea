"""Tables fit the terminal, stay aligned, and lose no text."""

import io

import pytest
from rich.cells import cell_len

from handlens_cli.terminal import MAX_TABLE_ROWS, show_heading, show_paragraph, show_rows, show_table


def test_only_the_widest_column_is_wrapped(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "36")
    show_table(["file", "answer"], [["a.jpg", "alkali-feldspar granite 61%, syenite 20%"], ["[b].jpg", ""]], "Rocks")
    assert capsys.readouterr().out.splitlines() == [
        "Rocks",
        "",
        " file      answer",
        " -----------------------------------",
        " a.jpg     alkali-feldspar granite",
        "           61%, syenite 20%",
        " [b].jpg",
        "",
    ]


def test_double_width_and_combining_characters_stay_aligned(capsys):
    show_table(["file", "answer"], [["花崗岩.jpg", "granite"], ["gre\N{COMBINING GRAVE ACCENT}s.jpg", "sandstone"]])
    rows = capsys.readouterr().out.splitlines()[3:5]
    assert [cell_len(row.rpartition(" ")[0]) for row in rows] == [13, 13]


@pytest.mark.parametrize("width", [1, 9, 20, 80])
@pytest.mark.parametrize("text", ["x" * 100, "岩" * 100])
def test_long_word_is_split_without_loss(width, text, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    show_table(["a", "b"], [[text, "y"]])
    show_paragraph(text)
    output = capsys.readouterr().out
    assert output.count(text[0]) == 200
    assert max(map(cell_len, output.splitlines())) <= max(width, 7)


def test_long_list_is_printed_as_tab_separated_lines(capsys):
    show_rows(["file", "answer"], [["a.jpg", "granite"]] * (MAX_TABLE_ROWS + 1))
    assert capsys.readouterr().out == "a.jpg\tgranite\n" * (MAX_TABLE_ROWS + 1)


def test_headings_stay_in_order_on_a_buffered_ascii_stream(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", "replace")
    monkeypatch.setattr("sys.stdout", stream)
    show_paragraph("first")
    show_heading("grès")
    stream.flush()
    assert stream.buffer.getvalue().splitlines() == [b"first", b"gr?s"]
