"""Recognise formats that are not read, so that a refusal can name the format and the way to convert it."""

import re

from ner.data.formats.common.file import HEAD_CHARACTERS, InputFile

AS_JSON = 'as a line of JSON such as {"text": "Ada sang", "entities": [[0, 3, "PER"]]}'
DOC_BIN = "spaCy's DocBin; write doc.to_json() on a line for each doc of DocBin().from_disk(FILE).get_docs(vocab)"
ZLIB_SIGNATURE = b"x\x9c"  # a DocBin is msgpack, compressed at zlib's default level

# What shows each format, and what to say of it.
SIGNS = {
    r'<xmi:XMI\b|"%TYPES"': "a UIMA CAS; export it from INCEpTION as WebAnno TSV 3, or convert it with dkpro-cassis",
    r'</TEXT>\s*<TAGS\b|^c=".*\|\|t="': f"i2b2's standoff, and of XML only BioC is read; write each text {AS_JSON}",
    r'^nlu:|^## intent:|"rasa_nlu_data"': f"Rasa's training data; write each example {AS_JSON}",
    r"^#begin document|\s\(\w+\*\s": (
        "CoNLL-2012, with OntoNotes' brackets; rewrite (PER* and *) as B-PER and I-PER, and a lone * outside them as O"
    ),
    r"""^\w+(?::[^=\n]{1,80})? *= *\[\s*[(\[{]|\A\s*+\[?\s*+(?:\(\s*['"].*['"],\s*[{\[]|\{')""": (
        "Python source, which is never run; save its list with json.dump, or give the list itself to ner.read"
    ),
}
# A table or a record may hold these in its texts, so they are looked for only in a file that has no such structure.
MARKUP = (
    r"<(\w{1,40})\b[^<>]{0,200}>[^<>]{1,200}</\1>|<START:|\A\s*<\?xml"  # <PER>Ada</PER>, and OpenNLP's
    r"|\[[^][]{1,200}\](?:\(\w+\)|\{)|\[(?:[A-Z]{2,40}|\w{1,40} :) [^][]{1,200}\]"  # [Ada](PER) and [PER Ada]
)
MARKED_UP = f"inline markup or XML other than BioC; take out the marks, and write each text {AS_JSON}"


def name_foreign_format(file: InputFile, is_unstructured: bool) -> str | None:
    """Say what a file that could not be read is, and how to convert it. Return None if that is not known."""
    if file.data.startswith(ZLIB_SIGNATURE):
        return DOC_BIN
    if file.is_binary:
        return None
    start = file.text[:HEAD_CHARACTERS]
    signs = SIGNS | {MARKUP: MARKED_UP} if is_unstructured else SIGNS
    return next((name for sign, name in signs.items() if re.search(sign, start, re.MULTILINE)), None)
