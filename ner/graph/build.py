"""Nodes and edges, in one pass over the documents."""

from collections.abc import Collection, Iterable
from typing import Any

from ner.data.document import Document, Span, in_characters
from ner.graph.names import full_names, identity
from ner.messages import counted, note

EXCERPT = 600  # characters of a sentence that are quoted on either side of a relation


def build_graph(documents: Iterable[Document], symmetric: Collection[str] = ()) -> dict[str, Any]:
    """Each document is named by its field `id`. An edge's confidence is that of its surest evidence."""
    nodes: dict[tuple[str, str, str, int], dict[str, Any]] = {}
    edges: dict[tuple[str, str, str], dict[str, Any]] = {}
    loops = 0
    for number, document in enumerate(map(Document.with_text, documents), 1):
        text, source, node_of = document.text or "", str(document.fields["id"]), {}
        for span, name in full_names(text, document.entities).items():
            key = identity(text, span, name, number)
            node = nodes.setdefault(key, {"id": f"n{len(nodes)}", "name": name, "type": span.label, "mentions": []})
            node["mentions"].append({"document": source} | _placed(span, text))
            node_of[span] = node["id"]

        for index, sentence in enumerate(document.sentences):
            for relation, confidence in zip(sentence.relations, sentence.relation_confidences or [], strict=True):
                head, tail = (in_characters(end, sentence) for end in relation[:2])
                if relation.label in symmetric and int(node_of[tail][1:]) < int(node_of[head][1:]):
                    head, tail = tail, head
                if node_of[head] == node_of[tail]:
                    loops += 1
                    continue
                ends = {"source": node_of[head], "target": node_of[tail], "label": relation.label}
                blank = ends | {"symmetric": relation.label in symmetric, "confidence": 0.0, "evidence": []}
                edge = edges.setdefault((node_of[head], node_of[tail], relation.label), blank)
                edge["confidence"] = max(edge["confidence"], round(confidence, 6))
                assert sentence.offsets
                start = max(sentence.offsets[0][0], min(head.start, tail.start) - EXCERPT)
                end = min(sentence.offsets[-1][1], max(head.end, tail.end) + EXCERPT)
                quoted = {"sentence": text[start:end], "sentence_index": index, "start": start, "end": end}
                mentions = {"head": _placed(head, text), "tail": _placed(tail, text)}
                edge["evidence"].append({"document": source} | quoted | mentions | {"confidence": round(confidence, 6)})
    if loops:
        note(f"left out {counted(loops, 'relation')} between two mentions of the same node")
    return {"nodes": list(nodes.values()), "edges": list(edges.values())}


def _placed(span: Span, text: str) -> dict[str, Any]:
    return {"start": span.start, "end": span.end, "text": text[span.start : span.end]}
