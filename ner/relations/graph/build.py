"""Builds a knowledge graph from documents with predicted entities and relations, in one pass over them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypedDict

from ner.messages import counted, note
from ner.relations.graph.names import NodeKey, commonest_full_name, full_names, name_at, node_key, normalise
from ner.text.document import Document, Mention, Span, Support, in_characters
from ner.text.groups import type_of

QUOTED_CONTEXT = 600  # the most characters of a sentence that are quoted on either side of a relation
CONFIDENCE_DIGITS = 6
WIKIDATA_PROPERTY = re.compile(r"P[1-9][0-9]*")


class TextSpan(TypedDict):
    start: int  # in characters of the document
    end: int
    text: str


class Occurrence(TextSpan):
    document: str


class Node(TypedDict):
    id: str
    name: str
    type: str
    concept: str | None  # its id in a vocabulary. Several are joined by `|`.
    mentions: list[Occurrence]


class Evidence(TypedDict):
    """One sentence that states an edge."""

    document: str
    sentence: str
    sentence_index: int
    start: int
    end: int
    head: TextSpan
    tail: TextSpan
    confidence: float


class Edge(TypedDict):
    source: str  # a node's id
    target: str
    label: str
    property: str | None  # the label's id in Wikidata
    symmetric: bool
    confidence: float  # that of its surest evidence
    evidence: list[Evidence]


class Graph(TypedDict):
    directed: bool  # networkx reads these two
    multigraph: bool
    nodes: list[Node]
    edges: list[Edge]


def build_graph(
    documents: Iterable[Document], symmetric: Collection[str] = (), properties: Mapping[str, str] | None = None
) -> Graph:
    """Return the graph that the documents state. Each document is named by its field `id`."""
    builder = _GraphBuilder(symmetric, properties or {})
    for number, document in enumerate(documents, 1):
        builder.add_document(document.with_text(), number)
    if builder.self_loops:
        note(f"left out {counted(builder.self_loops, 'relation')} between two mentions of the same node")
    for node, names, labels in zip(builder.nodes, builder.names, builder.labels, strict=True):
        node["type"] = labels.most_common(1)[0][0]
        node["name"] = commonest_full_name(names, node["type"])
    return Graph(directed=True, multigraph=True, nodes=builder.nodes, edges=list(builder.edges.values()))


def with_given_ids(tagged: Document, given: Document) -> Document:
    """Give each predicted entity the id of the input's own entity at the same offsets. That wins over a linker's."""
    tagged = tagged.with_text()
    concepts = given.with_text().concepts or {}
    by_offsets = {span[:2]: concept._replace(score=None) for span, concept in concepts.items() if concept.ids}
    found = {span: by_offsets[span[:2]] for span in tagged.entities if span[:2] in by_offsets}
    return replace(tagged, concepts=(tagged.concepts or {}) | found)


class _GraphBuilder:
    def __init__(self, symmetric: Collection[str], properties: Mapping[str, str]) -> None:
        self.symmetric = symmetric
        self.properties = properties
        self.nodes: list[Node] = []
        self.names: list[Counter[str]] = []  # of each node's mentions
        self.labels: list[Counter[str]] = []
        self.node_indices: dict[NodeKey | str, int] = {}  # by a node's concept, if it has one
        self.edges: dict[tuple[int, int, str], Edge] = {}  # by the indices of the two nodes, and the label
        self.self_loops = 0

    def add_document(self, document: Document, number: int) -> None:
        node_of = self._add_mentions(document, number)
        for label, support in _statements(document):
            head, tail = (_in_characters(mention, document) for mention in (support.head, support.tail))
            if node_of[head] == node_of[tail]:
                self.self_loops += 1
                continue
            if label in self.symmetric and node_of[tail] < node_of[head]:
                head, tail = tail, head  # so that both directions make one edge
            for index in sorted({support.head.sentence, support.tail.sentence}):
                evidence = _evidence(document, index, head, tail, support.confidence)
                self._add_evidence(node_of[head], node_of[tail], label, evidence)

    def _add_mentions(self, document: Document, number: int) -> dict[Span, int]:
        """Add each of a document's entities to its node, and return the index of each one's node."""
        text = document.text or ""
        node_of = {}
        keys = {span: node_key(text, naming, name, number) for span, (naming, name) in _names(document).items()}
        concepts = _concepts(document, keys)
        for span, key in keys.items():
            index = self.node_indices.setdefault(concepts[span] or key, len(self.nodes))
            if index == len(self.nodes):
                self.nodes.append(Node(id=f"n{index}", name="", type="", concept=concepts[span], mentions=[]))
                self.names.append(Counter())
                self.labels.append(Counter())
            self.names[index][name_at(span, text)] += 1
            self.labels[index][span.label] += 1
            self.nodes[index]["mentions"].append({"document": str(document.fields["id"]), **_text_span(span, text)})
            node_of[span] = index
        return node_of

    def _add_evidence(self, source: int, target: int, label: str, evidence: Evidence) -> None:
        key = (source, target, label)
        if key not in self.edges:
            self.edges[key] = Edge(
                source=self.nodes[source]["id"],
                target=self.nodes[target]["id"],
                label=label,
                property=label if WIKIDATA_PROPERTY.fullmatch(label) else self.properties.get(label),
                symmetric=label in self.symmetric,
                confidence=0.0,
                evidence=[],
            )
        edge = self.edges[key]
        edge["confidence"] = max(edge["confidence"], evidence["confidence"])
        edge["evidence"].append(evidence)


def _statements(document: Document) -> Iterator[tuple[str, Support]]:
    """Yield the label of each fact and of each relation, with the two mentions that state it."""
    for fact, support in zip(document.facts or [], document.supports or [], strict=False):
        yield fact.label, support
    for index, sentence in enumerate(document.sentences):
        for relation, confidence in zip(sentence.relations, sentence.relation_confidences or [], strict=True):
            yield relation.label, Support(confidence, Mention(index, relation.head), Mention(index, relation.tail))


def _names(document: Document) -> dict[Span, tuple[Span, str]]:
    """Map each mention to the one that names its node, and to that name."""
    text = document.text or ""
    if document.groups is None:
        return {span: (span, name) for span, name in full_names(text, document.entities).items()}
    names = {}
    for group in document.groups:
        spans = [_in_characters(mention, document) for mention in group]
        label = type_of(group)
        name = commonest_full_name(Counter(name_at(span, text) for span in spans), label)
        naming = next(span for span in spans if name_at(span, text) == name)
        names.update(dict.fromkeys(spans, (naming._replace(label=label), name)))
    return dict(sorted(names.items()))


def _concepts(document: Document, keys: dict[Span, NodeKey]) -> dict[Span, str | None]:
    """Map each mention to its id. A short form takes that of its full name, unless the input gave it one."""
    linked = {span: concept for span, concept in (document.concepts or {}).items() if concept.ids and span in keys}
    own = {span: "|".join(sorted(concept.ids)) for span, concept in linked.items()}
    full = {span for span in own if normalise(name_at(span, document.text or "")) == keys[span].name}
    shared: dict[NodeKey, str] = {}
    for span in sorted(own, key=lambda span: (span not in full, span)):
        shared.setdefault(keys[span], own[span])
    is_sure = full | {span for span, concept in linked.items() if concept.score is None}
    return {span: own[span] if span in is_sure else shared.get(key) for span, key in keys.items()}


def _in_characters(mention: Mention, document: Document) -> Span:
    return in_characters(mention.span, document.sentences[mention.sentence])


def _evidence(document: Document, sentence_index: int, head: Span, tail: Span, confidence: float) -> Evidence:
    text = document.text or ""
    word_offsets = document.sentences[sentence_index].offsets
    assert word_offsets
    start = max(word_offsets[0][0], min(head.start, tail.start) - QUOTED_CONTEXT)
    end = min(word_offsets[-1][1], max(head.end, tail.end) + QUOTED_CONTEXT)
    return Evidence(
        document=str(document.fields["id"]),
        sentence=text[start:end],
        sentence_index=sentence_index,
        start=start,
        end=end,
        head=_text_span(head, text),
        tail=_text_span(tail, text),
        confidence=round(confidence, CONFIDENCE_DIGITS),
    )


def _text_span(span: Span, text: str) -> TextSpan:
    return TextSpan(start=span.start, end=span.end, text=text[span.start : span.end])
