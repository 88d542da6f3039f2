"""A sweep's rows as a Markdown, CSV or LaTeX table, and as a plot."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from ner.messages import import_extra
from ner.storage import replacing

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _sets(rows: list[dict[str, Any]]) -> list[tuple[str, list[dict[str, Any] | None]]]:
    """Each data set's name, with its scores in every row."""
    names = dict.fromkeys(name for row in rows for name in row["test"])
    return [("dev", [row["dev"] for row in rows]), *((name, [row["test"].get(name) for row in rows]) for name in names)]


def _number(scores: dict[str, Any] | None, key: str) -> str:
    return f"{100 * scores[key]:.2f}" if scores and scores[key] is not None else ""


def sweep_table(rows: list[dict[str, Any]], style: str) -> str:
    sets, keys = _sets(rows), list(rows[0]["settings"])
    parts = [["mean"], ["sd"]] if style == "csv" else [["mean", "sd"]]
    titles = [f"{name} {part[0]}" if style == "csv" else name for name, _ in sets for part in parts]
    table = [[*keys, "seeds", *titles, "best on dev"]]
    for index, row in enumerate(rows):
        seeds = str(row["seeds"]) if row["seeds"] == row["planned"] else f"{row['seeds']} of {row['planned']}"
        scores = [" ± ".join(filter(None, (_number(s[index], key) for key in part))) for _, s in sets for part in parts]
        table.append([*map(_shown, row["settings"].values()), seeds, *scores, "*" if row["best"] else ""])
    if style == "csv":
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(table)
        return text.getvalue()
    if style == "latex":
        escaped = [
            [re.sub(r"[\\~^±&%$#_{}]", lambda m: LATEX.get(m[0], "\\" + m[0]), cell) for cell in r] for r in table
        ]
        head, *body = (" & ".join(row) + r" \\" for row in escaped)
        opening = rf"\begin{{tabular}}{{{'l' * len(keys)}{'r' * (len(table[0]) - len(keys))}}}"
        return "\n".join([opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in table)
    return "\n".join([head, "|---" * len(table[0]) + "|", *body, ""])


def plot_sweep(rows: list[dict[str, Any]], path: Path) -> None:
    """A panel for each data set: every seed as a cross, and the mean with its standard deviation."""
    sets = _sets(rows)
    across = min(len(sets), 4)
    down = -(-len(sets) // across)
    labels = [", ".join(_shown(v)[-30:] for v in row["settings"].values()) + " *" * row["best"] for row in rows]
    size = (2.8 * across + 0.08 * max(map(len, labels)) + 0.6, down * (1.2 + 0.35 * len(rows)) + 0.4)
    figure = import_extra("matplotlib.figure", "the plot").Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for panel, (name, column) in zip(panels, sets, strict=False):
        for place, scores in enumerate(column):
            if scores:
                panel.plot([100 * run for run in scores["runs"]], [place] * len(scores["runs"]), "x", color="grey")
                panel.errorbar(
                    100 * scores["mean"], place, xerr=100 * (scores["sd"] or 0), fmt="o", color="C0", capsize=4
                )
        panel.set_title(name, parse_math=False)
        panel.set_yticks(range(len(rows)), labels, parse_math=False)
        panel.set_ylim(len(rows) - 0.5, -0.5)
    for panel in panels[len(sets) :]:
        panel.set_visible(False)
    figure.supxlabel(
        "strict micro F1 or 100 × tau: each seed, and mean ± standard deviation (* best on dev)", fontsize="medium"
    )
    figure.supylabel(", ".join(rows[0]["settings"]), fontsize="medium")
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:], dpi=150)
