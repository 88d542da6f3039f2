"""Turn bytes into text and lines: gzip, encodings, line ends, and the limits on size."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import chardet

from ner.data.source import option
from ner.messages import UserError, warn

MAX_BYTES = 2**30  # of one file that is read whole, once decompressed
MAX_LINE = 2**24  # characters; a JSON file may be a single line of any length
CHUNK_BYTES = 2**17
CHUNKS_TO_JUDGE = 64  # an encoding other than UTF-8 is judged on this many
GZIP_SIGNATURE = b"\x1f\x8b"
BLOCK_BYTES = 64  # skipping whole blocks keeps the units of UTF-16 and UTF-32 in step
TELLING_BYTE = re.compile(rb"[\x00\x80-\xff]")  # ASCII has none of these
NON_ASCII = re.compile(r"[^\x00-\x7f]")
# CR CR LF comes from writing CR LF through a Windows text stream.
LINE_END = re.compile(r"\r{0,2}\n|\r")
LINE = re.compile(rf"[^\r\n]*(?:{LINE_END.pattern})|[^\r\n]+")
NOT_TEXT = {
    b"%PDF-": "a PDF file; convert it to text first, as with `pdftotext FILE.pdf`",
    b"{\\rtf": "an RTF file; convert it to text first, as with `pandoc FILE.rtf -t plain -o FILE.txt`",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file; convert it with `soffice --convert-to txt FILE.doc`, or to csv",
    b"BZh91AY": "a bzip2 file; unpack it with `bunzip2`, since only gzip is read",
    b"\xfd7zXZ": "an xz file; unpack it with `unxz`, since only gzip is read",
    b"\x28\xb5\x2f\xfd": "a Zstandard file; unpack it with `unzstd`, since only gzip is read",
}

Report = Callable[[str], None]


class Text(NamedTuple):
    text: str
    encoding: str


def read_text(path: Path) -> Text:
    return decode(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    """Read a whole file, and decompress it if it is gzipped."""
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return join_chunks(read_chunks(file, str(path)), str(path))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}; check the path") from error


def read_chunks(file: io.BufferedReader, where: str) -> Iterator[bytes]:
    """Yield whatever has arrived, decompressed, so that a line that is typed or piped in is answered at once."""
    read = file.read if file.seekable() else file.read1
    if file.peek(2).startswith(GZIP_SIGNATURE):
        read = gzip.GzipFile(fileobj=file).read
    try:
        while chunk := read(CHUNK_BYTES):
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{where} is a damaged gzip file ({error}); copy or download it again") from error


def join_chunks(chunks: Iterable[bytes], where: str) -> bytes:
    data = io.BytesIO()
    for chunk in chunks:
        check_size(data.tell() + len(chunk), where)
        data.write(chunk)
    return data.getvalue()


def check_size(size: int, where: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{where} is past the limit of {MAX_BYTES:,} bytes, uncompressed; split it into several files")


def decode(data: bytes, where: str, encoding: str | None = None, report: Report | None = None) -> Text:
    """Decode a whole file. A guess other than Unicode is told to `report`, which by default prints a warning."""
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    report = report or (lambda guess: warn(f"{where}: not Unicode, so {guess}"))
    pieces = list(decode_chunks(chunks, where, encoding, report))
    return Text("".join(piece.text for piece in pieces), pieces[-1].encoding)


def decode_chunks(chunks: Iterator[bytes], where: str, given: str | None, report: Report) -> Iterator[Text]:
    """Decode a file as it comes. Unless an encoding is `given`, the first bytes that are not ASCII settle it."""
    encoding = given or "utf-8"
    check_encoding(encoding, where)
    decoder = codecs.getincrementaldecoder(encoding)()
    is_settled = bool(given)
    line = 1
    for number, chunk in enumerate(chain(chunks, [b""])):
        if number == 0 and (kind := next((kind for mark, kind in NOT_TEXT.items() if chunk.startswith(mark)), None)):
            raise UserError(f"{where} is {kind}")
        if not is_settled and TELLING_BYTE.search(chunk):
            is_settled = True
            if not is_mostly_utf_8(chunk):
                chunk += b"".join(islice(chunks, CHUNKS_TO_JUDGE))
                encoding = detect_encoding(chunk)
                decoder = codecs.getincrementaldecoder(encoding)()
            if not encoding.startswith("utf") and b"\0" not in chunk:
                report(describe_guess(chunk.decode(encoding, "replace"), encoding))
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            sound = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line += sound.count(b"\n")
            remedy = f"mend the line, or name another encoding with {option('encoding')}"
            raise UserError(f"{where}, line {line}: not valid {encoding}, or binary data; {remedy}") from error
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise UserError(
                f"{where}, line {line}: this is binary data, not text; export it as text, CSV, JSON or xlsx"
            )
        line += text.count("\n")
        yield Text(text if number else text.removeprefix("\ufeff"), encoding)


def is_mostly_utf_8(data: bytes) -> bool:
    """Say whether bytes hold no fewer characters of UTF-8 than stray bytes. Other encodings seldom form one."""
    sound = data.decode(errors="ignore")
    stray = len(data.decode(errors="replace")) - len(sound)
    return b"\0" not in data and len(sound) - len(sound.encode("ascii", "ignore")) >= stray


def detect_encoding(data: bytes) -> str:
    """Ask chardet for the encoding of bytes that are not plainly UTF-8."""
    if is_mostly_utf_8(data):  # with stray bytes, for which chardet would take it for another encoding
        return "utf-8"
    first = next(TELLING_BYTE.finditer(data)).start()
    # chardet judges by the start of what it is given, and a long run of ASCII would tell it nothing.
    sample = data[first - first % BLOCK_BYTES :]
    # It allows for a character that is cut off only where it is told that the data goes on.
    examined = len(sample) - 1 if len(data) > CHUNK_BYTES and len(sample) > BLOCK_BYTES else len(sample)
    return chardet.detect(sample, max_bytes=examined, prefer_superset=True, compat_names=False)["encoding"] or "utf-8"


def check_encoding(encoding: str, where: str) -> None:
    try:
        b"0000".decode(encoding, "ignore")
    except (LookupError, UnicodeError) as error:
        raise UserError(f"{where}: there is no encoding called {encoding!r}; try one such as cp1252") from error


def describe_guess(text: str, encoding: str) -> str:
    """Say which encoding was guessed, with some text by which the user can judge it."""
    first = NON_ASCII.search(text)
    start = max(first.start() - 12, 0) if first else 0
    excerpt = " ".join(text[start : start + 40].split())
    return f"read as {encoding}, giving {excerpt!r}; if that is wrong, set {option('encoding')}"


class Lines:
    """The lines of a text that comes in pieces. Each keeps its line end."""

    def __init__(self, pieces: Iterable[str], where: str) -> None:
        self.pieces = pieces
        self.where = where
        self.arrived = 0  # how many are whole so far; to ask for one more may mean waiting for a pipe

    def __iter__(self) -> Iterator[str]:
        rest = ""
        for piece in self.pieces:
            rest += piece
            cut = max(rest.rfind("\n"), rest.rfind("\r", 0, -2)) + 1  # a CR at the very end may be followed by LF
            lines = LINE.findall(rest, 0, cut)
            rest = rest[cut:]
            self.arrived += len(lines)
            yield from lines
            if len(rest) > MAX_LINE:
                raise line_too_long(self.where, self.arrived + 1)
        yield from LINE.findall(rest)


def split_lines(text: str, where: str) -> list[str]:
    """Split at CR and LF only. `str.splitlines` would also cut words at U+0085 and U+2028."""
    lines = unify_line_ends(text).split("\n")
    if max(map(len, lines)) > MAX_LINE:
        number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE)
        raise line_too_long(where, number)
    return lines


def unify_line_ends(text: str) -> str:
    return LINE_END.sub("\n", text) if "\r" in text else text


def line_too_long(where: str, number: int) -> UserError:
    return UserError(f"{where}, line {number}: past the limit of {MAX_LINE:,} characters a line; break it up")
