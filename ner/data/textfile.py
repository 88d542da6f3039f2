"""Bytes to text: gzip, encodings, line ends, and the limits on size."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from ner.data.source import option
from ner.messages import UserError

MAX_BYTES = 2**30  # of one file, once decompressed
MAX_LINE = 2**24  # characters; a JSON file may be a single line of any length
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text(NamedTuple):
    text: str
    encoding: str


def read_text(path: Path, encoding: str | None = None) -> Text:
    return decode(read_bytes(path), str(path), encoding)


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        return decompress(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}; check the path") from error


def decompress(data: bytes, where: str) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        # Measuring first means that a file past the limit never fills the memory.
        check_size(gzip.GzipFile(fileobj=io.BytesIO(data)).seek(MAX_BYTES + 1), where)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{where} is a damaged gzip file ({error}); copy or download it again") from error


def check_size(size: int, where: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{where} is past the limit of {MAX_BYTES:,} bytes, uncompressed; split it into several files")


def decode(data: bytes, where: str, encoding: str | None = None) -> Text:
    encoding = encoding or detect_encoding(data, where)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise UserError(f"{where}: there is no encoding called {encoding!r}") from error
    except UnicodeError as error:
        raise undecodable(data, error, where, encoding) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{where}, line {line}: this is binary data, not text; export it as text, CSV, JSON or xlsx")
    return Text(text, encoding)


def undecodable(data: bytes, error: UnicodeError, where: str, encoding: str, lines_before: int = 0) -> UserError:
    line = lines_before + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
    return UserError(f"{where}, line {line}: not valid {encoding}; mend the line, or set {option('encoding')}")


def detect_encoding(data: bytes, where: str) -> str:
    """Windows-1252 is assumed only where the bytes look like Western text, since any bytes would decode as that."""
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:4000:2].count(0), data[1:4000:2].count(0)
    if max(even, odd) > max(10 * min(even, odd), len(data[:4000]) // 20):
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        data.decode("utf-8")
        return "utf-8"
    except UnicodeDecodeError as error:
        if b"\0" not in data and not _looks_western(data):
            raise undecodable(data, error, where, "UTF-8") from error
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "cp1252"


def _looks_western(data: bytes) -> bool:
    high = b" ".join(re.findall(rb"[\x80-\xff]+", data))
    total = len(high) - high.count(b" ")
    valid_utf8 = len(high.decode("utf-8", "ignore").replace(" ", "").encode())
    # Western accents stand among ASCII letters, whereas other scripts make whole words of such bytes.
    apart = sum(map(len, re.findall(rb"(?<![a-zA-Z\x80-\xff])[\x80-\xff]{2,}+(?![a-zA-Z])", data)))
    # Symbols such as ³ and ± within a word are the letters of a Central European code page.
    central = re.search(rb"[a-zA-Z][\xa3\xa5\xb1\xb3\xb9\xbe][a-z\xe0-\xff]", data)
    return 3 * max(valid_utf8, apart) <= total and not central


def split_lines(text: str, where: str) -> list[str]:
    """Only CR and LF end a line. `str.splitlines` would also cut words at U+0085 and U+2028."""
    lines = unify_line_ends(text).split("\n")
    if max(map(len, lines)) > MAX_LINE:
        number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE)
        raise line_too_long(where, number)
    return lines


def unify_line_ends(text: str) -> str:
    # CR CR LF comes from writing CR LF through a Windows text stream; two bare CRs are a blank line on an old Mac.
    doubled = text.count("\r\r\n") == text.count("\n")
    return text.replace("\r\r\n" if doubled else "\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def line_too_long(where: str, number: int) -> UserError:
    return UserError(f"{where}, line {number}: past the limit of {MAX_LINE:,} characters a line; break it up")
