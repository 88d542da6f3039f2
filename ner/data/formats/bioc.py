"""BioC, as XML or as JSON: https://bioc.sourceforge.net

A collection holds documents, a document passages, and a passage a text or sentences. Any of these may hold annotations
and relations, and all offsets count from the start of the document.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ner.data.formats.common.file import HEAD_CHARACTERS, InputFile
from ner.data.formats.common.names import CONCEPT_KEYS, plain_name
from ner.data.formats.common.offsets import (
    AS_GIVEN,
    BETWEEN_NLM_IDS,
    RawRelation,
    RawSpan,
    RawText,
    parse_ids,
    read_raw_texts,
)
from ner.data.formats.json_records import parse_values
from ner.data.source import Corpus
from ner.text.document import Document

XML_OPENING = re.compile(r"\s*(?:<[?!][^>]*>\s*)*<collection[\s>]")
TYPE_INFONS = ("type", "entity_type", "relation", "class", "category", "label")
ID_INFONS = (*CONCEPT_KEYS, "mesh", "omim", "ncbi_gene", "ncbi_taxonomy")
CHILD_LISTS = ("document", "passage", "sentence", "annotation", "relation", "location", "node")
LONGEST_GAP = 1000  # characters between passages; a longer one is shortened

Node = dict[str, Any]  # an element, in the shape that BioC's JSON gives it


class Piece(NamedTuple):
    """The text of a passage or of a sentence."""

    offset: int  # as the file gives it
    start: int  # in the joined text
    text: str


def matches(file: InputFile, corpus: Corpus) -> bool:
    start = file.text[:HEAD_CHARACTERS]
    is_json = start.lstrip().startswith(("{", "[")) and all(f'"{key}":' in start for key in ("passages", "infons"))
    return is_json or XML_OPENING.match(start) is not None


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    is_xml = file.text.lstrip().startswith("<")
    collections = parse_xml(file.text, corpus) if is_xml else [value for _, value in parse_values(file.text, corpus)]
    corpus.how["format"] = "BioC"
    corpus.unit = "document"
    texts = []
    for number, document in enumerate(documents_in(collections), 1):
        try:
            texts.append(read_document(document, number, corpus))
        except (KeyError, TypeError, ValueError, AttributeError):
            corpus.skip_row(number, "expected passages that each have a text and a whole number as their offset")
    return read_raw_texts(texts, corpus, AS_GIVEN)


def parse_xml(text: str, corpus: Corpus) -> list[Any]:
    try:
        return [to_node(ElementTree.fromstring(text.lstrip()))]
    except ElementTree.ParseError as error:
        raise corpus.error(error.position[0], f"not valid XML ({error}); mend it or export it again") from error
    except RecursionError as error:
        raise corpus.error(0, "nested too deeply to be BioC; export it again") from error


def to_node(element: ElementTree.Element) -> Node:
    node: Node = {**element.attrib, "infons": {}}
    for child in element:
        if child.tag == "infon":
            node["infons"][child.get("key")] = child.text
        elif child.tag in CHILD_LISTS:
            node.setdefault(f"{child.tag}s", []).append(to_node(child))
        else:
            node[child.tag] = child.text or ""
    return node


def documents_in(values: list[Any]) -> Iterator[Any]:
    """Yield the documents of collections, which JSON may wrap in lists, or under one key as PubTator 3 does."""
    for value in values:
        if isinstance(value, list):
            yield from documents_in(value)
        elif isinstance(value, dict) and "passages" not in value:
            yield from documents_in([inner for inner in value.values() if isinstance(inner, list)])
        else:
            yield value


def read_document(document: Node, number: int, corpus: Corpus) -> RawText:
    nodes = [document]
    for passage in document["passages"]:
        nodes += [passage, *(passage.get("sentences") or [])]
    text, pieces = join_texts(nodes[1:])
    raw = RawText(text, number, fields={"id": document.get("id")})

    by_id = {}
    for node in nodes:
        for annotation in node.get("annotations") or []:
            if span := read_annotation(annotation, pieces, raw, corpus):
                raw.spans.append(span)
                by_id[annotation.get("id")] = span
    for node in nodes:
        for relation in node.get("relations") or []:
            ends = [by_id.get(end.get("refid")) for end in relation.get("nodes") or []]
            label = type_of(relation)
            if label and len(ends) == 2 and ends[0] and ends[1]:
                raw.relations = raw.relations or []
                raw.relations.append(RawRelation(ends[0], ends[1], label))
            else:
                corpus.remark("relation that does not join two mentions, not read", number, str(relation.get("id")))
    return raw


def join_texts(nodes: list[Node]) -> tuple[str, list[Piece]]:
    """Join passages and sentences by line breaks, so that each starts at its offset wherever that is possible."""
    parts = []
    pieces = []
    length = 0
    for node in nodes:
        # A passage that has sentences may repeat their text.
        if node.get("text") and not any(sentence.get("text") for sentence in node.get("sentences") or []):
            offset = int(node["offset"])
            gap = min(max(offset - length, 1 if length else 0), LONGEST_GAP)
            pieces.append(Piece(offset, length + gap, node["text"]))
            parts.append("\n" * gap + node["text"])
            length += len(parts[-1])
    return "".join(parts), sorted(pieces)


def type_of(node: Node) -> str:
    infons = node.get("infons") or {}
    return next((str(infons[key]).strip() for key in TYPE_INFONS if infons.get(key)), "")


def ids_of(annotation: Node) -> tuple[str, ...] | None:
    infons = {plain_name(str(key)): value for key, value in annotation["infons"].items()}
    return parse_ids(next((str(infons[key]) for key in ID_INFONS if infons.get(key)), ""), BETWEEN_NLM_IDS)


def read_annotation(annotation: Node, pieces: list[Piece], raw: RawText, corpus: Corpus) -> RawSpan | None:
    """Place an annotation in the joined text. Several locations are read as one, from the first to the last."""
    label = type_of(annotation)
    mention = annotation.get("text") or None
    try:
        locations = [(int(place["offset"]), int(place["length"])) for place in annotation.get("locations") or []]
    except (KeyError, TypeError, ValueError):
        locations = []
    if not label or not locations or not pieces:
        raw.add_fault(f"the annotation {annotation.get('id')} needs a location in a text, and an infon with its type")
        return None
    if len(locations) > 1:
        corpus.remark("discontinuous span, read from its first character to its last", raw.line, mention or "")
        mention = None

    first = min(offset for offset, _ in locations)
    piece = pieces[max(bisect_right(pieces, first, key=lambda piece: piece.offset) - 1, 0)]
    start = first - piece.offset
    end = max(offset + length for offset, length in locations) - piece.offset
    if mention and piece.text[start:end] != mention:
        # Some collections count the bytes of UTF-8.
        encoded = piece.text.encode(errors="replace")
        if encoded[start:end] == mention.encode(errors="replace"):
            start = len(encoded[:start].decode(errors="ignore"))
            end = start + len(mention)
    return RawSpan(piece.start + start, piece.start + end, label, mention, ids=ids_of(annotation))
