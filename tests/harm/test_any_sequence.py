"""Whatever is done, in whatever order, at once or cut short: what a job wrote stays until the user gives it up."""

import contextlib
import hashlib
import json
import os
import random
import re
import signal
import time

import pytest

from tests.commands import eventually
from tests.e2e.test_survival import kill_family

pytestmark = pytest.mark.lab
# Each file's bytes are its own, and the ledger outside the job says so once they are in place.
WRITER = """import hashlib, os, random, sys
job = os.environ["ALLREADY_JOB_DIR"].split("/")[-2]
chance = random.Random(sys.argv[2] + os.environ["NODE_RANK"])
for name in chance.sample(["model.pt", "ckpt 1.pt", "ckpt 2.pt", "ckpt 3.pt", "run/state", "run/loss é"], 4):
    data = f"{job} {name} {chance.choice(['', os.environ['NODE_RANK']])}".encode() * (50_000 if "ckpt" in name else 1)
    os.makedirs("run", exist_ok=True)
    with open("draft", "wb") as file:
        file.write(data)
    os.replace("draft", name)
    with open(sys.argv[1], "a") as ledger:
        print(job, hashlib.sha256(data).hexdigest(), name, file=ledger)
"""
JOBS = "/home/admin/.local/state/allready/jobs"


class User:
    def __init__(self, site, seed, top):
        self.site, self.chance, self.top, self.ledger = site, random.Random(seed), top, f"/home/admin/ledger-{top.name}"
        self.written, self.on_nodes = set(), set()
        self.given_up, self.typed = set(), []

    def command(self):
        jobs = sorted({job for job, _, _ in self.written} & {job for job, _ in self.on_nodes})
        kind = (
            self.chance.choice(["launch", "resume", *["fetch"] * 6, "clean", "clean", "clean one"])
            if jobs
            else "launch"
        )
        job = jobs and self.chance.choice(jobs)
        if kind == "fetch":
            layout = self.chance.choice([(), ("--merge",), ("--merge",), ("--merge", "--prefer", "n2")])
            return ("fetch", job, *layout, "-o", self.top / self.chance.choice("aab"))
        if kind == "clean one":
            self.given_up |= {(own, digest) for own, digest, _ in self.written if own == job}
        if kind.startswith("clean"):
            return ("clean", *([job] if kind == "clean one" else []), "--yes")
        resuming = ("--resume", job) if kind == "resume" else ()
        return (
            "launch",
            "--nodes",
            2,
            "--no-check",
            *resuming,
            "--per-node",
            "w.py",
            self.ledger,
            self.chance.random(),
        )

    def type(self, commands, interrupts):
        """The first may be interrupted. A command that nothing disturbs must succeed."""
        self.typed.append(commands)
        running = [self.site.start(*words) for words in commands]
        if interrupts:
            time.sleep(self.chance.uniform(0.8, 3))
            with contextlib.suppress(ProcessLookupError):
                self.chance.choice([kill_family, lambda pid: os.killpg(pid, signal.SIGINT)])(running[0].pid)
        printed = [own.communicate()[0] for own in running]
        if len(commands) == 1 and not interrupts and "--resume" not in commands[0] and "--prefer" not in commands[0]:
            assert {own["cause"] for own in json.loads(printed[0])["findings"] if own["severity"] == "error"} <= {
                "peer-lost"
            }
        for node in ("n1", "n2") if interrupts else ():
            # The relay of a launch that was killed would wait five minutes for it. It ends with its directory.
            self.site.on(node, "rm -rf /tmp/allready-relay-*")
        # A job that has been started on one node alone waits 80 s for the other.
        eventually(lambda: not self.site.leftovers(["n1", "n2"]), 150)

    def edit(self):
        if files := self.here():
            path = self.chance.choice(sorted(files))
            self.given_up |= {(job, digest) for job, digest, _ in self.written if digest == files[path]}
            self.typed.append(f"edit {path}")
            path.write_text("mine") if self.chance.random() < 0.7 else path.unlink()

    def here(self):
        found = (path for place in "ab" for path in (self.top / place).rglob("*") if path.is_file())
        kept = (path for path in found if not re.search(r"/\.(allready-fetched|fetching-)|/logs/", str(path)))
        return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in kept}

    def check(self):
        look = f"cat {self.ledger} 2>/dev/null || true; find {JOBS} -path '*/work/*' -type f -newer {self.ledger}.began -exec sha256sum {{}} +"
        said = "".join(self.site.on(node, look) for node in ("n1", "n2"))
        self.written = set(re.findall(r"(?m)^(\d{8}-\S+) (\w{64}) (.*)", said))
        self.on_nodes = {(job, digest) for digest, job in re.findall(rf"(?m)^(\w{{64}})  {JOBS}/([^/]+)/", said)}
        here = self.here()
        for job, digest, name in self.written:
            is_safe = (job, digest) in self.on_nodes | self.given_up or digest in here.values()
            assert is_safe, (f"{name} of {job} is lost", self.typed)
        names = {digest: name for _, digest, name in self.written}
        for path, digest in here.items():
            is_true = digest in names and re.sub(r"\.from-.*", "", str(path)).endswith(names[digest])
            assert is_true or path.name.startswith("draft") or path.read_text() == "mine", (path, self.typed)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_no_file_that_a_job_wrote_is_lost_or_changed(site, tmp_path, seed):
    site.write({"w.py": WRITER})
    user = User(site, seed, tmp_path)
    for node in ("n1", "n2"):
        site.on(node, f"touch {user.ledger}.began")
    for _ in range(2):
        user.type(
            [("launch", "--nodes", 2, "--no-check", "--per-node", "w.py", user.ledger, user.chance.random())], False
        )
    user.check()
    for _ in range(16):
        user.type([user.command() for _ in range(user.chance.choice([1, 1, 2, 3]))], user.chance.random() < 0.3)
        user.check()
        if user.chance.random() < 0.3:
            user.edit()
    for job in sorted({job for job, _ in user.on_nodes}):
        site.allready("fetch", job, "--merge", "-o", tmp_path / "a")
    user.type([("clean", "--yes")], False)
    user.check()
    # Or the test could pass just because nothing is ever deleted.
    assert {(job, digest) for job, digest, _ in user.written} - user.on_nodes - user.given_up
