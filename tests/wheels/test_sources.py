"""The real pip and uv, on wheels and a pip.conf of the test's own."""

import os
import zipfile
from importlib.metadata import version

import pytest

from allready.files.wheels import sources, tools
from allready.files.wheels.cache import WheelCache
from allready.model.lock import Platform
from allready.stack import catalogue

PLATFORM = Platform("3.10", "x86_64", "2.35")


def wheel(directory, name, release, metadata=""):
    with zipfile.ZipFile(directory / f"{name}-{release}-py3-none-any.whl", "w") as archive:
        info = f"{name}-{release}.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n{metadata}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.fixture
def configure(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    for name, place in (("HOME", ""), ("XDG_CACHE_HOME", "cache"), ("PIP_CONFIG_FILE", "pip.conf")):
        monkeypatch.setenv(name, str(tmp_path / place))
    (tmp_path / "wheels").mkdir()
    caches = (sources.settings, tools._torch_constraint)
    [cache.cache_clear() for cache in caches]
    yield (tmp_path / "pip.conf").write_text
    [cache.cache_clear() for cache in caches]


@pytest.mark.parametrize("section", ["install", "download"])
def test_any_section_a_tilde_a_patch_level_and_a_package_that_needs_uv(configure, tmp_path, section):
    configure(f"[global]\nconstraint=\n[{section}]\nno-index = true\nfind-links = ~/wheels\n")
    for name, release in (("torch", "2.13.0+cpu"), ("numpy", "2.0"), ("uv", "0.1"), ("uv", version("uv"))):
        wheel(tmp_path / "wheels", name, release)
    wheel(tmp_path / "wheels", "tool", "1.0", "Requires-Python: >=3.10.2\nRequires-Dist: uv<0.2\n")
    build = next(build for build in catalogue.builds() if (build.torch, build.variant) == ("2.13.0", "cpu"))
    lock = WheelCache("file:///none", ("tool",), print, dry=False).lock(build, PLATFORM, [])
    assert [own.file.split("-")[:2] for own in lock.wheels][-2:] == [["torch", "2.13.0+cpu"], ["uv", "0.1"]]
    assert lock.installer.file.startswith(f"uv-{version('uv')}-")


def test_a_password_is_on_no_command_line_and_the_systems_authorities_are_trusted(configure, tmp_path, monkeypatch):
    configure("[global]\nfind-links = https://kim:s3cret@127.0.0.1/wheels\n")
    sources.settings()
    ran = []

    def run(command, seconds, env):
        ran.append((" ".join(command), env))
        return tools.subprocess.CompletedProcess(command, 0, '{"versions": []}', "")

    monkeypatch.setattr(tools, "_run", run)
    index = "https://kim:s3cret@127.0.0.1/cpu"
    tools.torch_versions(PLATFORM, index)
    tools.download(["a==1"], PLATFORM, index, tmp_path)
    tools.resolve(["a"], tools.Terms(PLATFORM, index))
    assert [("s3cret" in command, index in str(env)) for command, env in ran] == [(False, True)] * 3
    assert ran[-1][1]["UV_SYSTEM_CERTS"] == "1"


def test_a_pip_py_in_the_current_directory_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "pip.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    sources.settings.__wrapped__()
    assert tools._run(tools._pip("--version"), 60).stdout.startswith("pip ")
    assert not (tmp_path / "ran").exists()
