"""Writes a knowledge graph as RDF in Turtle: a triple for each edge, and each node's name and type."""

import json
import re
from urllib.parse import quote

from ner.relations.graph.build import WIKIDATA_PROPERTY, Edge, Graph, Node

PREFIXES = {
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "wd": "http://www.wikidata.org/entity/",
    "wdt": "http://www.wikidata.org/prop/direct/",
}
WIKIDATA_ITEM = re.compile(r"Q[1-9][0-9]*")
WEB_IRI = re.compile(r'https?://[^\x00-\x20<>"{}|^`\\]+')


def as_turtle(graph: Graph) -> str:
    lines = [f"@prefix {name}: <{iri}> ." for name, iri in PREFIXES.items()]
    terms = {node["id"]: _subject(node) for node in graph["nodes"]}
    for node in graph["nodes"]:
        lines.append(f"{terms[node['id']]} a {_own_iri('type', node['type'])} ; rdfs:label {_literal(node['name'])} .")
    for predicate, edge in {_predicate(edge): edge for edge in graph["edges"]}.items():
        kind = "a owl:SymmetricProperty ; " if edge["symmetric"] else ""
        lines.append(f"{predicate} {kind}rdfs:label {_literal(edge['label'])} .")
    lines += [f"{terms[edge['source']]} {_predicate(edge)} {terms[edge['target']]} ." for edge in graph["edges"]]
    return "\n".join(lines) + "\n"


def _subject(node: Node) -> str:
    """Name a node by its concept. Without one it is a blank node, so that two files do not share it by chance."""
    concept = node["concept"]
    if concept is None:
        return f"_:{node['id']}"
    if WIKIDATA_ITEM.fullmatch(concept):
        return f"wd:{concept}"
    return f"<{concept}>" if WEB_IRI.fullmatch(concept) else _own_iri("concept", concept)


def _predicate(edge: Edge) -> str:
    if WIKIDATA_PROPERTY.fullmatch(edge["property"] or ""):
        return f"wdt:{edge['property']}"
    return _own_iri("relation", edge["label"])


def _own_iri(kind: str, name: str) -> str:
    return f"<urn:ner-lab:{kind}:{quote(name, safe=':', errors='replace')}>"


def _literal(text: str) -> str:
    """Quote a text. Turtle has JSON's escapes, but cannot hold half of a surrogate pair."""
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
