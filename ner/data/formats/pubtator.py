"""PubTator: a title, an abstract, and a line for each mention. Offsets count through both, joined by a space."""

import re

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.offsets import AS_GIVEN, BETWEEN_NLM_IDS, RawSpan, RawText, parse_ids, read_raw_texts
from ner.data.formats.common.word_rows import NUMBER
from ner.data.source import Corpus
from ner.text.document import Document

TEXT_LINE = re.compile(r"([^|\s]+)\|([ta])\|(.*)")


def matches(file: InputFile, corpus: Corpus) -> bool:
    found = TEXT_LINE.match(file.first_line.lstrip())
    return found is not None and found[2] == "t"


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    texts: list[RawText] = []
    latest: dict[str, RawText] = {}  # by id, since a mention belongs to its text wherever it stands
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        cells = line.rstrip().split("\t")
        found = TEXT_LINE.fullmatch(line)
        owner = latest.get(found[1] if found else cells[0].strip())
        if found and found[2] == "t":
            texts.append(RawText(found[3], number, fields={"id": found[1]}))
            latest[found[1]] = texts[-1]
        elif owner is None:
            corpus.skip_row(number, "expected a title (ID|t|...), or a line that starts with an earlier title's ID")
        elif found:
            owner.text += f" {found[3]}"
        elif len(cells) >= 5 and all(map(NUMBER.fullmatch, cells[1:3])) and cells[4].strip():
            ids = parse_ids(cells[5], BETWEEN_NLM_IDS) if len(cells) > 5 else None
            owner.spans.append(RawSpan(int(cells[1]), int(cells[2]), cells[4].strip(), cells[3], number, ids))
        elif len(cells) >= 4 and not cells[1].isdecimal():
            corpus.remark("relation between concepts, not read", number)
        else:
            owner.add_fault("a mention needs an ID, a start, an end, its text and a type, between tabs", number)
    for raw in texts:
        remove_title_padding(raw)
    return read_raw_texts(texts, corpus, AS_GIVEN)


def remove_title_padding(raw: RawText) -> None:
    """Remove spaces that an editor left after the title, if the mentions show that the offsets do not count them."""
    versions = (raw.text, re.sub(r"\s{2,}", " ", raw.text, count=1))
    raw.text = max(versions, key=lambda text: sum(text[span.start : span.end] == span.mention for span in raw.spans))
