"""Turn words with tags into documents with spans, whichever format they came in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ner.data.formats.common.evidence import ALSO_OUTSIDE, PADDING, is_tag, tidy_tags
from ner.data.source import Corpus, Fault, flag, option
from ner.messages import counted
from ner.text.document import Document, Sentence
from ner.text.tags import OUTSIDE, PREFIXED, name_scheme, respelt_types, split_tag, standard_spellings, tags_to_spans

LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
TAG_NUMBER = re.compile(r"-?[0-9]+")
PREFIXED_OUTSIDE = re.compile(r"[BIES]-O")
BETWEEN_TAGS = re.compile(r"\s*[|+,;]\s*(?=[BIESLU]-|O\b)")  # as in I-ORG|B-LOC
DEEPEST = 16  # tags in one cell
FEW_WORDS = 20  # among fewer, a type may well cover most of them


@dataclass(slots=True)
class TaggedSentence:
    """A sentence as a file gives it. `tags` is None if the file has none."""

    words: list[str]
    tags: list[str] | None
    lines: Sequence[int]  # of each word
    opens_document: bool = False
    fault: Fault | None = None


def read_tagged(
    tagged: list[TaggedSentence], corpus: Corpus, more_layers: Sequence[list[TaggedSentence]] = ()
) -> list[Document]:
    """Read all of a file's sentences at once, since spelling and scheme are judged on the whole.

    Each of `more_layers` holds the same sentences with other tags, whose entities are added.
    """
    if all(sentence.tags is None for sentence in tagged):
        sentences = [Sentence(sentence.words, line=sentence.lines[0]) for sentence in tagged]
    else:
        if not more_layers:
            tagged = [without_padding(sentence, corpus) for sentence in tagged]
            tagged, *more_layers = unstack(tagged) if corpus.source.scheme != "io" else [tagged]
        sentences, corpus.how["scheme"] = decode_sentences(tagged, corpus)
    for layer in more_layers:
        decoded, _ = decode_sentences(layer, corpus)  # a later layer may be too empty to show its scheme
        for first, later, sentence, inner in zip(tagged, layer, sentences, decoded, strict=True):
            sentence.spans = sorted(sentence.spans + inner.spans)
            first.fault = first.fault or later.fault

    # Without document marks nothing says that neighbours belong together, so each sentence stands alone.
    # So does a ruined sentence, so that it can be skipped without the rest of its document.
    has_marks = any(sentence.opens_document for sentence in tagged)
    documents: list[Document] = []
    for given, sentence in zip(tagged, sentences, strict=True):
        if not has_marks or not documents or given.opens_document or given.fault or documents[-1].ruined:
            documents.append(Document([], line=sentence.line))
        documents[-1].sentences.append(sentence)
        if given.fault:
            corpus.ruin(documents[-1], given.fault)
    return documents


def without_padding(sentence: TaggedSentence, corpus: Corpus) -> TaggedSentence:
    """Leave out the positions that only fill a model's input. A real word with such a tag is left to be a fault."""
    tags = sentence.tags or []
    if not any(map(PADDING.fullmatch, set(tags))):
        return sentence
    rows = list(zip(sentence.words, tags, sentence.lines, strict=True))
    kept = [row for row in rows if not (PADDING.fullmatch(row[1]) and PADDING.fullmatch(f"<{row[0].strip('<[]>')}>"))]
    if not 0 < len(kept) < len(rows):
        return sentence
    corpus.remark("padding, left out", sentence.lines[0])
    words, tags, lines = map(list, zip(*kept, strict=True))
    return replace(sentence, words=words, tags=tags, lines=lines)


def unstack(tagged: list[TaggedSentence]) -> list[list[TaggedSentence]]:
    """Make layers of cells that hold several tags. A tag that continues an entity goes to that entity's layer."""
    stacks = {cell: BETWEEN_TAGS.split(cell) for cell in {cell for sentence in tagged for cell in sentence.tags or []}}
    # Layers of one depth may say O. Otherwise a cell that does so holds the tags of a whole sentence.
    is_even = len(set(map(len, stacks.values()))) == 1
    for cell, tags in stacks.items():
        if not all(map(is_tag, tags)) or ("O" in tags and not is_even):
            stacks[cell] = [cell]
    depth = max(map(len, stacks.values()), default=1)
    if not 1 < depth <= DEEPEST:
        return [tagged]
    layers: list[list[TaggedSentence]] = [[] for _ in range(depth)]
    for sentence in tagged:
        rows = [["O"] * depth]
        for cell in sentence.tags or []:
            open_types = [split_tag(tag)[1] if split_tag(tag)[0] in "BI" else "" for tag in rows[-1]]
            row: list[str | None] = [None] * depth
            opening = []
            for tag in stacks[cell]:
                role, name = split_tag(tag)
                if name and role in "IE" and name in open_types:
                    row[open_types.index(name)] = tag
                    open_types[open_types.index(name)] = ""
                else:
                    opening.append(tag)
            rows.append([tag or (opening.pop(0) if opening else "O") for tag in row])
        for index, layer in enumerate(layers):
            layer.append(replace(sentence, tags=[row[index] for row in rows[1:]]))
    return layers


def decode_sentences(tagged: list[TaggedSentence], corpus: Corpus) -> tuple[list[Sentence], str]:
    """Decode each sentence's tags, and name their scheme. A sentence with a cell that is no tag is given a fault."""
    scheme = corpus.source.scheme
    tag_set = TagSet(tagged, corpus)
    prefix = language_prefix(tagged)
    if prefix:
        corpus.how["words"] = f"without their prefix {prefix!r}"

    sentences = []
    strays = []  # the line and the tag of each entity that opens with I- or E-
    for given in tagged:
        cells = given.tags or []
        if tag_set.faulty and not given.fault:
            given.fault = tag_set.first_fault(given)
        tags = [tag_set.standard[cell] for cell in cells]
        spans = tags_to_spans(tags, strict=scheme == "strict-iob2")
        strays += [(given.lines[span.start], cells[span.start]) for span in spans if tags[span.start][0] in "IE"]
        words = [word.removeprefix(prefix) for word in given.words] if prefix else given.words
        sentences.append(Sentence(words, spans, line=given.lines[0] if given.lines else 0, lines=given.lines))

    entities = sum(len(sentence.spans) for sentence in sentences)
    detected = name_scheme(tag_set.names.values(), len(strays), entities)
    scheme_name = {None: detected, "io": "IO", "strict-iob2": "strict IOB2"}[scheme]
    if scheme_name not in ("IO", "IOE", "IOB1"):
        for line, tag in strays:
            corpus.remark("tag that continues nothing, read as opening an entity", line, tag)
    return sentences, scheme_name


class TagSet:
    """The distinct cells of a file's tag column, and what each one means."""

    def __init__(self, tagged: list[TaggedSentence], corpus: Corpus) -> None:
        self.tagged = tagged
        self.corpus = corpus
        self.counts = Counter(cell for sentence in tagged for cell in sentence.tags or [])
        self.faulty: set[str] = set()  # cells that are no tag; they are read as outside
        self.names = tidy_tags(self.counts)
        self.name_numbers()
        self.find_outside_tags()
        self.standard = self.spell()
        if self.find_foreign_tags():
            self.standard = self.spell()
        self.remark_on_spellings()
        self.remark_on_a_dominant_type()

    @cached_property
    def first_lines(self) -> dict[str, int]:
        """The line on which each cell first stands."""
        lines: dict[str, int] = {}
        for sentence in self.tagged:
            for cell, line in zip(sentence.tags or [], sentence.lines, strict=False):
                lines.setdefault(cell, line)
        return lines

    def first_fault(self, sentence: TaggedSentence) -> Fault | None:
        for word, cell, line in zip(sentence.words, sentence.tags or [], sentence.lines, strict=True):
            if cell in self.faulty and not cell.strip():
                return Fault(line, f"{word[:60]!r} has no tag; add one (O for outside)")
            if cell in self.faulty and BETWEEN_TAGS.search(cell):
                remedy = "if each row is a text, put spaces between them, and add the header text,tags"
                return Fault(line, f"{cell[:60]!r} is a list of tags; {remedy}")
            if cell in self.faulty:
                return Fault(line, f"{cell[:60]!r} is not a tag like the others; write it as B-TYPE, I-TYPE or O")
        return None

    def has_outside(self) -> bool:
        return any(name in OUTSIDE and cell not in self.faulty for cell, name in self.names.items())

    def mark_faulty(self, cell: str) -> None:
        self.faulty.add(cell)
        self.names[cell] = "O"

    def name_numbers(self) -> None:
        """Give tags that are numbers their names from the `labels` option."""
        labels = self.corpus.source.labels
        numbers = {cell: name for cell, name in self.names.items() if TAG_NUMBER.fullmatch(name)}
        if labels and not numbers:
            self.corpus.remark("unused option labels", 0, f"no tag is a number, so {option('labels')} does nothing")
        are_few = 2 * sum(self.counts[cell] for cell in numbers) < self.counts.total()
        for cell, number in numbers.items():
            if 0 <= float(number) < len(labels):  # int() refuses very long runs of digits
                self.names[cell] = labels[int(float(number))]
            elif number == "0":
                continue
            elif are_few and not labels:
                self.mark_faulty(cell)
            else:
                given = f"but only {counted(len(labels), 'name was', 'names were')} given"
                problem = f"the tag is {number[:20]}, {given if labels else 'a number with no name'}"
                remedy = f"give the names in order with {option('labels', '[O, B-PER, I-PER, ...]')}"
                raise self.corpus.error(self.first_lines[cell], f"{problem}; {remedy}")

    def find_outside_tags(self) -> None:
        """Set aside empty cells, and tell of the unusual ways in which the file says outside."""
        corpus = self.corpus
        for cell, name in self.names.items():
            if name == "*)":
                raise corpus.error(self.first_lines[cell], "brackets such as (PER* and *) are not read as tags")
            is_a_list = BETWEEN_TAGS.search(name) and corpus.source.scheme != "io"
            if not name or is_a_list or PADDING.fullmatch(name):
                self.mark_faulty(cell)
            elif PREFIXED_OUTSIDE.fullmatch(name) and corpus.source.scheme != "io":
                self.names[cell] = "O"
                corpus.remark("tag read as outside", self.first_lines[cell], cell)
            elif name == "O" and cell.isalpha() and cell.lower() in ALSO_OUTSIDE:
                corpus.remark("tag read as outside", self.first_lines[cell], cell)

    def spell(self) -> dict[str, str]:
        names = (self.names[cell] for cell in self.counts.elements())
        spellings = standard_spellings(names, self.corpus.source.scheme == "io")
        return {cell: spellings[name] for cell, name in self.names.items()}

    def find_foreign_tags(self) -> bool:
        """Deal with the bare tags among prefixed ones, and say whether there were any.

        Such a tag is a known type that lost its prefix, or the file's word for outside, or else no tag at all.
        """
        prefixed = [cell for cell, name in self.names.items() if PREFIXED.fullmatch(name)]
        if self.corpus.source.scheme == "io" or not any(self.names[cell][0] in "BIbi" for cell in prefixed):
            return False
        types = {"", *(split_tag(self.standard[cell])[1] for cell in prefixed)}
        foreign = [cell for cell, tag in self.standard.items() if split_tag(tag)[1] not in types]
        if len(foreign) == 1 and not self.has_outside() and 2 * self.counts[foreign[0]] > self.counts.total():
            self.names[foreign[0]] = "O"
            self.corpus.remark("tag read as outside", self.first_lines[foreign[0]], repr(foreign[0]))
            return True
        if sum(self.counts[cell] for cell in foreign) > sum(self.counts[cell] for cell in prefixed):
            remedy = f"write it as B-TYPE, I-TYPE or O, or, if whole tags are types, set {option('scheme', 'io')}"
            problem = f"{foreign[0][:60]!r} is not a tag like {prefixed[0][:60]!r}"
            raise self.corpus.error(self.first_lines[foreign[0]], f"{problem}; {remedy}")
        for cell in foreign:
            self.mark_faulty(cell)
        return bool(foreign)

    def remark_on_spellings(self) -> None:
        respelt = respelt_types({name: self.standard[cell] for cell, name in self.names.items()})
        has_prefixes = any(
            tag.startswith("B-") and PREFIXED.fullmatch(self.names[cell]) for cell, tag in self.standard.items()
        )
        for cell, name in self.names.items():
            standard = self.standard[cell]
            odd_prefix = has_prefixes and standard != "O" and (name[1:] != standard[1:] or name[0].islower())
            if name in respelt or odd_prefix:
                self.corpus.remark("tag spelt another way", self.first_lines[cell], f"{cell!r} is read as {standard!r}")

    def remark_on_a_dominant_type(self) -> None:
        """Tell of a bare tag on most words, such as OTHER, which is probably the file's way to say outside."""
        if not self.counts:
            return
        cell, count = self.counts.most_common(1)[0]
        name = self.names[cell]
        label = split_tag(self.standard[cell])[1]
        if name in OUTSIDE or PREFIXED.fullmatch(name) or self.corpus.source.renamed(label) is None:
            return
        total = self.counts.total()
        has_outside = self.has_outside()
        covers_most = 2 * count >= total and (total >= FEW_WORDS or not has_outside)
        if covers_most or (name.lower() in ALSO_OUTSIDE and not has_outside):
            detail = f"{name!r} is on {count:,} of {total:,} words; if it means outside, use {flag('drop', label)}"
            self.corpus.remark("commonest tag read as a type", self.first_lines[cell], detail)


def language_prefix(tagged: list[TaggedSentence]) -> str:
    """Find a prefix on every word, such as WikiANN's `en:`."""
    words = (word for sentence in tagged for word in sentence.words)
    found = LANGUAGE_PREFIX.match(next(words, ""))
    return found[0] if found and all(word.startswith(found[0]) for word in words) else ""
