"""DocRED's records: sentences of words, entities as lists of mentions, and facts between the entities."""

import hashlib
from itertools import product
from pathlib import Path
from typing import Any

from ner.data.formats.common.spans import Record
from ner.data.source import Corpus, Fault
from ner.storage import read_json
from ner.text.document import Document, Fact, Group, Mention, Relation, Sentence, Span

NAME_FILES = ("relation_names.json", "rel_info.json")  # either maps a Wikidata property, such as P19, to its name


def read_articles(records: list[Record], corpus: Corpus) -> list[Document]:
    corpus.how["records"] = "articles with groups of mentions and facts (DocRED)"
    names = relation_names(corpus)
    return [document for record in records if (document := read_article(record, names, corpus))]


def relation_names(corpus: Corpus) -> dict[str, Any]:
    """Read the names of the relations from a file beside the data, if there is one."""
    data = Path(corpus.where)
    for path in (data.with_name(name) for name in NAME_FILES if data.is_file()):
        if path.is_file():
            corpus.hashes[str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()
            corpus.how["relation names"] = str(path)
            return read_json(path)
    return {}


def read_article(record: Record, names: dict[str, Any], corpus: Corpus) -> Document | None:
    given = record.values.get("sents")
    if not (isinstance(given, list) and all(isinstance(words, list) for words in given)):
        corpus.skip_row(record.line, "'sents' should be a list of sentences, each a list of words")
        return None
    sentences = [Sentence(list(map(str, words)), line=record.line) for words in given]
    document = Document(sentences, fields=record.others("sents", "vertexSet", "labels"), line=record.line)
    try:
        groups = [read_group(mentions, sentences) for mentions in record.values["vertexSet"]]
        facts = [read_fact(fact, len(groups), names) for fact in record.values.get("labels") or []]
    except (KeyError, TypeError, ValueError) as error:
        problem = error if isinstance(error, ValueError) else "'vertexSet' or 'labels' is not as DocRED writes it"
        corpus.ruin(document, Fault(record.line, str(problem)))
        return document

    for sentence, span in sorted(mention for group in groups for mention in group):
        sentences[sentence].spans.append(span)
    document.groups = [tuple(sorted(set(group))) for group in groups]
    if "labels" in record.values:
        document.facts = sorted(set(facts))
        document.linked = True
    # A model of single sentences learns each fact wherever one sentence names both of its ends.
    for head, tail, label in document.facts or []:
        for first, second in product(document.groups[head], document.groups[tail]):
            if first.sentence == second.sentence and first != second:
                sentences[first.sentence].relations.append(Relation(first.span, second.span, label))
    return document


def read_group(mentions: Any, sentences: list[Sentence]) -> Group:
    group = []
    for mention in mentions:
        match mention:
            case {"sent_id": int(index), "pos": [int(start), int(end)], "type": str(label)} if (
                label and 0 <= index < len(sentences) and 0 <= start < end <= len(sentences[index].words)
            ):
                group.append(Mention(index, Span(start, end, label)))
            case _:
                raise ValueError(f"the mention {str(mention)[:80]} needs a type, and a pos within its sentence")
    if not group:
        raise ValueError("an entity in 'vertexSet' has no mention")
    return tuple(group)


def read_fact(fact: Any, num_groups: int, names: dict[str, Any]) -> Fact:
    match fact:
        case {"h": int(head), "t": int(tail), "r": str(label)} if 0 <= head < num_groups and 0 <= tail < num_groups:
            return Fact(head, tail, str(names.get(label, label)))
    raise ValueError(f"the fact {str(fact)[:80]} needs an r, and an h and a t that are places in 'vertexSet'")
