"""What both sides are given: the same sentences and the same model."""

import json
import multiprocessing
import random
import string
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers, processors

from ner.data.corpora import read_corpus
from ner.data.source import Source
from ner.runs.folder import checkpoint_of
from ner.text.document import Sentence, Span


class RandomModel(NamedTuple):
    model_type: str
    vocab_size: int
    hidden_size: int
    num_layers: int
    num_heads: int


RANDOM_MODELS = {
    "random:toy": RandomModel("bert", 64, 32, 2, 2),
    "random:thin": RandomModel("bert", 64, 4, 12, 1),  # so little arithmetic that a step is the host's work
    "random:minilm": RandomModel("bert", 30_522, 384, 6, 12),
    "random:bert-base": RandomModel("bert", 28_996, 768, 12, 12),
    "random:xlm-v": RandomModel("xlm-roberta", 901_629, 768, 12, 12),
}
TYPES = ("LOC", "MISC", "ORG", "PER")
ENTITIES_PER_WORD = 0.12
# Percentiles 0, 5, ..., 95, then 99 and 100, of the words in a CoNLL-2003 training sentence.
LENGTH_PERCENTILES = (1, 2, 3, 4, 5, 6, 7, 7, 8, 9, 10, 11, 13, 16, 19, 22, 26, 29, 32, 37, 46, 113)
BAND_SHARES = (*[5] * 19, 4, 1)  # the percent of sentences between each of those lengths and the next
LAST_BAND_SKEW = 6  # nearly all of the longest sentences lie near that band's lower end
# The percent of words with each number of letters. A letter is a subword here, which gives CoNLL's mean of 1.34.
WORD_SIZE_SHARES = {1: 76, 2: 14, 3: 10}


def sample_sentences(data: str, split: str, count: int, seed: int = 0) -> list[Sentence]:
    """Returns `count` sentences in a seeded order. A corpus that has too few is repeated."""
    generator = random.Random(seed)
    if data == "synthetic":
        return [_synthetic_sentence(generator) for _ in range(count)]
    pool = [sentence for document in read_corpus(Source(data), split).documents for sentence in document.sentences]
    generator.shuffle(pool)
    return [pool[index % len(pool)] for index in range(count)]


def _synthetic_sentence(generator: random.Random) -> Sentence:
    """Makes a sentence of random letters, as long in words and in subwords as those of CoNLL-2003."""
    (band,) = generator.choices(range(len(BAND_SHARES)), weights=BAND_SHARES)
    shortest, longest = LENGTH_PERCENTILES[band : band + 2]
    skew = LAST_BAND_SKEW if band == len(BAND_SHARES) - 1 else 1
    length = round(shortest + (longest - shortest) * generator.random() ** skew)
    sizes = generator.choices(list(WORD_SIZE_SHARES), weights=list(WORD_SIZE_SHARES.values()), k=length)
    words = ["".join(generator.choices(string.ascii_lowercase, k=size)) for size in sizes]
    spans = []
    for index in range(length):
        if generator.random() < ENTITIES_PER_WORD:
            spans.append(Span(index, index + 1, generator.choice(TYPES)))
    return Sentence(words, spans)


def model_folder(name: str, scratch: Path) -> str:
    """Returns what both sides can load for this name. A random model is first written into `scratch`."""
    if name not in RANDOM_MODELS:
        return checkpoint_of(name)
    # In a process of its own, because a child's memory peak starts from its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_random_tagger, (RANDOM_MODELS[name], scratch))
    return str(scratch)


def write_random_tagger(model: RandomModel, folder: Path) -> None:
    """Writes a tagger with random weights and a tokenizer of single letters. It needs no network."""
    import transformers

    labels = ["O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI")]
    config = transformers.AutoConfig.for_model(
        model.model_type,
        vocab_size=model.vocab_size,
        hidden_size=model.hidden_size,
        intermediate_size=4 * model.hidden_size,
        num_hidden_layers=model.num_layers,
        num_attention_heads=model.num_heads,
        id2label=dict(enumerate(labels)),
    )
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(folder)

    special = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
    pieces = [*special.values(), *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    ids = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = special | {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 500}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
