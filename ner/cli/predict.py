"""`ner predict`: tagging a stream of documents, and writing each as soon as it is done."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from ner.cli.data import as_json, source_from
from ner.cli.models import tagger_from
from ner.data.document import Document
from ner.data.source import Corpus
from ner.data.writers import to_brat, to_columns, to_record
from ner.messages import UserError, counted, note, warn
from ner.report.terminal import highlight
from ner.storage import replacing, write_text


def predict(options: Namespace) -> None:
    from ner.data.corpora import locate, with_split

    out = Path(options.out) if options.out else None
    style = options.to or ("text" if sys.stdout.isatty() and not out and not options.json else "json")
    sources = [source_from(options, path) for path in options.files or ["-"]]
    for source in sources:
        if source.path != "-" and (path := locate(with_split(source))) and out and path.resolve() == out.resolve():
            raise UserError(f"{out} is also the input; choose another --out")
    if style == "brat" and (out is None or out.is_file() or (out.is_dir() and any(out.iterdir()))):
        raise UserError("--to brat needs --out with a new or empty folder, so that no corrections are overwritten")
    tagged = _tag(options)
    if style == "brat" and out:
        return _write_brat(tagged, out)
    with ExitStack() as stack:
        file: TextIO = sys.stdout
        if out:
            scratch = stack.enter_context(replacing(out))
            file = stack.enter_context(scratch.open("w", encoding="utf-8", errors="backslashreplace"))
        _write_lines(tagged, style, file)


def _tag(options: Namespace) -> Iterator[tuple[Corpus, Document, Document]]:
    """Each document as it was read and as it was tagged, with the part of the input that it came in."""
    from ner.data.corpora import relabel, warn_of_absent_types, warn_of_oddities
    from ner.data.stream import stream_corpus

    tagger = tagger_from(options)
    if options.to == "columns" and hasattr(tagger, "linker"):
        warn("columns cannot hold relations; --to json and --to brat do")
    warn_of_absent_types(source_from(options), tagger.types, options.ckpt)
    if not options.files and sys.stdin.isatty():
        note("type a line of text to tag it; Ctrl-D ends")
    for path in options.files or ["-"]:
        for part in stream_corpus(source_from(options, path)):
            if part.how.get("format", "text") != "text":
                note(f"{part.where}: read as {part.how['format']}; if it is plain text, use --format text")
            warn_of_oddities(part, as_gold=False)
            if not part.documents and part.how:
                warn(f"{part.where}: found nothing to tag")
            for given, predicted in zip(part.documents, tagger.annotate(part.documents), strict=True):
                relabel(predicted, part.source)
                yield part, given, predicted


def _write_lines(tagged: Iterator[tuple[Corpus, Document, Document]], style: str, file: TextIO) -> None:
    colour = file.isatty() and "NO_COLOR" not in os.environ
    current, has_gold, marked = None, None, False
    for part, given, predicted in tagged:
        if style == "columns":
            if part is not current:
                # Gold in characters is left out: as tags it would lose the spans that overlap or cut a word.
                in_words = all(each.text is None for each in part.documents) and bool(part.type_counts())
                current, has_gold = part, in_words if has_gold is None else has_gold
                marked = marked or any(len(each.sentences) > 1 for each in part.documents)
                if has_gold and not all(each.text is None for each in part.documents):
                    raise UserError(f"{part.where} has no gold tags, unlike the file before; write their columns apart")
            file.write(to_columns(predicted, given if has_gold else None, marked))
        else:
            record = to_record(predicted)
            file.write((as_json(record) if style == "json" else highlight(record, colour, predicted.linked)) + "\n")
        file.flush()


def _write_brat(tagged: Iterator[tuple[Corpus, Document, Document]], folder: Path) -> None:
    number = 0
    for number, (_, _, predicted) in enumerate(tagged, 1):
        named = (str(value) for key, value in predicted.fields.items() if key.lower() == "id")
        name = re.sub(r"[^\w-]+", "_", next(named, ""))[:100] or f"{number:06}"
        while (folder / f"{name}.txt").exists():
            name = f"{name}-{number}"
        for suffix, content in zip(("txt", "ann"), to_brat(predicted), strict=True):
            write_text(folder / f"{name}.{suffix}", content)
    note(f"wrote {counted(number, 'document')} to {folder}")
