"""Turn a source into a corpus: find it, read it, apply its options, and tell the user what was found."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ner.data.formats import check_format_option, memory
from ner.data.formats.arrow import CONVERTED, read_hub_dataset
from ner.data.paths import read_path
from ner.data.selection import join_sentences, take_part, take_sample
from ner.data.source import CUTS_A_WORD, Corpus, Oddity, Source, option, standard_split
from ner.data.tags_as_types import join_tagged_spans
from ner.messages import UserError, counted, note, suggest, warn
from ner.text.document import Document, Mention, Relation, Sentence, Span, collector_paused, is_flat, without_overlaps
from ner.text.projection import project_onto_words
from ner.text.span_limits import count_overlapping, count_unreachable
from ner.text.tags import usual_spellings
from ner.text.units import describe_units, learn_units, split_words

SAMPLES = Path(__file__).parent.parent / "samples"
SAMPLE = SAMPLES / "tagging"
BUILT_IN = {
    "sample": SAMPLE,
    "sample-relations": SAMPLES / "relations",
    "sample-unrelated": SAMPLES / "unrelated.jsonl",
}
HUB_NAME = re.compile(r"[\w-][\w.-]*/[\w-]+")
MOST_DETAILS = 3  # that a warning gives for one kind of oddity


class NamedCorpus(NamedTuple):
    """Where a corpus that is known by name is looked for: first under $NER_DATA, and then on the Hub."""

    folder: str
    hub_name: str
    revision: str | None = None
    has_splits: bool = True

    @property
    def has_languages(self) -> bool:
        return "{language}" in self.folder


WELL_KNOWN = {
    "conll2003": NamedCorpus("conll2003", "eriktks/conll2003", CONVERTED),
    "conll2002": NamedCorpus("conll2002/{language}", "eriktks/conll2002", CONVERTED),
    "masakhaner": NamedCorpus("masakhaner/{language}", "masakhane/masakhaner", CONVERTED),
    "ncbi_disease": NamedCorpus("ncbi_disease", "ncbi/ncbi_disease", CONVERTED),
    "wikiann": NamedCorpus("wikiann_{language}", "unimelb-nlp/wikiann"),
    "afrikaans": NamedCorpus("afrikaans", "nwu-ctext/afrikaans_ner_corpus", has_splits=False),
}
WITH_DOCUMENTS = ("conll2003", "conll2002/nl", "afrikaans")  # folders; the Hub's copies lack their -DOCSTART- lines


@collector_paused()
def read_corpus(
    source: Source,
    role: str | None = None,
    labelled: bool = True,
    known_types: Collection[str] = (),
    of_guesses: bool = False,
    keeps_unlabelled: bool = False,
) -> Corpus:
    """Read a source whole.

    `role` is the split to take from a source that has several and names none; without either, all are read. Types that
    are near-equal to `known_types` take their spelling before the source's options are applied.
    """
    source = with_split(source)
    check_format_option(source)
    corpus = Corpus(source, source.name or default_name(source), source.path, labelled, of_guesses, keeps_unlabelled)
    if isinstance(source.path, memory.InMemory):
        corpus.where = f"the {default_name(source)}"
        corpus.documents = memory.read(source.path.content, corpus, source.split or role)
    elif path := locate(source):
        corpus.documents = read_path(path, corpus, source.split or role)
        corpus.where = source.path if path in BUILT_IN.values() else str(path)
    else:
        corpus.documents = download(corpus, source.split or role)
    if source.split and not corpus.splits and source.path not in WELL_KNOWN:
        raise corpus.error(0, f"this source is not divided into splits, so it has no {source.split!r}")
    apply_options(corpus, known_types)
    find_word_units(corpus)

    if labelled and not any(document.sentences for document in corpus.documents):
        ruined = next((oddity for oddity in corpus.oddities if oddity.kind == "ruined row"), None)
        if ruined:
            raise UserError(f"{ruined.place}: {ruined.detail}. No sound row is left, so the file must be mended")
        if left_out := [oddity for oddity in corpus.oddities if oddity.kind.endswith("left out")]:
            raise UserError(f"{describe_oddities(left_out)}. No record is left")
        raise corpus.error(0, "found no sentences; the data is empty")
    return corpus


def with_split(source: Source) -> Source:
    """Expand the short form `conll2003:dev` into a path and a split."""
    path, colon, split = source.path.rpartition(":")
    if colon and path != "hf" and standard_split(split) and "." not in split and not Path(source.path).exists():
        return replace(source, path=path, split=split)
    return source


def locate(source: Source) -> Path | None:
    """Find a source on disk. Return None if it is to come from the Hub."""
    if source.path.startswith(memory.PREFIX):
        raise UserError(f"the data was a {default_name(source)} in memory, of which no copy is kept")
    path = Path(source.path).expanduser()
    # A local file hides a built-in sample. So does a folder, unless it has the common name "sample".
    is_hidden = path.is_file() or (path.exists() and source.path != "sample")
    if source.path in BUILT_IN and not is_hidden:
        return BUILT_IN[source.path]

    named = WELL_KNOWN.get(source.path)
    if named and named.has_languages and not source.language:
        raise UserError(f"{source.path} has several languages; set data.language, or {option('language', 'en')}")
    candidates = []
    if root := os.environ.get("NER_DATA"):
        folder = named.folder.format(language=source.language) if named else source.path
        candidates.append(Path(root, folder).expanduser())
    if not named:
        candidates.insert(0, path)
    elif not named.has_languages:
        candidates.append(path)
    for candidate in candidates:
        if source.path and candidate.exists():
            return candidate

    if named or source.path.startswith("hf:") or (HUB_NAME.fullmatch(source.path) and not path.parent.exists()):
        return None
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = suggest(path.name, [*neighbours, *WELL_KNOWN, *BUILT_IN])
    if not hint.startswith("did you mean"):
        hint = f"paths are taken from {Path.cwd()}, then from $NER_DATA"
    raise UserError(f"{source.path}: no such file, folder or corpus; {hint}")


def default_name(source: Source) -> str:
    """Name a source for the results, as in `conll2002-es-dev`."""
    name = Path(source.path.removeprefix("hf:").removeprefix(memory.PREFIX).removesuffix(".gz")).stem or "data"
    named = WELL_KNOWN.get(source.path)
    language = source.language if named and named.has_languages else None
    return "-".join(filter(None, [name, language, source.split]))


def download(corpus: Corpus, split: str | None) -> list[Document]:
    source = corpus.source
    named = WELL_KNOWN.get(source.path)
    if named is None:
        remedy = "if a local file was meant, check its path"
        return read_hub_dataset(
            source.path.removeprefix("hf:"), source.revision, source.language, corpus, split, remedy
        )
    documents = read_hub_dataset(
        named.hub_name,
        source.revision or named.revision,
        source.language if named.has_languages else None,
        corpus,
        split if named.has_splits else None,
        f"offline, put its files in $NER_DATA/{named.folder.format(language=source.language)}",
    )
    # The Hub's copy gives each sentence an id and parts of speech, which would forbid joining it to the next.
    return [replace(document, fields={}) for document in documents] if source.join else documents


def check_has_its_documents(corpus: Corpus) -> None:
    """Refuse a copy of a named corpus that has lost its documents, and so cannot give the context that is asked for."""
    source = corpus.source
    folder = WELL_KNOWN[source.path].folder.format(language=source.language) if source.path in WELL_KNOWN else None
    are_lone = all(len(document.sentences) < 2 for document in corpus.documents)
    if folder in WITH_DOCUMENTS and are_lone and not (source.join or source.sample):
        raise UserError(
            f"tagging.context needs the documents of {folder}, and this copy ({corpus.how['format']}) marks none. "
            f"Put the original files, with their -DOCSTART- lines, in $NER_DATA/{folder}. For other results than the "
            f"recipe's, give its source `join: 50`, or set tagging.context=0 with a larger train.batch_size"
        )


def apply_options(corpus: Corpus, known_types: Collection[str] = ()) -> None:
    """Apply the source's options to the documents as read, and project any character spans onto their words."""
    source = corpus.source
    if source.skip_bad_rows:
        corpus.skipped_rows += sum(document.ruined is not None for document in corpus.documents)
        corpus.documents = [document for document in corpus.documents if not document.ruined]
    if source.scheme != "io" and "scheme" not in corpus.how:  # types that came from tags are not read as tags again
        join_tagged_spans(corpus)
    if corpus.labelled:
        merge_near_equal_types(corpus, known_types)
        warn_of_absent_types(source, corpus.type_counts(), corpus.where)
    for document in corpus.documents:
        if source.rename or source.drop or source.types:
            relabel(document, source)
        if document.text is not None:
            project_onto_words(document)
        if not document.ruined:
            remark_on_overlaps(document, corpus)
    if source.join is not None:
        corpus.documents = join_sentences(corpus, source.join)
    if source.part is not None:
        corpus.documents = take_part(corpus, source.part)
    if source.sample is not None:
        corpus.documents = take_sample(corpus, source.sample)


def find_word_units(corpus: Corpus) -> None:
    """Record whether spans cut words so often that training would divide the words."""
    if any(oddity.kind == CUTS_A_WORD for oddity in corpus.oddities):
        corpus.word_units = learn_units(corpus.documents)
    if corpus.word_units:
        corpus.how["units"] = (
            f"many spans start or end inside a word, so a model that is trained on them reads "
            f"{describe_units(corpus.word_units)}; a model of whole words cannot reach those spans"
        )


def in_word_units(corpus: Corpus) -> Corpus:
    """Return a corpus with its words divided as training would divide them, and without the remarks on cut words."""
    documents = [split_words(document, corpus.word_units) for document in corpus.documents]
    oddities = [oddity for oddity in corpus.oddities if oddity.kind != CUTS_A_WORD]
    return replace(corpus, documents=documents, oddities=oddities)


def remark_on_overlaps(document: Document, corpus: Corpus) -> None:
    if document.text is None:
        gold = [(sentence.line, sentence.spans) for sentence in document.sentences]
    else:
        gold = [(document.line, document.entities)]
    for line, spans in gold:
        if not is_flat(spans):
            only_repeats = len(without_overlaps(spans)) == len(set(spans))
            kind = "span given twice, scored once" if only_repeats else "spans that overlap or nest"
            corpus.oddities.append(Oddity(kind, document.place(line), ""))


def merge_near_equal_types(corpus: Corpus, known: Collection[str]) -> None:
    """Give near-equal types one spelling within a corpus. A type that is renamed by its exact name is left to that."""
    source = corpus.source
    counts = corpus.type_counts()
    # The spelling that an option uses must survive, or the option would miss it.
    known = {*known, *(name for name in (*source.drop, *source.types) if name in counts)}
    spellings = usual_spellings(counts, known)
    changes = {name: usual for name, usual in spellings.items() if usual != name and name not in (source.rename or {})}
    for name, usual in changes.items():
        first = next(document for document in corpus.documents if any(span.label == name for span in document.spans))
        corpus.oddities.append(
            Oddity("type spelt another way", first.place() or corpus.where, f"{name!r} is read as {usual!r}")
        )
    respell(corpus.documents, changes)


def unify_types(corpora: Sequence[Corpus], known: Collection[str] = ()) -> None:
    """Respell types in place, with a warning, so that near-equal ones have one spelling in all the corpora.

    An exact member of `known`, such as a checkpoint's types, is never respelt, and its near-equals take its spelling.
    """
    counts: Counter[str] = Counter()
    for corpus in corpora:
        counts.update(corpus.type_counts())
    spellings = usual_spellings(counts, known)
    for corpus in corpora:
        changes = {name: spellings[name] for name in corpus.type_counts() if spellings[name] != name}
        for name, usual in changes.items():
            warn(f"{corpus.where}: the type {name!r} is read as {usual!r}")
        respell(corpus.documents, changes)


def respell(documents: list[Document], changes: dict[str, str]) -> None:
    if not changes:
        return
    renaming = Source("", rename=dict(changes))
    for document in documents:
        relabel(document, renaming)
        if document.annotated is not None:
            document.annotated = frozenset(changes.get(name, name) for name in document.annotated)


def warn_of_absent_types(source: Source, present: Collection[str], where: str) -> None:
    """Warn of each type that an option names and the data lacks. Misspelt, it would do nothing, or leave nothing."""
    renames = source.rename or {}
    names = {*present, *(new for old, new in renames.items() if old in present)}
    for label in (*renames, *source.drop, *source.types):
        if present and label not in names:
            warn(f"{where} has no type {label!r}; {suggest(label, present)}")


def copy_for_relabelling(document: Document) -> Document:
    """Copy as much of a document as `relabel` changes."""
    return replace(document, sentences=[replace(sentence) for sentence in document.sentences])


def relabel(document: Document, source: Source) -> None:
    """Rename and drop a document's types in place. A relation goes if either end does, and so do their confidences."""

    def renamed(spans: Iterable[Span]) -> list[Span]:
        return [span._replace(label=name) for span in spans if (name := source.renamed(span.label))]

    def is_kept(relation: Relation) -> bool:
        return bool(source.renamed(relation.head.label) and source.renamed(relation.tail.label))

    def between_renamed(relations: Iterable[Relation]) -> list[Relation]:
        kept = []
        for relation in filter(is_kept, relations):
            head, tail = renamed([relation.head, relation.tail])
            kept.append(Relation(head, tail, relation.label))
        return kept

    document.move_mentions(
        lambda mention: next((Mention(mention.sentence, span) for span in renamed([mention.span])), None)
    )
    holders: list[Document | Sentence] = [document, *document.sentences]
    for holder in holders:
        if holder.concepts:
            holder.concepts = {new: concept for span, concept in holder.concepts.items() for new in renamed([span])}
    document.entities = renamed(document.entities)
    document.relations = between_renamed(document.relations)
    for sentence in document.sentences:
        if sentence.confidences:
            spans = zip(sentence.spans, sentence.confidences, strict=True)
            sentence.confidences = [confidence for span, confidence in spans if source.renamed(span.label)]
        if sentence.relation_confidences:
            relations = zip(sentence.relations, sentence.relation_confidences, strict=True)
            sentence.relation_confidences = [confidence for relation, confidence in relations if is_kept(relation)]
        sentence.spans = renamed(sentence.spans)
        sentence.relations = between_renamed(sentence.relations)


def announce(corpus: Corpus, role: str) -> None:
    """Say what was read, and anything about it that the user might not expect."""
    sentences = counted(sum(len(document.sentences) for document in corpus.documents), "sentence")
    entities = counted(sum(corpus.type_counts().values()), "entity", "entities")
    keys = ("format", "encoding", "scheme", "layers", "join", "part", "sample")
    how = ", ".join(corpus.how[key] for key in keys if key in corpus.how)
    note(f"{role}: {corpus.where}: {sentences}, {entities} ({how})")
    warn_of_oddities(corpus)


def warn_of_oddities(corpus: Corpus, as_gold: bool = True) -> None:
    """Warn once for each kind of oddity, and of each choice that the file left open."""
    if corpus.word_units and as_gold:
        note(f"{corpus.where}: {corpus.how['units']}")
        corpus = in_word_units(corpus)
    if not corpus.how.get("offsets", "0-exclusive").startswith("0-exclusive"):
        note(f"{corpus.where}: offsets read as {corpus.how['offsets']}")
    if "ambiguity" in corpus.how:
        warn(f"{corpus.where}: {corpus.how['ambiguity']}")
    by_kind: dict[str, list[Oddity]] = {}
    for oddity in corpus.oddities:
        by_kind.setdefault(oddity.kind, []).append(oddity)
    for oddities in by_kind.values():
        warn(describe_oddities(oddities))
    if corpus.skipped_rows:
        warn(f"{corpus.where}: skipped {counted(corpus.skipped_rows, 'ruined row')}")
    if as_gold and (unreachable := sum(map(count_unreachable, corpus.documents))):
        spans = counted(unreachable, "gold span")
        nested = count_overlapping(corpus.documents)
        remedy = f"; the span head reaches {nested:,} more" if nested else ""
        warn(f"{corpus.where}: a flat tagger cannot reach {spans}, which recall still counts{remedy}")


def describe_oddities(oddities: list[Oddity]) -> str:
    """Describe the first few of one kind that share a place, such as the files of a folder, and count the rest."""
    first = oddities[0]
    shown = [oddity for oddity in oddities[:MOST_DETAILS] if oddity.place == first.place]
    details = "; ".join(dict.fromkeys(oddity.detail for oddity in shown if oddity.detail))
    message = f"{first.place}: {first.kind}: {details}" if details else f"{first.place}: {first.kind}"
    if len(oddities) > len(shown):
        message += f" (and {len(oddities) - len(shown):,} more; `ner inspect` lists them)"
    return message
