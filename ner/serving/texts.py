"""Divides a file of text into documents: its lines, its paragraphs, or the whole of it."""

import email
import email.policy
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from email.message import EmailMessage
from itertools import groupby, pairwise
from typing import cast

from ner.data.source import Corpus
from ner.data.textfile import MAX_LINE, decode
from ner.messages import UserError
from ner.text.document import Document
from ner.text.letters import UNSPACED_CHARACTER
from ner.text.splitter import split_text

DOCUMENT_SUFFIXES = (".md", ".markdown", ".html", ".htm", ".xhtml", ".eml")
MARKED_UP = re.compile(r"\s*<(?:!doctype html|html)|#+ .+\n\n|(?=(?:.+\n)*?Subject: )From: .*@", re.IGNORECASE)
SHOWN_HEADERS = ("from", "to", "cc", "bcc", "date", "subject")  # those that a mail program shows
SENTENCE_END = re.compile(r"""[.!?…。！？।؟۔]["'”’»)\]」]*(?:\s|$)|[。！？]""")
WRAP_WIDTHS = range(30, 161)  # characters


def is_one_document(lines: list[str]) -> bool:
    """Says whether a file's first lines are of a web page, Markdown, an e-mail, or prose wrapped at some width."""
    return MARKED_UP.match("\n".join(lines[:20])) is not None or is_wrapped([line.rstrip() for line in lines])


def is_wrapped(lines: list[str]) -> bool:
    """Says whether sentences run on from lines that are full, in that they had no room for the next word."""
    lengths = sorted(len(line) for line in lines if " " in line or UNSPACED_CHARACTER.search(line))
    width = lengths[int(0.95 * len(lengths))] if lengths else 0  # a link or a table may overrun
    if width not in WRAP_WIDTHS or not any(map(SENTENCE_END.search, lines)):
        return False
    pairs = [(line, rest) for line, following in pairwise(lines) if line and (rest := following.lstrip("> \t"))]
    unended = [(line, rest) for line, rest in pairs if not ends_a_sentence(line)]

    def is_full(line: str, rest: str) -> bool:
        return len(line) + 1 + (1 if UNSPACED_CHARACTER.match(rest) else len(rest.split()[0])) > 0.9 * width

    # The next line must finish the sentence or be long too, since a text of its own may also start in lower case.
    run_on = [
        is_full(line, rest) and (len(rest) > 0.75 * width or rest.endswith(":") or bool(SENTENCE_END.search(rest)))
        for line, rest in unended
        if rest[0].isalpha() and not rest[0].isupper()
    ]
    if sum(run_on) >= max(1, 0.8 * len(run_on), 0.02 * len(lengths)):
        return True
    # Before a capital, a line may as well be a text without a full stop. So all must be full, and form paragraphs.
    filled = list(filter(None, lines))
    is_closed = ends_a_sentence(filled[-1]) or (len(pairs) > 2 and len(filled[-1]) < 0.6 * width)
    has_paragraphs = len(filled) - len(pairs) > 2 or (len(pairs) > 1 and is_closed) or any(run_on)
    return has_paragraphs and all(is_full(line, rest) for line, rest in pairs) and 2 * len(unended) > len(pairs)


def ends_a_sentence(line: str) -> bool:
    return SENTENCE_END.search(line.split()[-1][-3:]) is not None


def text_documents(lines: Iterable[str], unit: str, corpus: Corpus) -> Iterator[Document]:
    """Yields documents that are not yet split into words. `unit` is the value of `--documents`."""
    origin = f"{corpus.where}, line"
    numbered = enumerate(lines, 1)
    if unit == "lines":  # an empty one too, so that the lines of the output match those of the input
        yield from (Document([], line.rstrip("\r\n"), line=number, origin=origin) for number, line in numbered)
    elif unit == "paragraphs":
        for is_blank, run in groupby(numbered, lambda item: item[1].isspace()):
            if not is_blank:
                first, line = next(run)
                text = _joined(line, (line for _, line in run), corpus.place(first))
                yield Document([], text.rstrip("\r\n"), line=first, origin=origin)
    else:
        yield Document([], _joined("", lines, corpus.where), origin=corpus.where)


def split_by_lines(document: Document) -> Document:
    """Divides a document into the sentences and words that its lines would have as documents of their own."""
    sentences = []
    for line in re.finditer(r"[^\r\n]+", document.text or ""):
        for sentence in split_text(line[0]).sentences:
            offsets = [(line.start() + start, line.start() + end) for start, end in sentence.offsets or []]
            sentences.append(replace(sentence, offsets=offsets))
    return replace(document, sentences=sentences)


def _joined(first: str, lines: Iterable[str], place: str) -> str:
    kept = [first]
    size = len(first)
    for line in lines:
        kept.append(line)
        size += len(line)
        if size > MAX_LINE:
            remedy = "divide it, or give --documents paragraphs or --documents lines"
            raise UserError(f"{place}: one document is past the limit of {MAX_LINE:,} characters; {remedy}")
    return "".join(kept)


def message_text(data: bytes, corpus: Corpus) -> str:
    """Returns an e-mail's headers and body as a mail program shows them."""
    message = email.message_from_bytes(data, policy=email.policy.default)
    if not any(name.lower() in SHOWN_HEADERS for name in message):  # what passed for other headers is text
        return decode(data, corpus.where, corpus.source.encoding).text
    return "\n".join(_shown_texts(message, corpus))


def _shown_texts(part: EmailMessage, corpus: Corpus) -> Iterator[str]:
    """Yields the headers and the texts of a message or a part of one, and of any message that it forwards."""
    # Each is decoded as free text, like a subject, since the parser of addresses fails on malformed ones.
    if shown := [(name, value) for name, value in part.raw_items() if name.lower() in SHOWN_HEADERS]:
        yield "".join(f"{name}: {part.policy.header_fetch_parse('subject', value)}\n" for name, value in shown)
    if part.get_content_subtype() == "alternative" and (body := part.get_body(("plain", "html"))) is not None:
        part = cast(EmailMessage, body)
    if part.is_attachment() or not (part.is_multipart() or part.get_content_maintype() == "text"):
        corpus.remark("attachment, not read", 0, repr(part.get_filename() or part.get_content_type()))
    elif part.is_multipart():
        for inner in cast(list[EmailMessage], part.get_payload()):
            yield from _shown_texts(inner, corpus)
    else:
        content = cast(bytes, part.get_payload(decode=True))
        try:
            yield content.decode(corpus.source.encoding or part.get_content_charset("us-ascii"))
        except (LookupError, ValueError):  # mail programs often name the wrong one
            yield decode(content, corpus.where, corpus.source.encoding).text
