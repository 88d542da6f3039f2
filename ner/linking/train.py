"""The recipe of a learnt linker: find each training mention's candidates once, and learn to choose among them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch

from ner.config.sections import Config
from ner.data.fingerprint import digest_of
from ner.data.source import Corpus, Source
from ner.encoder.pretrained import load_pretrained
from ner.linking.candidates import Finder, Taught
from ner.linking.checkpoint import OWN_FILES, load_linker, save_linker
from ner.linking.gold import GoldMention, gold_mentions
from ner.linking.index import Index, index_of
from ner.linking.model import Example, LearntLinker, LinkingModel
from ner.linking.names import name_key
from ner.linking.predictions import prediction_lines
from ner.linking.scores import link_gold, score_links
from ner.linking.vocabulary import locate_vocabulary
from ner.messages import UserError, counted, note
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits, documents_of, load_splits
from ner.runs.task import LoadOptions
from ner.training.loop import Validation


@dataclass(kw_only=True)
class LinkingSplits(Splits):
    index: Index

    def fingerprints(self) -> dict[str, str]:
        """Adds the ids to the digests of words and spans, and gives the vocabulary one of its own."""
        digests = super().fingerprints()
        sets = {"train": self.train, "dev": documents_of(self.dev), "test": documents_of(self.test)}
        for role, documents in sets.items():
            ids = [sorted((document.with_text().concepts or {}).items()) for document in documents]
            digests[role] += digest_of(json.dumps(ids))
        return digests | {"vocabulary": digest_of(json.dumps(self.index.vocabulary.entries))}


def load_data(config: Config) -> LinkingSplits:
    assert config.linking.vocabulary
    path = locate_vocabulary(config.linking.vocabulary)
    splits = load_splits(config.data)
    file = Corpus(Source(str(path)), "vocabulary", str(path))
    index = index_of(path, file)
    note(f"vocabulary: {path}: {counted(len(index.vocabulary.entries), 'concept')}")
    splits.read.append(file)
    return LinkingSplits(**vars(splits), index=index)


def train(run: Run, splits: LinkingSplits) -> Results:
    config = run.config
    vocabulary = splits.index.vocabulary
    mentions = gold_mentions(splits.train, vocabulary, "the training data")
    dev = gold_mentions(documents_of(splits.dev), vocabulary, "the dev set")
    tests = [(corpus, gold_mentions(corpus.documents, vocabulary, corpus.where)) for corpus in splits.test]
    finder = Finder(splits.index, taught_by(mentions))
    examples = make_examples(mentions, finder, config.linking.candidates)

    torch.manual_seed(config.seed)
    model = LinkingModel(load_pretrained(run.open_encoder(), config.encoder)[0])
    linker = LearntLinker(finder, {mention.span.label for mention in mentions}, model, config.linking, run.hardware)
    run.claim(*(f"{folder}/{name}" for folder in ("best", "last") for name in OWN_FILES))
    progress = run.fit(
        model,
        run.batches(examples, collate=list),
        model.encoder.config.hidden_size,
        validate=partial(validate, run, linker, dev),
        save=partial(save_linker, linker),
    )

    best = load_linker(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = {}
    for corpus, gold in tests:
        note(f"scoring {corpus.where} with the checkpoint of step {progress.best_step}")
        outcomes = link_gold(best, gold, run.world)
        run.write_predictions(f"{corpus.name}.jsonl", "".join(prediction_lines(corpus.documents, outcomes, best)))
        reports[corpus.name] = {"name": corpus.name, "linking": score_links(outcomes)}
    return run.finish(progress, {"test": reports})


def taught_by(mentions: Sequence[GoldMention]) -> list[Taught]:
    """Lists the names that the mentions give to concepts. An acronym counts too, for texts that do not define it."""
    taught = []
    for mention in mentions:
        if answer := tuple(sorted(concept for concept in mention.gold if isinstance(concept, int))):
            taught += [Taught(name, answer, mention.document) for name in (mention.query.name, mention.written)]
    return list(dict.fromkeys(taught))


def make_examples(mentions: Sequence[GoldMention], finder: Finder, num_candidates: int) -> list[Example]:
    """Makes an example of each distinct name with each of its answers. Every name weighs the same, however common."""
    in_documents = {(name_key(mention.query.name), mention.gold, mention.document): mention for mention in mentions}
    times_named = Counter(key for key, _, _ in in_documents)
    times_answered = Counter((key, gold) for key, gold, _ in in_documents)
    distinct = {(key, gold): mention for (key, gold, _), mention in in_documents.items()}

    queries = [mention.query for mention in distinct.values()]
    found = finder.candidates(queries, num_candidates, [mention.document for mention in distinct.values()])
    examples = []
    for (key, gold), query, candidates in zip(distinct, queries, found, strict=True):
        is_exact = [gold == set(candidate.answer) for candidate in candidates]
        is_right = is_exact if any(is_exact) else [gold.issuperset(candidate.answer) for candidate in candidates]
        if candidates:
            examples.append(Example(query.name, candidates, is_right, times_answered[key, gold] / times_named[key]))
    reachable = sum(any(example.is_right) for example in examples)
    if not reachable:
        raise UserError("no training mention is spelt like a name of its concept; add synonyms to the vocabulary")
    note(f"linking: {reachable:,} of {counted(len(distinct), 'distinct mention')} have a right candidate")
    return examples


def validate(run: Run, linker: LearntLinker, dev: Sequence[GoldMention]) -> Validation:
    scores = score_links(link_gold(linker, dev, run.world))
    figures = {"dev_accuracy": scores["accuracy"], "dev_unseen_accuracy": scores["unseen"]["accuracy"]}
    return Validation(scores["accuracy"], figures, {"linking": scores})
