"""Shows an audit of labelled data, in a terminal and as a page."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, TypedDict

from ner.messages import counted, note
from ner.report.brackets import highlight
from ner.report.escaping import on_one_line
from ner.report.standalone import ASSETS, as_script_data, write_page

MOST_SHOWN = 20  # in a terminal, of sentences and of names


class Entity(TypedDict):
    start: int
    end: int
    label: str
    text: str


class Finding(TypedDict):
    """One sentence, as `ner audit --json` prints it."""

    sentence: int  # its place in the data, from 0
    text: str
    gold: list[Entity]
    suggested: list[Entity]
    suspicion: float  # in log-odds
    file: str
    line: int | None  # of the most suspect word, where the format has one for each word
    inconsistent: list[dict[str, Any]]  # its names that are labelled in several ways, with a count for each label


class Name(TypedDict):
    text: str
    sentences: dict[str, list[int]]  # by label, the most frequent first


def place_of(finding: Finding) -> str:
    return f"{finding['file']}:{finding['line']}" if finding["line"] else finding["file"]


def format_audit(findings: Sequence[Finding], names: Sequence[Name]) -> str:
    """List the most suspect sentences for which the tagger has another labelling, and then the inconsistent names."""
    disputed = [finding for finding in findings if finding["gold"] != finding["suggested"]]
    lines = [f"the tagger disagrees with {len(disputed):,} of {counted(len(findings), 'sentence')}"]
    for finding in disputed[:MOST_SHOWN]:
        lines.append(f"\n{on_one_line(place_of(finding))}  (suspicion {finding['suspicion']:.1f})")
        for side, entities in (("gold", finding["gold"]), ("suggested", finding["suggested"])):
            marked = highlight({"text": finding["text"], "entities": entities}, colour=False)
            lines.append(f"  {side:<10}{on_one_line(marked)}")
    lines.append(f"\n{counted(len(names), 'name is', 'names are')} labelled in several ways")
    by_number = {finding["sentence"]: finding for finding in findings}
    for name in names[:MOST_SHOWN]:
        counts = ", ".join(f"{label} {len(numbers)}" for label, numbers in name["sentences"].items())
        rarest = by_number[list(name["sentences"].values())[-1][0]]
        lines.append(on_one_line(f"  {name['text']}: {counts}; the last at {place_of(rarest)}"))
    if max(len(disputed), len(names)) > MOST_SHOWN:
        lines.append("\n--report and --json list them all")
    return "\n".join(lines)


def write_audit(path: Path, title: str, findings: Sequence[Finding], names: Sequence[Name]) -> None:
    """Write a page whose data audit.js inserts only as text."""
    sentences = [{key: value for key, value in finding.items() if key != "inconsistent"} for finding in findings]
    parts = [
        f"<h1>Audit of {escape(title)}</h1>",
        '<nav><a href="#sentences">Sentences</a> <a href="#names">Names that are labelled in several ways</a></nav>',
        '<section id="sentences"><h2>Sentences, the most suspect first</h2><p>'
        '<label>Text <input name="text" type="search" dir="auto" autocomplete="off"></label> '
        '<label><input name="all" type="checkbox" autocomplete="off"> also those where the tagger agrees</label> '
        "<output></output></p>"
        '<p class="legend">A dashed entity is on one side only. The tagger is often the one that is wrong.</p>'
        "<ol></ol><button>Show more</button></section>",
        '<section id="names"><h2>Names that are labelled in several ways</h2>'
        '<p class="legend">Click a count to list its sentences.</p><ul></ul></section>',
        f'<script type="application/json">{as_script_data({"sentences": sentences, "names": names})}</script>',
    ]
    write_page(path, f"Audit of {title}", parts, [ASSETS / "lines.js", Path(__file__).with_name("findings.js")])
    note(f"report: {path}")
