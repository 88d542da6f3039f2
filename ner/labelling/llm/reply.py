"""Reads a language model's reply, and places its strings in the text."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ner.labelling.llm.prompt import Types
from ner.text.document import Document, Span
from ner.text.placing import place_strings
from ner.text.tags import type_key

FENCED = re.compile(r"^[ \t]*```\w*\s*([{\[].*?)```[ \t]*$", re.DOTALL | re.MULTILINE)
LONGEST_CONTENT = 2**18  # characters; a longer reply is not parsed


@dataclass
class Reply:
    """What came of one request. It is usable only if it has `strings`, and an empty list means no entities."""

    strings: list[tuple[str, str]] | None = None  # each with its type
    problem: str = ""  # refused, cut, unreadable or failed
    detail: str = ""  # the server's or the model's own words on that problem
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def is_usable(self) -> bool:
        return self.strings is not None

    @property
    def reason(self) -> str:
        return f"{self.problem}: {self.detail}"


def read_completion(body: str) -> Reply:
    """Reads the body of a chat completion. Nothing in it is trusted to have the shape that it should."""
    completion = _parse(body)
    match completion:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            reply = _read_message(message, choice.get("finish_reason"))
        case _:
            reply = Reply(problem="failed", detail=f"not a chat completion: {body}")
    match completion:
        case {"usage": {"prompt_tokens": int(prompt_tokens), "completion_tokens": int(completion_tokens)}}:
            reply.prompt_tokens = prompt_tokens
            reply.completion_tokens = completion_tokens
    return reply


def _read_message(message: dict[str, Any], finish_reason: Any) -> Reply:
    content = message.get("content")
    if message.get("refusal") or finish_reason == "content_filter":
        return Reply(problem="refused", detail=str(message.get("refusal") or "by the content filter"))
    if finish_reason == "length":
        return Reply(problem="cut", detail="the reply ran out of tokens; raise --max-tokens, or lower --piece-size")
    strings = read_strings(content) if isinstance(content, str) and len(content) <= LONGEST_CONTENT else None
    if strings is None:
        return Reply(problem="unreadable", detail=str(content or "the reply is empty"))
    return Reply(strings)


def read_strings(content: str) -> list[tuple[str, str]] | None:
    """Returns the strings and types of a reply, or None if it does not hold exactly one whole list of them.

    A model that is not held to a schema may think aloud first, and put a code fence or a sentence around its JSON.
    """
    value = _parse(content)
    if value is None:
        answer = content.rpartition("</think>")[2]
        if "<think>" in answer:
            return None
        blocks = FENCED.findall(answer) if answer.count("```") == 2 else []
        value = _parse(blocks[0] if blocks else answer)
        if value is None:
            value = _parse(answer[answer.find("{") : answer.rfind("}") + 1])
            if not (isinstance(value, dict) and value.get("entities")):  # a refusal may quote the empty list
                return None
    return _strings_in(value)


def _strings_in(value: Any) -> list[tuple[str, str]] | None:
    if isinstance(value, dict) and (value.get("error") or value.get("refusal")):
        return None
    items = value.get("entities") if isinstance(value, dict) else value
    if not isinstance(items, list):
        return None
    strings = []
    for item in items:
        match item:
            case {"text": str(text), "type": str(label)}:
                strings.append((text.strip(), label))
            case _:
                return None
    return strings


def _parse(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


@dataclass
class Slips:
    """Counts what the model got wrong in replies that were usable all the same."""

    invented: Counter[str] = field(default_factory=Counter)  # strings that the text does not hold
    unknown_types: Counter[str] = field(default_factory=Counter)
    repeats: int = 0  # later mentions of a string that was listed only once


def place_reply(part: Document, strings: list[tuple[str, str]], types: Types, slips: Slips) -> list[Span]:
    """Returns the spans of a reply's strings among the words of `part`, and counts the rest in `slips`."""
    names = {type_key(name): name for name in types}
    placement = place_strings(part, strings)
    spans: dict[tuple[int, int], Span] = {}  # of two types for one place, the first stays
    for (string, label), span in zip(strings, placement.spans, strict=True):
        if span is None:
            slips.invented[string] += 1
        if type_key(label) not in names:
            slips.unknown_types[label] += 1
        elif span:
            spans.setdefault(span[:2], span)
    # A model that lists some name twice is listing every mention. Any other may have listed each name only once.
    if len(set(strings)) == len(strings):
        repeats = [span for span in placement.repeats if type_key(span.label) in names]
        spans |= {span[:2]: span for span in repeats}
        slips.repeats += len(repeats)
    return sorted(span._replace(label=names[type_key(span.label)]) for span in spans.values())
