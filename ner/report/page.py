"""The HTML report: scores, training curves and a browser for the sentences.

Text from the user's data is either escaped here, or passed as JSON to page.js, which inserts it only as text.
"""

import json
from collections.abc import Mapping, Sequence
from html import escape
from itertools import accumulate
from pathlib import Path
from typing import Any

from ner.messages import UserError, note
from ner.report.standalone import ASSETS, menu, sentence_list, write_page
from ner.report.terminal import (
    STRICT_RELATIONS,
    Table,
    confusion_rows,
    fact_remarks,
    fact_rows,
    relation_remarks,
    score_remarks,
    score_rows,
    target_remark,
    threshold_rows,
)
from ner.scoring.errors import KINDS, NO_ENTITY, match_spans
from ner.scoring.passages import Passage
from ner.text.document import Span

Scored = tuple[Mapping[str, Any], Sequence[Passage]]  # a data set's score report, and the passages behind it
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


def check_report_path(path: str | None) -> None:
    """Refuse a report's name unless it ends in .html, so that a slip of the hand cannot write over a data file."""
    if path and Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report takes a file name that ends in .html, not {path}")


def write_report(
    path: Path,
    title: str,
    scored: Sequence[Scored],
    metrics: Path | None,
    with_text: bool,
    overview: Table | None = None,
) -> None:
    """Write a page with a section for each scored data set.

    A run's `metrics` file adds its training curves, and its `overview` a table at the top.
    """
    parts = [f"<h1>{escape(title)}</h1>"]
    if len(scored) > 1:
        links = [f'<a href="#set-{index}">{escape(report["name"])}</a>' for index, (report, _) in enumerate(scored)]
        parts.append(f"<nav>{' '.join(links)}</nav>")
    if overview:
        table = _table(overview.rows, overview.title[0].upper() + overview.title[1:])
        parts.append(f"<h2>Overview</h2>{_side_by_side(table)}<p>{escape(overview.remark)}</p>")
    if metrics and metrics.exists():
        parts.append("<h2>Training</h2>")
        parts.append(_training_charts(metrics))
    for index, (report, passages) in enumerate(scored):
        parts.append(
            f'<section id="set-{index}" tabindex="-1">{_section(index, report, passages, with_text)}</section>'
        )
    write_page(path, title, parts, [ASSETS / "lines.js", ASSETS / "page.js"])
    note(f"report: {path}")


def _section(index: int, report: Mapping[str, Any], passages: Sequence[Passage], with_text: bool) -> str:
    scores = _table(score_rows(report), f"Strict entity scores, with intervals over {report['resampled']}")
    confusion = _table(confusion_rows(report), "Types of overlapping gold and predicted entities", clickable=with_text)
    parts = [f"<h2>{escape(report['name'])}</h2>", _side_by_side(scores, confusion), _bullets(score_remarks(report))]
    if (confidence := report.get("confidence")) and confidence["bins"]:
        parts.append(_confidence_figures(confidence))
    if relations := report.get("relations"):
        parts.append(_side_by_side(_table(score_rows(relations), STRICT_RELATIONS.capitalize())))
        parts.append(_bullets(relation_remarks(relations)))
    if facts := report.get("facts"):
        by_relation = _table(score_rows(facts), "Facts by relation, end to end")
        parts.append(_side_by_side(_table(fact_rows(facts), "Facts"), by_relation) + _bullets(fact_remarks(facts)))
    if with_text:
        parts.append(_sentence_browser(index, report, passages))
    else:
        parts.append("<p>The text was left out of this report.</p>")
    return "".join(parts)


def _table(rows: list[list[str]], caption: str, clickable: bool = False) -> str:
    """Mark up a table whose first row and first column are headings. page.js answers a click on a count."""
    header, *body = rows
    headings = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in header)
    lines = [f"<tr>{headings}</tr>"]
    for name, *values in body:
        contents = [
            f"<button>{value}</button>" if clickable and value != "0" else value for value in map(escape, values)
        ]
        cells = "".join(f"<td>{content}</td>" for content in contents)
        lines.append(f'<tr><th scope="row">{escape(name)}</th>{cells}</tr>')
    return f"<table><caption>{caption}</caption>{''.join(lines)}</table>"


def _side_by_side(*elements: str) -> str:
    return f'<div class="row">{"".join(elements)}</div>'


def _bullets(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>"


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
    matches = []
    for kind, relations in by_kind.items():
        for relation in sorted(relations):
            matches.append((kind, relation.label, passage.statement(relation)))
    return matches


# Charts


def _confidence_figures(confidence: dict[str, Any]) -> str:
    """Draw how often each confidence was right, and what each threshold would keep."""
    bins = [(row["confidence"], row["precision"]) for row in confidence["bins"]]
    rows = [row for row in confidence["thresholds"] if row["predicted"]]
    precision, recall = ([(row["threshold"], row[key]) for row in rows] for key in ("precision", "recall"))
    figures = _side_by_side(
        _chart("Precision by confidence", {"ideal": [(0, 0), (1, 1)], "measured": bins}, in_fractions=True),
        _chart("Scores by least confidence", {"recall": recall, "precision": precision}, in_fractions=True),
        _table(threshold_rows(confidence), "What each least confidence keeps"),
    )
    return figures + (_bullets([target_remark(confidence["target"])]) if "target" in confidence else "")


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
    return _side_by_side(*charts)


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
        pixels = [_to_pixels(x / max_x, y / max_y) for x, y in _thinned(curve)]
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


def _thinned(curve: Curve) -> Curve:
    """Keep about MAX_POINTS evenly spaced points of a curve, and always its last."""
    *earlier, last = curve
    stride = len(curve) // MAX_POINTS + 1
    return [*earlier[::stride], last]
