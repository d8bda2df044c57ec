"""`--torch own`: the job's torch, and everything that is compiled for one."""

import pytest

from tests.wheels.shop import nodes_with

pytestmark = pytest.mark.processes

PROJECT = """
[project]
name = "mine"
version = "1"
requires-python = ">=3.11"
dependencies = ["torch==2.8.0"]

[tool.uv.sources]
torch = [
    {{ index = "cpu", marker = "sys_platform != 'linux'" }},
    {{ index = "cu128", marker = "sys_platform == 'linux'" }},
]

[[tool.uv.index]]
name = "cpu"
url = "{top}/download.pytorch.org/cpu"
explicit = true

[[tool.uv.index]]
name = "cu128"
url = "{top}/download.pytorch.org/cu128"
explicit = true
"""


def test_a_lock_with_an_index_for_each_platform(shop):
    for variant in ("cpu", "cu128"):
        shop.wheel(f"torch-2.8.0+{variant}", index=variant)
    (shop.top / "download.pytorch.org").symlink_to("indexes")
    (shop.project / "pyproject.toml").write_text(PROJECT.format(top=shop.top.as_uri()))
    shop.uv_lock()
    assert shop.pins(nodes_with(torch="2.14.1"), torch="own", with_project=True) == ["torch==2.8.0+cu128"]


def test_markers_are_judged_for_the_nodes_and_a_companion_can_name_the_build(shop):
    for variant in ("cu126", "cu128"):
        shop.wheel(f"torch-2.8.0+{variant}", index=variant)
        shop.wheel(f"torchvision-0.23.0+{variant}", "torch==2.8.0", index=variant)
    base = nodes_with(torch="2.14.1")
    base.python = "3.10"
    lines = ("torchvision==0.23.0+cu128; python_version > '3.10'", "torchvision==0.23.0+cu126; python_version < '3.11'")
    assert shop.pins(base, *lines, torch="own") == ["torch==2.8.0+cu126", "torchvision==0.23.0+cu126"]
