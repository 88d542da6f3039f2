"""The names under which files keep words, texts, tags and spans. In each list the earlier name is preferred."""

import re

WORD_KEYS = ("tokens", "words", "tokenized_text", "token", "word", "sentence", "text")
TEXT_KEYS = ("text", "sentence", "content", "document", "body", "abstract", "note", "data", "source_text", "full_text")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label", "tag", "ner_labels", "bio", "bio_tags", "iob", "entities")
SPAN_KEYS = ("entities", "spans", "ents", "label", "labels", "ner", "annotations", "tags", "mentions")
PREDICTED = re.compile(r"(?<![a-z])pred(?:s|icted|ictions?)?(?![a-z])", re.IGNORECASE)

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

# In a table's header, as `plain_name` spells them.
WORD_COLUMNS = ("word", "token", "words", "tokens", "form")
LABEL_COLUMNS = (*TAG_KEYS, *SPAN_KEYS, "ner_tag", "entity", "bio_tag", "iob_tag", "gold", "ne")
SENTENCE_COLUMN = re.compile(r"(?:sentence|sent|seq|sequence)(?:_?(?:id|idx|index|no|nr|num|number))?")
DOCUMENT_COLUMN = re.compile(r"(?:document|doc|file|article)(?:_?(?:id|idx|index|no|nr|num|number|name))?")


def plain_name(title: str) -> str:
    """Spell a header or a key plainly: `Sentence #` as `sentence_id`, and `NER Tag` as `ner_tag`."""
    return re.sub(r"[\W_]+", "_", title.lower().replace("#", " id")).strip("_")
