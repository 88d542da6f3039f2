"""Join spans whose types are really tags, as when each word of a name was marked B-PER or I-PER in a labelling tool."""

from collections import Counter
from collections.abc import Collection

from ner.data.formats.common.evidence import PADDING, tidy_tags
from ner.data.source import Corpus, option
from ner.text.document import Document, Relation, Sentence, Span
from ner.text.tags import PREFIXED, split_tag


def join_tagged_spans(corpus: Corpus) -> None:
    """Replace spans that are typed as tags by the entities that the tags spell, and drop those that say outside."""
    types = corpus.type_counts()
    tidy = tidy_tags(types)
    outside = {tag for tag in tidy.values() if tag == "O" or PADDING.fullmatch(tag)}
    known = outside | tags_among(set(tidy.values()) - outside)
    tags = {name: tag for name, tag in tidy.items() if tag in known}
    if not tags:
        return
    detail = f"{', '.join(sorted(tags)[:6])}; if these are types, set {option('scheme', 'io')}"
    corpus.remark("span types read as tags", 0, detail)
    for document in corpus.documents:
        if document.text is not None:
            document.entities = join_spans(document.entities, document, tags, document.text)
        elif document.groups is None:
            for sentence in document.sentences:
                sentence.spans = join_spans(sentence.spans, sentence, tags, None)


def tags_among(types: Collection[str]) -> set[str]:
    """Pick out the types that are tags. One such as B-cell or E-mail is a type, unless the others show a scheme."""
    prefixed = {name for name in types if PREFIXED.fullmatch(name)}
    prefixes_by_type = Counter(split_tag(name)[1] for name in prefixed)
    has_two_prefixes = any(count > 1 for count in prefixes_by_type.values())
    are_all_tags = len(prefixed) == len(types) and (len(types) > 1 or all(map(str.isupper, types)))
    opens_entities = any(name[0] in "BIUbi" for name in prefixed)
    return prefixed if opens_entities and (has_two_prefixes or are_all_tags) else set()


def join_spans(spans: list[Span], owner: Document | Sentence, tags: dict[str, str], text: str | None) -> list[Span]:
    """Return the entities that `spans` make, with their `owner`'s relations and ids. Without text, count words."""
    runs: list[tuple[str, list[Span]]] = []
    open_runs: dict[str, list[Span]] = {}
    for span in sorted(set(spans)):
        if span.label not in tags:
            runs.append((span.label, [span]))
        elif PREFIXED.fullmatch(tags[span.label]):
            role, name = split_tag(tags[span.label])
            run = open_runs.pop(name, [])
            if not (run and role in "IE" and are_neighbours(run[-1], span, text)):
                run = []
                runs.append((name, run))
            run.append(span)
            if role in "BI":
                open_runs[name] = run

    whole = {piece: Span(run[0].start, run[-1].end, name) for name, run in runs for piece in run}
    kept = [relation for relation in owner.relations if relation.head in whole and relation.tail in whole]
    owner.relations = [Relation(whole[head], whole[tail], label) for head, tail, label in kept]
    if owner.concepts:
        owner.concepts = {whole[piece]: concept for piece, concept in owner.concepts.items() if piece in whole}
    return sorted(set(whole.values()))


def are_neighbours(first: Span, second: Span, text: str | None) -> bool:
    return first.end == second.start or (text is not None and text[first.end : second.start].isspace())
