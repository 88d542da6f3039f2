"""Find the HTML and Markdown in a text, as edits that leave what a browser would show.

Nobody says which format a text is in, so each rule asks for evidence. Where there is doubt, the characters stay.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from html.entities import html5
from typing import NamedTuple

from ner.text.edits import Edit

BREAK = "\n\n"

TAG = re.compile(
    r"<(?<!`<)(?:(?P<slash>/?)(?P<name>[a-z][a-z0-9:_-]*)"
    r"""(?P<attributes>(?>(?:\s+|(?<="))[\w:@.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?)*)\s*/?>"""
    r"|(?P<comment>!--)|(?:!doctype|\?xml)\s[^<>]*>)",
    re.IGNORECASE,
)
QUOTED_VALUE = re.compile(r"""=\s*["']""")
# Unless a tag has a quoted value, each of its attributes must look like one. So `a<b and c>d` holds no tag.
EVIDENT_ATTRIBUTE = re.compile("[=-]|^(?:async|checked|controls|defer|disabled|hidden|nowrap|open|required|selected)$")
INLINE = re.compile(
    "a|abbr|b|bdi|bdo|big|cite|code|del|dfn|em|font|i|ins|kbd|mark|nobr|q|samp|small|span|strike|strong|sub|sup|time"
    "|tt|u|var|wbr"
)
BLOCK = re.compile(
    "address|article|aside|blockquote|body|button|caption|center|dd|details|div|dl|dt|figcaption|figure|footer|form"
    "|h[1-6]|head|header|html|label|li|main|nav|ol|option|p|pre|section|summary|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
EMPTY = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track")
UNMISTAKABLE = re.compile("br|hr|html|li|p|wbr")  # tags that show a text to be HTML, even if nothing closes them
HIDDEN_UNTIL = {name: re.compile(rf"</{name}\s*>", re.IGNORECASE) for name in ("script", "style", "template")}
HIDDEN_UNTIL["!--"] = re.compile("-->")
SOURCE_LAYOUT = re.compile(r"(?<![-\r])[\t\r\n][ \t\r\n]*")  # but for a line that ends in a broken word
RAISED_NUMBER = re.compile(r"[0-9,+-]+")
RAISED = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
ESCAPE = re.compile(r"&(?:#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|(?P<name>\w{2,32};))")

QUOTE_MARKS = re.compile(r"^[ \t]*>(?:[ \t]?>)*[ \t]?", re.MULTILINE)
QUOTED_WORDS = re.compile(r"^[ \t]*>[> \t]*[^\s\d>=]", re.MULTILINE)  # `> 5 mg` alone is no quotation
HEADING = re.compile(r"^(#{1,6} +)[^\sa-z][^\n]*(\n|$)", re.MULTILINE)
# A target must look like a path or an address, since `[Ca2+](i)` is no link.
TARGET = r"""\((?=[\w./#])(?=[^\s()]*[./#:])(?:[^\s()]|\([^\s()]*\))+(?: "[^"\n]*")?\)"""
LINK = re.compile(rf"!?\[(?P<label>(?:[^\[\]]|\[[^\[\]]*\])*)\](?:{TARGET}|\[(?P<reference>[^\[\]]+)\])")
REFERENCE = re.compile(r"^ {0,3}\[([^\[\]]+)\]: ", re.MULTILINE)
EMPHASIS = re.compile(r"(?P<marks>\*+|_+|~~+|`+)|(?P<blank_line>\n[ \t\r]*\n)|://[^\s*`]+|\\.")
MOST_EMPHASIS_MARKS = 3


class Tag(NamedTuple):
    name: str  # in lower case; "!--" for a comment, and empty for a declaration
    match: re.Match[str]
    end: int  # for a script, a style or a comment, that of all that it hides


def find_tags(text: str) -> list[Tag]:
    """List all that has the form of a tag, outside scripts and comments."""
    tags = []
    hidden_until = dict(HIDDEN_UNTIL)
    position = 0
    while tag := TAG.search(text, position):
        name = (tag["name"] or tag["comment"] or "").lower()
        position = tag.end()
        attributes = tag["attributes"] or ""
        if not (QUOTED_VALUE.search(attributes) or all(map(EVIDENT_ATTRIBUTE.search, attributes.split()))):
            continue
        if name in hidden_until and not tag["slash"]:
            if closer := hidden_until[name].search(text, position):
                position = closer.end()
            else:
                del hidden_until[name]  # another search would fail too, and take as long
        if not tag["comment"] or position > tag.end():
            tags.append(Tag(name, tag, position))
    return tags


def html_tags(text: str) -> list[Tag]:
    """List the tags that are markup. `List<String>` and `press <b>` have none, as nothing there shows HTML."""
    tags = find_tags(text)
    last_closed = {name: end for name, tag, end in tags if tag["slash"]}
    paired = {name for name, tag, end in tags if not tag["slash"] and end < last_closed.get(name, 0)}
    markup = []
    is_html = False
    for name, tag, end in tags:
        is_known = any(kind.fullmatch(name) for kind in (INLINE, BLOCK, EMPTY))
        is_certain = not name or end > tag.end() or name in paired or UNMISTAKABLE.fullmatch(name) or '="' in tag[0]
        if is_certain or is_known:
            markup.append(Tag(name, tag, end))
            is_html = is_html or bool(is_certain or tag["slash"] or "=" in tag[0])
    return markup if is_html else []


def tag_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that remove tags, scripts and comments, and lay the text out as its tags say."""
    depth: dict[str, int] = defaultdict(int)  # how many elements of each kind are open
    position = 0
    for name, tag, end in html_tags(text):
        if depth["sup"] and RAISED_NUMBER.fullmatch(text, position, tag.start()):
            yield from (Edit(index, index + 1, text[index].translate(RAISED)) for index in range(position, tag.start()))
        elif depth["block"] and not depth["pre"]:
            gaps = SOURCE_LAYOUT.finditer(text, position, tag.start())
            yield from (Edit(*gap.span(), " ") for gap in gaps if gap[0].count("\n") < 2)
        yield Edit(tag.start(), end, shown_for(name, text[tag.start() - 1 : tag.start()], text[end : end + 3]))
        kind = "block" if name != "pre" and BLOCK.fullmatch(name) else name
        depth[kind] = max(depth[kind] + (-1 if tag["slash"] else 1), 0)
        position = end


def shown_for(name: str, before: str, after: str) -> str:
    """Return the white space that a tag stands for, given the characters on each side of it."""
    is_between_links = name == "a" and after.lower() in ("<a ", "<a>")
    if BLOCK.fullmatch(name) or name in ("br", "hr") or is_between_links:
        return BREAK
    is_raised_letter = name == "sup" and before.isalpha() and after[:1].isalpha()
    is_within_a_word = (INLINE.fullmatch(name) and not is_raised_letter) or name == "!--"
    return "" if is_within_a_word else " "


def escape_edits(text: str) -> Iterator[Edit]:
    for escape in ESCAPE.finditer(text):
        if escape["name"] is None or escape["name"] in html5:
            yield Edit(*escape.span(), html.unescape(escape[0]))


def quote_edits(text: str) -> Iterator[Edit]:
    if QUOTED_WORDS.search(text):
        yield from (Edit(*marks.span()) for marks in QUOTE_MARKS.finditer(text))


def heading_edits(text: str) -> Iterator[Edit]:
    for heading in HEADING.finditer(text):
        yield Edit(*heading.span(1), BREAK)
        if heading[2]:
            yield Edit(*heading.span(2), BREAK)


def link_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that leave only the label of each Markdown link."""
    defined = set(REFERENCE.findall(text))
    for link in LINK.finditer(text):
        if link["reference"] is None or link["reference"] in defined:
            yield Edit(link.start(), link.start("label"))
            yield Edit(link.end("label"), link.end())


def emphasis_edits(text: str) -> list[Edit]:
    """List the edits that remove pairs of marks around words. `snake_case` and `2*3*4` have none."""
    open_marks: dict[str, list[int]] = defaultdict(list)  # their positions, by character
    paired = []
    for found in EMPHASIS.finditer(text):
        if found["blank_line"]:
            open_marks.clear()
        if not found["marks"] or len(found[0]) > MOST_EMPHASIS_MARKS:
            continue
        mark = found[0][0]
        before = text[found.start() - 1 : found.start()] or " "
        after = text[found.end() : found.end() + 1] or " "
        if open_marks[mark] and not before.isspace() and not holds_a_mark_in(after, mark):
            for position in range(*found.span())[: len(open_marks[mark])]:
                paired += [open_marks[mark].pop(), position]
        elif not after.isspace() and after not in ").,;:" and not holds_a_mark_in(before, mark):
            open_marks[mark] += range(*found.span())
    return [Edit(position, position + 1) for position in sorted(paired)]


def holds_a_mark_in(neighbour: str, mark: str) -> bool:
    """Say whether a character makes the mark beside it part of a word. Chinese and Korean put no space by a `*`."""
    return neighbour.isalnum() and (neighbour.isascii() or mark == "_")
