"""Sends requests side by side, keeps each reply, and stops a job that is going nowhere."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from ner.labelling.llm.endpoint import Endpoint
from ner.labelling.llm.kept import keep_reply
from ner.labelling.llm.prompt import Message
from ner.labelling.llm.reply import Reply
from ner.messages import UserError

MOST_FAILURES_IN_A_ROW = 16


class Asker:
    """Adds to `replies`, and to the file that they came from."""

    def __init__(self, endpoint: Endpoint, parallel: int, replies: dict[str, Reply], path: Path) -> None:
        self.endpoint = endpoint
        self.parallel = parallel
        self.replies = replies
        self.path = path
        self.received: list[Reply] = []  # in this run
        self.failures_in_a_row = 0
        self.error: UserError | OSError | None = None

    async def ask_all(self, prompts: dict[str, list[Message]]) -> None:
        """Asks for each prompt, by its digest, unless it has a usable reply."""
        wanted = [digest for digest in prompts if digest not in self.replies or not self.replies[digest].is_usable]
        wanted.sort(key=self.replies.__contains__)  # those that failed before must not stand in the others' way
        queue = iter(wanted)
        with tqdm(total=len(wanted), unit="request", leave=False, disable=None) as progress:
            if not self.endpoint.has_answered:  # one request alone shows a wrong key, or that a schema is rejected
                await self._work(islice(queue, 1), prompts, progress)
            await asyncio.gather(*(self._work(queue, prompts, progress) for _ in range(self.parallel)))
        if self.error:
            raise self.error

    async def _work(self, queue: Iterator[str], prompts: dict[str, list[Message]], progress: tqdm) -> None:
        # An error is not raised here, so that the replies that are on their way, and paid for, are still kept.
        while not self.error and (digest := next(queue, None)):
            try:
                self._keep(digest, await self.endpoint.ask(prompts[digest]))
            except (UserError, OSError) as error:
                self.error = self.error or error
            progress.update()

    def _keep(self, digest: str, reply: Reply) -> None:
        if reply.is_usable:
            self.failures_in_a_row = 0
        elif digest not in self.replies:  # a text that fails again says nothing of the server
            self.failures_in_a_row += 1
        keep_reply(self.path, digest, reply)
        self.replies[digest] = reply
        self.received.append(reply)
        if self.failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            problem = f"{MOST_FAILURES_IN_A_ROW} requests in a row got no usable reply (the last was {reply.reason})"
            raise UserError(f"{problem}; check --endpoint and --model, then go on with --resume")
