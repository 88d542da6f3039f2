"""Predictions that a notebook shows as highlighted text. Otherwise they are a plain dict, and a plain list."""

from html import escape
from typing import Any

from ner.report.brackets import pieces

MOST_SHOWN = 50  # records of a list
HUES = (205, 35, 300, 130, 250, 0, 170, 65)


class Record(dict[str, Any]):
    """{"text", "entities"}, as `ner predict` writes it."""

    def _repr_html_(self) -> str:
        parts = []
        for piece, opened, closed in pieces(self["text"], self["entities"]):
            parts.append(_as_text(piece))
            if opened:
                colour = f"hsl({HUES[sum(map(ord, opened['label'])) % len(HUES)]} 80% 85%)"
                style = f"background: {colour}; color: #000; padding: 0.1em 0.25em; border-radius: 0.25em"
                parts.append(f'<mark style="{style}" title="{opened["score"]:.2f}">')
            elif closed:
                parts.append(f" <small><b>{_as_text(closed['label'])}</b></small></mark>")
        # The two classes keep MathJax from typesetting what stands between dollar signs.
        style = "white-space: pre-wrap; line-height: 2"
        return f'<p dir="auto" class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</p>'


class Records(list[Record]):
    def _repr_html_(self) -> str:
        more = f"<p>and {len(self) - MOST_SHOWN:,} more</p>" if len(self) > MOST_SHOWN else ""
        return "".join(Record(record)._repr_html_() for record in self[:MOST_SHOWN]) + more


def _as_text(text: str) -> str:
    return escape(text.encode(errors="replace").decode())
