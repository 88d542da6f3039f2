"""Flatten the records that annotation tools export into plain ones, with the text and the spans at the top."""

from typing import Any

from ner.data.formats.common.evidence import is_tag
from ner.data.formats.common.names import PREDICTED, SPAN_KEYS, TEXT_KEYS, WORD_KEYS
from ner.data.formats.common.spans import Record, is_span
from ner.data.source import UNLABELLED, Corpus, option

NOT_ANNOTATED = "nobody has annotated this task"  # to read that as "no entities" would teach the model so
PERHAPS_UNOPENED = (
    "doccano also exports those that nobody opened. To keep those that truly have no entities, "
    f"tick 'Export only approved documents' there, and set {option('approved', 'true')}"
)


def flatten_export(value: Any, line: int, corpus: Corpus) -> list[Record]:
    """Return the plain records within one value of a file."""
    match value:
        case str(text):
            return [Record(line, {"text": text})]
        case [str(text), dict(annotations)]:  # spaCy's training tuples
            return [Record(line, annotations | {"text": text})]
        case {"unlabelled": str(reason), "text": _} if corpus.labelled and value.get("entities") is None:
            corpus.remark("text that `ner label` could not label, left out", line, reason)
            return [Record(line, value | {"entities": [], UNLABELLED: True})] if corpus.keeps_unlabelled else []
        case {"paragraphs": [{"sentences": _}, *_] as paragraphs}:
            return flatten_spacy_2(paragraphs, line, corpus)
        case {"task": {"data": dict()} as task, "result": list()}:  # Label Studio's export to cloud storage
            return [flatten_label_studio(task | {"annotations": [value]}, line, corpus)]
        case {"data": dict()} if {"text", "tokens", corpus.source.text_column}.isdisjoint(value.keys() - {"data"}):
            return [flatten_label_studio(value, line, corpus)]
        case {"content": str(), "annotation": None | [] | [{"points": _}, *_]}:
            return [flatten_dataturks(value, line, corpus)]
        case {"answer": "reject" | "ignore" as answer, "text": _} if corpus.labelled:
            corpus.remark(f"example with Prodigy's answer {answer!r}, left out", line)
            return []
        case {"status": "Discarded", "annotation": _} if corpus.labelled:
            corpus.remark("record that Argilla's user discarded, left out", line)
            return []
        case {"Comments": list()} if may_be_unopened(value, corpus):
            corpus.remark("document without spans, left out", line, PERHAPS_UNOPENED)
            return []
        case {"fields": dict(fields), "responses": dict()} if corpus.labelled:  # Argilla's nested export
            nested = {key: value.get(key) or {} for key in ("responses", "suggestions")}
            return [flatten_record({"id": value.get("id")} | fields | by_question(nested), line, corpus)]
        case dict():
            return [flatten_record(value, line, corpus)]
    corpus.skip_row(line, f'expected a record such as {{"text": ..., "entities": ...}}, not {str(value)[:60]!r}')
    return []


def may_be_unopened(value: dict[str, Any], corpus: Corpus) -> bool:
    """Say whether a record of doccano's, the only tool that writes "Comments", is wanted as gold but has no spans."""
    spans = [value[key] for key in ("label", "entities") if key in value]
    is_gold = corpus.labelled and not corpus.of_guesses
    return is_gold and bool(spans) and not any(spans) and not corpus.source.approved


def flatten_record(value: dict[str, Any], line: int, corpus: Corpus) -> Record:
    """Part words from the tags that they are paired with, and gold from the guesses and other responses beside it."""
    record = Record(line, dict(value))
    for key, field in value.items():
        if key in (*WORD_KEYS, corpus.source.word_column) and is_tagged_words(field):
            record.values |= {key: [pair[0] for pair in field], "ner_tags": [pair[-1] for pair in field]}
        elif not corpus.labelled:
            continue
        elif key in SPAN_KEYS and isinstance(field, dict) and any(map(PREDICTED.match, filter(str.islower, field))):
            record.values |= {f"{key}.{name}": labels for name, labels in record.values.pop(key).items()}
        elif (responses := submitted_responses(value, key)) is not None:
            if any(response != responses[0] for response in responses):
                corpus.remark("record whose responses differ; the first is used", line, key)
            record.values[key] = next(iter(responses), None)
    return record


def is_tagged_words(value: Any) -> bool:
    """Say whether a value is a sentence such as [["Ada", "B-PER"], ["sang", "O"]]."""
    if not (isinstance(value, list) and value and all(isinstance(pair, list) and len(pair) > 1 for pair in value)):
        return False
    return 2 * sum(is_tag(str(pair[-1])) for pair in value) > len(value)


def by_question(nested: dict[str, Any]) -> dict[str, Any]:
    """Give the responses and suggestions of a nested record the keys of Argilla's flat export."""
    flat = {}
    for kind, answers in nested.items():
        for question, answer in answers.items() if isinstance(answers, dict) else ():
            flat[f"{question}.{kind}"] = answer.get("value") if isinstance(answer, dict) else answer
    return flat


def submitted_responses(value: dict[str, Any], key: str) -> list[Any] | None:
    """List the answers that users submitted, if a key holds one for each user, as in Argilla's exports."""
    match value[key]:
        case [{"value": list() | dict() | None}, *_] as answers if all(isinstance(one, dict) for one in answers):
            return [one.get("value") for one in answers if one.get("status", "submitted") == "submitted"]
        case list(answers) if key.endswith(".responses") or (key == "responses" and is_list_of_span_lists(answers)):
            statuses = value.get(f"{key}.status")
            statuses = statuses if isinstance(statuses, list) else ["submitted"] * len(answers)
            return [one for one, status in zip(answers, statuses, strict=False) if status == "submitted"]
    return None


def is_list_of_span_lists(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, list) and not is_span(item) for item in items)


def flatten_spacy_2(paragraphs: list[Any], line: int, corpus: Corpus) -> list[Record]:
    try:
        sentences = [sentence["tokens"] for paragraph in paragraphs for sentence in paragraph["sentences"]]
        return [
            Record(line, {"words": [token["orth"] for token in tokens], "tags": [token.get("ner") for token in tokens]})
            for tokens in sentences
        ]
    except (KeyError, TypeError, AttributeError):
        corpus.skip_row(line, "expected paragraphs of sentences of tokens with 'orth' and 'ner'")
        return []


def flatten_dataturks(value: dict[str, Any], line: int, corpus: Corpus) -> Record:
    """Make a span of each of an annotation's points. Their ends are inclusive, which their quoted text shows."""
    record = Record(line, {key: field for key, field in value.items() if key != "annotation"} | {"entities": []})
    if value["annotation"] is None and corpus.labelled:
        record.add_fault(NOT_ANNOTATED)
    for annotation in value["annotation"] or []:
        try:
            record.values["entities"] += [point | {"label": annotation.get("label")} for point in annotation["points"]]
        except (KeyError, TypeError, AttributeError):
            record.add_fault(f"expected an annotation with a label and points, not {str(annotation)[:60]!r}")
    return record


def flatten_label_studio(task: dict[str, Any], line: int, corpus: Corpus) -> Record:
    """Read a task's ground truth, or else its first annotation (once called a completion) that was not skipped."""
    record = Record(line, ({"id": task["id"]} if "id" in task else {}) | task["data"])
    texts = [key for key, value in task["data"].items() if isinstance(value, str) and key != "id"]
    if len(texts) == 1 and texts[0] not in (*TEXT_KEYS, corpus.source.text_column):  # a project names it as it likes
        record.values["text"] = record.values.pop(texts[0])
    results = []
    try:
        annotations = task.get("annotations") or task.get("completions") or []
        done = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
        if len(done) > 1:
            corpus.remark("task with several annotations; the ground truth is used, or else the first", line)
        if done:
            results = next((one for one in done if one.get("ground_truth")), done[0])["result"]
        elif corpus.labelled:
            predicted = "; its predictions are not gold" if task.get("predictions") else ""
            record.add_fault(NOT_ANNOTATED + predicted)
        if done or corpus.labelled:
            record.values["entities"] = label_studio_spans(results, line, corpus)
        # An unlabelled relation has only its kind under "type".
        if relations := [result | {"type": None} for result in results if result.get("type") == "relation"]:
            record.values["relations"] = relations
    except (KeyError, TypeError, AttributeError):
        record.values["entities"] = []
        record.add_fault("expected Label Studio's annotations, each with a 'result' list")
    return record


def label_studio_spans(results: list[Any], line: int, corpus: Corpus) -> list[dict[str, Any]]:
    """Make a span of each region. One with choices or notes beside its labels has several results, with one id."""
    regions: dict[Any, dict[str, Any]] = {}
    for number, result in enumerate(results):
        value = result.get("value") or {}
        if result.get("type") == "relation":
            continue
        if "start" not in value:
            corpus.remark("annotation that is not a span, not read", line, str(result.get("from_name") or ""))
            continue
        key = (result.get("id", number), value["start"], value.get("end"))
        region = regions.setdefault(key, {"id": result.get("id"), "start": value["start"], "end": value.get("end")})
        if isinstance(value.get("text"), str):
            region["text"] = value["text"]
        if labels := value.get("labels"):
            region["labels"] = region.get("labels", []) + (labels if isinstance(labels, list) else [labels])
        elif result.get("type", "labels") != "labels":
            corpus.remark("choice or note on a span, not read", line, str(result.get("from_name") or ""))
    return list(regions.values())
