"""A user's text stays text in every table, whether a terminal, a spreadsheet or LaTeX reads it."""

import csv
import io
import unicodedata

import pytest

from ner.ordering.kendall import format_taus
from ner.report.sweeps import sweep_table
from ner.report.terminal import columns

CONTROLS = "a\x1b[2J\x07\x9b\rb"


def sweep_rows(*values, key="encoder.name", test_set="test"):
    spread = {"mean": -0.25, "sd": 0.01, "runs": [-0.26, -0.24]}
    shared = {"seeds": 2, "planned": 2, "best": False, "dev": spread, "test": {test_set: spread}}
    return [{"settings": {key: value}} | shared for value in values]


def control_characters(text):
    return {character for character in text if unicodedata.category(character) == "Cc"} - {"\n"}


@pytest.mark.parametrize("text", ["=x", "+x", "-x", "@x", " =x", "＝x"])
def test_a_sweep_s_csv_holds_no_formula(text):
    header, row = csv.reader(io.StringIO(sweep_table(sweep_rows(text, test_set=text), "csv")))
    assert header == ["encoder.name", "seeds", "dev mean", "dev sd", f"'{text} mean", f"'{text} sd", "best on dev"]
    assert row == [f"'{text}", "2", "-25.00", "1.00", "-25.00", "1.00", ""]


def test_numbers_and_plain_text_are_left_alone_in_the_csv():
    _, *rows = csv.reader(io.StringIO(sweep_table(sweep_rows(-1, -0.5, "a=b, c"), "csv")))
    assert [row[0] for row in rows] == ["-1", "-0.5", "a=b, c"]


@pytest.mark.parametrize(
    "value, expected",
    [
        ("a<b>c|d", r"a\textless{}b\textgreater{}c\textbar{}d"),
        ([1, 2], "{}[1, 2]"),
        ("*.txt", "{}*.txt"),
        (" [x]", "{} [x]"),
        (r"\input{a_b}%&#$~^", r"\textbackslash{}input\{a\_b\}\%\&\#\$\textasciitilde{}\textasciicircum{}"),
    ],
)
def test_a_sweep_s_latex_prints_text_as_it_is(value, expected):
    *_, last_row, _, _ = sweep_table(sweep_rows("first", value), "latex").splitlines()
    assert last_row == expected + r" & 2 & -25.00 $\pm$ 1.00 & -25.00 $\pm$ 1.00 &  \\"


@pytest.mark.parametrize("style, lines", [("markdown", 3), ("csv", 2), ("latex", 7)])
def test_a_sweep_s_table_holds_no_control_character(style, lines):
    text = CONTROLS + "\t\n"
    table = sweep_table(sweep_rows(text, key=text, test_set=text), style)
    assert not control_characters(table)
    assert table.count("\n") == lines


def test_a_cell_stays_on_its_line():
    assert columns([["a\nb", 1], ["c\td\x1b", 22]]) == "a b    1\nc d   22"


def test_names_and_types_cannot_drive_the_terminal(cli, write):
    path = write("Ada B-P\x1bcER B-P\x1bcER\n\nsang O O\n", "gold\x1bc.txt")
    missed = write("Ada B-P\x1bcER O\n\nsang O O\n", "missed.txt")
    for command in (["score", path], ["inspect", path], ["compare", path, missed]):
        printed = cli(*command).out
        assert "gold c" in printed and "P cER" in printed
        assert not control_characters(printed)


def test_a_folder_s_name_cannot_drive_the_terminal_through_the_taus():
    scores = {"kendall_tau": 0.5, "interval": [0.4, 0.6], "notebooks": 3}
    by_language = scores | {"english": scores, "other": scores}
    printed = format_taus(by_language | {"name": CONTROLS, "argmax": by_language, "cells": 9, "cut_cells": 0})
    assert printed.startswith("a [2J   b: pooled Kendall tau")
