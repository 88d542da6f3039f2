"""Remove the HTML and Markdown from a text, and leave what a browser would show.

Nobody says which format a text is in, so each rule asks for evidence, and where there is doubt the characters stay.
That rules out `html.parser`, which takes all from the `<` of `P<or=0.05` to the next `>` for a tag.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from ner.text.abbreviations import word_set
from ner.text.edits import Edit, EditedText

BREAK = "\n\n"

ATTRIBUTE = r"""(?:\s+|(?<="))[\w:@.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?"""
TAG = re.compile(
    r"<(?<!`<)(?:!--.*?-->|(?P<hider>script|style|template)(?=[\s>]).*?</(?P=hider)\s*>"
    r"|(?P<unclosed>!--|(?:script|style|template)[\s>]).*"  # it takes the rest, so that the search is not repeated
    rf"|(?:!doctype|\?xml)\s[^<>]*>|(?P<slash>/?)(?P<name>[a-z][a-z0-9:_-]*)(?>{ATTRIBUTE})*\s*/?>)",
    re.IGNORECASE | re.DOTALL,
)
# Such a tag shows a text to be HTML, even if nothing closes it.
UNMISTAKABLE = re.compile(r"""<(?:[!?]|/?(?:br|hr|html|img|li|p|script|style|wbr)[\s/>]|[^=]*=["'])""", re.IGNORECASE)
INLINE = word_set(
    "a abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr q samp small span strike strong sub sup time "
    "tt u var wbr"
)
BLOCK = word_set(
    "address article aside blockquote body button caption center dd details div dl dt figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 head header html label li main nav ol option p pre section summary table tbody td tfoot th "
    "thead title tr ul"
)
KNOWN = INLINE | BLOCK | word_set("area base col embed input link meta source track")
SOURCE_LAYOUT = re.compile(r"(?<!\w-)(?<!\r)(?:[ \t\r\n]{2,}|[\t\r\n])")  # but for the line end in a broken word
BETWEEN_LINKS = re.compile(r"(?<=\w)</a><a\s[^<>]*>\w", re.IGNORECASE)  # as in a menu
RAISED_LETTER = re.compile(r"(?<=[^\W\d])<sup>[a-z]", re.IGNORECASE)  # as after an author's name
SUPERSCRIPT = re.compile(r"(?<=>)[0-9,+-]+(?=(?:</\w+>){0,3}</sup>)", re.IGNORECASE)
RAISED = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
ESCAPE = re.compile(r"&(?:#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|(?P<name>\w{2,32};|nbsp))")

QUOTE_MARKS = re.compile(r"^([ \t]*>(?:[ \t]?>)*[ \t]?)", re.MULTILINE)
QUOTED_WORDS = re.compile(r"^[ \t]*>[> \t]*[^\s\d>=]", re.MULTILINE)  # `> 5 mg` alone is no quotation
HEADING = re.compile(r"^(#{1,6} +)[^\sa-z][^\n]*(\n?)", re.MULTILINE)
# A link's target must look like a path or an address, since `[Ca2+](i)` is no link.
TARGET = r"""\((?=[\w./#])(?=[^\s()]*[./#:])(?:[^\s()]|\([^\s()]*\))+(?: "[^"\n]*")?\)"""
LINK = re.compile(rf"(!?\[)(?:[^\[\]]|\[[^\[\]]*\])*(\]{TARGET})")
DEEPEST_NESTING = 3  # as in ***this***, or in a link whose label is a picture


def emphasis_pattern(mark: str, letter: str) -> re.Pattern[str]:
    """Build the pattern of the innermost pair of marks around some words. A mark that touches a `letter` is text."""
    opening = rf"(?<![{letter}{mark}\\/=])[{mark}]{{0,2}}([{mark}])(?![\s).,;:])"
    closing = rf"(?<![\s\\])([{mark}])[{mark}]{{0,2}}(?![{letter}{mark}])"
    return re.compile(rf"{opening}(?:[^{mark}\n]|\n(?![ \t\r]*\n))++{closing}")


# By a character that each needs. Chinese and Korean put no space beside a `*`.
MARKDOWN = {mark: emphasis_pattern(mark, r"\w") for mark in "_~`"}
MARKDOWN |= {"*": emphasis_pattern("*", "A-Za-z0-9"), "[": LINK}


def without_html(text: EditedText) -> EditedText:
    if "<" in text.text and (tags := html_tags(text.text)):
        raised = text.sub(SUPERSCRIPT, lambda number: number[0].translate(RAISED))  # this moves no tag
        text = raised.edited(tag_edits(text.text, tags))
    return text.sub(ESCAPE, unescaped) if "&" in text.text else text


def unescaped(escape: re.Match[str]) -> str:
    """Return what an escape stands for. `html.unescape` alone would read the start of `&notes;` as `¬`."""
    return html5.get(escape["name"], escape[0]) if escape["name"] else html.unescape(escape[0])


def without_markdown(text: EditedText) -> EditedText:
    if ">" in text.text and QUOTED_WORDS.search(text.text):
        text = text.without(QUOTE_MARKS)
    if "# " in text.text:
        edges = (found.span(group) for found in HEADING.finditer(text.text) for group in (1, 2) if found[group])
        text = text.edited((start, end, BREAK) for start, end in edges)
    for character, pattern in MARKDOWN.items():
        for _ in range(DEEPEST_NESTING if character in text.text else 0):
            text = text.without(pattern)
    return text


def name_of(tag: re.Match[str]) -> str:
    return (tag["name"] or "").lower()


def html_tags(text: str) -> list[re.Match[str]]:
    """List the tags, comments and scripts. `List<String>` and `press <b>` have none, as nothing there shows HTML."""
    tags = [tag for tag in TAG.finditer(text) if not tag["unclosed"]]
    opened = {name_of(tag) for tag in tags if not tag["slash"]}
    closed = {name_of(tag) for tag in tags if tag["slash"]}
    certain = {tag for tag in tags if not tag["name"] or UNMISTAKABLE.match(tag[0])}
    paired = opened & closed
    if not (certain or paired or closed & KNOWN):
        return []
    return [tag for tag in tags if tag in certain or name_of(tag) in KNOWN or name_of(tag) in paired]


def tag_edits(text: str, tags: list[re.Match[str]]) -> Iterator[Edit]:
    """Yield the edits that remove the tags, and that lay the text out as they say."""
    open_blocks = 0
    is_preformatted = False
    position = 0
    for tag in tags:
        if open_blocks and not is_preformatted:
            yield from ((*gap.span(), " ") for gap in SOURCE_LAYOUT.finditer(text, position, tag.start()))
        yield *tag.span(), shown_for(tag)
        if name_of(tag) in BLOCK:
            open_blocks = max(open_blocks + (-1 if tag["slash"] else 1), 0)
            is_preformatted = name_of(tag) == "pre" and not tag["slash"]
        position = tag.end()


def shown_for(tag: re.Match[str]) -> str:
    """Return the white space that a tag stands for."""
    name = name_of(tag)
    if name in BLOCK or name in ("br", "hr") or BETWEEN_LINKS.match(tag.string, tag.start()):
        return BREAK
    may_be_within_a_word = not name or name in INLINE
    return "" if may_be_within_a_word and not RAISED_LETTER.match(tag.string, tag.start()) else " "
