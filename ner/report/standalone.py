"""An HTML page in one file, which can load nothing and run no script but its own."""

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from ner.storage import write_text


def as_script_data(value: Any) -> str:
    """JSON that cannot close the script element around it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def write_page(path: Path, title: str, parts: Sequence[str], script_name: str) -> None:
    style, *scripts = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.css", "element.js", f"{script_name}.js")
    )
    script = "".join(scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title><style>{style}</style>\n'
        + "\n".join(parts)
        + f"\n<script>{script}</script></html>\n"
    )
    write_text(path, page.encode(errors="replace").decode())
