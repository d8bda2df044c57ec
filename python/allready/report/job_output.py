"""A job's lines as people can read them. The log files on the nodes keep everything."""

import re
import time
from collections.abc import Callable

from allready.node.run.records import HARMLESS
from allready.report.text import printable

_BAR_SECONDS = 30
_TRACEBACKS_KEPT = 200
_TRACEBACK = "Traceback (most recent call last)"
_RANK_PREFIX = re.compile(r"^\[rank\d+\]: ?")
_CURSOR_UP = "\x1b[A"


class JobOutput:
    def __init__(self, write: Callable[[str], None], redraw: Callable[[str], None] | None = None) -> None:
        """`redraw` replaces the last line of a terminal. Without one, a progress bar is written now and then."""
        self._write, self._redraw = write, redraw
        self._bars: dict[str, str] = {}
        """The line that each source is still overwriting."""
        self._bar_written: float | None = None
        self._nested: set[str] = set()
        self._tracebacks: dict[str, str] = {}

    def add(self, source: str, text: str) -> None:
        settled = source not in self._bars and source not in self._nested and text.endswith("\n")
        if settled and not any(mark in text for mark in ("\r", HARMLESS, _TRACEBACK)):  # most output, and quickly
            self._lines(source, [text[:-1].replace("\n", f"\n[{source}] ")])
            self._show_bar()
            return
        *whole, rest = text.split("\n")
        if "\r" in text or source in self._bars or source in self._nested:
            whole = [line for line in (self._settled(source, line) for line in whole) if line is not None]
        if "\r" in rest:
            self._bars[source] = _visible(rest) or self._bars.get(source, "")
        elif rest:
            whole.append(rest)
        whole = [line for line in whole if HARMLESS not in line] if HARMLESS in text else whole
        self._lines(source, self._once(source, whole) if _TRACEBACK in text else whole)
        self._show_bar()

    def close(self) -> None:
        bars, self._bars = self._bars, {}
        for source, bar in bars.items():
            self._lines(source, [bar] if bar else [])
        self._show_bar()

    def _settled(self, source: str, line: str) -> str | None:
        """What a terminal would keep of a line that has ended; None for a bar that is to be drawn again."""
        if line.rstrip().endswith(_CURSOR_UP):  # an inner bar, which goes back up to the outer one
            self._nested.add(source)
            self._bars[source] = _visible(line)
            return None
        if source in self._nested and not printable(line).strip():
            return None
        self._nested.discard(source)
        earlier = self._bars.pop(source, "")
        return _visible(line) if line.strip("\r") else earlier

    def _once(self, source: str, lines: list[str]) -> list[str]:
        """A traceback that another rank has shown becomes one line."""
        kept: list[str] = []
        start = None
        for line in lines:
            kept.append(line)
            bare = _RANK_PREFIX.sub("", line)
            if bare.startswith(_TRACEBACK):
                start = len(kept) - 1
            elif start is not None and bare[:1].strip():
                # Each node has its own directories.
                text = re.sub(r'File "[^"]*/', "", "\n".join(_RANK_PREFIX.sub("", own) for own in kept[start:]))
                if (first := self._tracebacks.setdefault(text, source)) != source:
                    kept[start:] = [f"{bare} (the same traceback as {first})"]
                start = None
        self._tracebacks = dict(list(self._tracebacks.items())[-_TRACEBACKS_KEPT:])
        return kept

    def _lines(self, source: str, lines: list[str]) -> None:
        if lines:
            if self._redraw:
                self._redraw("")
            self._write(printable(f"[{source}] " + f"\n[{source}] ".join(lines)))

    def _show_bar(self) -> None:
        """One bar stands for all ranks': that of the first which has one."""
        shown = next((printable(f"[{source}] {bar}") for source, bar in self._bars.items() if bar), "")
        if self._redraw:
            self._redraw(shown)
        elif shown and (self._bar_written is None or time.monotonic() - self._bar_written > _BAR_SECONDS):
            self._bar_written = time.monotonic()
            self._write(shown)


def _visible(line: str) -> str:
    return next((part for part in reversed(line.split("\r")) if printable(part)), "").rstrip()
