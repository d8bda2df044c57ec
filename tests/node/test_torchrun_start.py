"""How rank.py starts torchrun. A module that tries the first node's store once stands in for it."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest

from allready.storage.paths import PACKAGE

pytestmark = pytest.mark.processes
STAND_IN = """
import socket
print("imported", flush=True)
def main():
    with socket.socket() as line:
        print("refused" if line.connect_ex(("127.0.0.1", {port})) else "connected")
"""


@pytest.mark.parametrize(
    ("node_rank", "store_comes", "expected"), [(1, True, "connected"), (1, False, "refused"), (0, True, "refused")]
)
def test_only_the_other_nodes_wait_for_the_store_and_not_for_ever(tmp_path, node_rank, store_comes, expected):
    with socket.socket() as store:
        store.bind(("127.0.0.1", 0))
        port = store.getsockname()[1]
        (tmp_path / "torch/distributed").mkdir(parents=True)
        (tmp_path / "torch/__init__.py").touch()
        (tmp_path / "torch/distributed/run.py").write_text(STAND_IN.format(port=port))
        options = ["--rdzv-endpoint=127.0.0.1:{port}", f"--node-rank={node_rank}"]
        (tmp_path / "job.json").write_text(json.dumps({"torchrun": options, "env": {}}))
        command = [sys.executable, PACKAGE / "node/jobs/rank.py", tmp_path, str(port), "0"]
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as torchrun:
            assert torchrun.stdout.readline() == "imported\n"
            if node_rank == 0:
                torchrun.wait(4)
            if store_comes:
                time.sleep(0.3)
                store.listen()
            assert torchrun.stdout.read() == f"{expected}\n"
        assert torchrun.returncode == 0
