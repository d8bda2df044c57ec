import fcntl
import os

import pytest
from hypothesis import settings

from allready.lab import control, host
from allready.lab.layout import Lab
from tests.commands import ROOT, run
from tests.driving import BIN, Site

pytest.register_assert_rewrite("tests.e2e.previews")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")

_LONGEST = {"test_preview.py", "test_slurm.py", "test_monitor.py", "test_upkeep.py", "test_site.py", "test_sharing.py"}


def pytest_collection_modifyitems(items):
    """Long files come first, so that no worker ends late. Tests that run alone wait for short ones, near the end."""
    with_one_alone = {item.path for item in items if item.get_closest_marker("alone")}

    def turn(item):
        if item.path.parent.name not in ("e2e", "harm"):
            return 3
        return 2 if item.path in with_one_alone else int(item.path.name not in _LONGEST)

    items.sort(key=turn)


def _in_the_room(item, alone):
    """`make test` runs three files at a time. A test that is to be alone shuts the gate while it waits for the room."""
    locks = item.config.cache.mkdir("locks")
    with open(locks / "gate", "w") as gate, open(locks / "room", "w") as room:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            fcntl.flock(room, fcntl.LOCK_UN)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item):
    return (yield from _in_the_room(item, alone=False))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    return (yield from _in_the_room(item, alone=item.get_closest_marker("alone")))


pytest_runtest_teardown = pytest_runtest_setup


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_users_own(tmp_path_factory, pytestconfig):
    for name in [name for name in os.environ if name.startswith(("ANSIBLE_", "ALLREADY_"))]:
        del os.environ[name]
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["ANSIBLE_HOME"] = str(tmp_path_factory.mktemp("ansible"))
    # Kept between runs, since it holds torch's wheels. Each worker has its own, since some tests clean it.
    os.environ["XDG_CACHE_HOME"] = str(pytestconfig.cache.mkdir("xdg" + os.environ.get("PYTEST_XDIST_WORKER", "")))


@pytest.fixture(scope="session")
def boot():
    """Makes labs. Only a user without root may skip; any other obstacle fails the test."""
    reason = host.obstacle()
    if reason and os.geteuid() != 0:
        pytest.skip(f"the lab cannot run: {reason}")
    return lambda name, *more, **options: control.temporary(Lab(f"t{os.getpid()}{name}"), *more, **options)


@pytest.fixture(scope="session")
def cluster(boot):
    """Four provisioned nodes, shared by all tests. Each test leaves them as it found them."""
    with boot("main", 4) as lab:
        site = Site(lab.inventory, lab)
        site.allready("provision", "--limit", "n1").succeeded()
        site.borrow_torch(site, ["n2", "n3", "n4"]).allready("provision").succeeded()
        yield site


@pytest.fixture
def stock(boot):
    """Three nodes that allready has never touched."""
    with boot("stock", 3) as lab:
        yield Site(lab.inventory, lab)


@pytest.fixture
def member(cluster, boot, tmp_path):
    """Someone without root, on three nodes."""
    with boot("tune", 3) as lab:
        admin = Site(lab.inventory, lab).borrow_torch(cluster)
        admin.allready("provision").succeeded()
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "kim").succeeded()
        (tmp_path / "config").write_text(
            lab.ssh_config.read_text().replace(str(lab.access / "key"), str(tmp_path / "kim"))
        )
        own = lab.inventory.read_text().replace("ansible_user: admin", "ansible_user: kim")
        (tmp_path / "kim.yml").write_text(own.replace(str(lab.ssh_config), str(tmp_path / "config")))
        admin.allready("user add", "kim", "--key", tmp_path / "kim.pub").succeeded()
        yield Site(tmp_path / "kim.yml", lab)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run(BIN / "uv", "build", "-q", "--wheel", "-o", directory, ROOT).succeeded()
    return next(directory.glob("*.whl"))
