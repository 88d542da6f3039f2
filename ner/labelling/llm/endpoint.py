"""Asks an OpenAI-compatible server, and tells a failure of one text from one that would befall them all."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ner.labelling.llm.address import Address
from ner.labelling.llm.prompt import Message, Types, reply_format
from ner.labelling.llm.reply import Reply, read_completion
from ner.messages import UserError, import_extra, note

# The client would add others from the environment, such as an organisation's id, which are for one service only.
HEADERS_SENT = ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")
NO_CONNECTION = ("ConnectError", "ConnectTimeout", "ProxyError")
MAY_REJECT_AN_OPTION = (400, 415, 422, 500, 501)
# Some services answer these two mistakes with the status of any other bad request.
WRONG_KEY = re.compile(r"(?:invalid|incorrect) api.key|api.key (?:is )?(?:not valid|invalid)", re.IGNORECASE)
WRONG_MODEL = re.compile(
    r"(?:invalid|unknown|no such|not a valid) model|model\b.{0,100}\b(?:not found|not exist)", re.IGNORECASE
)
LONGEST_DETAIL = 240  # characters


@dataclass(frozen=True)
class Limits:
    parallel: int  # requests at a time
    timeout: float  # seconds for each try
    retries: int
    max_tokens: int  # of a reply


class Endpoint:
    """One model on one server. The `openai` client makes the requests, and retries them."""

    def __init__(self, address: Address, model: str, types: Types, limits: Limits) -> None:
        self.openai = import_extra("openai", "ner label")
        self.address = address
        self.model = model
        self.options = {
            "response_format": reply_format(types),
            "temperature": 0,
            "max_completion_tokens": limits.max_tokens,
        }
        self.has_answered = False
        # A redirect or a proxy would take the text to a place that the user did not name.
        http_client = self.openai.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=not address.is_local, event_hooks={"request": [self._set_headers]}
        )
        self.client = self.openai.AsyncOpenAI(
            base_url=address.url,
            api_key="unused",  # the client insists on one, and would take it from the environment
            timeout=limits.timeout,
            max_retries=limits.retries,
            http_client=http_client,
        )

    async def _set_headers(self, request: Any) -> None:
        for name in set(request.headers).difference(HEADERS_SENT):
            del request.headers[name]
        if self.address.key:
            request.headers["authorization"] = f"Bearer {self.address.key}"

    async def ask(self, prompt: Sequence[Message]) -> Reply:
        """Returns the reply, usable or not, with no key in it. A mistake that no text could get past is raised."""
        reply = await self._ask(prompt, self.options, may_drop_options=not self.has_answered)
        reply.detail = self._quote(reply.detail)
        if reply.strings:
            sent = "\n".join(message["content"] for message in prompt)

            def safe(string: str) -> str:
                return string if string in sent else self.address.without_key(string)

            reply.strings = [(safe(string), safe(label)) for string, label in reply.strings]
        return reply

    async def _ask(self, prompt: Sequence[Message], options: dict[str, Any], may_drop_options: bool) -> Reply:
        request = {"model": self.model, "messages": prompt, **options}
        try:
            body = await self.client.post("/chat/completions", body=request, cast_to=str)  # as text, for it may be junk
        except self.openai.APIConnectionError as error:
            return self._without_answer(error)
        except self.openai.APIStatusError as error:
            status = error.status_code
            said = _message_in(error.body)
            self._check_setup(status, said)
            # Servers reject a schema in many words, so it is the suspect unless another option is named.
            rejected = next((name for name in options if name in error.response.text), "response_format")
            if may_drop_options and status in MAY_REJECT_AN_OPTION and rejected in options:
                fewer = {name: value for name, value in options.items() if name != rejected}
                return await self._ask(prompt, fewer, may_drop_options)
            if not self.has_answered and status in (400, 422) and repr(self.model) in said:
                raise self._wrong_model(status, said) from None
            return Reply(problem="failed", detail=f"status {status}: {said}")

        reply = read_completion(body)
        if reply.problem != "failed" and not self.has_answered:
            if dropped := [name for name in self.options if name not in options]:
                note(f"the server rejects {' and '.join(dropped)}, so the requests go without")
            self.options = options
            self.has_answered = True
        return reply

    def _without_answer(self, error: Exception) -> Reply:
        """Returns the failure of a request that timed out or broke off. It raises if there is no server at all."""
        if type(error.__cause__).__name__ in NO_CONNECTION:
            problem = f"{self.address.url} cannot be reached ({self._quote(str(error.__cause__) or str(error))})"
            raise UserError(f"{problem}; check --endpoint, and that the server is running") from None
        if isinstance(error, self.openai.APITimeoutError):
            return Reply(problem="failed", detail="no reply in time; raise --timeout, or lower --parallel")
        return Reply(problem="failed", detail="the connection broke")

    def _check_setup(self, status: int, said: str) -> None:
        """Raises if an error is about the key, the model or the address, and not about this one text."""
        url = self.address.url
        is_early = not self.has_answered  # later on, a 403 is more likely a filter's answer to one text
        if status == 401 or (is_early and WRONG_KEY.search(said)):
            # The server's words are left out, since they often quote the ends of the key.
            if self.address.key:
                raise UserError(f"{url} does not accept the key (status {status}); check it, and --key-env")
            remedy = "name the variable that holds it, as in --key-env OPENAI_API_KEY"
            raise UserError(f"{url} wants a key, and none was sent (status {status}); {remedy}")
        if status == 402 or (is_early and status == 403):
            remedy = "check --key-env, and the account's rights and credit"
            raise UserError(f"{url} denies access (status {status}: {self._quote(said)}); {remedy}")
        if 300 <= status < 400:
            raise UserError(f"{url} redirects (status {status}), which is not followed; give the final address")
        if status in (404, 405) or (is_early and WRONG_MODEL.search(said)):
            raise self._wrong_model(status, said)

    def _wrong_model(self, status: int, said: str) -> UserError:
        problem = f"{self.address.url} does not serve {self.model!r} (status {status}: {self._quote(said)})"
        return UserError(f"{problem}; check --model, and --endpoint, which usually ends in /v1")

    def _quote(self, said: str) -> str:
        """Shortens the server's words, between words, so that no part of a key can stay unhidden."""
        start = textwrap.shorten(said[: 10 * LONGEST_DETAIL], LONGEST_DETAIL, placeholder=" …", break_on_hyphens=False)
        return self.address.without_key(start)


def _message_in(body: object) -> str:
    """Returns the words of an error, which FastAPI's servers put under another key than OpenAI's."""
    if isinstance(body, dict):
        return str(body.get("message") or body.get("detail") or body)
    return str(body or "")
