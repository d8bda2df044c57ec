"""How long the commands take."""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from allready.lab import control
from allready.lab.faults import FAULTS
from allready.lab.layout import Lab
from benchmarks.timing import REPEATS, by_hand, medians, over_ssh, report, timed
from tests.commands import run
from tests.driving import BIN, WITHOUT_TORCH, Site, allready

TINY = "import torch, torch.distributed as d; d.init_process_group('gloo'); d.all_reduce(torch.ones(1)); d.destroy_process_group()"
PING = "- {hosts: cluster, gather_facts: false, tasks: [{ping: }]}"
# Into /opt, so that it writes to the same kind of file system as provision does.
PIP_INSTALL = (
    "sudo python3 -m venv --without-pip /opt/v && sudo /opt/v/bin/python $(ls /home/pip-*.whl)/pip "
    "install -q --no-index --no-deps $(ls /home/wheels/* | grep -v /uv-)"
)
_SIZES = (10, 20, 40)


def start_up() -> None:
    log = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    works = {
        "--help": lambda: allready("--help").succeeded(),
        "stack": lambda: allready("stack", "--node", "V100", "--node", "RTX 5090").succeeded(),
        "explain, a short log": lambda: allready("explain", "-", stdin=log).succeeded(),
    }
    bare, *times = medians(lambda: run(sys.executable, "-c", "pass"), *works.values())
    for name, seconds in zip(works, times, strict=True):
        report(name, seconds, bare)


def everyday(site: Site) -> None:
    with tempfile.TemporaryDirectory() as work:
        Path(work, "tiny.py").write_text(TINY)
        Path(work, "ping.yml").write_text(PING)
        for node in site.lab.nodes():
            site.put(node.name, "/tmp/tiny.py", TINY)
        ping, network, unchanged, imports, check, typed, launch = medians(
            lambda: site.playbook(Path(work, "ping.yml")).succeeded(),
            lambda: site.allready("check", "--network").succeeded(),
            lambda: site.allready("provision").succeeded(),
            lambda: over_ssh(site, lambda _: "/opt/allready/env/bin/python -c 'import torch'"),
            lambda: site.allready("check").succeeded(),
            lambda: by_hand(site, "/tmp/tiny.py", 4),
            lambda: site.allready("launch", Path(work, "tiny.py")).succeeded(),
        )
    report("launch", launch, typed)
    report("check --network", network, ping)
    report("check", check, ping + imports)
    report("provision, nothing to change", unchanged, ping)


def first_provision(donor: Site) -> None:
    """Each run on a fresh lab, which is booted outside the timed part."""
    lab = Lab("fresh")
    site = Site(lab.inventory, lab)
    with tempfile.TemporaryDirectory() as work:
        run(BIN / "pip", "download", "-q", "--no-deps", "-d", work, "pip").succeeded()
        wheels = donor.lab.disk(donor.lab.node("n1")) / "upper/opt/allready/wheels"

        def boot() -> None:
            control.ask(lab, "down")
            control.up(lab, 4)
            for node in lab.nodes():
                run("cp", "-r", wheels, *Path(work).glob("pip-*.whl"), lab.disk(node) / "home").succeeded()

        def one_round() -> tuple[float, float, float]:
            boot()
            ready = timed(lambda: site.allready("provision").succeeded())
            settled = ready + timed(site.settle)
            boot()
            return ready, settled, timed(lambda: over_ssh(site, lambda _: PIP_INSTALL))

        try:
            ready, settled, pip = map(statistics.median, zip(*(one_round() for _ in range(REPEATS)), strict=True))
        finally:
            control.ask(lab, "down")
    report("first provision, wheels cached", ready, pip)
    report("the same, with idle-time bytecode", settled, pip)


def scale(site: Site) -> None:
    with control.temporary(Lab("forty"), 40) as lab:
        large = Site(lab.inventory, lab).without_torch()
        large.everywhere("ufw allow from 10.77.0.0/24")
        large.allready("provision", *WITHOUT_TORCH, "-e", "allready_firewall=off").succeeded()
        *times, four = medians(
            *(partial(_check_network, large, "--limit", f"cluster[0:{count - 1}]", *WITHOUT_TORCH) for count in _SIZES),
            partial(_check_network, site),
        )
    for count, seconds in zip(_SIZES, times, strict=True):
        report(f"check --network, {count} nodes against 4", seconds, four)


def _check_network(site: Site, *options: str) -> None:
    site.allready("check", "--network", *options).succeeded()


def faults(site: Site) -> None:
    for fault in (name for name in FAULTS if not name.startswith("slow-")):
        with site.broken(fault):
            named = set()
            (seconds,) = medians(lambda seen=named: seen.add(str(site.allready("check").findings[:1])))
        print(f"check with {fault:<25} {seconds:7.2f} s   {' or '.join(named)}", flush=True)
