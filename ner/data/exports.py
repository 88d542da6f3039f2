"""The shapes in which annotation tools export a text and its spans: doccano, Prodigy, Label Studio and spaCy."""

from typing import Any

from ner.data.characters import Link, Mark, Marked
from ner.data.source import Corpus

TEXT_KEYS = ("text", "sentence", "content", "document", "body", "abstract", "note", "data", "source_text")
SPAN_KEYS = ("entities", "spans", "ents", "label", "labels", "ner", "annotations", "tags", "mentions")
START_KEYS = ("start", "start_offset", "start_char", "begin", "startOffset", "start_idx")
END_KEYS = ("end", "end_offset", "end_char", "endOffset", "end_idx")
LABEL_KEYS = ("label", "labels", "type", "tag", "entity_group", "entity_type", "category", "class", "entity")
MENTION_KEYS = ("text", "mention", "entity")
UNUSABLE, LINKS = "\0ruined", "\0relations"  # keys that no file can have


def flatten_export(record: Any, line: int, corpus: Corpus) -> list[dict[str, Any]]:
    """One tool's record as plain ones, with the text and the spans at the top."""
    match record:
        case str(text):
            return [{"text": text}]
        case [str(text), dict(annotations)]:  # spaCy's training tuples
            return [annotations | {"text": text}]
        case {"paragraphs": [{"sentences": _}, *_] as paragraphs}:  # spaCy 2's JSON
            try:
                sentences = [sentence["tokens"] for paragraph in paragraphs for sentence in paragraph["sentences"]]
                return [{"words": [t["orth"] for t in ts], "tags": [t["ner"] for t in ts]} for ts in sentences]
            except (KeyError, TypeError) as error:
                raise corpus.error(line, "expected paragraphs of sentences of tokens with 'orth' and 'ner'") from error
        case {"data": dict()} if not {"text", "tokens", corpus.source.text_column} & set(record):
            return [_label_studio(record, line, corpus)]
        case {"answer": "reject" | "ignore" as answer, "text": _} if corpus.labelled:
            corpus.remark(f"example with Prodigy's answer {answer!r}, left out", line)
            return []
        case dict():
            return [record]
    raise corpus.error(line, f'expected a record such as {{"text": ..., "entities": ...}}, not {str(record)[:60]}')


def _label_studio(task: dict[str, Any], line: int, corpus: Corpus) -> dict[str, Any]:
    flat = {key: task[key] for key in ("id",) if key in task} | task["data"]
    texts = [key for key, value in task["data"].items() if isinstance(value, str)]
    if len(texts) == 1 and texts[0] not in (*TEXT_KEYS, corpus.source.text_column):
        flat["text"] = flat.pop(texts[0])
    try:
        done = [
            each for each in task.get("annotations") or task.get("completions") or [] if not each.get("was_cancelled")
        ]
        results = done[0]["result"] if done else []
        spans = [each["value"] | {"id": each.get("id")} for each in results if "start" in each.get("value", {})]
        links = [each for each in results if each.get("type") == "relation"]
    except (KeyError, TypeError, AttributeError) as error:
        raise corpus.error(line, "expected Label Studio's annotations, each with a 'result' list") from error
    if not done:  # to read this as "no entities" would teach the model so
        return flat | ({UNUSABLE: "nobody has annotated this task"} if corpus.labelled else {})
    if len(done) > 1:
        corpus.remark("task with several annotations, of which the first is used", line)
    if len(spans) + len(links) < len(results):
        corpus.remark("annotation that is not a span, not read", line)
    several = ((span, span.get("labels") or [None]) for span in spans)
    flat |= {"entities": [span | {"labels": label} for span, labels in several for label in labels]}
    return flat | ({LINKS: links} if links else {})


def is_mark(item: Any) -> bool:
    if isinstance(item, dict):
        return all(any(key in item for key in keys) for keys in (START_KEYS, END_KEYS, LABEL_KEYS))
    return len(item) >= 3 and str(item[0]).isdecimal()


def parse_mark(item: Any, line: int, corpus: Corpus) -> Mark:
    start: Any = None
    end = label = mention = None
    if isinstance(item, dict):
        start, end, label = (
            next((item[key] for key in keys if key in item), None) for keys in (START_KEYS, END_KEYS, LABEL_KEYS)
        )
        mention = next((item[key] for key in MENTION_KEYS if key in item and item[key] is not label), None)
    elif isinstance(item, list | tuple) and len(item) >= 3:
        start, end, label = item[:3]
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    if type(label) is int and 0 <= label < len(corpus.source.labels):
        label = corpus.source.labels[label]
    numbers = [str(value).removesuffix(".0") for value in (start, end)]
    whole = all(number.removeprefix("-").isdecimal() and len(number) < 18 for number in numbers)
    if not whole or not isinstance(label, str) or not label.strip():
        raise corpus.error(line, f"a span needs a start, an end and the name of its type, but is {str(item)[:80]}")
    return Mark(int(numbers[0]), int(numbers[1]), label.strip(), mention if isinstance(mention, str) else None)


def to_marked(record: dict[str, Any], text_key: str, span_key: str | None, line: int, corpus: Corpus) -> Marked:
    text, items = record.get(text_key), record.get(span_key or "") or []
    if text is None and not corpus.labelled and not items:
        corpus.remark("record with no text", line)
        text = ""
    if type(text) not in (str, int, float):
        raise corpus.error(line, f"this record has no text under {text_key!r}, as the others do; add it")
    if not isinstance(items, list):
        raise corpus.error(line, f"{span_key!r} should be a list of spans, not {str(items)[:60]}")
    if span_key and corpus.labelled and span_key not in record and UNUSABLE not in record:
        if elsewhere := [key for key in SPAN_KEYS if isinstance(record.get(key), list) and record[key]]:
            raise corpus.error(line, f"this record has {elsewhere[0]!r} where the others have {span_key!r}; rename it")
        corpus.remark(f"record without {span_key!r}, read as having no entities", line)
    fields = {key: value for key, value in record.items() if key not in (text_key, span_key, UNUSABLE, LINKS)}
    marks, given = [parse_mark(item, line, corpus) for item in items], record.get(LINKS) or record.get("relations")
    links = None if given is None else _links(given if isinstance(given, list) else [given], items, marks, line, corpus)
    return Marked(str(text), marks, fields, line, record.get(UNUSABLE), links)


def _links(given: list[Any], items: list[Any], marks: list[Mark], line: int, corpus: Corpus) -> list[Link]:
    """Ends are named by their ids (doccano, Label Studio), their offsets (Prodigy) or their places in the list."""
    by_id = {str(item.get("id")): index for index, item in enumerate(items) if isinstance(item, dict)}
    by_offsets = {str(mark[:2]): index for index, mark in enumerate(marks)}
    links = []
    for relation in given:
        ends: list[int | None] = [None]
        match relation:
            case {"from_id": head, "to_id": tail}:
                ends = [by_id.get(str(head)), by_id.get(str(tail))]
            case {"head_span": dict(head), "child_span": dict(tail)}:
                ends = [by_offsets.get(str((end.get("start"), end.get("end")))) for end in (head, tail)]
            case {"head": int(head), "tail": int(tail)}:
                ends = [end if 0 <= end < len(marks) else None for end in (head, tail)]
        key = next((key for key in ("labels", "label", "type") if key in relation), None) if ends != [None] else None
        named = relation[key] if key else None
        listed = named if isinstance(named, list) else [named]
        names = [name.strip() for name in listed if isinstance(name, str) and name.strip()]
        if ends[0] is None or ends[1] is None or not names:
            corpus.remark("relation without a type or two entities, not read", line, str(relation)[:80])
            continue
        forward, backward = (ends[0], ends[1]), (ends[1], ends[0])
        ways = {"left": [backward], "bi": [forward, backward]}.get(str(relation.get("direction")), [forward])
        links += [Link(*way, name) for name in names for way in ways]
    return links
