"""Small files as people really save them."""

import re
import sys
from pathlib import Path

import charset_normalizer

from allready.model.errors import InputError

MAX_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read(path: str) -> str:
    """Without the invisible characters that come with text from a web page or a spreadsheet."""
    return re.sub("[\ufeff\u200b\u2060\x1a]", "", exactly(path)).replace("\xa0", " ")


def exactly(path: str) -> str:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(Path(path).expanduser(), "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 MiB.", "Is it the right file?")
    # The library ranks readings by how much they look like prose. Whatever can be read as UTF-8 is UTF-8.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    text = str(
        min(readings, key=lambda own: "utf_8" not in own.could_be_from_charset or "\0" in str(own), default="\0")
    )
    if "\0" in text:
        raise InputError(f"{path} is not a text file.", "If it is a spreadsheet, save it as CSV.")
    return re.sub(r"\r+\n|\r", "\n", text)
