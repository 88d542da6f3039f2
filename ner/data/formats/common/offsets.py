"""Turn texts with character spans into documents: decide how the offsets count, and find the rows that are ruined."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ner.data.source import CUTS_A_WORD, Corpus, Fault, option
from ner.text.document import INVISIBLE, Concept, Document, Relation, Span
from ner.text.splitter import blank_invisible_words, split_text

AS_GIVEN = "0-exclusive"
# What each other convention needs added to a start and to an end.
SHIFTS = {"1-exclusive": (-1, -1), "0-inclusive": (0, 1), "1-inclusive": (-1, 0)}
# Characters that some tools count otherwise than Python does. The CR counts for nothing, and the others count twice.
ASTRAL = "[\U00010000-\U0010ffff]"  # in UTF-16, and so in a browser
LINE_END_COUNTINGS = {"one character": r"\r(?=\n)", "two characters": r"(?<!\r)\n"}
# A right span often leaves out these letters of a word: Hebrew and Arabic prefixes; a final s, and Korean particles.
PREFIX_LETTERS = frozenset("בהוכלמשبفكلو")
SUFFIX_LETTERS = frozenset("s이가은는을를에의와과도로으만부까께한라였인님씨")

SPREADSHEET_ERROR = re.compile(r"#(?:ERROR!|NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|N/A|SPILL!)|Err:\d{3}")
SPACE_OR_ESCAPE = re.compile(r"\s|\\[nrt]")  # Label Studio quotes a line break as \n
SAMPLE_ROWS = 2000  # enough to tell the conventions apart
# The objections to a convention that no way of annotating explains.
RUINS_ITS_ROW = "ruins its row"
LOSES_ITS_CAPITAL = "loses its capital"
FEW_SPANS = 4  # fewer cannot show that a file's offsets are wrong
NO_CONCEPT = ("-1", "-", "nil", "none", "null", "cui-less")  # how corpora say that no id fits
BETWEEN_NLM_IDS = "[|+;,]"  # in PubTator and BioC. Elsewhere an id may hold the last three, as a page's title does.


class RawSpan(NamedTuple):
    """A span as it was written, with the text that it claims to cover if the format gives that."""

    start: int
    end: int
    label: str
    mention: str | None = None
    line: int = 0  # if it is not the line of its text
    ids: tuple[str, ...] | None = None  # of its concepts, if it was linked


class RawRelation(NamedTuple):
    head: RawSpan
    tail: RawSpan
    label: str


@dataclass
class RawText:
    """A text with its spans and relations as they were written."""

    text: str
    line: int
    spans: list[RawSpan] = field(default_factory=list)
    relations: list[RawRelation] | None = None  # None if the record says nothing of relations
    fields: dict[str, Any] = field(default_factory=dict)
    fault: Fault | None = None

    def add_fault(self, problem: str, line: int = 0) -> None:
        """Ruin the row. Only its first fault is told."""
        self.fault = self.fault or Fault(line or self.line, problem)


def parse_ids(written: str, separator: str = r"\|") -> tuple[str, ...] | None:
    """Parse the ids of a span's concepts. A blank gives None, and a mark such as `-1` gives no ids."""
    if not written.strip():
        return None
    ids = (part.strip() for part in re.split(separator, written))
    return tuple(part for part in ids if part and part.rpartition(":")[2].lower() not in NO_CONCEPT)


def concepts_of(written: Iterable[RawSpan], placed: Mapping[RawSpan, Span]) -> dict[Span, Concept] | None:
    """Gather the ids of each placed span. A span that is written several times gets the ids of them all."""
    ids: dict[Span, list[str]] = {}
    for span in written:
        if span.ids is not None and span in placed:
            ids.setdefault(placed[span], []).extend(span.ids)
    return {span: Concept(tuple(dict.fromkeys(own))) for span, own in ids.items()} or None


def read_raw_texts(
    texts: Sequence[RawText], corpus: Corpus, convention: str | None = None, likelier_unit: str = AS_GIVEN
) -> list[Document]:
    """Split each text and place its spans. The `offsets` option wins over a format's own `convention`."""
    split = [(raw, split_text(raw.text)) for raw in texts]
    with_spans = [Row(raw, document) for raw, document in split if raw.spans]
    convention = corpus.source.offsets or convention or detect_convention(with_spans, likelier_unit, corpus)
    if with_spans:
        corpus.settle(offsets=convention)
        counting = (
            "UTF-16 code units" if convention == "utf-16" else f"counted from {convention[0]}, end {convention[2:]}"
        )
        corpus.how["offsets"] = f"{convention} ({counting})"
    # Each gets a new Row, so that its sets of word boundaries are let go as soon as it is read.
    return [to_document(Row(raw, document), convention, corpus) for raw, document in split]


class Row:
    """A raw text and its words, on which ways of counting can be tried."""

    def __init__(self, raw: RawText, document: Document) -> None:
        self.raw = raw
        self.text = raw.text
        self.document = document

    @cached_property
    def word_starts(self) -> set[int]:
        return {start for sentence in self.document.sentences for start, _ in sentence.offsets or []}

    @cached_property
    def word_ends(self) -> set[int]:
        return {end for sentence in self.document.sentences for _, end in sentence.offsets or []}

    @cached_property
    def visible_text(self) -> str:
        return blank_invisible_words(self.text)

    def trimmed(self, span: Span) -> Span:
        """Leave out any white space or invisible marks at the ends of a span."""
        covered = self.visible_text[span.start : span.end] if self.holds(span) else ""
        if not covered.strip():
            return span
        return Span(span.end - len(covered.lstrip()), span.start + len(covered.rstrip()), span.label)

    def place_spans(self, convention: str) -> tuple[list[Span], str | None]:
        """Convert the spans to Python's counting. Also say how line ends were counted, if that had to be mended."""
        to_start, to_end = SHIFTS.get(convention, (0, 0))
        shifted = [Span(span.start + to_start, span.end + to_end, span.label) for span in self.raw.spans]
        patterns = [ASTRAL] if convention == "utf-16" else []
        spans = recount(shifted, self.text, patterns)
        # A text that passed through a browser, or between Windows and Unix, has other line ends than were counted.
        if "\n" in self.text and self.count_fits(spans) < len(spans):
            for name, pattern in LINE_END_COUNTINGS.items():
                mended = recount(shifted, self.text, [*patterns, pattern])
                if self.count_fits(mended) == len(spans):
                    return mended, name
        return spans, None

    def count_fits(self, spans: list[Span]) -> int:
        return sum(map(self.fits, spans, self.raw.spans))

    def fits(self, span: Span, written: RawSpan) -> bool:
        """Say whether a span covers exactly its mention or, where it has none, whole words."""
        if not written.mention:
            return span.start < span.end and span.start in self.word_starts and span.end in self.word_ends
        covered = self.text[span.start : span.end] if span.start >= 0 else ""
        same_edges = covered == covered.strip() or covered == written.mention
        return same_edges and squeezed(covered) == squeezed(written.mention)

    def holds(self, span: Span) -> bool:
        return 0 <= span.start < span.end <= len(self.text)


def squeezed(text: str) -> str:
    return INVISIBLE.sub("", SPACE_OR_ESCAPE.sub("", text)).casefold()


def recount(spans: list[Span], text: str, patterns: list[str]) -> list[Span]:
    """Convert spans from a counting in which the characters that match the `patterns` have another width."""
    if not patterns:
        return spans
    positions = []  # of those characters, in that counting
    surplus = [0]  # how far that counting is ahead after each of them
    for found in re.finditer("|".join(patterns), text):
        positions.append(found.start() + surplus[-1])
        surplus.append(surplus[-1] + (-1 if found[0] == "\r" else 1))
    return [
        Span(start - surplus[bisect_left(positions, start)], end - surplus[bisect_left(positions, end)], label)
        for start, end, label in spans
    ]


def to_document(row: Row, convention: str, corpus: Corpus) -> Document:
    raw = row.raw
    document = row.document
    document.fields = raw.fields
    document.line = raw.line
    for sentence in document.sentences:
        sentence.line = raw.line
    if SPREADSHEET_ERROR.fullmatch(raw.text.strip()):
        raw.fault = Fault(raw.line, f"its text is the spreadsheet error {raw.text.strip()}")

    spans, line_end = row.place_spans(unit_of_row(row, convention, corpus))
    if line_end:
        corpus.remark(f"offsets that count a line end as {line_end}, mended", raw.line)
    placed = {}
    for written, span in zip(raw.spans, spans, strict=True):
        placed[written] = row.trimmed(span)
        document.entities.append(placed[written])
        if problem := find_problem(placed[written], written, raw.text):
            raw.add_fault(problem, written.line)
        elif placed[written] != span:
            covered = repr(raw.text[span.start : span.end])
            corpus.remark("span with white space at an end, trimmed", written.line or raw.line, covered)
    document.entities.sort()
    document.concepts = concepts_of(raw.spans, placed)
    document.linked = raw.relations is not None
    document.relations = [Relation(placed[head], placed[tail], label) for head, tail, label in raw.relations or []]

    if raw.fault:
        corpus.ruin(document, raw.fault)
    elif document.entities:
        remark_on_cuts(row, corpus)
    return document


def unit_of_row(row: Row, convention: str, corpus: Corpus) -> str:
    """Let a row's mentions choose between characters and UTF-16 units. One export of Label Studio can hold both."""
    other = {AS_GIVEN: "utf-16", "utf-16": AS_GIVEN}.get(convention)
    spans = row.raw.spans
    if not other or not any(span.mention for span in spans) or not re.search(ASTRAL, row.text):
        return convention
    if measure_fit([row], convention).exactly < measure_fit([row], other).exactly == len(spans):
        corpus.remark("offsets that count an emoji otherwise than the other rows, mended", row.raw.line)
        return other
    return convention


def find_problem(span: Span, written: RawSpan, text: str) -> str | None:
    """Say why a span ruins its row, if it does. Of its mention, only letters and digits must agree with the text."""
    covered = text[span.start : span.end]
    subject = f"the span {written.start}:{written.end}"
    if span.start < 0 or span.end > len(text):
        return f"{subject} lies outside its text of {len(text)} characters"
    if not covered.strip():
        return f"{subject} covers no text"
    if written.mention is not None and letters_of(written.mention) != letters_of(covered):
        return f"{subject} covers {covered[:40]!r}, not {written.mention[:40]!r}"
    return None


def letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, squeezed(text)))


def remark_on_cuts(row: Row, corpus: Corpus) -> None:
    document = row.document
    sentence_starts = [sentence.offsets[0][0] for sentence in document.sentences if sentence.offsets]
    for start, end, _ in document.entities:
        covered = repr(row.text[start : min(end, start + 60)])
        if start not in row.word_starts or end not in row.word_ends:
            corpus.remark(CUTS_A_WORD, document.line, covered)
        if bisect_right(sentence_starts, start) != bisect_left(sentence_starts, end):
            corpus.remark("span that crosses a sentence break", document.line, covered)


class Fit(NamedTuple):
    """How many spans fit under one convention. The better fit compares as the greater."""

    once_trimmed: int
    exactly: int
    within_text: int


def measure_fit(rows: list[Row], convention: str) -> Fit:
    once_trimmed = exactly = within_text = 0
    for row in rows:
        spans, _ = row.place_spans(convention)
        once_trimmed += row.count_fits([row.trimmed(span) for span in spans])
        exactly += row.count_fits(spans)
        within_text += sum(map(row.holds, spans))
    return Fit(once_trimmed, exactly, within_text)


def detect_convention(rows: list[Row], likelier_unit: str, corpus: Corpus) -> str:
    """Take the offsets as they are given, unless the spans refute that and another convention fits nearly all."""
    unshifted = choose_unit(rows, likelier_unit, corpus)
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    total = sum(len(row.raw.spans) for row in sample)
    given = measure_fit(sample, unshifted)
    if not total or 2 * given.once_trimmed > total:
        return unshifted

    fits = {convention: measure_fit(sample, convention) for convention in SHIFTS}
    best = max(fits, key=fits.__getitem__)
    is_better = fits[best].once_trimmed >= 0.75 * total and fits[best].within_text >= given.within_text
    objections = find_objections(sample, unshifted)
    # One letter that is cut off again and again is an ending, as in Finnish. A wrong count cuts off any letter.
    is_proven = RUINS_ITS_ROW in objections or LOSES_ITS_CAPITAL in objections
    is_refuted = len(objections) >= 0.2 * total and (is_proven or len(set(objections)) > 1)
    ruined = objections.count(RUINS_ITS_ROW)  # these are named row by row
    if is_better and is_refuted:
        return best
    if is_better:
        corpus.note_choice(
            f"took the offsets as given, though they cut words; they would fit {option('offsets', best)}"
        )
    elif total - ruined >= FEW_SPANS and 2 * (len(objections) - ruined) > total - ruined:
        most = max(given.once_trimmed, fits[best].once_trimmed)
        raise corpus.error(
            rows[0].raw.line,
            f"however the offsets are counted, at most {most} of {total} spans meet word boundaries; check that "
            f"they belong to this text, or take them as they are with {option('offsets', AS_GIVEN)}",
        )
    return unshifted


def choose_unit(rows: list[Row], likelier: str, corpus: Corpus) -> str:
    """Choose between characters and UTF-16 units. Only spans after an emoji or the like can tell them apart."""
    astral = (row for row in rows if re.search(ASTRAL, row.text))
    telling = [row for row in astral if row.place_spans(AS_GIVEN) != row.place_spans("utf-16")][:SAMPLE_ROWS]
    in_characters = measure_fit(telling, AS_GIVEN)
    in_units = measure_fit(telling, "utf-16")
    if telling and in_units == in_characters:
        counted_as, other = ("one character", "utf-16") if likelier == AS_GIVEN else ("two utf-16 units", AS_GIVEN)
        corpus.note_choice(
            f"counted each emoji as {counted_as}, as on {corpus.unit} {telling[0].raw.line}; browser tools such as "
            f"doccano count two and Python one, so if that is wrong, set {option('offsets', other)}"
        )
        return likelier
    return "utf-16" if in_units > in_characters else AS_GIVEN


def find_objections(rows: list[Row], convention: str) -> list[str]:
    """List an objection for each span that speaks against a convention. Most are the letter that is cut off."""
    objections = []
    for row in rows:
        for span, written in zip(row.place_spans(convention)[0], row.raw.spans, strict=True):
            span = row.trimmed(span)
            if row.fits(span, written):
                continue
            if written.mention or not row.holds(span):
                objections.append(RUINS_ITS_ROW)
                continue
            before = row.text[span.start - 1 : span.start]
            after = row.text[span.end : span.end + 1]
            if span.start not in row.word_starts and before not in PREFIX_LETTERS:
                loses_its_capital = before.isupper() and row.text[span.start].islower()
                objections.append(LOSES_ITS_CAPITAL if loses_its_capital else before)
            elif span.end not in row.word_ends and after not in SUFFIX_LETTERS:
                objections.append(after)
    return objections
