"""Runs inside each Python of a job.

This is someone else's process, so it does only what cannot be done from outside. It lets the supervisor read its
memory, where the stack is. And one thread passes on, when asked, what torch has counted. That thread imports nothing,
looks at no frame, takes no signal, shares no lock with the script, and has ended before Python does.

torch's hooks are private, so each is tried, not assumed.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import json
import os
import signal
import socket
import struct
import sys
import time
import types
from typing import Any

from ..inside import shape

_RELAXED_CAPTURE_MODE = 2


class Reporter:
    def __init__(self, line: socket.socket, first_rank: int, accelerated: bool) -> None:
        self._first_rank, self._accelerated = first_rank, accelerated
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
                last = json.dumps({"leaving": True, "world": self._world() or _world_that_was()})
                self._line.send(f"\n{last}\n".encode(), socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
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
        answer.update(world=self._world(), raised=_uncaught())
        # Lightning's first process on a node makes itself a rank.
        answer["rank"] = shape.lightning_rank(self._first_rank) if _is_lightnings() else None
        # Not before the script has made a group: a recorder reads its settings at first use.
        answer["dumps"] = {name: _dump(hooks, name, name in (calls or ())) for name in recorders if answer["sequences"]}
        answer.update(with_calls=calls is not None, cost=time.thread_time() - began)
        return json.dumps(answer).encode() + b"\n"

    def _world(self) -> list[int] | None:
        """This process's rank in the default group, and the group's size."""
        with contextlib.suppress(KeyError, AttributeError, RuntimeError):
            group = vars(sys.modules["torch.distributed.distributed_c10d"])["_world"].default_pg
            if type(group) is sys.modules["torch._C._distributed_c10d"].ProcessGroup:
                return [group.rank(), group.size()]
        # Where `accelerate launch` sees no reason for a group, its process takes itself for the whole world.
        with contextlib.suppress(KeyError, AttributeError):
            if (
                self._accelerated
                and vars(sys.modules["accelerate.state"])["PartialState"]._shared_state["num_processes"] == 1
            ):
                return [0, 1]
        return None

    def _sequence(self, hooks: Any, group: Any, name: str) -> int | None:
        """How many calls the group has begun. A subclass would run the script's code on our thread."""
        if type(group) is hooks.ProcessGroup and name not in self._uncounted:
            try:
                return int(group._get_sequence_number_for_group())
            except (AttributeError, RuntimeError):
                self._uncounted.add(name)
        return None


def _world_that_was() -> list[int] | None:
    """A group may come and go between two questions, but it leaves torch's hook for exceptions behind."""
    with contextlib.suppress(KeyError, ValueError):
        if getattr(sys.excepthook, "__name__", "") == "_distributed_excepthook":
            return [int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])]
    return None


def _uncaught() -> str:
    """The exception with which the script has ended, while Python still waits for a thread or an exit handler."""
    is_ending = getattr(sys.modules.get("threading"), "_SHUTTING_DOWN", False)
    return getattr(getattr(sys, "last_type", None), "__name__", "") if is_ending else ""


def _is_lightnings() -> bool:
    numbers = [os.environ.get(name, "") for name in ("LOCAL_RANK", "WORLD_SIZE", "NODE_RANK", "ALLREADY_NNODES")]
    return all(map(str.isdigit, numbers)) and "RANK" not in os.environ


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


def start(address: str, rank: str | None, first_rank: int, accelerated: bool) -> None:
    """`rank` is that of its attendant, if it has one. `accelerated` is for a child of `accelerate launch`."""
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
    hello = {"purpose": "progress", "rank": rank and int(rank), "interpreter": interpreter}
    # Opened here, it can be read without the right to trace us, and from outside a container.
    with open("/proc/self/mem", "rb") as memory:
        socket.send_fds(line, [json.dumps(hello).encode() + b"\n"], [memory.fileno()])
    line.settimeout(None)
    Reporter(line, first_rank, accelerated).start()
