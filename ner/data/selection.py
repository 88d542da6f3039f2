"""The source options that regroup a corpus's documents or keep some of them: `join`, `part` and `sample`."""

import random
import re
from dataclasses import replace

from ner.data.source import Corpus
from ner.messages import counted
from ner.text.document import Document, by_sentence


def join_sentences(corpus: Corpus, size: int) -> list[Document]:
    """Make a document of each `size` consecutive sentences, in data that marks no documents of its own."""
    if size < 1:
        raise corpus.error(0, f"join should be at least 1 sentence, not {size}")
    joined: list[Document] = []
    for document in corpus.documents:
        if len(document.sentences) > 1 or document.text is not None or document.fields or document.groups is not None:
            raise corpus.error(
                document.line,
                "join is for lone sentences of words, but this data has documents, raw texts or other fields",
            )
        last = joined[-1] if joined else None
        is_same_file = last and last.origin == document.origin
        if last and is_same_file and len(last.sentences) < size and not (last.ruined or document.ruined):
            last.sentences.extend(document.sentences)
            last.linked |= document.linked
        else:
            joined.append(replace(document, sentences=list(document.sentences)))
    corpus.how["join"] = f"{counted(size, 'sentence')} to a document"
    return joined


def take_part(corpus: Corpus, part: str) -> list[Document]:
    """Keep one of several disjoint, seeded parts of the documents, in their original order."""
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", part)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise corpus.error(0, f"a part is written like 2/4, for the second of four, not {part!r}")
    number, parts = map(int, found.groups())
    order = list(range(len(corpus.documents)))
    random.Random(corpus.source.seed).shuffle(order)
    corpus.how["part"] = f"part {part}, seed {corpus.source.seed}"
    return [corpus.documents[index] for index in sorted(order[number - 1 :: parts])]


def take_sample(corpus: Corpus, size: int) -> list[Document]:
    """Keep a seeded sample of the sentences, each as a document, in their original order."""
    if size < 1:
        raise corpus.error(0, f"the sample should be at least 1 sentence, not {size}")
    sentences = [part for document in corpus.documents for part in by_sentence(document) if part.sentences]
    corpus.how["sample"] = f"{min(size, len(sentences)):,} of {len(sentences):,} sentences, seed {corpus.source.seed}"
    if size >= len(sentences):
        return corpus.documents
    chosen = random.Random(corpus.source.seed).sample(range(len(sentences)), size)
    return [sentences[index] for index in sorted(chosen)]
