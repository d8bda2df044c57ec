"""Runs one node's launcher: stops it when the job ends anywhere, restarts it if asked, and records how it ended."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from dataclasses import asdict
from typing import Any

from ..rpc.protocol import load
from ..system import NodeError, log, read_json, tolerating, write, write_json
from . import debug_log, launchers, origin, part, processes, reunion, revival, runtimes, store, units, whereabouts
from .chain import Predecessor
from .meter import Meter
from .notes import Teller
from .peers.heartbeat import Heartbeat, Parting
from .records import FORMAT, Ending, Job, is_trial
from .reunion import Reunion
from .turns import Turn
from .watch.monitor import Monitor
from .watch.views import Sight

# After a failure, the other ranks get this long to say what they saw, and in the end torchrun this long to go.
_LAST_WORDS_SECONDS = 2
_TERMINATE_SECONDS = 5
_SIGN_OF_LIFE_SECONDS = 60
_QUIET_SECONDS = 5
_HEAD_LEAVES_SECONDS = 10
_WORTH_A_RESTART = ("failed", "lost", "deadline")


def supervise(directory: str) -> None:
    Supervisor(directory).run()


def _say(line: str) -> None:
    """Standard error is supervise.log, which is shown with the job's own lines."""
    with tolerating(OSError):
        os.write(2, f"{line}\n".encode())


def _in_words(ending: Ending) -> str:
    if ending.reason == "failed":
        return f"a rank failed on {', '.join(ending.nodes)}"
    return f"{', '.join(ending.nodes)} was lost, as {ending.detail}" if ending.nodes else ending.detail


class Supervisor:
    def __init__(self, directory: str, has_run: bool = False) -> None:
        """`has_run` is for a job that Slurm has requeued."""
        self._directory, self._has_run = directory, has_run
        self._job = load(Job, read_json(f"{directory}/job.json"))
        self._launcher = launchers.of(self._job)
        self._runtime = runtimes.named(self._job.runtime, self._job.container)
        self._process: subprocess.Popen[bytes] | None = None
        self._stop_asked = False
        self._time_is_up = False
        self._began = self._going_down = False
        self._shown = Sight()
        self._touched = time.monotonic()
        self._meter: Meter | None = None
        self._turn = Turn(self._job, self._job.claim, directory) if self._job.claim else None
        self._teller = Teller(self._job) if self._job.notify else None
        self._status: dict[str, Any] = {
            "format": FORMAT,
            "machine": part.machine(),
            "unit": self._job.unit,
            "pid": os.getpid(),
            "process": processes.identity(os.getpid()),
        }

    def run(self) -> None:
        debug_log.keep_in(self._directory)
        log.info("began as process %d", os.getpid())
        for asked in (signal.SIGTERM, signal.SIGINT):
            signal.signal(asked, self.ask_to_stop)
        processes.adopt_orphans()
        earlier = read_json(f"{self._directory}/status.json")
        if "ending" in earlier:
            revival.remove(earlier.get("revival"))
        elif not part.is_supervised(earlier):
            self._status["revival"] = earlier["revival"] if earlier else self._arrange_revival()
            self._status["restarts"] = earlier.get("restarts", 0)
            self._status.update({key: earlier[key] for key in ("gpus", "began", "port") if key in earlier})
            self._post_notice()
            if self._teller:
                self._teller.begin()
            ending = self._run_with_restarts(earlier)
            if self._meter:
                self._meter.end()
            if self._turn:
                self._turn.end()
            if ending:
                revival.remove(self._status["revival"])
                with tolerating(OSError):
                    if not self._job.batch:  # Slurm may start it again
                        origin.drop_sent(self._directory, only_data=True)  # the depot has them
                if "began" in self._status and not (is_trial(self._job.kind) or self._runtime.is_isolated):
                    self._status["elsewhere"] = whereabouts.elsewhere(self._job, self._directory, self._status["began"])
                if self._teller:
                    self._teller.end(ending)
                self._record(ending=asdict(ending))

    def _run_with_restarts(self, earlier: dict[str, Any]) -> Ending | None:
        """None where this node is going down, and the job is to go on when it is back."""
        job = self._job
        if not earlier:
            ending = self._run_once(0)
        elif earlier.get("out_of_memory"):
            ending = Ending("lost", [job.node], "systemd-oomd killed the job there")
            self._status["out_of_memory"] = True
        else:
            ending = Ending("lost", [job.node], "it was restarted")
        # Only a run that began is tried again. Otherwise it is the wait for a node that has failed.
        began = self._began or (bool(earlier) and not self._awaits_turn)
        worth_a_restart = ("lost",) if self._launcher.WORKS_APART else _WORTH_A_RESTART
        while began and ending.reason in worth_a_restart and self._status["restarts"] < job.max_restarts:
            restarts = self._status["restarts"] + 1
            if not self._going_down:
                if self._launcher.WORKS_APART:
                    _say(f"Going on here ({restarts} of {job.max_restarts}): {_in_words(ending)}.")
                elif job.node == job.nodes[0]:
                    _say(f"Restarting all ranks ({restarts} of {job.max_restarts}): {_in_words(ending)}.")
                ending = self._run_once(restarts)
                began = self._began or self._going_down
            elif self._status["revival"]:
                return None
            else:
                break
        return ending

    @property
    def _awaits_turn(self) -> bool:
        return self._turn is not None and not self._turn.come

    def _post_notice(self) -> None:
        if self._turn and "gpus" in self._status:
            self._turn.resume(self._status["gpus"])
        elif self._turn and self._job.after:
            self._turn.stand_back()
        try:
            if self._turn:
                self._turn.post()
        except OSError as error:
            _say(f"Other users will not see that this job has its GPUs here: {error}")

    def _await_predecessor(self, peers: Heartbeat) -> Ending | None:
        """Under Slurm there are no turns, and Slurm has done the waiting."""
        if not (self._job.after and self._awaits_turn):
            return None
        self._status["waiting_for"] = f"job {self._job.after} to succeed"
        self._record()
        predecessor = Predecessor(self._job)
        while not predecessor.has_succeeded:
            if ending := self._interruption(peers) or (predecessor.advance(peers) if peers.port else None):
                return ending
            time.sleep(0.1)
        return None

    def _await_turn(self, peers: Heartbeat) -> Ending | None:
        turn, quiet_until = self._turn, 0.0
        while turn and not turn.come:
            if ending := self._interruption(peers) or (turn.advance(peers) if peers.port else None):
                return ending
            if turn.come:
                self._status.update(gpus=turn.held, waiting_for="")
                self._show_gpus(turn)
            elif turn.waiting_for != self._status.get("waiting_for", "") and time.monotonic() > quiet_until:
                quiet_until = time.monotonic() + _QUIET_SECONDS
                self._record(waiting_for=turn.waiting_for)
                self._status["waiting_for"] = turn.waiting_for
                if self._job.node == self._job.nodes[0]:
                    _say(f"Waiting for {turn.waiting_for}.")
            time.sleep(0.1 if turn.waiting_for else 0.005)
        return None

    def _show_gpus(self, turn: Turn) -> None:
        """Only those that it holds: the next job may be given any other."""
        claim = self._job.claim
        if claim and not claim.fixed and turn.held != claim.gpus:
            self._job.env["CUDA_VISIBLE_DEVICES"] = ",".join(claim.cuda_names.get(gpu, gpu) for gpu in turn.held)
            write_json(f"{self._directory}/job.json", asdict(self._job))

    def _interruption(self, peers: Heartbeat) -> Ending | None:
        """What ends a job whether it waits or runs."""
        if self._stop_asked:
            self._going_down = revival.machine_is_going_down()
            if self._going_down:
                return Ending("lost", [self._job.node], "it was shut down")
            return Ending("stopped", [self._job.node], by=read_json(f"{self._directory}/stop.json").get("by", ""))
        while not peers.notices.empty():
            _say(peers.notices.get())
        self._give_signs_of_life()
        return peers.ending

    def _give_signs_of_life(self) -> None:
        """Whoever cleans a shared home from another node has only these to go by."""
        if self._turn:
            self._turn.keep_fresh()
        if time.monotonic() - self._touched > _SIGN_OF_LIFE_SECONDS:
            self._touched = time.monotonic()
            with tolerating(OSError):
                os.utime(f"{self._directory}/running")

    def _arrange_revival(self) -> str | None:
        job = self._job
        try:
            wanted = units.properties(job.grace_seconds + 20, revives=True)
            return revival.install(job.unit, self._directory, wanted) if job.rejoin_seconds else None
        except OSError as error:
            _say(f"The job will not outlive a reboot of this node: {error}")
            return None

    def _run_once(self, restarts: int) -> Ending:
        job, self._process = self._job, None
        if restarts:
            self._forget_last_run()
        port = self._status.get("port")
        peers = Parting(job, restarts, port) if self._launcher.WORKS_APART else Heartbeat(job, restarts)
        peers.start()
        with tolerating(OSError):
            write(f"{self._directory}/running", b"", 0o600)
        self._record()
        monitor = None
        try:
            if not (ending := self._await_predecessor(peers) or self._await_turn(peers)):
                self._start_meter()
                monitor = self._start_monitor(peers)
                ending = self._watch(peers, monitor)
        except (OSError, NodeError) as error:
            ending = Ending("failed", [job.node], str(error))
        self._status["ended"], self._began = time.time(), peers.port is not None and not self._awaits_turn
        self._status.update({"restarts": peers.restarts} if self._began else {})
        log.info("the run has ended: %s", ending)
        # The others go on waiting for a node that goes down before their restart.
        peers.end(ending, announce=self._began or not self._going_down)
        if monitor:
            self._show(monitor.leave(0 if ending.reason == "succeeded" else 5))
            self._status["groupless"] = not monitor.has_seen_groups
        self._status["disk_full"] = ending.reason != "succeeded" and part.is_full(self._directory)
        if ending.reason == "failed":
            self._await_last_words()
        self._status.update(stopped=time.time(), torchrun_exit=self._process.poll() if self._process else None)
        self._status["killed"] = killed = self._stop_ranks()
        if self._process and not killed:
            # It has nothing left to do. Asked to end, it would bury the ranks' error under a traceback of its own.
            self._runtime.clean_up(self._directory)
            self._process.kill()
        processes.end_descendants(0 if killed else _TERMINATE_SECONDS)
        if trouble := self._runtime.clean_up(self._directory):
            _say(trouble)
        peers.close()
        return ending

    def _forget_last_run(self) -> None:
        """Its logs stay, and the next run adds to them."""
        self._runtime.clean_up(self._directory)
        self._status.pop("out_of_memory", None)
        for name in ("stopping", "command.json", *(f"rank-{own['rank']}.json" for own in part.ranks(self._directory))):
            with tolerating(OSError):
                os.unlink(f"{self._directory}/{name}")

    def _stop_ranks(self) -> list[int]:
        """Has rank.py send each rank one SIGTERM, and waits. Returns those that outlast the grace."""
        try:
            # A file reaches into a container too, and renaming needs no room on the disk.
            os.rename(f"{self._directory}/running", f"{self._directory}/stopping")
        except OSError:
            return []
        began = time.monotonic()
        while self._process and self._process.poll() is None:
            alive = sorted({rank["rank"] for rank in part.ranks(self._directory) if "exit" not in rank})
            if not alive or time.monotonic() - began > store.grace(self._directory):
                return alive
            time.sleep(0.05)
        return []

    def _start_meter(self) -> None:
        """Under Slurm, the job's variables name the GPUs that it was given."""
        given = self._job.env.get("CUDA_VISIBLE_DEVICES", "").split(",") if self._job.batch else []
        if not self._meter and (gpus := self._turn.held if self._turn else list(filter(None, given))):
            self._meter = Meter(gpus, by_slurm=not self._turn, record=f"{self._directory}/{part.GPUS}")
            self._meter.start()

    def _start_monitor(self, peers: Heartbeat) -> Monitor | None:
        if not self._job.watch:
            return None
        try:
            monitor = Monitor(self._job, peers)
        except OSError as error:
            _say(f"The job runs unwatched here: {error}")
            return None
        monitor.start()
        return monitor

    def _show(self, sight: Sight) -> None:
        if sight != self._shown:
            self._shown = sight
            if self._turn:
                self._turn.warn_of([alert.cause for alert in sight.alerts])
            if self._teller:
                self._teller.warn_of(sight.alerts)
            with tolerating(OSError):
                write_json(f"{self._directory}/watch.json", asdict(sight))

    def _watch(self, peers: Heartbeat, monitor: Monitor | None) -> Ending:
        job = self._job
        started = time.monotonic()
        finished, told = False, False
        while True:
            if monitor:
                self._show(Sight(alerts=monitor.sight.alerts))
            if ending := self._interruption(peers):
                return ending
            if self._process is None and peers.port:
                self._status["restarts"] = peers.restarts
                self._status.setdefault("began", time.time())
                self._record()
                if ending := self._share_files(peers, bool(peers.restarts or self._has_run)):
                    return ending
                self._status["port"] = peers.port
                self._record()
                self._process = self._launch(peers.port)
                peers.started()
            if peers.restarts and not (told or peers.port) and time.monotonic() - started > 5 and peers.absent():
                told = True
                _say(f"Waiting up to {job.rejoin_seconds:g} s for {', '.join(peers.absent())} to come back.")
            status = self._process.poll() if self._process else None
            outcome = self._launcher.outcome(job, self._directory) if self._process else None
            if monitor:
                peers.tell_whether_alone(monitor.is_alone(bool(outcome) and not finished, finished))
            if outcome is False or (status and not outcome):
                return self._failure(peers)
            if (outcome or status == 0) and not finished:
                finished = True
                peers.finished()
                continue
            if job.time_limit and time.time() - self._status.get("began", time.time()) > job.time_limit:
                return Ending("time-limit", [], f"{job.time_limit:.0f}")
            if self._time_is_up:
                return Ending("time-limit", [], f"{time.monotonic() - started:.0f}")
            if job.deadline_seconds and time.monotonic() - started > job.deadline_seconds:
                return Ending("deadline", [], f"it had not ended after {job.deadline_seconds:g} s")
            time.sleep(0.05)

    def _share_files(self, peers: Heartbeat, has_run: bool) -> Ending | None:
        if not reunion.is_needed(self._job, has_run):
            return None
        (sharing := Reunion(self._job, self._directory, peers, has_run)).start()
        while sharing.is_alive():
            if ending := self._interruption(peers):
                peers.end(ending, announce=not self._going_down)
                sharing.join(_TERMINATE_SECONDS)  # so that it is not at work when the next restart's begins
                return ending
            sharing.join(0.05)
        self._status["differing"] = sharing.differing[:100]
        return sharing.failure

    def _failure(self, peers: Heartbeat) -> Ending:
        """A worker may fail just because its head is leaving, a moment before the head's command has ended."""
        follows = self._job.end_with_first and self._job.node != self._job.nodes[0]
        deadline = time.monotonic() + (_HEAD_LEAVES_SECONDS if follows else 0)
        while not peers.ending and time.monotonic() < deadline:
            time.sleep(0.05)
        return (follows and peers.ending) or Ending("failed", [self._job.node])

    def _launch(self, port: int) -> subprocess.Popen[bytes]:
        job, directory = self._job, self._directory
        command = self._launcher.command(job, directory, port, self._status["restarts"])
        workdir = os.path.join(directory, job.workdir)
        command = units.with_todays_groups(self._runtime.command(directory, command, workdir))
        log.info("starting %s, to meet on port %d", job.launcher, port)
        with open(f"{directory}/{self._launcher.LOG}", "ab") as output:
            return subprocess.Popen(command, cwd=workdir, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def _await_last_words(self) -> None:
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)

    def ask_to_stop(self, *_: object) -> None:
        self._stop_asked = True

    def time_is_up(self) -> None:
        self._time_is_up = True

    def _record(self, **more: object) -> None:
        path, status = f"{self._directory}/status.json", {**self._status, **more}
        try:
            write_json(path, status)
        except OSError:  # on a full disk, the file still has the block that it had
            with open(path, "r+") as file:
                json.dump(status, file)
