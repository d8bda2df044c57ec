import shutil
import sysconfig

import pytest

from allready.node.run.workers import torch_facts


@pytest.mark.skipif(not shutil.which("gcc"), reason="this machine has no gcc")
def test_what_keeps_triton_from_compiling_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_paths", lambda scheme: {"include": tmp_path})
    assert torch_facts.compiler_error() == "Python.h: No such file or directory"
    (tmp_path / "Python.h").write_text("#include <stdio.h>")
    assert torch_facts.compiler_error() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert torch_facts.compiler_error() == "there is no C compiler"
