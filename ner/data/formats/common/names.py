"""The names under which files keep words, texts, tags and spans. In each list the earlier name is preferred."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ner.data.source import Corpus, flag, option

WORD_KEYS = ("tokens", "words", "tokenized_text", "token", "word", "sentence", "text")
TEXT_KEYS = ("text", "sentence", "content", "document", "body", "abstract", "note", "data", "source_text", "full_text")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label", "tag", "ner_labels", "bio", "bio_tags", "iob", "entities")
SPAN_KEYS = ("entities", "spans", "ents", "label", "labels", "ner", "annotations", "tags", "mentions")
PREDICTED = re.compile(r"(?i:(?<![a-z])(?:pred(?:s|icted|ictions?)?|suggest(?:ed|ions?)))(?![a-z])")
GOLD = re.compile(r"(?i:(?<![a-z])gold)(?![a-z])")

# Within a span, as `plain_name` spells them.
START_KEYS = (
    "start", "start_offset", "start_char", "begin", "startoffset", "start_idx", "start_position", "start_pos",
    "start_index", "char_start", "begin_offset", "beginoffset",
)  # fmt: skip
END_KEYS = (
    "end", "end_offset", "end_char", "endoffset", "end_idx", "end_position", "end_pos", "end_index", "char_end"
)  # fmt: skip
RANGE_KEYS = ("span", "offsets", "offset", "position", "pos", "range")  # of both ends together
TYPE_KEYS = ("label", "labels", "type", "tag", "entity_group", "entity_type", "category", "class", "entity", "obj")
MENTION_KEYS = ("text", "mention", "entity", "entity_value")
CONCEPT_KEYS = ("concept_id", "concept_ids", "kb_id", "identifier", "cui", "ids")  # and `id`, which may be its own

# In a table's header, as `plain_name` spells them.
WORD_COLUMNS = ("word", "token", "words", "tokens", "form")
LABEL_COLUMNS = (*TAG_KEYS, *SPAN_KEYS, "ner_tag", "entity", "bio_tag", "iob_tag", "gold", "ne")
GOLD_COLUMNS = ("gold", *(f"gold_{name}" for name in LABEL_COLUMNS))
SENTENCE_COLUMN = re.compile(r"(?:sentence|sent|seq|sequence)(?:_?(?:id|idx|index|no|nr|num|number))?")
DOCUMENT_COLUMN = re.compile(r"(?:document|doc|file|article)(?:_?(?:id|idx|index|no|nr|num|number|name))?")


def likely_gold(names: list[str], corpus: Corpus, chooser: str = "tag_column") -> list[str]:
    """Narrow down columns of labels by their names. A model's guesses are gold only if the option `chooser` says so."""
    unguessed = [name for name in names if not PREDICTED.search(name)]
    if names and not unguessed and corpus.labelled and not (corpus.of_guesses or getattr(corpus.source, chooser)):
        remedy = f"to take them for gold all the same, use {flag(chooser, names[0])}"
        raise corpus.no_labels(0, f"no gold labels, only a model's guesses in {names[0]!r}; {remedy}")
    return list(filter(GOLD.search, unguessed)) or unguessed or names


def check_one_gold(names: list[str], corpus: Corpus) -> None:
    """Refuse to choose among columns of labels that differ, since any of them could hold a model's guesses."""
    if len(names) > 1 and corpus.labelled and not corpus.of_guesses:
        problem = f"the gold labels could be under {' or '.join(map(repr, names))}"
        raise corpus.error(0, f"{problem}; choose with {option('tag_column')}")


def find_column(given: str, titles: Sequence[str], corpus: Corpus) -> int:
    """Find the column that an option numbers, from 1 or back from -1, or names in any spelling."""
    if re.fullmatch(r"-?\d{1,9}", given):
        if not 0 < abs(int(given)) <= len(titles):
            raise corpus.error(0, f"there is no column {given!r}; give a number from 1 to {len(titles)}")
        return int(given) - 1 if int(given) > 0 else len(titles) + int(given)
    alike = [title for title in titles if title and plain_name(title) == plain_name(given)]
    if not alike:
        found = ", ".join(repr(title) for title in titles if title) or "no header, so give a number"
        raise corpus.error(0, f"there is no column {given!r}; found {found}")
    return titles.index(given if given in alike else alike[0])


@lru_cache(maxsize=1024)
def plain_name(title: str) -> str:
    """Spell a header or a key plainly: `Sentence #` as `sentence_id`, and `NER Tag` as `ner_tag`."""
    return re.sub(r"[\W_]+", "_", title.lower().replace("#", " id")).strip("_")
