"""PubTator files and brat folders: texts with their annotations on lines of their own."""

import re
from pathlib import Path

from ner.data.characters import Link, Mark, Marked, to_documents
from ner.data.document import Document
from ner.data.layout import NUMBER
from ner.data.source import Corpus
from ner.data.textfile import split_lines

PUBTATOR_TEXT = re.compile(r"([^|\s]+)\|([ta])\|(.*)")
BRAT_ENTITY = re.compile(r"T\S*\s+(\S+) (\d{1,18} \d{1,18}(?:;\d{1,18} \d{1,18})*)(?:\s(.*))?")
BRAT_RELATION = re.compile(r"R\S*\s+(\S+) [^\s:]+:(T\S*) [^\s:]+:(T\S*)")


def looks_like_pubtator(text: str) -> bool:
    return re.match(r"\s*[^|\s]+\|t\|", text) is not None


def read_pubtator(text: str, corpus: Corpus) -> list[Document]:
    """Offsets count through the title, a space and the abstract."""
    rows: list[Marked] = []
    for number, line in enumerate(split_lines(text, corpus.where), 1):
        cells, found = line.rstrip().split("\t"), PUBTATOR_TEXT.fullmatch(line)
        if not line.strip():
            continue
        if found and found[2] == "t":
            rows.append(Marked(found[3], [], {"id": found[1]}, number))
        elif not rows or (found[1] if found else cells[0].strip()) != rows[-1].fields["id"]:
            raise corpus.error(number, "expected a title (ID|t|...), or a line that starts with the last title's ID")
        elif found:
            rows[-1] = rows[-1]._replace(text=f"{rows[-1].text} {found[3]}")
        elif len(cells) >= 5 and all(map(NUMBER.fullmatch, cells[1:3])):
            rows[-1].marks.append(Mark(int(cells[1]), int(cells[2]), cells[4].strip(), cells[3]))
        elif len(cells) >= 4 and not cells[1].isdecimal():
            corpus.remark("relation between concepts, not read", number)
        else:
            raise corpus.error(number, "a mention needs an ID, a start, an end, its text and a type, between tabs")
    return to_documents([_without_title_padding(row) for row in rows], corpus, "0-exclusive")


def _without_title_padding(row: Marked) -> Marked:
    """An editor may leave spaces after the title, which the offsets do not count. The mentions show it."""
    text = re.sub(r"\s{2,}", " ", row.text, count=1)
    fit, fit_without = (sum(t[m.start : m.end] == m.mention for m in row.marks) for t in (row.text, text))
    return row._replace(text=text) if fit_without > fit else row


def read_brat(text: str, annotations: str, path: Path, corpus: Corpus) -> Document:
    """A discontinuous span is read as one span, from its first character to its last."""
    marks: list[Mark] = []
    places, pairs, links = {}, [], []
    for number, line in enumerate(split_lines(annotations, corpus.where), 1):
        if found := BRAT_ENTITY.fullmatch(line.strip()):
            ends = [int(value) for value in re.split("[ ;]", found[2])]
            gaps = [text[end:start] for end, start in zip(ends[1::2], ends[2::2], strict=False)]
            discontinuous = any(gap.strip() for gap in gaps)
            if discontinuous:
                corpus.remark("discontinuous span, read from its first character to its last", number, found[3] or "")
            places[line.split()[0]] = len(marks)
            marks.append(Mark(min(ends), max(ends), found[1], None if discontinuous else found[3]))
        elif found := BRAT_RELATION.fullmatch(line.strip()):
            pairs.append((number, found[1], found[2], found[3]))
        elif re.match(r"\s*(?:[REAMN#]\d*|\*)\s", line):
            corpus.remark("annotation that is not an entity, not read", number, line.split()[0])
        elif line.strip():
            raise corpus.error(number, "expected a brat annotation, such as: T1<tab>PER 0 3<tab>Ada")
    for number, label, head, tail in pairs:
        if head in places and tail in places:
            links.append(Link(places[head], places[tail], label))
        else:
            corpus.remark("relation without a type or two entities, not read", number, label)
    # A text that has passed between Windows and Unix has other line ends than its offsets counted.
    versions = (text, text.replace("\r\n", "\n"), re.sub(r"\r?\n", "\r\n", text))
    text = max(versions, key=lambda version: sum(version[m.start : m.end] == m.mention for m in marks))
    return to_documents([Marked(text, marks, {"id": path.stem}, 0, links=links or None)], corpus, "0-exclusive")[0]
