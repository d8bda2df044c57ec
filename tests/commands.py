"""Running a command and reading its result. Needs only the standard library, for the sake of `make test-gpu`."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def errors(self):
        return [(f["cause"], f["nodes"]) for f in self.json["findings"] if f["severity"] == "error"]

    @property
    def findings(self):
        return [(f["cause"], f["nodes"]) for f in self.json["findings"]]

    @property
    def about_the_job(self):
        """On a machine that was never provisioned, every launch also warns of its open ports."""
        return [own for own in self.findings if own[0] != "port-exposed"]

    def succeeded(self):
        assert self.status == 0, self.text
        return self


def run(*command, cwd=ROOT, stdin="", env=None):
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=cwd,
        env={**os.environ, **(env or {})},
    )
    return Result(done.returncode, done.stdout, done.stderr)


def eventually(condition, seconds=60):
    """Asks less often the longer it waits, since asking takes processor time from what is waited for."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never held"
        time.sleep(min(0.2 + waited / 10, 3))
    return value


def files_with(text, *directories):
    return run("grep", "-rlsF", text, *directories).out
