import sys
import zipfile

from tests.commands import run


def test_a_path_that_two_wheels_hold_is_left_to_the_nodes(tmp_path):
    for wheel in ("a", "b"):
        with zipfile.ZipFile(tmp_path / wheel, "w") as archive:
            for name in (f"{wheel}/own.py", "both/__init__.py", f"{wheel}/tests/test_it.py"):
                archive.writestr(name, f"WHEEL = {wheel!r}")
    run(sys.executable, "-m", "allready.wheels.bytecode", "made.zip", "a", "b", cwd=tmp_path).succeeded()
    assert zipfile.ZipFile(tmp_path / "made.zip").namelist() == ["a/own.py", "b/own.py"]
