"""brat's standoff format, with an `a.ann` beside each `a.txt`: https://brat.nlplab.org/standoff.html"""

import re
from pathlib import Path

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.offsets import AS_GIVEN, RawRelation, RawSpan, RawText, parse_ids, read_raw_texts
from ner.data.source import Corpus
from ner.text.document import Document

ENTITY = re.compile(r"(T\S*)\s+(\S+) (\d{1,18} \d{1,18}(?:;\d{1,18} \d{1,18})*)(?:\s(.*))?")
RELATION = re.compile(r"R\S*\s+(\S+) [^\s:]+:(T\S*) [^\s:]+:(T\S*)")
NORMALISATION = re.compile(r"N\S*\s+\S+ (T\S*) (\S+).*")
OTHER_ANNOTATION = re.compile(r"(?:[REAMN#]\d*|\*)\s")


def matches(file: InputFile, corpus: Corpus) -> bool:
    return file.path is not None and is_half_of_a_pair(file.path)


def is_half_of_a_pair(path: Path) -> bool:
    return path.suffix == ".ann" or (path.suffix == ".txt" and path.with_suffix(".ann").exists())


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    if file.path is None:
        raise corpus.error(0, "brat needs a .txt file and an .ann file; give the path of either, or of their folder")
    text_path = file.path.with_suffix(".txt")
    if not text_path.exists():
        corpus.skip_row(0, f"its text, {text_path.name}, is missing")
        return []
    raw = RawText(InputFile.load(text_path, corpus).text, 0, fields={"id": file.path.stem})
    encoding = corpus.how["encoding"]
    annotations_path = file.path.with_suffix(".ann")
    if annotations_path.exists():
        parse_annotations(InputFile.load(annotations_path, corpus).lines(), raw, corpus)
    elif corpus.labelled:  # to read this as "no entities" would teach the model so
        raw.add_fault("it has no .ann file; an empty one would say that it has no entities")
    if corpus.how["encoding"] != encoding:
        corpus.settle(encoding=None)  # no one option fits both files
    corpus.how["encoding"] = encoding
    return read_raw_texts([raw], corpus, AS_GIVEN)


def parse_annotations(lines: list[str], raw: RawText, corpus: Corpus) -> None:
    """Give a text its spans, their ids and relations, and the line ends that their offsets counted."""
    entities: list[tuple[str, RawSpan]] = []
    relations: list[tuple[int, re.Match[str]]] = []
    normalisations: list[tuple[int, re.Match[str]]] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := ENTITY.fullmatch(line):
            entities.append((found[1], parse_entity(found, raw.text, number, corpus)))
        elif found := RELATION.fullmatch(line):
            relations.append((number, found))
        elif found := NORMALISATION.fullmatch(line):
            normalisations.append((number, found))
        elif OTHER_ANNOTATION.match(line):
            corpus.remark("annotation that is not an entity, not read", number, line.split()[0])
        elif line:
            raw.add_fault("expected a brat annotation, such as: T1<tab>PER 0 3<tab>Ada", number)

    entities = with_ids(entities, normalisations, corpus)
    raw.text, shift = text_as_counted(raw.text, [span for _, span in entities])
    entities = [(name, span._replace(start=span.start - shift, end=span.end - shift)) for name, span in entities]
    raw.spans = [span for _, span in entities]
    by_id = dict(entities)
    for number, found in relations:
        label, head, tail = found.groups()
        if head in by_id and tail in by_id:
            raw.relations = raw.relations or []
            raw.relations.append(RawRelation(by_id[head], by_id[tail], label))
        else:
            corpus.remark("relation without a type or two entities, not read", number, label)


def with_ids(
    entities: list[tuple[str, RawSpan]], normalisations: list[tuple[int, re.Match[str]]], corpus: Corpus
) -> list[tuple[str, RawSpan]]:
    """Give each entity the ids of its lines such as `N1 Reference T1 MESH:D001943`."""
    ids: dict[str, list[str]] = {name: [] for name, _ in entities}
    for number, found in normalisations:
        if found[1] in ids:
            ids[found[1]].append(found[2])
        else:
            corpus.remark("id of no entity, not read", number, found[2])
    return [(name, span._replace(ids=parse_ids("|".join(ids[name])))) for name, span in entities]


def parse_entity(found: re.Match[str], text: str, line: int, corpus: Corpus) -> RawSpan:
    """Read an entity's line. A discontinuous span is read as one span, from its first character to its last."""
    _, label, fragments, mention = found.groups()
    offsets = [int(value) for value in re.split("[ ;]", fragments)]
    gaps = [text[end:start] for end, start in zip(offsets[1::2], offsets[2::2], strict=False)]
    if any(gap.strip() for gap in gaps):
        corpus.remark("discontinuous span, read from its first character to its last", line, mention or "")
        mention = None
    return RawSpan(min(offsets), max(offsets), label, mention, line)


def text_as_counted(text: str, spans: list[RawSpan]) -> tuple[str, int]:
    """Find the version of a text that the mentions fit, and the shift of 1 if its byte order mark was counted.

    A text that has passed between Windows and Unix has other line ends than its offsets counted.
    """

    def count_fits(version: tuple[str, int]) -> int:
        text, shift = version
        return sum(text[span.start - shift : span.end - shift] == span.mention for span in spans)

    texts = (text, text.replace("\r\n", "\n"), re.sub(r"\r?\n", "\r\n", text))
    return max(((text, shift) for shift in (0, 1) for text in texts), key=count_fits)
