"""How an encoder's tokenizer sees a corpus."""

from typing import Any

from ner.data.source import Corpus
from ner.data.tags import spans_to_tags
from ner.encoder.subwords import Subwords

SHOWN_SENTENCES, SHOWN_WORDS = 3, 30


def preview_subwords(corpus: Corpus, subwords: Subwords) -> dict[str, Any]:
    sentences = [sentence for document in corpus.documents for sentence in document.sentences]
    ids = subwords.encode(word for sentence in sentences for word in sentence.words)
    pieces = [ids[word] for sentence in sentences for word in sentence.words]
    total = max(sum(map(len, pieces)), 1)
    short = [sentence for sentence in sentences if len(sentence.words) <= SHOWN_WORDS] or sentences
    shown = sorted(short, key=lambda sentence: not sentence.spans)[:SHOWN_SENTENCES]
    return {
        "unknown_rate": sum(word.count(subwords.unknown) for word in pieces) / total,
        "subwords_per_word": total / max(len(pieces), 1),
        "longest_sentence": max((sum(len(ids[word]) for word in each.words) for each in sentences), default=0),
        "examples": [
            [
                {"word": word, "tag": tag, "subwords": list(map(subwords.text, ids[word]))}
                for word, tag in zip(each.words, spans_to_tags(each.spans, len(each.words)), strict=True)
            ]
            for each in shown
        ],
    }
