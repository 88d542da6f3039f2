"""The work of `ner label`: plans the requests, asks for those that have no reply, and writes the corpus."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ner.data.source import Corpus, Source
from ner.data.to_record import set_aside, to_record
from ner.labelling.llm.address import Address
from ner.labelling.llm.asking import Asker
from ner.labelling.llm.endpoint import Endpoint, Limits
from ner.labelling.llm.gold import Examples, Gold
from ner.labelling.llm.kept import digest_of, is_as_written, keep_checksum, read_replies, replies_file
from ner.labelling.llm.pieces import cut_into_pieces
from ner.labelling.llm.prompt import Message, Types, write_prompt
from ner.labelling.llm.reply import Reply, Slips, place_reply
from ner.labelling.llm.summary import Estimate, Summary, Unlabelled, format_tokens, tokens_of
from ner.messages import UserError, counted, note, warn
from ner.report.terminal import f1_with_interval
from ner.scoring.passages import pair_up
from ner.scoring.scores import ScoreReport, score_passages
from ner.serving.output import Tagged, check_output, write_tagged
from ner.serving.table_writers import writing
from ner.storage import as_json_line, locked
from ner.text.document import Document

BYTES_PER_TOKEN = 4  # the usual rough figure for English


class Text(NamedTuple):
    """A document, and for each of its pieces the digest of the request, with the words that it asks about."""

    document: Document
    requests: list[tuple[str, Document]]


@dataclass(frozen=True)
class Job:
    model: str
    types: Types
    texts: list[Text]
    gold: list[Text]  # those that the model is scored on
    prompts: dict[str, list[Message]]  # by digest, so that a repeated text is asked about once


def plan_job(
    documents: Iterable[Document], model: str, types: Types, gold: Gold, example_count: int, piece_size: int
) -> Job:
    """Writes a prompt for each piece of each document, and of each gold sentence that is to be scored."""
    examples = Examples(gold.examples, example_count)
    prompts = {}

    def plan(document: Document) -> Text:
        requests = []
        for piece in cut_into_pieces(document, piece_size):
            prompt = write_prompt(types, examples.nearest(piece.part), piece.text)
            digest = digest_of(model, prompt)
            prompts[digest] = prompt
            requests.append((digest, piece.part))
        return Text(document, requests)

    texts = [plan(document.with_text()) for document in documents]
    return Job(model, types, texts, list(map(plan, gold.scored)), prompts)


def estimate_job(job: Job, out: Path | None) -> Estimate:
    """Measures what is still to be asked for. It sends nothing, and writes nothing."""
    replies = read_replies(replies_file(out)) if out else {}
    kept = {digest for digest, reply in replies.items() if reply.is_usable}
    wanted = [prompt for digest, prompt in job.prompts.items() if digest not in kept]
    size = sum(len(message["content"].encode()) for prompt in wanted for message in prompt)
    return Estimate(
        prompt=next(iter(job.prompts.values()), []),
        texts=len(job.texts),
        gold_sentences=len(job.gold),
        requests=len(wanted),
        reused=len(job.prompts) - len(wanted),
        prompt_tokens=size // BYTES_PER_TOKEN,
    )


def check_out(out: Path, style: str, resume: bool) -> None:
    """Refuses to write over labels that may have been paid for, or corrected."""
    check_output(None, style, out)
    if out.exists() and not (out.is_file() or out.is_dir()):
        raise UserError(f"--out {out} is not a file; name one, since the replies are kept beside it")
    kept = replies_file(out)
    if kept.exists() and not resume:
        raise UserError(f"{kept.parent} holds replies already; give --resume to use them, or choose another --out")
    if out.is_file() and out.stat().st_size and not is_as_written(out):
        problem = "is not as `ner label` wrote it, and may hold corrections"
        raise UserError(f"{out} {problem}; move it away, or choose another --out")


def run_job(job: Job, address: Address, limits: Limits, out: Path, style: str) -> Summary:
    path = replies_file(out)
    endpoint = Endpoint(address, job.model, job.types, limits)
    with locked(path.parent, f"another process is writing {out}; wait, or choose another --out"):
        replies = read_replies(path)
        reused = [replies[digest] for digest in job.prompts if digest in replies and replies[digest].is_usable]
        asker = Asker(endpoint, limits.parallel, replies, path)
        note(f"asking {job.model} at {address.url}: {counted(len(job.prompts) - len(reused), 'request')}")
        try:
            scores = asyncio.run(_ask(job, asker))
        except BaseException:
            if asker.received:
                note(f"{format_tokens(tokens_of(asker.received))}; --resume goes on from the replies in {path.parent}")
            raise

        slips = Slips()
        labelled = [label_text(text, replies, job.types, slips) for text in job.texts]
        if labelled:
            write_corpus(labelled, out, style, job.types)
    return Summary(
        texts=len(labelled),
        entities={name: sum(span.label == name for item in labelled for span in item.entities) for name in job.types},
        unlabelled=[Unlabelled(place=item.place(), reason=item.ruined) for item in labelled if item.ruined],
        invented=dict(slips.invented.most_common()),
        unknown_types=dict(slips.unknown_types.most_common()),
        repeats=slips.repeats,
        used=tokens_of(asker.received),
        reused=tokens_of(reused),
        gold=scores,
    )


async def _ask(job: Job, asker: Asker) -> ScoreReport | None:
    """Asks about the gold first, so that the user sees its score in time to stop the rest."""
    async with asker.endpoint.client:
        gold_prompts = {digest: job.prompts[digest] for text in job.gold for digest, _ in text.requests}
        await asker.ask_all(gold_prompts)
        scores = score_gold(job, asker.replies)
        await asker.ask_all({digest: prompt for digest, prompt in job.prompts.items() if digest not in gold_prompts})
    return scores


def score_gold(job: Job, replies: dict[str, Reply]) -> ScoreReport | None:
    """Scores the model on the gold sentences for which it gave a usable reply."""
    labelled = [label_text(text, replies, job.types, Slips()) for text in job.gold]
    if reasons := [document.ruined for document in labelled if document.ruined]:
        problem = f"{len(reasons)} of the {len(labelled)} gold sentences got no usable reply (one was {reasons[0]})"
        if len(reasons) == len(labelled) > 1:
            raise UserError(f"{problem}; check --endpoint and --model, then go on with --resume")
        warn(f"{problem}, and are not scored")
    gold = [text.document for text, document in zip(job.gold, labelled, strict=True) if not document.ruined]
    if not gold:
        return None
    scores = score_passages(pair_up(gold, [document for document in labelled if not document.ruined]))
    note(f"F1 on {counted(len(gold), 'gold sentence')}: {f1_with_interval(scores)}")
    return scores


def label_text(text: Text, replies: dict[str, Reply], types: Types, slips: Slips) -> Document:
    """Returns a document with the model's entities alone. It is `ruined` if any piece has no usable reply."""
    given = text.document
    document = Document([], given.text, fields=given.fields, line=given.line, origin=given.origin)
    for digest, _ in text.requests:
        if not replies[digest].is_usable:
            return replace(document, ruined=replies[digest].reason)
    for digest, part in text.requests:
        document.entities += place_reply(part, replies[digest].strings or [], types, slips)
    return document


def write_corpus(documents: Sequence[Document], out: Path, style: str, types: Types) -> None:
    """Writes the documents. Only JSON Lines can say that a text is unlabelled, so the other styles leave it out."""
    if style != "json":
        part = Corpus(Source(str(out)), out.name, str(out))
        write_tagged((Tagged(part, item, item) for item in documents if not item.ruined), style, out, list(types))
        return
    with writing(out) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for document in documents:
            record = to_record(document)
            if document.ruined:
                record = set_aside(record, ["unlabelled"]) | {"entities": None, "unlabelled": document.ruined}
            file.write(as_json_line(record) + "\n")
    keep_checksum(out)
