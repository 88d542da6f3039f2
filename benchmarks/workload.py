"""What both sides are given: the same sentences and the same model."""

import json
import random
import string
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, processors

from ner.data.corpora import read_corpus
from ner.data.document import Document, Sentence, Span
from ner.data.source import Source

# name: (model_type, vocabulary, width, layers, heads)
SHAPES = {
    "random:minilm": ("bert", 30_522, 384, 6, 12),
    "random:bert-base": ("bert", 28_996, 768, 12, 12),
    "random:xlm-v": ("xlm-roberta", 901_629, 768, 12, 12),
}
TYPES = ("LOC", "MISC", "ORG", "PER")
# Percentiles 0, 5, ..., 95, then 99 and 100, of the words in a CoNLL-2003 training sentence.
LENGTH_PERCENTILES = (1, 2, 3, 4, 5, 6, 7, 7, 8, 9, 10, 11, 13, 16, 19, 22, 26, 29, 32, 37, 46, 113)


def sentences(data: str, split: str, count: int, seed: int = 0) -> list[Document]:
    """`count` sentences in a seeded order, each a document of its own."""
    chance = random.Random(seed)
    if data == "synthetic":
        return [Document([_synthetic_sentence(chance)]) for _ in range(count)]
    pool = [each for document in read_corpus(Source(data), split).documents for each in document.sentences]
    chance.shuffle(pool)
    return [Document([pool[index % len(pool)]]) for index in range(count)]


def _synthetic_sentence(chance: random.Random) -> Sentence:
    """With `random_checkpoint`'s tokenizer a letter is a subword, so words have CoNLL's 1.34 subwords on average."""
    band = chance.choices(range(21), weights=[5] * 19 + [4, 1])[0]
    low, high = LENGTH_PERCENTILES[band : band + 2]
    length = round(low + (high - low) * chance.random() ** (6 if band == 20 else 1))
    sizes = chance.choices((1, 2, 3), weights=(76, 14, 10), k=length)
    words = ["".join(chance.choices(string.ascii_lowercase, k=size)) for size in sizes]
    return Sentence(words, [Span(at, at + 1, chance.choice(TYPES)) for at in range(length) if chance.random() < 0.12])


def random_checkpoint(name: str, folder: Path) -> str:
    """A tagger of a real shape with random weights, made without the network."""
    import transformers

    family, vocabulary, width, layers, heads = SHAPES[name]
    labels = ["O", *(f"{prefix}-{kind}" for kind in TYPES for prefix in "BI")]
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        id2label=dict(enumerate(labels)),
    )
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(folder)
    special = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
    pieces = [*special.values(), *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = special | {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 500}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return str(folder)
