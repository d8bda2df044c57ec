import ast
import sys

import pytest

from allready.files.paths import PACKAGE

NODE_FILES = sorted((PACKAGE / "node").rglob("*.py"))
LOGIC = [
    "node",
    "config",
    "model",
    "stack",
    "network",
    "readiness",
    "explain",
    "jobs",
    "provision",
    "check",
    "bench",
    "launch",
]
EDGE = ["storage", "transfer", "wheels", "onboarding", "report", "runner", "plugins", "lab", "cli"]


def imported(path, **options):
    nodes = list(ast.walk(ast.parse(path.read_text(), **options)))
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {*plain, *(node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level)}


@pytest.mark.parametrize("path", NODE_FILES, ids=lambda path: path.name)
def test_node_code_is_python_3_9_with_the_standard_library(path):
    allowed = sys.stdlib_module_names | ({"torch", "triton", "allreduce"} if "workers" in path.parts else set())
    assert {name.partition(".")[0] for name in imported(path, feature_version=(3, 9))} <= allowed


@pytest.mark.parametrize("package", [path.parent.name for path in PACKAGE.glob("*/__init__.py")])
def test_a_package_imports_only_those_below_it(package):
    layers = LOGIC + EDGE
    forbidden = [f"allready.{above}" for above in layers[layers.index(package) + 1 :]]
    forbidden += ["ansible"] * (package in LOGIC) + ["torch"] * (package != "node")
    names = {name for path in (PACKAGE / package).rglob("*.py") for name in imported(path)}
    assert not [name for name in names if name.startswith(tuple(forbidden))]
