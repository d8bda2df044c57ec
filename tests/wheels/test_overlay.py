"""The real resolver, on wheels that the test makes."""

import hashlib
import zipfile

import pytest

from allready.files.wheels import overlay, requirements
from allready.model.errors import InputError, Refusal
from allready.node.run.installed import Installed

BASE = Installed("3.11", "x86_64", "2.36", {"torch": "2.13.0+cpu", "Present": "1.0"}, ["present<3", "nvidia-x==1"])


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "my wheels").mkdir()
    for stem, needs in {
        "present-1.0": [],
        "present-2.0": [],
        "present-3.0": [],
        "trainer-1.0": ["torch>=2", "present"],
        "trainer-2.0": ["torch>=2.14"],
    }.items():
        name, version = stem.split("-")
        with zipfile.ZipFile(tmp_path / f"my wheels/{stem}-py3-none-any.whl", "w") as wheel:
            metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            wheel.writestr(f"{name}.py", "def main(): pass")
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata + [f"Requires-Dist: {n}" for n in needs]))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")

    def from_text(text):
        (tmp_path / "needs.txt").write_text(f"--no-index\n-f 'my wheels'\n{text}")
        return overlay.build(requirements.read((str(tmp_path / "needs.txt"),)), BASE, "", print, [])

    return from_text


def test_only_what_the_nodes_lack_is_laid_over_them(build):
    tree, pins = build("trainer\ntorch==2.13.0\nabsent; sys_platform == 'darwin'")
    assert pins == ["trainer==1.0"]
    assert (tree / "bin/trainer").read_text().startswith("#!/usr/bin/env python3\n")
    assert build("present>1")[1] == ["present==2.0"]  # torch's own needs hold


@pytest.mark.parametrize("line", ["trainer>=2", "torch==2.4.0"])
def test_another_torch_is_refused_with_the_reason(build, line):
    with pytest.raises(InputError, match=r"another torch than the nodes' 2\.13\.0\+cpu: .*torch[>=]=2\.1?4"):
        build(line)


def test_hashes_are_checked(build, tmp_path):
    right = hashlib.sha256((tmp_path / "my wheels/trainer-1.0-py3-none-any.whl").read_bytes()).hexdigest()
    assert build(f"trainer==1.0 \\\n    --hash=sha256:{right}\n    # via x")[1] == ["trainer==1.0"]
    with pytest.raises(Refusal, match="Hash mismatch"):
        build(f"trainer==1.0 --hash=sha256:{'0' * 64}")


@pytest.mark.parametrize("line", ["-e .", "git+https://u:secret@example.org/x.git", "x @ git+https://example.org/x"])
def test_what_needs_building_is_refused(build, line):
    with pytest.raises(InputError, match="names no package or wheel") as refusal:
        build(line)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_write_them(tmp_path, encoding):
    (tmp_path / "sub").mkdir()
    text = "# é\r\n-i https://example.org/simple\r\n\r\na[x] >= 1  # why\r\n--requirement=sub/b.txt\r\n--pre"
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    (tmp_path / "sub/b.txt").write_text("-r ../a.txt\n-c c.txt\nb")
    (tmp_path / "sub/c.txt").write_text("c<2")
    assert requirements.read((str(tmp_path / "a.txt"),)) == requirements.Wanted(
        ["a[x] >= 1", "b"], ["c<2"], ["--index-url https://example.org/simple"], ["--prerelease=allow"]
    )
