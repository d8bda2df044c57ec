"""Reads the stack of another Python's main thread from its memory, as a profiler does. That process does nothing.

It is not stopped either, so a stack that changes under the reading can come out cut short, or not at all.
"""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .stacks import Frame, Stack

_MOST_FRAMES, _MOST_BYTES = 400, 1 << 20
_TYPE, _SIZE, _TEXT_FLAGS, _BYTES_DATA = 8, 16, 32, 32


@dataclass(frozen=True)
class _Layout:
    """Offsets in CPython's structures on a 64-bit machine. They hold for all of a minor release."""

    to_frame: tuple[int, ...]
    """The pointers that lead from a thread's state to its innermost frame."""
    caller: int
    code: int
    position: int
    """These three are in a frame, and the next six in a code object."""
    instructions: int
    first_line: int
    file: int
    name: int
    names: int
    line_table: int
    ascii_data: int = 48
    wide_data: int = 72
    tuple_items: int = 24


_3_9 = _Layout((24,), 24, 32, 104, 0, 40, 104, 112, 64, 120)
_3_11 = _Layout((56, 8), 48, 32, 56, 184, 72, 112, 120, 32, 136)
_3_12 = replace(_3_11, to_frame=(56, 0), caller=8, code=0, instructions=192, first_line=68, ascii_data=40, wide_data=56)
_3_13 = replace(_3_12, to_frame=(72,), instructions=200)
_3_14 = replace(_3_13, instructions=208, tuple_items=32)
LAYOUTS = {9: _3_9, 10: replace(_3_9, position=96), 11: _3_11, 12: _3_12, 13: _3_13, 14: _3_14, 15: _3_14}


class Interpreter:
    def __init__(self, memory: int, minor: int, thread: int, code_type: int) -> None:
        """`memory` is an open /proc/PID/mem. `thread` and `code_type` are addresses in it."""
        self._memory, self._minor, self._thread, self._code_type = memory, minor, thread, code_type
        self._frame = functools.lru_cache(4096)(self._read_frame)
        self._names = functools.lru_cache(256)(self._read_names)

    def stack(self) -> Stack | None:
        try:
            return self._read_stack(LAYOUTS[self._minor])
        except (OSError, OverflowError, LookupError, ValueError, struct.error):
            return None

    def stack_of_fork(self, pid: int) -> Stack | None:
        """A forked child has everything at the same addresses. The kernel may refuse us its memory."""
        try:
            with open(f"/proc/{pid}/mem", "rb") as memory:
                return Interpreter(memory.fileno(), self._minor, self._thread, self._code_type).stack()
        except OSError:
            return None

    def _read_stack(self, layout: _Layout) -> Stack | None:
        address, frames, names = self._thread, list[Frame](), list[str]()
        for offset in layout.to_frame:
            address = _word(self._read(address + offset, 8), 0)
        for _ in range(_MOST_FRAMES):
            if not address:
                break
            frame = self._read(address, layout.position + 8)
            address = _word(frame, layout.caller)
            code_address = _word(frame, layout.code) & ~7  # from 3.14 the low bits are flags
            # The interpreter keeps frames of its own between the program's, which have no code.
            if (
                not code_address
                or _word(code := self._read(code_address, layout.line_table + 8), _TYPE) != self._code_type
            ):
                continue
            if layout.instructions:
                position = _word(frame, layout.position) - code_address - layout.instructions
            else:
                position = _integer(frame, layout.position) * (2 if self._minor == 10 else 1)
            file, name, table = (_word(code, offset) for offset in (layout.file, layout.name, layout.line_table))
            found = self._frame(file, name, table, _integer(code, layout.first_line), position)
            names = names if frames else self._names(code_address, _word(code, layout.names))
            if found[0] != "<shim>":
                frames.append(found)
        return Stack(frames, names) if frames else None

    def _read_frame(self, file: int, name: int, table: int, first_line: int, position: int) -> Frame:
        data = self._read(table + _BYTES_DATA, _word(self._read(table + _SIZE, 8), 0))
        return self._text(file), first_line + _lines_down(self._minor, data, position), self._text(name)

    def _read_names(self, _code: int, names: int) -> list[str]:
        count = _word(self._read(names + _SIZE, 8), 0)
        items = self._read(names + LAYOUTS[self._minor].tuple_items, 8 * count)
        return [self._text(_word(items, 8 * index)) for index in range(count)]

    def _text(self, address: int) -> str:
        header, layout = self._read(address, _TEXT_FLAGS + 1), LAYOUTS[self._minor]
        width, is_ascii = header[_TEXT_FLAGS] >> 2 & 7, header[_TEXT_FLAGS] & 64
        data = self._read(address + (layout.ascii_data if is_ascii else layout.wide_data), width * _word(header, _SIZE))
        return data.decode({1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[width], "replace")

    def _read(self, address: int, count: int) -> bytes:
        if count > _MOST_BYTES:
            raise ValueError("the object was freed under the reading")
        return os.pread(self._memory, count, address)


def _word(data: bytes, offset: int) -> int:
    return int(struct.unpack_from("Q", data, offset)[0])


def _integer(data: bytes, offset: int) -> int:
    return int(struct.unpack_from("i", data, offset)[0])


def _lines_down(minor: int, table: bytes, position: int) -> int:
    """How far below its code's first line the instruction at a byte's position is."""
    stretches: Iterator[tuple[int, int]]
    if minor == 9:  # pairs of how far on the next line begins, in bytes and in lines
        pairs = list(struct.iter_unpack("Bb", table))
        stretches = zip([size for size, _ in pairs] + [0], [0] + [step for _, step in pairs])
    elif minor == 10:  # pairs of a stretch's size and its step, with -128 for one that has no line
        stretches = ((size, 0 if step == -128 else step) for size, step in struct.iter_unpack("Bb", table))
    else:
        stretches = _locations(table)
    lines = end = 0
    for size, step in stretches:
        lines, end = lines + step, end + size
        if end > position:
            break
    return lines


def _locations(table: bytes) -> Iterator[tuple[int, int]]:
    """Each stretch's size and its step in lines. Only an entry's first byte has the top bit; it tells the form."""
    for index, head in enumerate(table):
        if head & 128:
            form, size = head >> 3 & 15, 2 * (1 + (head & 7))
            if form in (13, 14):
                yield size, _signed_number(table, index + 1)
            else:
                yield size, form - 10 if form in (11, 12) else 0


def _signed_number(table: bytes, index: int) -> int:
    """Six bits a byte, the lowest first, with the seventh for "more follow". The lowest bit of all is the sign."""
    value, shift = table[index] & 63, 6
    while table[index] & 64:
        index += 1
        value, shift = value | (table[index] & 63) << shift, shift + 6
    return -(value >> 1) if value & 1 else value >> 1
