"""Runs inside each rank's own Python, as its `sitecustomize`, so that the script itself starts as it always does.

This is someone else's process, so it does only what cannot be done from outside. It lets the supervisor read its
memory, where the stack is. And one thread passes on, when asked, what torch has counted. That thread imports nothing,
looks at no frame, takes no signal, shares no lock with the script, and has ended before Python does.

torch's hooks are private, so each is tried, not assumed. Imports nothing of ours.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import importlib.machinery
import importlib.util
import json
import os
import signal
import socket
import struct
import sys
import time
import types
from typing import Any

VARIABLE = "ALLREADY_WATCH"
_RELAXED_CAPTURE_MODE = 2


class Reporter:
    def __init__(self, line: socket.socket) -> None:
        self._line, self._pid, self._inode = line, os.getpid(), os.fstat(line.fileno()).st_ino
        self._running = _thread.allocate_lock()
        self._uncounted: set[str] = set()

    def start(self) -> None:
        self._running.acquire()
        # A thread is born with its parent's mask, and every signal is the script's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._run, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        atexit.register(self._halt)

    def _run(self) -> None:
        with contextlib.suppress(Exception):
            while self._is_ours() and (question := self._line.recv(4096)):
                answer = self._answer(**json.loads(question))
                if self._is_ours():
                    self._line.sendall(answer, socket.MSG_NOSIGNAL)
        if not self._is_ours():
            self._line.detach()
        self._running.release()

    def _is_ours(self) -> bool:
        """A script may close every descriptor, and its next file or socket then has our number."""
        try:
            return os.fstat(self._line.fileno()).st_ino == self._inode
        except OSError:
            return False

    def _halt(self) -> None:
        """A thread that is inside torch when Python ends would abort the process. A forked child has no such thread."""
        if os.getpid() == self._pid and self._is_ours():
            with contextlib.suppress(OSError):
                self._line.send(b'\n{"leaving": true}\n', socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
            self._line.shutdown(socket.SHUT_RDWR)
            self._running.acquire(timeout=5)

    def _answer(self, recorders: list[str], calls: list[str] | None, groups: bool) -> bytes:
        began = time.thread_time()
        hooks = sys.modules.get("torch._C._distributed_c10d")
        answer: dict[str, Any] = {"has_nccl": hasattr(hooks, "ProcessGroupNCCL"), "sequences": {}}
        # The script may not use torch at all, or be making or destroying a group just now.
        with contextlib.suppress(KeyError, AttributeError):
            world = vars(sys.modules["torch.distributed.distributed_c10d"])["_world"]
            names = world.pg_names.copy()
            if groups:
                answer["groups"] = {
                    name: [world.pg_backend_config[group], sorted(world.pg_group_ranks[group])]
                    for group, name in names.items()
                }
            answer["sequences"] = {name: self._sequence(hooks, group, name) for group, name in names.items()}
        # Not before the script has made a group: a recorder reads its settings at first use.
        answer["dumps"] = {name: _dump(hooks, name, name in (calls or ())) for name in recorders if answer["sequences"]}
        answer.update(with_calls=calls is not None, cost=time.thread_time() - began)
        return json.dumps(answer).encode() + b"\n"

    def _sequence(self, hooks: Any, group: Any, name: str) -> int | None:
        """How many calls the group has begun. A subclass would run the script's code on our thread."""
        if type(group) is hooks.ProcessGroup and name not in self._uncounted:
            try:
                return int(group._get_sequence_number_for_group())
            except (AttributeError, RuntimeError):
                self._uncounted.add(name)
        return None


def _dump(hooks: Any, recorder: str, with_calls: bool) -> str | None:
    """As JSON, which has no stacks: the first dump that has them imports hundreds of modules."""
    try:
        if recorder == "gloo":
            dump = hooks._dump_fr_trace_json(with_calls, False)
        elif recorder == "classic":
            if with_calls:
                _keep_out_of_cudas_way()
            dump = hooks._dump_nccl_trace_json(with_calls, False)
        else:
            dump = hooks._dump_fr_trace_json(with_calls, False, backend=recorder)
        return str(dump, errors="replace")
    except Exception:
        return None


def _keep_out_of_cudas_way() -> None:
    """The classic recorder asks CUDA about each unfinished call, on our thread.

    As a thread starts out, that would spoil a graph that the script is capturing, and make a context on GPU 0.
    """
    driver, torch = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD), sys.modules["torch._C"]
    if driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE_MODE))):
        raise RuntimeError("the capture mode stays as it was")
    torch._cuda_setDevice(next(filter(torch._cuda_hasPrimaryContext, range(torch._cuda_getDeviceCount()))))


def _start(address: str) -> None:
    line = socket.socket(socket.AF_UNIX)
    line.settimeout(2)
    line.connect(f"\0{address}")
    # Anyone can listen on an abstract address, and only the user's own supervisor may see this memory.
    if struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1] != os.getuid():
        line.close()
        return
    interpreter = {
        "minor": sys.version_info.minor,
        "thread": ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))(),
        "code_type": id(types.CodeType),
    }
    hello = {"purpose": "progress", "rank": int(os.environ["RANK"]), "interpreter": interpreter}
    # Opened here, it can be read without the right to trace us, and from outside a container.
    with open("/proc/self/mem", "rb") as memory:
        socket.send_fds(line, [json.dumps(hello).encode() + b"\n"], [memory.fileno()])
    line.settimeout(None)
    Reporter(line).start()


def _refuse_breakpoint(*_: object, **__: object) -> None:
    caller = sys._getframe(1)
    raise SystemExit(
        f"breakpoint() at {caller.f_code.co_filename}:{caller.f_lineno} needs a terminal, and a job's ranks have none."
    )


def _step_aside() -> None:
    """Leaves the path as it would have been, and runs the `sitecustomize` that this file hides."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if rest := [entry for entry in os.environ.pop("PYTHONPATH", here).split(os.pathsep) if entry != here]:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        sys.modules["sitecustomize"] = hidden = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(hidden)


if __name__ == "sitecustomize":
    with contextlib.suppress(Exception):
        _start(os.environ.pop(VARIABLE))
    if "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _refuse_breakpoint
    _step_aside()
