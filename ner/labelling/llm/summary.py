"""What `ner label` tells the user: the size of a job beforehand, and at the end what it found and what it cost."""

from collections.abc import Sequence
from typing import TypedDict

from ner.labelling.llm.prompt import Message
from ner.labelling.llm.reply import Reply
from ner.messages import counted
from ner.report.terminal import MAX_LISTED, format_scores, join_lines
from ner.scoring.scores import ScoreReport


class Estimate(TypedDict):
    prompt: list[Message]  # of the first request
    texts: int
    gold_sentences: int
    requests: int  # still to be made
    reused: int  # requests that have a usable reply already
    prompt_tokens: int  # a rough figure


class Tokens(TypedDict):
    requests: int
    prompt_tokens: int
    completion_tokens: int


class Unlabelled(TypedDict):
    place: str
    reason: str


class Summary(TypedDict):
    texts: int
    entities: dict[str, int]  # by type
    unlabelled: list[Unlabelled]
    invented: dict[str, int]
    unknown_types: dict[str, int]
    repeats: int
    used: Tokens  # in this run
    reused: Tokens  # paid for in earlier runs
    gold: ScoreReport | None


def tokens_of(replies: Sequence[Reply]) -> Tokens:
    return Tokens(
        requests=len(replies),
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        completion_tokens=sum(reply.completion_tokens for reply in replies),
    )


def format_tokens(tokens: Tokens) -> str:
    requests = counted(tokens["requests"], "request")
    if tokens["requests"] and not tokens["prompt_tokens"]:
        return f"{requests}, whose tokens the server did not count"
    return f"{requests}, {tokens['prompt_tokens']:,} prompt tokens, {tokens['completion_tokens']:,} completion tokens"


def format_estimate(estimate: Estimate) -> str:
    lines = [f"--- {message['role']} ---\n{message['content']}\n" for message in estimate["prompt"]]
    size = counted(estimate["texts"], "text")
    if estimate["gold_sentences"]:
        size += f" and {counted(estimate['gold_sentences'], 'gold sentence')}"
    lines.append(f"{size}: {counted(estimate['requests'], 'request')} to make, and {estimate['reused']:,} kept")
    lines.append(f"about {estimate['prompt_tokens']:,} prompt tokens, and the replies besides; nothing was sent")
    return join_lines(lines)


def format_summary(summary: Summary) -> str:
    lines = [format_scores({"name": "the model on the gold", **summary["gold"]})] if summary["gold"] else []
    labelled = summary["texts"] - len(summary["unlabelled"])
    by_type = ", ".join(f"{count:,} {name}" for name, count in summary["entities"].items())
    lines.append(f"labelled {labelled:,} of {counted(summary['texts'], 'text')}: {by_type}")
    lines.append(f"invented strings, left out: {_commonest(summary['invented'])}")
    lines.append(f"entities of unknown types, left out: {_commonest(summary['unknown_types'])}")
    lines.append(f"unlisted repeats of a string, marked too: {summary['repeats']:,}")
    lines.append(f"used: {format_tokens(summary['used'])}")
    if summary["reused"]["requests"]:
        lines.append(f"kept from before: {format_tokens(summary['reused'])}")
    return join_lines(lines)


def format_unlabelled(unlabelled: Sequence[Unlabelled]) -> str:
    """Lists the first few texts that have no usable reply, each with its place and the reason."""
    lines = [f"  {item['place']}: {item['reason']}" for item in unlabelled[:MAX_LISTED]]
    if len(unlabelled) > MAX_LISTED:
        lines.append(f"  and {len(unlabelled) - MAX_LISTED:,} more; --json lists all")
    return "\n".join(lines)


def _commonest(counts: dict[str, int]) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(counts)[:MAX_LISTED])
    return f"{sum(counts.values()):,}, such as {shown}" if counts else "0"
