"""The HTML report: scores, training curves and a browser for the sentences.

Text from the user's data is either escaped here, or passed as JSON to page.js, which inserts it only as text.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import accumulate
from pathlib import Path
from typing import Any

from ner.messages import note
from ner.report.standalone import ASSETS, menu, sentence_list, write_page
from ner.report.terminal import Table, confusion_table, entity_table, relation_tables, threshold_table
from ner.scoring.errors import KINDS, NO_ENTITY, match_spans
from ner.scoring.passages import Passage
from ner.text.document import Span

Scored = tuple[Mapping[str, Any], Sequence[Passage]]  # a data set's score report, and the passages behind it
MoreTables = Callable[[Mapping[str, Any]], Sequence[Table]]  # what a task shows of its own keys of a report
Curve = list[tuple[float, float]]

CHARTS = {"Loss": ("train_loss", "dev_loss"), "Strict F1": ("train_f1", "dev_f1"), "Learning rate": ("lr",)}
DOTTED = ("dev", "measured", "precision")  # these curves get dots, so that they differ in more than colour
LEGEND = (
    "<mark>the same on both sides<small>TYPE ✓</small></mark> "
    '<mark class="wrong">different, or on one side only<small>TYPE ✗</small></mark> '
    "Entities that overlap are on lines of their own. Click a count in the table of types to list its sentences."
)
MAX_POINTS = 400  # of a curve; a longer one is thinned
LEFT, RIGHT, TOP, BOTTOM = 56, 310, 10, 140  # the edges of a chart's plotting area, in pixels


def write_report(
    path: Path,
    title: str,
    scored: Sequence[Scored],
    metrics: Path | None,
    with_text: bool,
    overview: Table | None = None,
    more_tables: MoreTables = lambda report: (),
) -> None:
    """Write a page with a section for each scored data set.

    A run's `metrics` file adds its training curves, and its `overview` a table at the top.
    """
    parts = [f"<h1>{escape(title)}</h1>"]
    if len(scored) > 1:
        links = [f'<a href="#set-{index}">{escape(report["name"])}</a>' for index, (report, _) in enumerate(scored)]
        parts.append(f"<nav>{' '.join(links)}</nav>")
    if overview:
        parts.append(f"<h2>Overview</h2>{_row(overview)}")
    if metrics and metrics.exists():
        parts.append(f"<h2>Training</h2>{_training_charts(metrics)}")
    for index, (report, passages) in enumerate(scored):
        parts.append(f'<section id="set-{index}" tabindex="-1"><h2>{escape(report["name"])}</h2>')
        parts.append(_row(entity_table(report), _table(confusion_table(report), clickable=with_text)))
        if (confidence := report.get("confidence")) and confidence["bins"]:
            parts.append(_row(threshold_table(confidence), *_confidence_charts(confidence)))
        parts += map(_row, [*relation_tables(report), *more_tables(report)])
        parts.append(_sentence_browser(index, report, passages) if with_text else "<p>The text was left out.</p>")
        parts.append("</section>")
    write_page(path, title, parts, [ASSETS / "lines.js", ASSETS / "page.js"])
    note(f"report: {path}")


def _table(table: Table, clickable: bool = False) -> str:
    """Mark up a table whose first row and first column are headings. page.js answers a click on a count."""
    header, *body = table.rows
    headings = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in header)
    lines = [f"<tr>{headings}</tr>"]
    for name, *values in body:
        contents = [
            f"<button>{value}</button>" if clickable and value != "0" else value for value in map(escape, values)
        ]
        cells = "".join(f"<td>{content}</td>" for content in contents)
        lines.append(f'<tr><th scope="row">{escape(name)}</th>{cells}</tr>')
    return f"<table><caption>{escape(table.title[0].upper() + table.title[1:])}</caption>{''.join(lines)}</table>"


def _row(table: Table, *beside: str) -> str:
    """Mark up a table with other elements `beside` it, and with its remarks under them all."""
    remarks = "".join(f"<li>{escape(line)}</li>" for line in table.remark.splitlines())
    return f'<div class="row">{_table(table)}{"".join(beside)}</div><ul>{remarks}</ul>'


# The sentence browser


def _sentence_browser(index: int, report: Mapping[str, Any], passages: Sequence[Passage]) -> str:
    """Return the filters and the embedded data from which page.js lists the sentences."""
    with_relations = "relations" in report
    labels = list(report["types"])
    if with_relations:
        labels += report["relations"]["types"]
    type_options = {"": "any type", **{label: label for label in labels}}
    side_options = {"": "any", **{label: label for label in (*report["types"], NO_ENTITY)}}
    kind_names = {kind: kind.replace("_", " ") for kind in (*KINDS, "correct")}
    kind_options = {"errors": "any error", **kind_names, "": "everything"}

    sentences = []
    for passage in passages:
        text = " ".join(passage.sentence.words) if passage.text is None else passage.text
        relations = _relation_matches(passage) if with_relations else []
        sentences.append((text, _entity_matches(passage), relations))
    filters = (
        menu("Type", "type", type_options)
        + menu("Show", "kind", kind_options)
        + menu("Gold", "gold", side_options)
        + menu("Predicted", "predicted", side_options)
    )
    return sentence_list(f"sentences-{index}", filters, LEGEND, sentences, prefix=f"{index}.")


def _entity_matches(passage: Passage) -> list[tuple[str, Span | None, Span | None]]:
    """List each match's kind, gold span and predicted span from left to right, in characters of the shown text."""
    word_starts = [0, *accumulate(len(word) + 1 for word in passage.sentence.words)]

    def in_characters(span: Span | None) -> Span | None:
        if span is None or passage.text is not None:
            return span
        return Span(word_starts[span.start], word_starts[span.end] - 1, span.label)

    matches = sorted(match_spans(passage), key=lambda match: match.gold or match.predicted or ())
    return [(match.kind, in_characters(match.gold), in_characters(match.predicted)) for match in matches]


def _relation_matches(passage: Passage) -> list[tuple[str, str, str]]:
    """List each gold or predicted relation's outcome, label and statement."""
    gold = set(passage.gold_relations)
    predicted = set(passage.predicted_relations or ())
    by_kind = {"correct": gold & predicted, "missed": gold - predicted, "spurious": predicted - gold}
    return [(kind, each.label, passage.statement(each)) for kind, some in by_kind.items() for each in sorted(some)]


# Charts


def _confidence_charts(confidence: Mapping[str, Any]) -> list[str]:
    """Draw how often each confidence was right, and what each threshold would keep."""
    bins = [(row["confidence"], row["precision"]) for row in confidence["bins"]]
    rows = [row for row in confidence["thresholds"] if row["predicted"]]
    precision, recall = ([(row["threshold"], row[key]) for row in rows] for key in ("precision", "recall"))
    return [
        _chart("Precision by confidence", {"ideal": [(0, 0), (1, 1)], "measured": bins}, in_fractions=True),
        _chart("Scores by least confidence", {"recall": recall, "precision": precision}, in_fractions=True),
    ]


def _training_charts(metrics: Path) -> str:
    """Draw each of CHARTS for which metrics.jsonl has values."""
    # A run that was killed may have left half a line.
    records = [json.loads(line) for line in metrics.read_text().splitlines() if line.endswith("}")]
    # Each stage of a continual run has a best step of its own. Of equal scores, the loop keeps the last.
    best: dict[int | None, dict[str, Any]] = {}
    for record in records:
        if "dev_f1" in record and record["dev_f1"] >= best.get(record.get("stage"), {}).get("dev_f1", -1):
            best[record.get("stage")] = record
    best_steps = [record["step"] for record in best.values()]
    charts = []
    for title, keys in CHARTS.items():
        curves = {}
        for key in keys:
            split = key.partition("_")[0]  # "train" or "dev"; the learning rate has no split, and stays "lr"
            if curve := [(record["step"], record[key]) for record in records if key in record]:
                curves[split] = curve
        if curves:
            charts.append(_chart(f"{title} by step", curves, best_steps))
    return f'<div class="row">{"".join(charts)}</div>'


def _chart(caption: str, curves: dict[str, Curve], best_steps: Sequence[int] = (), in_fractions: bool = False) -> str:
    """Draw curves as inline SVG. The axes reach the largest values, or with `in_fractions` run from 0 to 1."""
    max_x = max_y = 1.0
    if not in_fractions:
        max_x = max(x for curve in curves.values() for x, _ in curve) or 1
        max_y = max(y for curve in curves.values() for _, y in curve) or 1

    marks = [f'<path class="axis" d="M{LEFT},{TOP}V{BOTTOM}H{RIGHT}"/>']
    for fraction in (0, 0.5, 1):
        x, y = _to_pixels(fraction, fraction)
        x_label = f"{fraction:g}" if in_fractions else f"{fraction * max_x:,.0f}"
        marks.append(f'<text x="{LEFT - 5}" y="{y + 4}" text-anchor="end">{fraction * max_y:.3g}</text>')
        marks.append(f'<text x="{x}" y="{BOTTOM + 15}" text-anchor="middle">{x_label}</text>')
    for step in best_steps:
        x, _ = _to_pixels(step / max_x, 0)
        marks.append(f'<path class="best" d="M{x:.1f},{TOP}V{BOTTOM}"><title>best, step {step:,}</title></path>')
    for name, curve in curves.items():
        *earlier, last = curve
        thinned = [*earlier[:: len(curve) // MAX_POINTS + 1], last]
        pixels = [_to_pixels(x / max_x, y / max_y) for x, y in thinned]
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
        marks.append(f'<polyline class="{"dev" if name in DOTTED else "train"}" points="{points}"/>')
        if name in DOTTED:
            marks += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y in pixels]

    svg = f'<svg viewBox="0 0 330 160" width="330" role="img" aria-label="{caption}">{"".join(marks)}</svg>'
    legend = [f"{'●' if name in DOTTED else '─'} {name}" for name in curves if name != "lr"]
    if best_steps:
        legend.append("┊ best")
    if legend:
        caption += f" ({', '.join(legend)})"
    return f"<figure><figcaption>{caption}</figcaption>{svg}</figure>"


def _to_pixels(across: float, up: float) -> tuple[float, float]:
    """Convert fractions of the plotting area's width and height to SVG coordinates."""
    return LEFT + across * (RIGHT - LEFT), BOTTOM - up * (BOTTOM - TOP)
