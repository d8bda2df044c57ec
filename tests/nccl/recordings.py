"""What real ranks told the watch in each scene, so that CI can replay it with no CUDA wheel.

To record them anew: python -m tests.nccl.recordings
"""

import json
import lzma
import os
import re
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from allready.node.run.watch.progress import Progress
from tests import torches
from tests.commands import ROOT, eventually
from tests.nccl.scenes import FAULTS, HERE, RELEASES, SCRIPT, SOUND, stand_in
from tests.watch.local import SUPERVISE, local_job

TAPPED = (
    f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.nccl import recordings; recordings.tap(); {SUPERVISE}"
)


def path(release):
    return HERE / f"recordings/torch-{release}.json.xz"


def load(release):
    """By scene, each sample's time, rank, stack and answer."""
    return json.loads(lzma.decompress(path(release).read_bytes()))


def tap():
    """In the supervisor: prints each sample on its way in."""
    take = Progress.take

    def printing(self, now, stack, answer):
        sample = [round(now, 2), self.view(now).rank, stack and asdict(stack), answer]
        os.write(2, f"sample {json.dumps(sample)}\n".encode())
        take(self, now, stack, answer)

    Progress.take = printing


def record(release, scene):
    env = {"LD_PRELOAD": str(stand_in()), **scene.env}
    command, python = [SCRIPT, scene.argument, scene.steps], torches.python_with(release)
    with tempfile.TemporaryDirectory() as work, local_job(Path(work), command, 2, python, env, TAPPED) as job:
        if scene.cause:
            eventually(lambda: "allready inspect" in job.said, 120)
            time.sleep(2)  # a replay judges at other moments
        else:
            job.ending(200)
        lines = re.findall(r"(?m)^sample (.*\])$", job.said)
    # Where things lie on the machine that recorded them is of no interest.
    tidy = (re.sub(r'"/[^"]*?(/lib/python3)', r'"/env\1', line).replace(str(HERE), ".") for line in lines)
    return [json.loads(line) for line in tidy]


if __name__ == "__main__":
    for release in RELEASES:
        samples = {name: record(release, scene) for name, scene in {**FAULTS, **SOUND}.items()}
        path(release).write_bytes(lzma.compress(json.dumps(samples).encode()))
        print(f"torch {release}: {sum(map(len, samples.values()))} samples", flush=True)
