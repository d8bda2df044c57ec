"""Where a rank's output goes: to its log, and also to a pipe or a file where the user's script has sent it."""

from __future__ import annotations

import contextlib
import os
import select
import threading
from collections.abc import Iterator

# More than a pipe holds. What comes after that is from a process that the rank has left running.
_LAST_READS, _BLOCK = 32, 1 << 16


class Output:
    def __init__(self, log: int, usual: str | None) -> None:
        """`usual` is the file that our own streams lead to, unless the script has redirected them."""
        self._log, self._ended = log, threading.Event()
        self._copiers: list[threading.Thread] = []
        self.stdout = self.stderr = log
        unread = (None, _identity(usual), _identity(os.devnull)) if usual else ()
        targets = [own if unread and _identity(own) not in unread else None for own in (1, 2)]
        if any(targets):
            self.stdout = self._pipe_to(targets[0])
            # One pipe for both keeps their order.
            self.stderr = self.stdout if _identity(1) == _identity(2) else self._pipe_to(targets[1])

    def _pipe_to(self, target: int | None) -> int:
        reading, writing = os.pipe()
        self._copiers.append(threading.Thread(target=self._copy, args=(reading, target), daemon=True))
        return writing

    def begin(self) -> None:
        """Once the rank has its ends of the pipes."""
        for stream in {self.stdout, self.stderr} - {self._log}:
            os.close(stream)
        for copier in self._copiers:
            copier.start()

    def finish(self) -> None:
        self._ended.set()
        for copier in self._copiers:
            copier.join()

    def _copy(self, source: int, target: int | None) -> None:
        """The log gets whole lines, since the other stream goes there too."""
        unfinished = b""
        # If the script's reader has gone, or a disk is full, closing the pipe tells the rank.
        with contextlib.suppress(OSError):
            for data in self._read(source):
                unfinished += data
                end = (
                    max(unfinished.rfind(b"\n"), unfinished.rfind(b"\r")) + 1
                    if len(unfinished) < _BLOCK
                    else len(unfinished)
                )
                unfinished = unfinished[os.write(self._log, unfinished[:end]) :]
                while target and data:
                    data = data[os.write(target, data) :]
            os.write(self._log, unfinished)
        os.close(source)

    def _read(self, source: int) -> Iterator[bytes]:
        reads_left = _LAST_READS
        while reads_left:
            ended = self._ended.is_set()
            if select.select([source], [], [], 0 if ended else 0.1)[0]:
                if not (data := os.read(source, _BLOCK)):
                    return
                reads_left -= ended
                yield data
            elif ended:
                return


def _identity(file: int | str) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return facts.st_dev, facts.st_ino
