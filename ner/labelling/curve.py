"""A learning curve, as a table and as a plot. Each point is an ordinary run, with its own `data.train_fraction`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from ner.messages import UserError, import_extra, silenced
from ner.report.escaping import on_one_line
from ner.report.sweeps import save_plot
from ner.report.terminal import columns, f1_interval, percent
from ner.runs.folder import Report
from ner.runs.splits import load_splits
from ner.runs.sweep import Cell
from ner.scoring.scores import ScoreRow


class Point(TypedDict):
    share: float
    sentences: int
    scores: dict[str, ScoreRow]  # the micro scores of each data set; the first is the one to judge by


def format_curve(points: Sequence[Point]) -> str:
    """Lay out F1 by the number of training sentences, and say what the last rise in labels brought."""
    names = list(points[0]["scores"])
    rows = [["sentences", *(f"F1, {name}" for name in names)]]
    for point in points:
        cells = [f"{percent(scores['f1'])} ({f1_interval(scores)})" for scores in point["scores"].values()]
        rows.append([f"{point['sentences']:,}", *cells])
    if len(points) < 2:
        return columns(rows, left=0)
    before, last = points[-2:]
    gain = last["scores"][names[0]]["f1"] - before["scores"][names[0]]["f1"]
    step = f"going from {before['sentences']:,} to {last['sentences']:,} sentences"
    verdict = f"{step} changed F1 by {100 * gain:+.2f}; the next such step usually brings somewhat less"
    return f"{columns(rows, left=0)}\n{verdict}"


def plot_curve(points: Sequence[Point], path: Path) -> None:
    """Draw each data set's F1, with its interval as a band. The axis is logarithmic, so a doubling is a fixed step."""
    figure = import_extra("matplotlib.figure", "the plot").Figure(figsize=(5.5, 3.6), layout="constrained")
    panel = figure.subplots()
    sizes = [point["sentences"] for point in points]
    for name in points[0]["scores"]:
        scores = [point["scores"][name] for point in points]
        (line,) = panel.plot(sizes, [100 * row["f1"] for row in scores], "o-", label=on_one_line(name))
        bounds = [row["interval"] for row in scores]
        low, high = ([100 * bound[side] for bound in bounds] for side in (0, 1))
        panel.fill_between(sizes, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    panel.set_xscale("log")
    panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
    panel.minorticks_off()
    panel.set_xlabel("labelled sentences")
    panel.set_ylabel("strict micro F1, with its 95% interval")
    for text in panel.legend().get_texts():
        text.set_parse_math(False)
    save_plot(figure, path)


def check_cells(cells: Sequence[Cell]) -> None:
    """Refuses, before anything is trained, a config whose runs would give no curve."""
    config = cells[0].config
    if config.task != "tagging" or not config.data.train:
        raise UserError(
            "ner curve is for task: tagging with data.train; try ner sweep --grid data.train_fraction=0.5,1"
        )
    with silenced():
        splits = load_splits(config.data)
    if not (config.data.folds or splits.dev or splits.test):
        raise UserError("the runs would have nothing to be scored on; set data.folds=5, data.dev or data.test")


def curve_point(results: Report) -> Point:
    reports = {"out-of-fold": results.get("out_of_fold"), "dev": results["dev"]}
    reports |= {f"test: {name}": report for name, report in results["test"].items()}
    return {
        "share": results["config"]["data"]["train_fraction"],
        "sentences": results["train_sentences"],
        "scores": {name: report["micro"] for name, report in reports.items() if report},
    }
