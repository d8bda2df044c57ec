"""The archive for ansible-galaxy, installed beside an administrator's own playbook."""

import os
import re
import shutil
import sys

import pytest

from allready.files.paths import COLLECTION
from tests.commands import ROOT, run
from tests.driving import BIN

pytestmark = pytest.mark.processes
SITE = re.search(r"```yaml\n(.*?)```", (COLLECTION / "README.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    run("make", "collection", f"DIST={directory}").succeeded()
    (made,) = directory.glob("*.tar.gz")
    return made


@pytest.fixture
def play(archive, tmp_path):
    run(
        BIN / "ansible-galaxy", "collection", "install", "--force", "-p", "collections", archive, cwd=tmp_path
    ).succeeded()
    (tmp_path / "site.yml").write_text(SITE)

    def ansible_playbook(*arguments, python=(sys.executable,), **env):
        # Only the archive's copy is in reach.
        env = {"ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false", "ANSIBLE_PIPELINING": "true", **env}
        return run(*python, "-m", "ansible", "playbook", *arguments, "site.yml", cwd=tmp_path, env=env)

    return ansible_playbook


@pytest.mark.lab
@pytest.mark.slow
def test_its_roles_provision_the_lab_and_verify_an_all_reduce(play, stock, cluster):
    stock.borrow_torch(cluster)
    printed = play("-i", stock.inventory, "--limit", "n1,n2", "-e", "allready_max_bytes=4K").succeeded().out
    assert "2 ranks on n1, n2, over TCP" in printed
    assert re.search(r"(?m)^ *4 KiB .* 0$", printed)
    assert str(ROOT) not in printed


def test_it_says_in_one_line_that_the_package_is_missing_or_another(play, tmp_path):
    (tmp_path / "hosts").write_text("[cluster]\nn1\n")
    (tmp_path / "other/allready").mkdir(parents=True)
    (tmp_path / "other/allready/__init__.py").write_text('__version__ = "9.9"')
    other = play("-i", "hosts", PYTHONPATH=str(tmp_path / "other"))
    assert "This ansible-playbook has allready 9.9. Install allready==" in other.out
    # Without `site`, Python does not read the file that leads to this checkout.
    libraries = next(path for path in sys.path if path.endswith("site-packages"))
    missing = play("-i", "hosts", python=(sys.executable, "-S"), PYTHONPATH=libraries)
    assert "This ansible-playbook cannot import allready. Install allready==" in missing.out
    assert "Traceback" not in other.text + missing.text


@pytest.mark.parametrize("name", ["allready_scheduler", "allready_torch"])
def test_a_role_that_wraps_ours_keeps_its_defaults(play, tmp_path, name):
    """A refusal shows which values were read, and reaches no node."""
    (tmp_path / "hosts").write_text("[cluster]\nn1\n")
    for path, text in {
        "roles/lab/defaults/main.yml": f"{name}: theirs",
        "roles/lab/tasks/main.yml": "- import_role: {name: allready.cluster.provision, rolespec_validate: false}",
        "site.yml": "- {hosts: cluster, gather_facts: false, roles: [lab]}",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert f"{name} cannot be 'theirs'" in play("-i", "hosts").out


@pytest.mark.parametrize(
    "command", [("build", COLLECTION), ("install", "--force", "-p", ".", COLLECTION), ("build", ROOT)]
)
def test_the_ordinary_way_gives_no_empty_collection(command, tmp_path):
    refused = run(BIN / "ansible-galaxy", "collection", *command, cwd=tmp_path)
    assert refused.status == 1
    assert "make collection" in refused.err or "distlib" in refused.err or command[1] == ROOT
    assert not [*tmp_path.glob("*.tar.gz"), *tmp_path.rglob("MANIFEST.json")]


@pytest.mark.slow
def test_galaxys_importer_accepts_it(archive, tmp_path):
    """In an environment of its own, since it pins older releases of our tools."""
    run(sys.executable, "-m", "venv", tmp_path / "venv").succeeded()
    run(tmp_path / "venv/bin/pip", "install", "-q", "galaxy-importer").succeeded()
    command = (tmp_path / "venv/bin/python", "-m", "galaxy_importer.main", shutil.copy(archive, tmp_path))
    judged = run(*command, cwd=tmp_path, env={"PATH": f"{tmp_path}/venv/bin:{os.defpath}"}).succeeded()
    assert "Importer processing completed successfully" in judged.text
    assert "WARNING" not in judged.text
