"""Shows an audit of labelled data, in a terminal and as a page."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TypedDict

from ner.messages import counted, note
from ner.report.brackets import highlight
from ner.report.escaping import on_one_line
from ner.report.standalone import ASSETS, menu, sentence_list, write_page

MOST_SHOWN = 20  # in a terminal, of sentences and of names
LEGEND = (
    "A line number belongs to the <u>underlined</u> word: the most suspect one, or the first of the chosen name. "
    "A dashed entity is on one side only. The tagger is often the one that is wrong."
)


class Extent(TypedDict):
    start: int  # in characters of the sentence
    end: int
    text: str


class Entity(Extent):
    label: str


class Place(TypedDict):
    """A word, and where to edit its label."""

    sentence: int  # the sentence's place in the data, from 0
    word: Extent | None  # None if the sentence is empty
    file: str
    line: int | None  # the word's own if the format has a line for each word, and otherwise that of its record


class Use(Place):
    """One occurrence of a name, placed at its first word."""

    label: str


class Name(TypedDict):
    """A name that is labelled in several ways."""

    text: str
    labels: dict[str, int]  # how often it has each, the most frequent first
    uses: list[Use]


class Finding(Place):
    """One sentence, placed at its most suspect word, as `ner audit --json` prints it."""

    text: str
    gold: list[Entity]
    suggested: list[Entity]
    suspicion: float  # in log-odds
    inconsistent: list[Name]  # each with only its uses in this sentence


def format_place(place: Place) -> str:
    """Give a word's file and line, and the word, as in `train.txt:12 "Paris"`."""
    where = f"{place['file']}:{place['line']}" if place["line"] else place["file"]
    return on_one_line(f'{where} "{place["word"]["text"]}"' if place["word"] else where)


def format_audit(findings: Sequence[Finding], names: Sequence[Name]) -> str:
    """List the most suspect sentences for which the tagger has another labelling, and then the inconsistent names."""
    disputed = [finding for finding in findings if finding["gold"] != finding["suggested"]]
    lines = [f"the tagger disagrees with {len(disputed):,} of {counted(len(findings), 'sentence')}"]
    for finding in disputed[:MOST_SHOWN]:
        lines.append(f"\n{format_place(finding)}  (suspicion {finding['suspicion']:.1f})")
        for side, entities in (("gold", finding["gold"]), ("suggested", finding["suggested"])):
            marked = highlight({"text": finding["text"], "entities": entities}, colour=False)
            lines.append(f"  {side:<10}{on_one_line(marked)}")
    lines.append(f"\n{counted(len(names), 'name is', 'names are')} labelled in several ways")
    for name in names[:MOST_SHOWN]:
        counts = ", ".join(f"{label} {count}" for label, count in name["labels"].items())
        *_, rarest = name["labels"]
        use = next(use for use in name["uses"] if use["label"] == rarest)
        lines.append(on_one_line(f"  {name['text']}: {counts}; first as {rarest} at {format_place(use)}"))
    if max(len(disputed), len(names)) > MOST_SHOWN:
        lines.append("\n--report and --json list them all")
    return "\n".join(lines)


def write_audit(path: Path, title: str, findings: Sequence[Finding], names: Sequence[Name]) -> None:
    """Write a page whose data findings.js inserts only as text."""
    sentences = [{key: value for key, value in finding.items() if key != "inconsistent"} for finding in findings]
    texts = sorted((name["text"] for name in names), key=str.casefold)
    labels = sorted({label for name in names for label in name["labels"]})
    filters = (
        menu("Name", "name", {"": "any", **{text: text for text in texts}})
        + menu("labelled", "label", {"": "in any way", **{label: label for label in labels}})
        + '<button type="button" id="clear">Clear name</button> '
        + '<label><input name="all" type="checkbox"> also where the tagger agrees</label> '
    )
    parts = [
        f"<h1>Audit of {escape(title)}</h1>",
        '<nav><a href="#sentences">Sentences</a> <a href="#names">Names that are labelled in several ways</a></nav>',
        "<h2>Sentences, the most suspect first</h2>",
        sentence_list("sentences", filters, LEGEND, {"sentences": sentences, "names": names}),
        '<section id="names" tabindex="-1"><h2>Names that are labelled in several ways</h2>'
        '<p class="legend">Click a count to list its sentences.</p><ul></ul></section>',
    ]
    write_page(path, f"Audit of {title}", parts, [ASSETS / "lines.js", Path(__file__).with_name("findings.js")])
    note(f"report: {path}")
