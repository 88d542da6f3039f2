"""Joins a linker to a tagger: loads it, settles which types it is for, and gives those entities their concepts."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.source import Corpus, Source
from ner.encoder.files import CheckpointFiles
from ner.linking.candidates import Finder, queries_in
from ner.linking.index import index_of
from ner.linking.linker import NO_LINK, Linker
from ner.linking.vocabulary import locate_vocabulary
from ner.messages import UserError, note, suggest, warn
from ner.runs.folder import checkpoint_of, run_of
from ner.runs.outputs import check_spares_runs
from ner.runs.task import LoadOptions
from ner.storage import check_not_an_input
from ner.tagging.predictor import Predictor
from ner.text.document import Concept, Document, in_characters
from ner.text.tags import type_key


class EntityLinker:
    """A linker as a tagger uses it."""

    types: frozenset[str] = frozenset()  # it adds no entities

    def __init__(self, linker: Linker, digest: str, linked_types: Collection[str] | None) -> None:
        self.linker = linker
        self.linked_types = linked_types  # None if they are not known; any entity may then match a name exactly
        self.digest = f"{digest} {linked_types}"

    def annotate(self, documents: Sequence[Document]) -> list[Document]:
        placed = [document.with_text() for document in documents]
        queries = list(map(queries_in, placed))
        wanted = [
            query
            for document, own in zip(placed, queries, strict=True)
            for span, query in own.items()
            if span not in (document.concepts or ()) and (self.linked_types is None or span.label in self.linked_types)
        ]
        links = self.linker.links(wanted, same_names_only=self.linked_types is None)

        linked = []
        for document, with_text, own in zip(documents, placed, queries, strict=True):
            sentences = []
            for sentence, with_offsets in zip(document.sentences, with_text.sentences, strict=True):
                found = {span: links.get(own[in_characters(span, with_offsets)], NO_LINK) for span in sentence.spans}
                concepts = {span: self.linker.concept(link) for span, link in found.items()}
                concepts |= {span: self._named(given) for span, given in (sentence.concepts or {}).items()}
                sentences.append(replace(sentence, concepts=concepts))
            linked.append(document.with_sentences(sentences))
        return linked

    def _named(self, given: Concept) -> Concept:
        """Adds the vocabulary's name to an id that one of the user's terms has given."""
        vocabulary = self.linker.vocabulary
        concepts = list(map(vocabulary.find, given.ids))
        names = [vocabulary.entries[concept].names[0] for concept in concepts if concept is not None]
        return given._replace(name="|".join(names)) if len(names) == len(concepts) else given


def add_linker(tagger: Predictor, options: LoadOptions, outs: Sequence[Path]) -> None:
    """Gives a tagger the linker that the options name. `outs` are the files that the command is going to write."""
    if not options.linker:
        raise UserError("--link-types needs --linker")
    for label in options.link_types:
        if label not in tagger.types_given:
            raise UserError(f"--link-types: the tagger has no type {label!r}; {suggest(label, tagger.types_given)}")
    path = locate_vocabulary(options.linker)
    for out in outs:
        check_not_an_input(out, [path, *path.glob("*")])
        check_spares_runs(out, run_of(str(path)))
    linker, digest = _load_checkpoint(path, options) if path.is_dir() else _load_vocabulary(path)
    linked_types = sorted(options.link_types) or _types_to_link(tagger, linker.types, options.linker)
    tagger.linker = EntityLinker(linker, digest, linked_types)


def _load_vocabulary(path: Path) -> tuple[Linker, str]:
    file = Corpus(Source(str(path)), "vocabulary", str(path))
    index = index_of(path, file)
    return Linker(Finder(index), index.vocabulary.types), file.hashes[str(path)]


def _load_checkpoint(path: Path, options: LoadOptions) -> tuple[Linker, str]:
    files = CheckpointFiles(checkpoint_of(str(path)))
    if files.task != "linking":
        raise UserError(f"--linker takes a vocabulary or a run of task: linking, and {path} is of task: {files.task}")
    from ner.linking.checkpoint import OWN_FILES, load_linker  # only now, since it imports torch

    linker = load_linker(files, options)
    digest = hashlib.sha256()
    for own in filter(None, map(files.find, ("ner.json", "model.safetensors", *OWN_FILES))):
        with own.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return linker, digest.hexdigest()


def _types_to_link(tagger: Predictor, own_types: Sequence[str], name: str) -> list[str] | None:
    """Returns the tagger's types that a linker is for, or None if nothing says which those are."""
    if shared := [label for label in tagger.types_given if type_key(label) in map(type_key, own_types)]:
        return shared
    if len(tagger.types) == 1:
        if own_types:
            note(f"{name} is for {', '.join(own_types)}; it links the tagger's one type, {tagger.types[0]}")
        return tagger.types
    remedy = f"name the types to link with --link-types, from {','.join(tagger.types_given)}"
    if own_types:
        raise UserError(f"{name} is for {', '.join(own_types):.200}, and the tagger finds none of these; {remedy}")
    warn(f"{name} does not say which types it is for, so only its very names are linked; for near ones too, {remedy}")
    return None
