"""Where the text goes, and which key may go with it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ner.messages import UserError, warn

THIS_MACHINE = re.compile(r"localhost|127(?:\.\d+){3}|0\.0\.0\.0|::1")
PRINTABLE_ASCII = re.compile("[!-~]+")
URL_EXAMPLE = "such as http://localhost:8080/v1"
KEY_FRAGMENT = 8  # characters; a server may quote only a part of the key
SHORTEST_SECRET = 4  # characters; a shorter key is a placeholder, and would be found in ordinary words


@dataclass(frozen=True)
class Address:
    url: str
    key: str = field(repr=False)  # empty if none is to be sent

    @property
    def is_local(self) -> bool:
        return THIS_MACHINE.fullmatch(urlsplit(self.url).hostname or "") is not None

    def without_key(self, text: str) -> str:
        """Hides each word that holds the key, or a part of it, in a text that came from the server."""
        if len(self.key) < SHORTEST_SECRET:
            return text
        starts = range(max(len(self.key) - KEY_FRAGMENT, 0) + 1)
        fragments = [self.key[start : start + KEY_FRAGMENT] for start in starts]
        return re.sub(r"\S+", lambda word: "[key]" if any(part in word[0] for part in fragments) else word[0], text)


def find_address(url: str, key_variable: str | None) -> Address:
    """Checks `--endpoint`, and reads its key from the environment. No message quotes what might be a key."""
    origin = _origin(url)
    if origin is None:
        raise UserError(f"--endpoint should be an address that starts with http:// or https://, {URL_EXAMPLE}")
    address = Address(url.rstrip("/").removesuffix("/chat/completions"), _read_key(origin, key_variable))
    if re.search("[@?#]", url) or (len(address.key) > KEY_FRAGMENT and address.key in url):
        remedy = "put any key in an environment variable, and name that with --key-env"
        raise UserError(f"--endpoint cannot hold a password, a key or a query; {remedy}")
    if address.key and origin[0] == "http" and not address.is_local:
        warn(f"{address.url} is not encrypted, so others on the network can read the key and the text")
    return address


def _origin(url: str) -> tuple[str, str, int] | None:
    """Returns the scheme, the host and the port, or None if `url` is not a web address."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, 0)
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname or not PRINTABLE_ASCII.fullmatch(url):
        return None
    return parts.scheme, parts.hostname, port


def _read_key(origin: tuple[str, str, int], variable: str | None) -> str:
    if variable is not None:
        key = os.environ.get(variable, "").strip()
        if not key:
            raise UserError("--key-env names no variable that is set; give it the variable's name, and not the key")
    else:
        # Many people have this variable set all the time. Only the service that it is meant for may see it.
        owner = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
        key = os.environ.get("OPENAI_API_KEY", "").strip() if origin == _origin(owner) else ""
    if key and not PRINTABLE_ASCII.fullmatch(key):
        raise UserError(f"{variable or 'OPENAI_API_KEY'} holds a space or a character that no key has; set it again")
    return key
