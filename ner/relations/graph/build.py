"""Builds a knowledge graph from documents with predicted entities and relations, in one pass over them."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypedDict

from ner.messages import counted, note
from ner.relations.graph.names import NodeKey, full_names, node_key
from ner.text.document import Document, Mention, Span, Support, in_characters
from ner.text.groups import type_of

QUOTED_CONTEXT = 600  # the most characters of a sentence that are quoted on either side of a relation
CONFIDENCE_DIGITS = 6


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
    symmetric: bool
    confidence: float  # that of its surest evidence
    evidence: list[Evidence]


class Graph(TypedDict):
    nodes: list[Node]
    edges: list[Edge]


def build_graph(documents: Iterable[Document], symmetric: Collection[str] = ()) -> Graph:
    """Return the graph that the documents state. Each document is named by its field `id`."""
    builder = _GraphBuilder(symmetric)
    for number, document in enumerate(documents, 1):
        builder.add_document(document.with_text(), number)
    if builder.self_loops:
        note(f"left out {counted(builder.self_loops, 'relation')} between two mentions of the same node")
    return {"nodes": builder.nodes, "edges": list(builder.edges.values())}


class _GraphBuilder:
    def __init__(self, symmetric: Collection[str]) -> None:
        self.symmetric = symmetric
        self.nodes: list[Node] = []
        self.node_indices: dict[NodeKey, int] = {}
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
        for span, (naming, name) in _names(document).items():
            index = self.node_indices.setdefault(node_key(text, naming, name, number), len(self.nodes))
            if index == len(self.nodes):
                self.nodes.append(Node(id=f"n{index}", name=name, type=naming.label, mentions=[]))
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
    """Map each mention to the one that names its node, and to that name. A learnt group takes its longest mention's."""
    text = document.text or ""
    if document.groups is None:
        return {span: (span, name) for span, name in full_names(text, document.entities).items()}
    names = {}
    for group in document.groups:
        spans = [_in_characters(mention, document) for mention in group]
        naming = max(spans, key=lambda span: (span.label == type_of(group), span.end - span.start))
        names.update(dict.fromkeys(spans, (naming, " ".join(text[naming.start : naming.end].split()))))
    return dict(sorted(names.items()))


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
