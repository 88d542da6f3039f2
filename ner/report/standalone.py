"""Writes an HTML page as one file, which can load nothing and can run no script but its own."""

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from ner.storage import write_text

ASSETS = Path(__file__).parent  # the style and the scripts that all pages share


def as_script_data(value: Any) -> str:
    """Serialise a value as JSON that cannot close the script element around it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def menu(caption: str, name: str, options: dict[str, str]) -> str:
    """Mark up a drop-down menu. `options` maps each value to its text, and the first is the default."""
    markup = "".join(f'<option value="{escape(value)}">{escape(text)}</option>' for value, text in options.items())
    return f'<label>{caption} <select name="{name}">{markup}</select></label> '


def sentence_list(form_id: str, filters: str, legend: str, data: Any, prefix: str = "") -> str:
    """Mark up the form that lines.js fills with sentences. `prefix` sets its fields apart in the page's address."""
    return (
        f'<form id="{form_id}" data-prefix="{prefix}" tabindex="-1" autocomplete="off" aria-label="Sentences">'
        f'<p>{filters}<label>Text <input name="text" type="search" dir="auto"></label> <output></output></p>'
        f'<p class="legend">{legend}</p><ol></ol>'
        '<input name="pages" type="hidden" value="1"><button type="button" class="more">Show more</button>'
        f'<script type="application/json">{as_script_data(data)}</script></form>'
    )


def write_page(path: Path, title: str, parts: Sequence[str], scripts: Sequence[Path]) -> None:
    """Write a page whose body is `parts`, which are HTML, and whose script is these .js files."""
    style = (ASSETS / "page.css").read_text(encoding="utf-8")
    script_files = (ASSETS / "text.js", ASSETS / "address.js", *scripts)
    script = "".join(file.read_text(encoding="utf-8") for file in script_files)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{style}</style>"
    )
    body = "\n".join(parts)
    page = f"{head}\n{body}\n<script>{script}</script></html>\n"
    write_text(path, page.encode(errors="replace").decode())  # UTF-8 cannot store a lone surrogate
