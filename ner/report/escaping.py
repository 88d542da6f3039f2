"""Keeps a user's text from being taken for commands by a terminal, LaTeX or XML."""

import re
from xml.sax.saxutils import escape

from ner.messages import CONTROL_CHARACTER

TAB_OR_NEWLINE = re.compile(r"[\t\n]")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"}
LATEX_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}  # the default font misprints these
FORMULA_START = re.compile(r"[\t\r]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")


def for_terminal(text: str) -> str:
    """Replace each control character with a space, so that offsets still hold. Tabs and newlines stay."""
    return CONTROL_CHARACTER.sub(" ", text)


def on_one_line(text: str) -> str:
    """Replace each control character with a space, tabs and newlines included, as a table's cell needs."""
    return TAB_OR_NEWLINE.sub(" ", for_terminal(text))


def for_latex(text: str) -> str:
    """Escape text so that LaTeX prints it as it is."""
    return text.translate(str.maketrans(LATEX_ESCAPES))


def for_xml(text: str) -> str:
    """Escape the text of an element. A character that XML 1.0 forbids becomes U+FFFD."""
    return escape(NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text))


def for_spreadsheet(text: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA_START.match(text) else text
