"""Gives any document with relations its entities as groups of mentions, and its facts between those."""

from collections import Counter
from dataclasses import replace

from ner.text.document import Document, Fact, Group, Mention, in_characters


def mentions_of(document: Document) -> list[Mention]:
    """List a document's distinct spans in the order of the text."""
    return sorted(
        {Mention(index, span) for index, sentence in enumerate(document.sentences) for span in sentence.spans}
    )


def words_of(mention: Mention, document: Document) -> list[str]:
    return document.sentences[mention.sentence].words[mention.span.start : mention.span.end]


def type_of(group: Group) -> str:
    """Return the most frequent type of a group's mentions, or in a tie the earliest."""
    return Counter(mention.span.label for mention in group).most_common(1)[0][0]


def share_a_sentence(first: Group, second: Group) -> bool:
    return not {mention.sentence for mention in first}.isdisjoint(mention.sentence for mention in second)


def with_facts(document: Document) -> Document:
    """Make a group of each mention that is in none. Without facts of its own, a document gets one for each relation."""
    groups = list(document.groups or [])
    grouped = {mention for group in groups for mention in group}
    groups += [(mention,) for mention in mentions_of(document) if mention not in grouped]
    if document.facts is not None:
        return replace(document, groups=groups)

    group_of = {mention: index for index, group in enumerate(groups) for mention in group}
    links = [
        (Mention(index, head), Mention(index, tail), label)
        for index, sentence in enumerate(document.sentences)
        for head, tail, label in sentence.relations
    ]
    if document.text is not None:  # its relations may cross sentences
        by_characters = {
            in_characters(span, document.sentences[index]): Mention(index, span) for index, span in group_of
        }
        found = [relation for relation in document.relations if {relation.head, relation.tail} <= by_characters.keys()]
        links += [(by_characters[head], by_characters[tail], label) for head, tail, label in found]
    facts = {Fact(group_of[head], group_of[tail], label) for head, tail, label in links}
    return replace(document, groups=groups, facts=sorted(facts))
