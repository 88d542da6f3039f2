"""The recipe for a source with `noisy: true`: a short first look, mended labels, and any gold last.

An encoder learns what labels have in common before it learns their slips (Arpit et al. 2017). So after one pass it can
tell which labels are likely to be wrong, and the run's own steps are then spent on the mended ones.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ner.config.loading import refuse_keys
from ner.config.sections import Config, DataConfig
from ner.messages import UserError, counted, note, warn
from ner.methods.noisy.relabel import Likely, choose_thresholds, relabel
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits, count_sentences
from ner.runs.task import Recipe
from ner.storage import check_format, read_json, write_json
from ner.tagging import train as plain
from ner.tagging.augment import Name
from ner.tagging.defaults import FEWEST_SEEN
from ner.tagging.stages import Stages
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Span, in_buffers
from ner.training.settings import resolve
from ner.training.state import Progress

FORMAT = 1  # of last/labels.json
GOLD_EPOCHS = 4


def is_noisy(config: Config) -> bool:
    return any(source.noisy for source in config.data.train)


def check_config(config: Config) -> Config:
    """Holds nothing out, since a dev set of noisy labels would choose the checkpoint that repeats their mistakes."""
    refuse_keys(config, ("data.folds", "data.test_fraction", "data.trial"), "noisy labels, which cannot be scored on")
    if config.data.dev_fraction not in (0, DataConfig.dev_fraction):
        raise UserError("data.dev_fraction does not work with noisy labels; give a clean set as data.dev, or none")
    config = replace(config, data=replace(config.data, dev_fraction=0))
    if config.given is not None:  # swapping mentions would spread the wrong ones
        config = replace(config, given=config.given | {"data.dev_fraction", "augment.mentions"})
    return plain.check_config(config)


def load_data(config: Config) -> Splits:
    splits = plain.load_data(config)
    for corpus in splits.dev:
        if corpus.source.noisy:
            note(f"dev: {corpus.where} is noisy too, so it is not used; name a clean set with data.dev")
    splits.dev = [corpus for corpus in splits.dev if not corpus.source.noisy]
    return splits


def train(run: Run, splits: Splits) -> Results:
    tagger = plain.new_tagger(run, splits, plain.types_in(splits.train))
    noisy = [document for document in splits.train if document.noisy]
    gold = [document for document in splits.train if not document.noisy]
    progress = fit_noisy(run, tagger, splits, noisy, gold)
    return run.finish(progress, plain.final_scores(run, splits, progress))


def fit_noisy(
    run: Run,
    tagger: Tagger,
    splits: Splits,
    noisy: list[Document],
    gold: list[Document],
    names: Sequence[Name] = (),
) -> Progress:
    """Trains through all the stages. `names` are further mentions for `augment.mentions` to swap in."""
    noisy = tagger.in_units(noisy)
    batches = plain.batches_of(run, tagger, [*gold, *noisy], names)
    settings = resolve(run.config.train, batches.steps_per_epoch, tagger.hidden_size)
    assert settings.steps
    labels_path = run.folder.last / "labels.json"
    run.claim(run.folder.pattern_for(labels_path), derived=True)
    run.begin(replace(run.config, train=settings))
    stages = Stages(run, tagger)

    # The first look: one pass, or several over a small corpus.
    if not stages.is_past(0):
        steps = math.ceil(batches.steps_per_epoch * max(FEWEST_SEEN / count_sentences([*gold, *noisy]), 1))
        stages.fit_early(0, batches, replace(settings, steps=min(steps, settings.steps)))
        spans = mended_spans(run, tagger, noisy)
        run.world.on_rank_zero(write_json, labels_path, {"format": FORMAT, "spans": spans})
    if run.world.on_rank_zero(labels_path.exists):
        stored = run.world.on_rank_zero(read_json, labels_path)
        check_format(stored, FORMAT, labels_path)
        noisy = with_spans(noisy, stored["spans"])
    else:
        warn(f"{run.folder.path} has no mended labels, so its remaining steps learn the labels as they are")

    # The run's own steps, and then the gold alone.
    batches = plain.batches_of(run, tagger, [*gold, *noisy], names)
    if gold and not stages.is_past(1):
        stages.fit_early(1, batches, settings)
    if len(stages.done) > 1:
        batches = plain.batches_of(run, tagger, gold)
        steps = min(GOLD_EPOCHS * batches.steps_per_epoch, settings.steps)
        settings = replace(settings, steps=steps, eval_every=min(settings.eval_every or steps, steps))
    return stages.fit_last(batches, settings, splits)


def mended_spans(run: Run, tagger: Tagger, documents: list[Document]) -> list[list[Span]]:
    """Returns the spans that each sentence is to be trained on, and tells the user how they differ from its own."""
    decoder = tagger.decoder()

    def likely_in(own: Sequence[Document]) -> list[list[Likely]]:
        scores = (sentence for buffer in in_buffers(own) for sentence in tagger.sentence_scores(buffer))
        return [[decoder.likely_spans(next(scores)) if item.words else {} for item in each.sentences] for each in own]

    likely = [sentence for document in run.world.map(likely_in, documents) for sentence in document]
    given = [sentence for document in documents for sentence in document.sentences]
    if not (thresholds := choose_thresholds(given, likely, run.config.teacher.coverage)):
        note("noisy labels: the first look gives no grounds to change any, so all are kept")
        return [sentence.spans for sentence in given]
    mended = [relabel(item.spans, own, thresholds, tagger.limits) for item, own in zip(given, likely, strict=True)]
    kept = sum(len(set(sentence.spans) & set(spans)) for sentence, spans in zip(given, mended, strict=True))
    added = sum(map(len, mended)) - kept
    total = counted(sum(len(sentence.spans) for sentence in given), "entity", "entities")
    note(f"noisy labels: kept {kept:,} of {total}, and added {added:,}")
    return mended


def with_spans(documents: list[Document], spans: list[list[Span]]) -> list[Document]:
    """Returns the documents, as words alone, with each sentence's spans in turn."""
    remaining = iter(spans)
    changed = []
    for document in documents:
        pairs = zip(document.sentences, islice(remaining, len(document.sentences)), strict=True)
        sentences = [replace(sentence, spans=[Span(*span) for span in own], relations=[]) for sentence, own in pairs]
        changed.append(Document(sentences, annotated=document.annotated))
    return changed


RECIPE = Recipe(
    applies=is_noisy, check_config=check_config, load_data=load_data, train=train, summarise=plain.summarise
)
