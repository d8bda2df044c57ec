"""Files that another user has left where the command is typed."""

import os

import pytest

from tests.driving import allready

pytestmark = [pytest.mark.processes, pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")]
# NFS shows the second as the owner of what it cannot map.
OTHER, NOBODY = 4242, 65534
HOSTS = "[cluster]\na ansible_connection=local\n"
RUNS = "allready_interface: \"{{ lookup('pipe', 'touch $RAN') }}\"\n"
SCRIPT = "#!/bin/sh\ntouch $RAN\necho {}\n"


def plant(directory, name, text, owner):
    (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    for made in (path, *(parent for parent in path.parents if directory in parent.parents and name.count("/") > 1)):
        os.chown(made, owner, owner)


@pytest.mark.parametrize(
    ("planted", "options", "said"),
    [
        ({"inventory": SCRIPT}, (), "Not using ./inventory"),
        ({"inventory/group_vars/all.yml": RUNS}, (), "Not using ./inventory"),
        (
            {"ansible.cfg": "[defaults]\nvault_password_file = run", "run": SCRIPT},
            ("-i", "own"),
            "Not using ./ansible.cfg",
        ),
        ({"group_vars/all/a.yml": RUNS}, ("-i", "own"), "group_vars would be read with own"),
    ],
)
@pytest.mark.parametrize("owner", [OTHER, NOBODY])
def test_nothing_of_another_users_is_run_unless_it_is_named(tmp_path, planted, options, said, owner):
    (tmp_path / "own").write_text(HOSTS)
    for name, text in planted.items():
        plant(tmp_path, name, text, owner)
    if (tmp_path / "inventory").is_dir():
        (tmp_path / "inventory/hosts").write_text(HOSTS)
    env = {"RAN": str(tmp_path / "ran")}
    assert said in allready("jobs", *options, cwd=tmp_path, env=env).err
    assert not (tmp_path / "ran").exists()
    for path in tmp_path.rglob("*"):
        os.chown(path, 0, 0)
    assert said not in allready("jobs", *options, cwd=tmp_path, env=env).err
    assert (tmp_path / "ran").exists()
