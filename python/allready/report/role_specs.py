"""Each role's meta/argument_specs.yml, from the settings. `ansible-doc -t role` shows them."""

import json
from dataclasses import Field, fields
from typing import Any

from allready.config.request import Request
from allready.config.settings import PREFIX, Settings

_STACK = "torch variant device ignore_gpus"
_SOURCES = "driver_source nvidia_mirror proxy"
_JOBS = "nodes node_names env runtime image network interface rdma ignore_ports device ignore_gpus timeout"
_NOT_FOR_LAUNCH = (
    "network_only",
    "all_pairs",
    "rpc",
    "job",
    "follow",
    "log_ranks",
    "log_tail",
    "merge_nodes",
    "output",
    "all_jobs",
    "drain_node",
    "drain_reason",
    "leaving_user",
    "assume_yes",
)
# What each does, the variables that bear on it, and one of them as an example.
_ROLES = {
    "provision": (
        "Set up drivers, torch, /etc/hosts, firewalls and accounts",
        " ".join(s.name for s in fields(Settings)),
        'torch: "2.13.0"',
    ),
    "check": (
        "Name what would break a job, and change nothing",
        f"network_only all_pairs rpc metrics_file hosts {_JOBS}",
        "rpc: true",
    ),
    "launch": (
        "Run the benchmark, or a script under torchrun",
        " ".join(
            [
                *(s.name for s in fields(Request) if s.name not in _NOT_FOR_LAUNCH),
                _JOBS,
                "keep_days cache_gb torch_index patience link_speed min_percent",
            ]
        ),
        "script: train.py",
    ),
    "peer_network": (
        "Let the nodes find and reach each other",
        "hosts firewall public_ports vouching network interface rdma ignore_ports cables proxy",
        "firewall: deny",
    ),
    "job_limits": (
        "Give jobs the limits that they need, and let them outlive a login",
        "node_names",
        "node_names: [gpu1]",
    ),
    "nvidia_driver": ("Install, hold and start the NVIDIA driver", f"driver reboot {_SOURCES} {_STACK}", "driver: 580"),
    "cuda_toolkit": ("Install the CUDA toolkit that matches torch", f"toolkit {_SOURCES} {_STACK}", "variant: cu130"),
    "torch_environment": (
        "Build /opt/allready/env from pinned wheels",
        f"packages torch_index env proxy {_STACK}",
        "packages: [tqdm]",
    ),
    "containers": (
        "Install Docker or Podman, and give every node the same image",
        f"runtime image_base dockerfile image restart_engine packages torch_index {_SOURCES} {_STACK}",
        "runtime: podman",
    ),
    "members": ("Create, update or lock members' accounts", "users", "users: {kim: {keys: [ssh-ed25519 AAAA...]}}"),
    "login": ("Install allready on the nodes where members log in, with the cluster's list", "login", "login: true"),
}


def files() -> dict[str, str]:
    specs, found = {spec.name: spec for spec in (*fields(Settings), *fields(Request))}, {}
    for role, (purpose, names, example) in _ROLES.items():
        play = f"- hosts: cluster\n  roles: [allready.cluster.{role}]\n  vars: {{{PREFIX}{example}}}\n"
        lines = ["---", "# Written by `make docs`. Edit report/role_specs.py.", "argument_specs:", "  main:"]
        lines += [f"    short_description: {purpose}", f"    examples: {json.dumps(play)}", "    options:"]
        lines += [f"      {PREFIX}{name}: {_option(specs[name])}" for name in dict.fromkeys(names.split())]
        found[f"roles/{role}/meta/argument_specs.yml"] = "\n".join(lines) + "\n"
    return found


def _option(spec: Field[Any]) -> str:
    # Our parsers take more spellings than Ansible's types, such as `off` and `64M`, and say more of a bad one.
    kind = "bool" if isinstance(spec.default, bool) else "raw"
    meaning = spec.metadata["meaning"] + (f" (default: {spec.metadata['unset']})" if "unset" in spec.metadata else "")
    default = f", default: {json.dumps(spec.default)}" if spec.default not in (None, ()) else ""
    return f"{{type: {kind}{default}, description: {json.dumps(meaning)}}}"
