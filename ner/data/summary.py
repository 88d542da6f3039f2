"""What `ner inspect` says of a corpus."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ner.data.corpora import read_corpus
from ner.data.source import Corpus, NoLabels, Source
from ner.text.document import sentence_key
from ner.text.span_limits import count_overlapping, count_unreachable

QUANTILES = {"min": 0, "median": 0.5, "p95": 0.95, "max": 1}


def read_for_inspection(source: Source) -> Corpus:
    """Read a source as training would. One without labels is read all the same, with the reason why none were found."""
    try:
        return read_corpus(source)
    except NoLabels as error:
        corpus = read_corpus(source, labelled=False)
        corpus.how["no labels"] = str(error)
        return corpus


def summarise(corpus: Corpus) -> dict[str, Any]:
    """Count what a corpus holds. The result is the object that `ner inspect --json` prints, and callers add to it."""
    sentences = [sentence for document in corpus.documents for sentence in document.sentences]
    lengths = sorted(len(sentence.words) for sentence in sentences) or [0]
    types = corpus.type_counts()
    relations = Counter(relation.label for document in corpus.documents for relation in document.all_relations)
    return {
        "path": corpus.where,
        "read_as": corpus.how,
        "documents": len(corpus.documents),
        "sentences": len(sentences),
        "words": sum(lengths),
        "entities": sum(types.values()),
        "types": types,
        "relations": relations.total(),
        "relation_types": dict(sorted(relations.items())),
        "groups": sum(len(document.groups or ()) for document in corpus.documents),
        "facts": sum(len(document.facts or ()) for document in corpus.documents),
        "sentence_lengths": {name: lengths[round(share * (len(lengths) - 1))] for name, share in QUANTILES.items()},
        "repeated_sentences": len(sentences) - len(distinct_sentences(corpus)),
        "unreachable": sum(map(count_unreachable, corpus.documents)),
        "overlapping": count_overlapping(corpus.documents),
        "ruined_rows": corpus.skipped_rows + sum(document.ruined is not None for document in corpus.documents),
        "oddities": [oddity._asdict() for oddity in corpus.oddities],
    }


def distinct_sentences(corpus: Corpus) -> set[str]:
    return {sentence_key(sentence.words) for document in corpus.documents for sentence in document.sentences}


def shared_sentences(corpora: Sequence[Corpus]) -> list[dict[str, int]]:
    """Count, for each corpus, the distinct sentences that it shares with each of the others."""
    distinct = list(map(distinct_sentences, corpora))
    return [
        {other.where: len(own & theirs) for other, theirs in zip(corpora, distinct, strict=True) if theirs is not own}
        for own in distinct
    ]
