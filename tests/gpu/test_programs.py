"""Ordinary programs and other people's launchers, on NCCL. Those that the machine lacks are skipped."""

import importlib.util
import re

import pytest

from tests.gpu.conftest import ONE_EACH

pytestmark = pytest.mark.gpu
ACCELERATE = """import accelerate, torch
own = accelerate.Accelerator()
model = own.prepare(torch.nn.Linear(4, 1))
own.backward(model(torch.full((1, 4), own.process_index + 1.0, device=own.device)).sum())
print(f"gradient {next(model.parameters()).grad[0, 0].item()} on {own.device.type}")
own.end_training()
"""
LIGHTNING = """import torch
from lightning.pytorch import LightningModule, Trainer
class Model(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        return self.layer(batch * (self.global_rank + 1)).sum()
    def on_after_backward(self):
        print(f"gradient {self.layer.weight.grad[0, 0].item()} on {self.device.type}")
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
Trainer(devices=1, max_steps=1, barebones=True).fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 4)))
"""


def test_after_a_restart_every_rank_goes_on_from_what_rank_0_saved(machine):
    options = ("--no-check", *ONE_EACH, "--max-restarts", "1", "--grace", "2", "--project", "tests/harm")
    ran = machine.allready("launch", *options, "tests/harm/rank_0_saves.py", "15").succeeded()
    assert re.findall(r"begins at step (\d+)", ran.err) == ["0", "0", "10", "10"], ran.err
    ends = re.findall(r"ends with (\S+),", ran.err)
    assert list(map(float, ends)) == [pytest.approx(sum((2 * n + 1) * 0.9 ** (39 - n) for n in range(40)))] * 2


@pytest.mark.parametrize(
    ("package", "program", "command"),
    [("accelerate", ACCELERATE, "python -m accelerate.commands.launch x.py"), ("lightning", LIGHTNING, "python x.py")],
    ids=["accelerate", "lightning"],
)
def test_a_launcher_averages_the_gradients_of_both_nodes(machine, tmp_path, package, program, command):
    if not importlib.util.find_spec(package):
        pytest.skip(f"this Python has no {package}")
    (tmp_path / "x.py").write_text(program)
    ran = machine.allready("launch", "--no-check", *ONE_EACH, "--per-node", command, cwd=tmp_path).succeeded()
    assert re.findall(r"gradient (\S+) on (cuda|cpu)", ran.err) == [("1.5", "cuda" if machine.gpus else "cpu")] * 2
