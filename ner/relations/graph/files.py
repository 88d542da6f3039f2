"""Writes a knowledge graph as JSON, GraphML, Turtle, CSV triples or an HTML page, by the file's extension."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ner.messages import UserError, counted, note
from ner.relations.graph.build import Graph
from ner.relations.graph.turtle import as_turtle
from ner.report.escaping import for_spreadsheet, for_xml
from ner.report.standalone import as_script_data, write_page
from ner.storage import write_text

HERE = Path(__file__).parent
SUFFIXES = (".json", ".graphml", ".ttl", ".csv", ".html")
GRAPHML_ATTRIBUTES = {  # with their GraphML types
    "node": {"name": "string", "type": "string", "concept": "string", "mentions": "string"},
    "edge": {
        "label": "string",
        "property": "string",
        "symmetric": "boolean",
        "confidence": "double",
        "evidence": "string",
    },
}
TRIPLE_HEADER = (
    "head relation tail head_type tail_type head_id tail_id confidence evidence document sentence "
    "head_concept property tail_concept"
)
BYTE_ORDER_MARK = "\ufeff"  # tells a spreadsheet that a CSV file is UTF-8


def check_graph_path(path: Path) -> None:
    """Refuse a file name whose extension names no format."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"a graph's file name ends in {', '.join(SUFFIXES)}, not {path}")


def write_graph(graph: Graph, path: Path, articles: dict[str, str] | None = None) -> None:
    """Write a graph to a path that `check_graph_path` has accepted. A page also gets the articles' texts."""
    suffix = path.suffix.lower()
    if suffix == ".html":
        data = as_script_data({**graph, "articles": list((articles or {}).items())})
        markup = (HERE / "page.html").read_text(encoding="utf-8")
        parts = [markup, f'<script type="application/json" id="data">{data}</script>']
        write_page(path, path.stem, parts, [HERE / "layout.js", HERE / "page.js"])
        return
    serialise = {".json": _as_json, ".graphml": _as_graphml, ".ttl": as_turtle, ".csv": _as_triples}[suffix]
    write_text(path, serialise(graph).encode(errors="backslashreplace").decode())  # for lone surrogates


def _as_json(graph: Graph) -> str:
    return json.dumps(graph, indent=1, ensure_ascii=False) + "\n"


def _as_graphml(graph: Graph) -> str:
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    for element, attributes in GRAPHML_ATTRIBUTES.items():
        for name, value_type in attributes.items():
            lines.append(f'<key id="{name}" for="{element}" attr.name="{name}" attr.type="{value_type}"/>')
    lines.append('<graph edgedefault="directed">')
    for node in graph["nodes"]:
        lines.append(f'<node id="{node["id"]}">{_graphml_data(node, "node")}</node>')
    for edge in graph["edges"]:
        lines.append(f'<edge source="{edge["source"]}" target="{edge["target"]}">{_graphml_data(edge, "edge")}</edge>')
    lines += ["</graph>", "</graphml>"]
    return "\n".join(lines) + "\n"


def _graphml_data(item: Mapping[str, Any], element: str) -> str:
    """Write the attributes of a node or an edge. GraphML has no lists, so mentions and evidence become JSON text."""
    data = []
    for name in GRAPHML_ATTRIBUTES[element]:
        if (value := item[name]) is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            data.append(f'<data key="{name}">{for_xml(text)}</data>')
    return "".join(data)


def _as_triples(graph: Graph) -> str:
    """Write a CSV row for each edge, with the sentence of its surest evidence."""
    nodes = {node["id"]: node for node in graph["nodes"]}
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(TRIPLE_HEADER.split())
    for edge in graph["edges"]:
        head = nodes[edge["source"]]
        tail = nodes[edge["target"]]
        surest = max(edge["evidence"], key=lambda evidence: evidence["confidence"])
        triple = [head["name"], edge["label"], tail["name"], head["type"], tail["type"], head["id"], tail["id"]]
        row = [*triple, edge["confidence"], len(edge["evidence"]), surest["document"], surest["sentence"]]
        row += [head["concept"], edge["property"], tail["concept"]]
        writer.writerow(for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row)
    connected = {end for edge in graph["edges"] for end in (edge["source"], edge["target"])}
    if len(connected) < len(nodes):
        isolated = counted(len(nodes) - len(connected), "node has", "nodes have")
        note(f"{isolated} no edge, and so no triple; the other formats list every node")
    return BYTE_ORDER_MARK + file.getvalue()
