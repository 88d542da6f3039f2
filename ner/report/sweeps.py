"""Shows a sweep's results as a Markdown, CSV or LaTeX table, and as a plot."""

import csv
import io
import json
import math
from pathlib import Path
from typing import Any, TypedDict

from ner.messages import import_extra, note
from ner.report.escaping import for_latex, for_spreadsheet, on_one_line
from ner.report.terminal import percent
from ner.storage import replacing

Row = dict[str, Any]  # one combination of settings, as `ner sweep --json` prints it

BEST_MARK = "*"
MAX_PANELS_ACROSS = 4
MAX_LABEL_CHARACTERS = 30  # of one setting on the plot's axis; its end is kept, since that is where paths differ


class Spread(TypedDict):
    """One data set's score over the finished seeds of one row."""

    mean: float
    sd: float | None  # None with a single seed
    runs: list[float]


def sweep_table(rows: list[Row], style: str) -> str:
    """Lay the rows out as a table in the `style` "markdown", "csv" or "latex"."""
    table = _cells(rows, for_csv=style == "csv")
    if style == "csv":
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(table)
        return file.getvalue()
    return _as_latex(table, left_columns=len(rows[0]["settings"])) if style == "latex" else _as_markdown(table)


def _score_columns(rows: list[Row]) -> list[tuple[str, list[Spread | None]]]:
    """Return each data set's name with its scores in every row, dev first."""
    columns = [("dev", [row["dev"] for row in rows])]
    test_names = dict.fromkeys(name for row in rows for name in row["test"])
    for name in test_names:
        columns.append((on_one_line(name), [row["test"].get(name) for row in rows]))
    return columns


def _setting(value: Any) -> str:
    return on_one_line(value if isinstance(value, str) else json.dumps(value))


def _figures(spread: Spread | None) -> list[str]:
    """Format the mean and the deviation as percentages. One that does not exist is an empty string."""
    values = (spread["mean"], spread["sd"]) if spread else (None, None)
    return ["" if value is None else percent(value) for value in values]


def _cells(rows: list[Row], for_csv: bool) -> list[list[str]]:
    """Return a header and a line for each row. A score is `mean ± sd`, or in a CSV a column for each of the two."""
    columns = _score_columns(rows)
    guard = for_spreadsheet if for_csv else str
    suffixes = (" mean", " sd") if for_csv else ("",)
    titles = [name + suffix for name, _ in columns for suffix in suffixes]
    table = [list(map(guard, [*map(on_one_line, rows[0]["settings"]), "seeds", *titles, "best on dev"]))]
    for index, row in enumerate(rows):
        # Only text is guarded against formulas, so that a negative number stays a number.
        values = row["settings"].values()
        cells = [guard(_setting(value)) if isinstance(value, str) else _setting(value) for value in values]
        cells.append(str(row["seeds"]) if row["seeds"] == row["planned"] else f"{row['seeds']} of {row['planned']}")
        for _, spreads in columns:
            figures = _figures(spreads[index])
            cells += figures if for_csv else [" ± ".join(filter(None, figures))]
        table.append([*cells, BEST_MARK if row["best"] else ""])
    return table


def _as_markdown(table: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    header, *body = table
    rule = "|---" * len(header) + "|"
    return "\n".join([line(header), rule, *map(line, body)]) + "\n"


def _as_latex(table: list[list[str]], left_columns: int) -> str:
    def line(cells: list[str]) -> str:
        text = " & ".join(map(for_latex, cells))
        if text.lstrip().startswith(("[", "*")):
            text = "{}" + text  # or else the \\ that ends the line above would take it as an argument
        return text + r" \\"

    header, *body = table
    alignment = "l" * left_columns + "r" * (len(header) - left_columns)
    lines = [r"\begin{tabular}{" + alignment + "}", r"\hline", line(header), r"\hline"]
    lines += map(line, body)
    lines += [r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def plot_sweep(rows: list[Row], path: Path) -> None:
    """Draw a panel for each data set, with every seed as a cross, and the mean with its standard deviation."""
    columns = _score_columns(rows)
    labels = [_plot_label(row) for row in rows]
    across = min(len(columns), MAX_PANELS_ACROSS)
    down = math.ceil(len(columns) / across)
    width_inches = 2.8 * across + 0.08 * max(map(len, labels)) + 0.6  # the panels, the labels and a margin
    height_inches = down * (1.2 + 0.35 * len(rows)) + 0.4

    figure_module = import_extra("matplotlib.figure", "the plot")
    figure = figure_module.Figure(figsize=(width_inches, height_inches), layout="constrained")
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for panel, (name, spreads) in zip(panels, columns, strict=False):
        _draw_panel(panel, name, spreads, labels)
    for unused_panel in panels[len(columns) :]:
        unused_panel.set_visible(False)

    caption = f"100 × the score: each seed, and mean ± standard deviation ({BEST_MARK} best on dev)"
    figure.supxlabel(caption, fontsize="medium")
    figure.supylabel(", ".join(rows[0]["settings"]), fontsize="medium")
    save_plot(figure, path)


def save_plot(figure: Any, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150)
    note(f"plot: {path}")


def _plot_label(row: Row) -> str:
    label = ", ".join(_setting(value)[-MAX_LABEL_CHARACTERS:] for value in row["settings"].values())
    return f"{label} {BEST_MARK}" if row["best"] else label


def _draw_panel(panel: Any, name: str, spreads: list[Spread | None], labels: list[str]) -> None:
    for y, spread in enumerate(spreads):
        if spread is None:
            continue
        scores = [100 * score for score in spread["runs"]]
        panel.plot(scores, [y] * len(scores), "x", color="grey")
        panel.errorbar(100 * spread["mean"], y, xerr=100 * (spread["sd"] or 0), fmt="o", color="C0", capsize=4)
    panel.set_title(name, parse_math=False)
    panel.set_yticks(range(len(labels)), labels, parse_math=False)
    panel.set_ylim(len(labels) - 0.5, -0.5)  # the first row on top, as in the table
