"""Shows predictions in a terminal, with brackets around their entities."""

from collections.abc import Iterator, Mapping
from typing import Any

from ner.report.escaping import for_terminal

Entity = Mapping[str, Any]  # of a record
ANSI_COLOURS = (36, 33, 35, 32, 34, 31)


def highlight(record: dict[str, Any], colour: bool, linked: bool = False, with_facts: bool = False) -> str:
    """Mark a record's entities in its text, as in `[Ada PER] sang`. A line may follow for each relation or fact."""
    entities = record["entities"]
    lines = [_marked(for_terminal(record["text"]), entities, colour)]
    links = [((each["head"], each["tail"]), each) for each in record.get("relations", [])] if linked else []
    links += [(each["evidence"], each) for each in record["facts"]] if with_facts else []
    for places, link in links:
        head, tail = (" ".join(entities[place]["text"].split()) for place in places)
        lines.append(for_terminal(f"  {head} → {link['label']} → {tail} ({link['score']:.2f})"))
    return "\n".join(lines)


def pieces(text: str, entities: list[Entity]) -> Iterator[tuple[str, Entity | None, Entity | None]]:
    """Cut a text at the edges of nested entities. Yield each piece with the entity that then opens or closes."""
    position = 0
    still_open: list[Entity] = []
    for entity in [*sorted(entities, key=lambda entity: (entity["start"], -entity["end"])), None]:
        start = entity["start"] if entity else len(text)
        while still_open and still_open[-1]["end"] <= start:
            closed = still_open.pop()
            yield text[position : closed["end"]], None, closed
            position = max(position, closed["end"])
        yield text[position:start], entity, None
        position = start
        if entity:
            still_open.append(entity)


def _marked(text: str, entities: list[Entity], colour: bool) -> str:
    """Put brackets around each entity, as in `[the mayor of [Rome LOC] PER]`."""
    parts = []
    colours = ["\x1b[0m" if colour else ""]  # of the plain text, and then of each entity that is open
    for piece, opened, closed in pieces(text, entities):
        parts.append(piece)
        if opened:
            colours.append(_colour_of(opened["label"]) if colour else "")
            parts.append(f"{colours[-1]}[")
        elif closed:
            colours.pop()
            label = " ".join(filter(None, [closed["label"], closed.get("id")]))
            parts.append(f" {for_terminal(label)}]{colours[-1]}")
    return "".join(parts)


def _colour_of(label: str) -> str:
    """Return the code for bold text, in a colour that depends only on the label."""
    code = ANSI_COLOURS[sum(for_terminal(label).encode()) % len(ANSI_COLOURS)]
    return f"\x1b[1;{code}m"
