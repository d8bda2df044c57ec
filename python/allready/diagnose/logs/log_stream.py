"""A log of any size, encoding or line length, as pieces of clean UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator

import charset_normalizer

_PIECE = 1 << 20
# Pieces overlap, so that a message and its traceback are whole in one of them.
_OVERLAP = 1 << 13
_COLOURS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_ESCAPED_COLOURS = re.compile(rb"(?:\\u001b|\\x1b|\\033|\^\[|\xe2\x90\x9b)\[[0-9;]*m")
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def pieces(source: io.BufferedReader) -> Iterator[bytes]:
    blocks = _unpacked(source) if source.peek(2)[:2] == b"\x1f\x8b" else iter(lambda: source.read(_PIECE), b"")
    data = next(blocks, b"")
    # Only a wide encoding has a NUL in every line. Whatever else a log is in, its messages are ASCII.
    wide = charset_normalizer.from_bytes(data[:4096], cp_isolation=_WIDE).best() if b"\0" in data[:4096] else None
    decoder = codecs.getincrementaldecoder(wide.encoding)(errors="replace") if wide else None
    short, carried = len(data) < _PIECE, b""
    data = data.removeprefix(codecs.BOM_UTF8)
    while data:
        raw = carried + (decoder.decode(data).encode() if decoder else data)
        # What is carried over starts with a line where there is one, or `^` would match in mid-line.
        tail = raw[-_OVERLAP:]
        carried = tail[tail.find(b"\n") + 1 :] if b"\n" in tail else b"..." + tail
        yield (piece := _cleaned(raw))
        if short and (joined := _unwrapped(piece)):
            yield joined
        data = next(blocks, b"")


def _unpacked(source: io.BufferedReader) -> Iterator[bytes]:
    """As far as it goes: a job that is killed leaves its log cut short."""
    stream, block, any_read = gzip.GzipFile(fileobj=source), bytearray(), False
    try:
        while more := stream.read1(1 << 16):
            block += more
            any_read = True
            if len(block) >= _PIECE:
                yield bytes(block)
                block.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        if not any_read:
            raise OSError(f"it is a damaged gzip file ({error})") from None
    yield bytes(block)


def _cleaned(data: bytes) -> bytes:
    if b"\x1b" in data:
        data = _COLOURS.sub(b"", data)
    if b"\\" in data:  # a traceback inside JSON
        data = _ESCAPED_COLOURS.sub(b"", data) if b"[0m" in data else data
        data = data.replace(b"\\\\", b"\\").replace(b"\\r", b"").replace(b"\\n", b"\n").replace(b'\\"', b'"')
    if b"&" in data:  # from a web page
        data = data.replace(b"&lt;", b"<").replace(b"&gt;", b">").replace(b"&quot;", b'"').replace(b"&#39;", b"'")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\xc2\xa0", b" ")


def _unwrapped(data: bytes) -> bytes | None:
    """The text as it was before a terminal or a mail program broke its lines at one width, if one did."""
    lines = data.split(b"\n")
    widths = Counter(len(line) for line in lines if len(line) >= 40)
    if not widths or len(lines) > 20_000 or max(widths) > 250:
        return None
    width = max(widths)
    joined = []
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        word = len(following.split(b" ", 1)[0])
        in_a_word = len(line) == width and (widths[width] > 1 and b" " not in (line[-1:], following[:1]))
        at_a_space = len(line) + 1 + word > width
        joined.append(line + (b"" if in_a_word or not following else b" " if at_a_space else b"\n"))
    return b"".join(joined)
