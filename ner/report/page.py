"""The HTML report of scores. Text from data is escaped here, or set as text by the script."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate
from pathlib import Path
from typing import Any

from ner.data.document import Span
from ner.messages import UserError, note
from ner.report.curves import draw_curves
from ner.report.standalone import as_script_data, write_page
from ner.report.terminal import (
    STRICT_RELATIONS,
    confusion_rows,
    matrix_remark,
    matrix_rows,
    relation_remarks,
    score_remarks,
    score_rows,
)
from ner.scoring.errors import KINDS, match_spans
from ner.scoring.passages import Passage

Scored = tuple[dict[str, Any], Sequence[Passage]]


def check_report_path(path: str | None) -> None:
    """Before the slow work, and so that a slip of the hand cannot write over a data file."""
    if path and Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report takes a file name that ends in .html, not {path}")


def write_report(
    path: Path,
    title: str,
    scored: Sequence[Scored],
    metrics: Path | None,
    with_text: bool,
    results: dict[str, Any] | None = None,
) -> None:
    parts = [f"<h1>{escape(title)}</h1>"]
    if results and "matrix" in results:
        table = _table(matrix_rows(results), "Strict micro F1 on each task, and on the union of those learnt so far")
        parts += ["<h2>Stages</h2>", f'<div class="row">{table}</div><p>{matrix_remark(results)}</p>']
    if metrics and metrics.exists():
        parts += ["<h2>Training</h2>", draw_curves(metrics)]
    parts += [_section(report, passages if with_text else None) for report, passages in scored]
    write_page(path, title, parts, "page")
    note(f"report: {path}")


def _table(rows: list[list[str]], caption: str) -> str:
    head, *body = ([escape(cell) for cell in row] for row in rows)
    lines = ["<tr>" + "".join(f'<th scope="col">{cell}</th>' for cell in head) + "</tr>"]
    lines += [
        f'<tr><th scope="row">{name}</th>' + "".join(f"<td>{cell}</td>" for cell in rest) + "</tr>"
        for name, *rest in body
    ]
    return f"<table><caption>{caption}</caption>{''.join(lines)}</table>"


def _section(report: dict[str, Any], passages: Sequence[Passage] | None) -> str:
    scores = _table(score_rows(report), f"Strict entity scores, with intervals over {report['resampled']}")
    confusion = _table(confusion_rows(report), "Types of overlapping gold and predicted entities")
    remarks = "".join(f"<li>{escape(line)}</li>" for line in score_remarks(report))
    sentences = "<p>The text was left out of this report.</p>" if passages is None else _browser(report, passages)
    name = escape(report["name"])
    if relations := report.get("relations"):
        table = _table(score_rows(relations), STRICT_RELATIONS.capitalize())
        notes = "".join(f"<li>{escape(line)}</li>" for line in relation_remarks(relations))
        sentences = f'<div class="row">{table}</div><ul>{notes}</ul>{sentences}'
    return f'<section><h2>{name}</h2><div class="row">{scores}{confusion}</div><ul>{remarks}</ul>{sentences}</section>'


def _browser(report: dict[str, Any], passages: Sequence[Passage]) -> str:
    def choices(options: dict[str, str]) -> str:
        return "".join(f'<option value="{escape(value)}">{escape(text)}</option>' for value, text in options.items())

    names = [*report["types"], *report.get("relations", {}).get("types", ())]
    types = choices({"": "any type"} | {name: name for name in names})
    kinds = choices(
        {"errors": "any error"} | {k: k.replace("_", " ") for k in (*KINDS, "correct")} | {"": "everything"}
    )
    data = as_script_data([_sentence(each, "relations" in report) for each in passages])
    return (
        f'<div class="browser"><p><label>Type <select name="type">{types}</select></label> '
        f'<label>Show <select name="kind">{kinds}</select></label> '
        '<label>Text <input name="text" type="search" dir="auto"></label> <output></output></p>'
        f'<ol></ol><button>Show more</button><script type="application/json">{data}</script></div>'
    )


def _sentence(passage: Passage, linked: bool) -> list[Any]:
    """The text; each match as [kind, gold, predicted] in characters; each relation as [kind, label, statement]."""
    words = passage.sentence.words
    starts = [0, *accumulate(len(word) + 1 for word in words)]

    def placed(span: Span | None) -> Span | None:
        in_words = span is not None and passage.text is None
        return Span(starts[span.start], starts[span.end] - 1, span.label) if span and in_words else span

    matches = [[kind, placed(gold), placed(predicted)] for kind, gold, predicted in match_spans(passage)]
    ours, theirs = (set(side or ()) if linked else set() for side in passage[-2:])
    kinds = {"correct": ours & theirs, "missed": ours - theirs, "spurious": theirs - ours}
    return [
        " ".join(words) if passage.text is None else passage.text,
        sorted(matches, key=lambda m: m[1] or m[2] or ()),
        [[kind, each.label, passage.statement(each)] for kind, some in kinds.items() for each in sorted(some)],
    ]
