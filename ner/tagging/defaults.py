"""Chooses the settings that a config leaves out, from a few facts about the training data and the device."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ner.config.loading import with_chosen
from ner.config.sections import Config
from ner.hardware import choose_hardware
from ner.messages import note
from ner.runs.splits import Splits
from ner.text.span_limits import MUCH_OVERLAP, count_overlapping

FEW_SENTENCES = 1_000  # with fewer, a dev set would cost training data and still be too small to choose by
MANY_SENTENCES = 5_000
MOST_WORDS_FOR_A_CPU = 400_000  # one epoch of a base encoder then takes over half an hour on two cores
FEWEST_SEEN = 1_920  # sentences over a whole run, repeats included
ONE_EPOCH = 115**2  # sentences that need only one epoch. A quarter as many need two.
KEYS_OF_HOLDING_OUT = (
    *("data.trial", "data.dev_fraction", "data.folds", "data.train_fraction"),
    *("train.patience", "train.score_train"),  # these need a dev set
)
ENGLISH_WORDS = ("the", "and", "with", "that", "for", "to", "from", "what", "are", "you", "it", "by", "were", "this")
CHINESE_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # or Japanese kana


class Facts(NamedTuple):
    sentences: int
    words: int
    is_english: bool
    is_chinese: bool  # or Japanese
    has_capitals: bool
    is_nested: bool
    has_documents: bool  # whose sentences are each other's context
    has_dev: bool
    on_cpu: bool


class Choice(NamedTuple):
    settings: dict[str, Any]  # by their dotted keys
    reason: str


def with_choices(config: Config, splits: Splits) -> Config:
    """Returns the config with what it leaves out chosen, and tells the user each choice."""
    device = choose_hardware(config.train.device, config.train.precision).device
    settings: dict[str, Any] = {}
    for choice in choose(measure(splits, config.data.language, device.type == "cpu"), config):
        if left_out := {key: value for key, value in choice.settings.items() if key not in (config.given or ())}:
            note(f"chose {' '.join(f'{key}={value}' for key, value in left_out.items())}: {choice.reason}")
            settings |= left_out
    if settings:
        note("--set KEY=VALUE overrides a choice, and --set train.auto=false takes the fixed defaults")
    return with_chosen(config, settings)


def measure(splits: Splits, language: str | None, on_cpu: bool) -> Facts:
    sentences = [sentence for document in splits.train for sentence in document.sentences]
    counts = Counter(word for sentence in sentences for word in sentence.words)
    words = counts.total()
    english = sum(count for word, count in counts.items() if word.lower() in ENGLISH_WORDS)
    chinese = sum(count for word, count in counts.items() if CHINESE_CHARACTER.search(word))
    capitalised = sum(count for word, count in counts.items() if word != word.lower())
    entities = sum(len(sentence.spans) for sentence in sentences)
    return Facts(
        sentences=len(sentences),
        words=words,
        # These words are 7 to 17% of English text. Names and quotations bring other languages to 1% at most.
        is_english=language == "en" if language else english > 0.025 * words,
        is_chinese=chinese > 0.2 * words,
        has_capitals=capitalised > 0.01 * words,
        is_nested=count_overlapping(splits.train) > MUCH_OVERLAP * entities,
        has_documents=len(sentences) >= 3 * len(splits.train),
        has_dev=bool(splits.dev),
        on_cpu=on_cpu,
    )


def choose(facts: Facts, config: Config) -> Iterator[Choice]:
    """Yields what an expert would set. The caller passes over each key that the config gives."""
    given = config.given or frozenset()
    is_few = facts.sentences < FEW_SENTENCES
    is_many = facts.sentences >= MANY_SENTENCES
    has_own_length = not given.isdisjoint(["train.steps", "train.epochs"])

    # The encoder.
    if "encoder.name" not in given and not config.encoder.convolutions:
        is_small = facts.on_cpu and facts.words > MOST_WORDS_FOR_A_CPU
        yield choose_encoder(facts, is_small)
        if facts.on_cpu and is_many and not is_small and "encoder.layers" not in given:
            yield Choice({"encoder.freeze_layers": 4}, "a CPU then needs less time")
    if facts.has_capitals and ("encoder.name" not in given or config.encoder.add_case or not has_own_length):
        yield Choice({"augment.case": 0.1}, "new text may come without capitals")

    # The head, and what it reads. With context, a batch and a step mean something else than the user may have meant.
    is_nested = facts.is_nested and given.isdisjoint(["tagging.head", "tagging.subwords", "tagging.decoding"])
    if is_nested:
        yield Choice({"tagging.head": "spans", "train.head_lr": 2e-3}, "entities lie inside each other")
    context = config.tagging.context
    if is_many and facts.has_documents and given.isdisjoint(["tagging.context", "train.batch_size", "train.steps"]):
        context = 256
        yield Choice({"tagging.context": context}, "the sentences come in documents")
    if context:
        yield Choice({"augment.lone": 0.7}, "new text may come as lone sentences")

    # The length. More data is seen fewer times, down to once on a CPU.
    amount = f"there are {facts.sentences:,} sentences, on a {'CPU' if facts.on_cpu else 'GPU'}"
    batch_size = config.train.batch_size
    if given.isdisjoint(["train.batch_size", "train.steps"]):
        batch_size = max(512 // context, 1) if context else 4 if is_few else 16 if is_many else 8
        yield Choice({"train.batch_size": batch_size}, amount)
    if config.data.trial:
        yield Choice({"data.dev_fraction": 0.0}, "a trial takes the place of a dev set")
    if has_own_length:
        return  # the rest suits only the length that is chosen here
    epochs = max(FEWEST_SEEN / facts.sentences, math.sqrt(ONE_EPOCH / facts.sentences), 1 if facts.on_cpu else 3)
    steps = math.ceil(round(epochs * facts.sentences) / batch_size)
    by_steps = {"train.steps": steps, "train.eval_every": math.ceil(steps / 2)}
    yield Choice({"train.epochs": round(epochs, 1)} if context else by_steps, amount)
    if is_few or facts.on_cpu:
        yield Choice({"encoder.freeze_embeddings": True}, "words that training never shows keep their meaning")

    # Few labels.
    if is_few:
        yield Choice({"augment.mentions": 0.3}, "so few sentences are soon learnt by heart")
    if is_few and config.tagging.head == "softmax" and not is_nested:
        yield Choice({"train.head_lr": 2e-3}, "a new head has few steps to learn in")
        yield Choice({"tagging.threshold": 0.7}, "after so many epochs, an entity with a lower score is seldom right")
    if is_few and not facts.has_dev and given.isdisjoint(KEYS_OF_HOLDING_OUT):
        yield Choice({"data.dev_fraction": 0.0, "data.trial": 0.33}, "no sentence can be spared for a dev set")


def choose_encoder(facts: Facts, is_small: bool) -> Choice:
    if is_small and facts.is_english:
        settings = {"encoder.name": "sentence-transformers/all-MiniLM-L6-v2", "encoder.add_case": facts.has_capitals}
        return Choice(settings, "the text is English, and too long for a base encoder on a CPU")
    if is_small:
        name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        return Choice({"encoder.name": name}, "the text is not English, and too long for a base encoder on a CPU")
    if facts.is_chinese:
        return Choice({"encoder.name": "google-bert/bert-base-multilingual-cased"}, "it reads Chinese by character")
    if not facts.is_english:
        return Choice({"encoder.name": "FacebookAI/xlm-roberta-base"}, "the text does not look like English")
    if not facts.has_capitals:
        return Choice({"encoder.name": "google-bert/bert-base-uncased"}, "the text is English, without capitals")
    return Choice({"encoder.name": "FacebookAI/roberta-base"}, "the text is English, with capitals")
