"""A graph as JSON, GraphML, CSV triples or a page, by the extension of the file."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from ner.messages import UserError, counted, note
from ner.report.standalone import as_script_data, write_page
from ner.storage import write_text

SUFFIXES = (".json", ".graphml", ".csv", ".html")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
GRAPHML_KEYS = {
    "node": {"name": "string", "type": "string", "mentions": "string"},
    "edge": {"label": "string", "symmetric": "boolean", "confidence": "double", "evidence": "string"},
}


def check_graph_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"a graph's file name ends in {', '.join(SUFFIXES)}, not {path}")


def write_graph(graph: dict[str, Any], path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".html":
        return write_page(path, path.stem, [_viewer(graph)], "graph")
    text = {".json": _json, ".graphml": _graphml, ".csv": _triples}[suffix](graph)
    write_text(path, text.encode(errors="backslashreplace").decode())


def _json(graph: dict[str, Any]) -> str:
    return json.dumps(graph, indent=1, ensure_ascii=False) + "\n"


def _graphml(graph: dict[str, Any]) -> str:
    """GraphML has no lists, so mentions and evidence are JSON text."""

    def data(item: dict[str, Any], kind: str) -> str:
        values = ((key, item[key]) for key in GRAPHML_KEYS[kind])
        texts = ((key, value if isinstance(value, str) else json.dumps(value)) for key, value in values)
        return "".join(f'<data key="{key}">{escape(NOT_XML.sub(chr(0xFFFD), text))}</data>' for key, text in texts)

    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    for kind, keys in GRAPHML_KEYS.items():
        lines += [f'<key id="{key}" for="{kind}" attr.name="{key}" attr.type="{of}"/>' for key, of in keys.items()]
    lines.append('<graph edgedefault="directed">')
    lines += [f'<node id="{node["id"]}">{data(node, "node")}</node>' for node in graph["nodes"]]
    lines += [f'<edge source="{e["source"]}" target="{e["target"]}">{data(e, "edge")}</edge>' for e in graph["edges"]]
    return "\n".join([*lines, "</graph>", "</graphml>", ""])


def _triples(graph: dict[str, Any]) -> str:
    """A row an edge, with its surest sentence. The mark at the start tells spreadsheets that it is UTF-8."""
    nodes, file = {node["id"]: node for node in graph["nodes"]}, io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    ends = [f"{end}_{key}" for key in ("type", "id") for end in ("head", "tail")]
    writer.writerow(["head", "relation", "tail", *ends, "confidence", "evidence", "document", "sentence"])
    for edge in graph["edges"]:
        head, tail = nodes[edge["source"]], nodes[edge["target"]]
        surest = max(edge["evidence"], key=lambda each: each["confidence"])
        row = [head["name"], edge["label"], tail["name"], head["type"], tail["type"], head["id"], tail["id"]]
        row += [edge["confidence"], len(edge["evidence"]), surest["document"], surest["sentence"]]
        writer.writerow([f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row])
    if alone := len(nodes) - len({edge[end] for edge in graph["edges"] for end in ("source", "target")}):
        note(f"{counted(alone, 'node has', 'nodes have')} no edge, and so no triple; the other formats list every node")
    return "\ufeff" + file.getvalue()


def _viewer(graph: dict[str, Any]) -> str:
    return (
        '<p><label>Find <input name="find" type="search" dir="auto"></label> '
        '<label>Least confidence <input name="least" type="number" min="0" max="1" step="0.05" value="0"></label> '
        '<output></output></p><div class="graph"><svg role="img" aria-label="The graph"></svg>'
        '<aside><div id="chosen" aria-live="polite"><p>Click an edge to read its sentences, or a node for its edges.'
        '</p></div><h2>Edges</h2><div id="edges"></div><h2>Nodes without an edge</h2><div id="alone"></div></aside>'
        f'</div><script type="application/json" id="data">{as_script_data(graph)}</script>'
    )
