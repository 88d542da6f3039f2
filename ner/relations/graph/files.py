"""Writes a knowledge graph as JSON, GraphML, CSV triples or an HTML page, according to the file's extension."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from ner.messages import UserError, counted, note
from ner.report.escaping import for_spreadsheet, for_xml
from ner.report.standalone import as_script_data, write_page
from ner.storage import write_text

Graph = dict[str, Any]  # "nodes" and "edges", with the keys that docs/relations.md lists

SUFFIXES = (".json", ".graphml", ".csv", ".html")
GRAPHML_ATTRIBUTES = {  # with their GraphML types
    "node": {"name": "string", "type": "string", "mentions": "string"},
    "edge": {"label": "string", "symmetric": "boolean", "confidence": "double", "evidence": "string"},
}
TRIPLE_COLUMNS = (
    "head",
    "relation",
    "tail",
    "head_type",
    "tail_type",
    "head_id",
    "tail_id",
    "confidence",
    "evidence",
    "document",
    "sentence",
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
        write_page(
            path,
            path.stem,
            [_viewer(graph | {"articles": list((articles or {}).items())})],
            [Path(__file__).with_name(name) for name in ("layout.js", "page.js")],
        )
        return
    serialise = {".json": _as_json, ".graphml": _as_graphml, ".csv": _as_triples}[suffix]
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


def _graphml_data(item: dict[str, Any], element: str) -> str:
    """Write the attributes of a node or an edge. GraphML has no lists, so mentions and evidence become JSON text."""
    data = []
    for name in GRAPHML_ATTRIBUTES[element]:
        value = item[name]
        text = value if isinstance(value, str) else json.dumps(value)
        data.append(f'<data key="{name}">{for_xml(text)}</data>')
    return "".join(data)


def _as_triples(graph: Graph) -> str:
    """Write a CSV row for each edge, with the sentence of its surest evidence."""
    nodes = {node["id"]: node for node in graph["nodes"]}
    file = io.StringIO()
    writer = csv.DictWriter(file, TRIPLE_COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    connected = set()
    for edge in graph["edges"]:
        head = nodes[edge["source"]]
        tail = nodes[edge["target"]]
        surest = max(edge["evidence"], key=lambda evidence: evidence["confidence"])
        writer.writerow(
            {
                "head": for_spreadsheet(head["name"]),
                "relation": for_spreadsheet(edge["label"]),
                "tail": for_spreadsheet(tail["name"]),
                "head_type": for_spreadsheet(head["type"]),
                "tail_type": for_spreadsheet(tail["type"]),
                "head_id": head["id"],
                "tail_id": tail["id"],
                "confidence": edge["confidence"],
                "evidence": len(edge["evidence"]),
                "document": for_spreadsheet(surest["document"]),
                "sentence": for_spreadsheet(surest["sentence"]),
            }
        )
        connected.update([head["id"], tail["id"]])
    if len(connected) < len(nodes):
        isolated = counted(len(nodes) - len(connected), "node has", "nodes have")
        note(f"{isolated} no edge, and so no triple; the other formats list every node")
    return BYTE_ORDER_MARK + file.getvalue()


def _viewer(graph: Graph) -> str:
    """Return the markup that page.js fills in from the embedded data."""
    return (
        '<form autocomplete="off"><label>Find <input name="find" type="search" dir="auto"></label> '
        '<label>Relation <select name="relation"><option value="">any</option></select></label> '
        '<label>Least confidence <input name="least" type="number" min="0" max="1" step="0.05" value="0"></label> '
        '<input name="chosen" type="hidden">'
        '<button type="button" id="in" aria-label="Zoom in">+</button> '
        '<button type="button" id="out" aria-label="Zoom out">−</button> '
        '<button type="button" id="fit">Show all</button> <output></output></form>'
        '<p class="legend" id="legend"></p><div class="graph">'
        '<svg tabindex="0" role="group" aria-label="The graph. Arrow keys move it, and + and - zoom."></svg><aside>'
        '<div id="chosen" tabindex="-1" role="region" aria-label="The chosen edge or node"></div>'
        '<details open><summary>Edges</summary><div id="edges"></div></details>'
        '<details open><summary>Nodes</summary><div id="nodes"></div></details>'
        '<details open><summary>Nodes without an edge</summary><div id="alone"></div></details>'
        "</aside></div>"
        f'<script type="application/json" id="data">{as_script_data(graph)}</script>'
    )
