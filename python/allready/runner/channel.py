"""A pipe from the action plugins to the CLI, for what is not a task's result: notes, log lines and the outcome.

ansible-runner empties results over 700,000 characters, and spends a JSON event on every line of output.
"""

import contextlib
import fcntl
import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

VARIABLE = "ALLREADY_CHANNEL"


def send(kind: str, value: object) -> bool:
    """False where no CLI listens, as under a plain ansible-playbook."""
    try:
        descriptor = os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        # macOS cannot lock the pipe itself.
        with open(f"{os.environ[VARIABLE]}.lock", "w") as turn, open(descriptor, "w") as pipe:
            fcntl.flock(turn, fcntl.LOCK_EX)
            pipe.write(f"\n{json.dumps([kind, value])}\n")
    except (KeyError, OSError):
        return False
    return True


@contextlib.contextmanager
def listening(path: Path, receive: Callable[[str, Any], None]) -> Iterator[None]:
    os.mkfifo(path, 0o600)
    source = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(source, True)
    # While we hold a writing end, the reader does not take a pause between senders for the end.
    keeper = os.open(path, os.O_WRONLY)

    def read() -> None:
        with open(source) as pipe:
            for line in pipe:
                with contextlib.suppress(ValueError, BrokenPipeError):  # a sender that was interrupted
                    receive(*json.loads(line))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        yield
    finally:
        os.close(keeper)
        reader.join(10)
