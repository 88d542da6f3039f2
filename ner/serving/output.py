"""The work of `ner predict`: tags a stream of documents, and writes each as soon as it is done."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO

from ner.data.corpora import locate, relabel, warn_of_absent_types, warn_of_oddities, with_split
from ner.data.source import Corpus, Source
from ner.data.textfile import MAX_LINE
from ner.data.to_record import to_record
from ner.messages import UserError, counted, note, suggest, warn
from ner.report.brackets import highlight
from ner.serving.annotation import brat_configuration, to_brat, to_columns, to_doccano, to_label_studio
from ner.serving.stream import STANDARD_INPUT, stream_corpus
from ner.serving.table_writers import TABLE_FORMATS, writing
from ner.storage import as_json_line, check_not_an_input, check_writable, write_text
from ner.tagging.predictor import Predictor
from ner.text.document import Document
from ner.text.span_limits import count_beyond_tags

LONGEST_FILE_NAME = 100
TOOL_LABELS = re.compile(rb'\A\s*[\[{].*?"(?:annotations|predictions|label|Comments)": ?\[', re.DOTALL)
OUR_ENTITIES = re.compile(rb'"entities": \[(?:\]\}|\{"start": \d+, "end": \d+, "label")')  # beside the input's own


class Tagged(NamedTuple):
    part: Corpus  # the part of the input that the document came in
    given: Document
    predicted: Document


def types_to_write(tagger: Predictor, source: Source, name: str) -> list[str]:
    """Returns the tagger's types as the options leave them. A type that it never gives is refused in `--types`."""
    known = sorted({(source.rename or {}).get(label) or label for label in tagger.types_given})
    for label in source.types:
        if label not in known:
            raise UserError(f"--types: {name} has no type {label!r}; {suggest(label, known)}")
    warn_of_absent_types(source, tagger.types_given, name)
    return list(filter(None, map(source.renamed, tagger.types_given)))


def check_output(tagger: Predictor | None, style: str, out: Path | None) -> None:
    if style in ("columns", "doccano", "brat", "label-studio") and tagger and tagger.finds_facts:
        warn(f"--to {style} shows only the mentions; json has their groups and the facts")
    elif style in ("columns", "doccano") and tagger and tagger.finds_relations:
        warn(f"--to {style} cannot hold relations; json, brat and label-studio do")
    if style in ("columns", "doccano", "brat", "label-studio") and tagger and tagger.linker:
        warn(f"--to {style} leaves out the linker's ids; json and mentions have them")
    if style == "brat" and (out is None or out.is_file() or (out.is_dir() and any(out.iterdir()))):
        raise UserError("--to brat needs --out with a new or empty folder, so that no corrections are overwritten")
    if style in ("label-studio", "doccano") and out and out.is_file() and out.stat().st_size:
        raise UserError(
            f"{out} is there already; --to {style} needs a new file, so that no corrections are overwritten"
        )
    if out and out.is_file() and _is_of_a_labelling_tool(out):
        raise UserError(f"{out} is a file of Label Studio or doccano, and may hold corrections; choose another --out")
    if style in TABLE_FORMATS and style != "json" and (out is None or (out.exists() and not out.is_file())):
        raise UserError(f"--to {style} needs --out with the name of a file")
    if style not in ("brat", "folder") and out:
        check_writable(out)


def _is_of_a_labelling_tool(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(MAX_LINE)
    return TOOL_LABELS.search(start) is not None and OUR_ENTITIES.search(start) is None


def write_tagged(tagged: Iterable[Tagged], style: str, out: Path | None, types: Sequence[str]) -> None:
    """Writes to `out` or to standard output. `style` is the value of `--to`, and brat is to offer the `types`."""
    if style == "brat" and out:
        _write_brat(tagged, out, types)
    elif style in TABLE_FORMATS and style != "json" and out:
        with writing(out) as scratch:
            part = scratch.with_name(f"{scratch.name}.part")
            part.write_bytes(TABLE_FORMATS[style].render([item.predicted for item in tagged], None))
            TABLE_FORMATS[style].join([part], scratch, {})
    elif out:
        with writing(out) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
            _write_lines(tagged, style, file)
    else:
        _write_lines(tagged, style, sys.stdout)


def read_input(
    sources: Sequence[Source], unit: str | None, outs: Sequence[Path], redacts: bool = False
) -> Iterator[Corpus]:
    """Yields the parts of the sources, and stops if one of `outs` is among their files."""
    for source in sources:
        check_spares_input(source, outs)
    remarks = Remarks()
    is_empty = True
    for part in stream_corpus(*sources, unit=unit, redacts=redacts):
        for out in outs:
            check_not_an_input(out, map(Path, part.hashes))
        remarks.tell(part)
        is_empty = is_empty and not part.documents
        yield part
    remarks.sum_up()
    if is_empty:
        warn(f"{', '.join(source.path for source in sources)}: found nothing to tag")


def check_spares_input(source: Source, outs: Sequence[Path]) -> None:
    source = with_split(source)
    path = Path("/dev/stdin") if source.path == STANDARD_INPUT else locate(source)
    # One split of a corpus is no place for the predictions on another.
    known_files = [] if path is None else [path, *(path.rglob("*") if source.split else ())]
    for out in outs:
        check_not_an_input(out, known_files)


class Remarks:
    """Warns of what the parts of an input show: of each kind when it first comes, and at the end of how many more."""

    def __init__(self) -> None:
        self.told: set[str] = set()
        self.untold: Counter[str] = Counter()

    def tell(self, part: Corpus) -> None:
        if part.how.get("format", "text") not in ("text", *self.told):
            note(f"{part.where}: read as {part.how['format']}; if it is plain text, use --format text")
        new = [oddity for oddity in part.oddities if oddity.kind not in self.told]
        self.untold.update(oddity.kind for oddity in part.oddities if oddity.kind in self.told)
        how = {key: value for key, value in part.how.items() if value not in self.told}
        warn_of_oddities(replace(part, oddities=new, how=how), as_gold=False)
        self.told.update([*how.values(), *(oddity.kind for oddity in new)])

    def sum_up(self) -> None:
        for kind, count in self.untold.items():
            warn(f"{kind}: {count:,} more")


def id_of(document: Document) -> str | None:
    """Returns the document's field `id`, in any letter case, if it has one."""
    ids = [value for key, value in document.fields.items() if key.lower() == "id" and value not in (None, "")]
    return str(ids[0]) if ids else None


def tag_parts(tagger: Predictor, parts: Iterable[Corpus], min_confidence: float) -> Iterator[Tagged]:
    for part in parts:
        for given, predicted in zip(part.documents, tagger.annotate(part.documents, min_confidence), strict=True):
            relabel(predicted, part.source)
            yield Tagged(part, given, predicted)


def _write_lines(tagged: Iterable[Tagged], style: str, file: TextIO) -> None:
    colour = file.isatty() and "NO_COLOR" not in os.environ
    if style == "columns":
        blocks = _column_blocks(tagged)
    elif style == "json":
        blocks = (as_json_line(to_record(item.predicted)) + "\n" for item in tagged)
    elif style == "doccano":
        blocks = (as_json_line(to_doccano(item.predicted)) + "\n" for item in tagged)
    elif style == "label-studio":
        blocks = _json_array(to_label_studio(item.predicted) for item in tagged)
    else:
        blocks = (highlight(to_record(item), colour, item.linked, bool(item.supports)) + "\n" for _, _, item in tagged)
    for block in blocks:
        file.write(block)
        file.flush()


def _json_array(values: Iterable[object]) -> Iterator[str]:
    yield "["
    for number, value in enumerate(values):
        yield (",\n" if number else "\n") + as_json_line(value)
    yield "\n]\n"


def _column_blocks(tagged: Iterable[Tagged]) -> Iterator[str]:
    """Yields each document as columns. The first part of the input decides whether there is a column of gold."""
    current_part = None
    has_gold = False
    marks_documents = False
    left_out = 0
    for part, given, predicted in tagged:
        if part is not current_part:
            # Gold in characters is left out: as tags it would lose the spans that overlap or cut a word.
            in_words = all(document.text is None for document in part.documents)
            if current_part is None:
                has_gold = in_words and bool(part.type_counts())
            if has_gold and not in_words:
                raise UserError(f"{part.where} has no gold tags, unlike the file before; write their columns apart")
            marks_documents = marks_documents or any(len(document.sentences) > 1 for document in part.documents)
            current_part = part
        left_out += count_beyond_tags([*predicted.sentences, *(given.sentences if has_gold else ())])
        yield to_columns(predicted, given if has_gold else None, marks_documents)
    if left_out:
        entities = counted(left_out, "entity that lies", "entities that lie")
        warn(f"the columns leave out {entities} inside others; --to json and --to brat hold them all")


def _write_brat(tagged: Iterable[Tagged], folder: Path, types: Sequence[str]) -> None:
    entity_types = set(types)
    relation_types: set[str] = set()
    number = 0
    for number, (_, _, predicted) in enumerate(tagged, 1):
        name = re.sub(r"[^\w-]+", "_", id_of(predicted) or "")[:LONGEST_FILE_NAME] or f"{number:06}"
        while (folder / f"{name}.txt").exists():
            name = f"{name}-{number}"
        text, annotations = to_brat(predicted)
        write_text(folder / f"{name}.txt", text)
        write_text(folder / f"{name}.ann", annotations)
        entity_types.update(span.label for span in predicted.spans)
        relation_types.update(relation.label for relation in predicted.all_relations)
    write_text(folder / "annotation.conf", brat_configuration(entity_types, relation_types))
    note(f"wrote {counted(number, 'document')} to {folder}")
