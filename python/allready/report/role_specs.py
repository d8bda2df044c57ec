"""Each role's meta/argument_specs.yml, from the settings. `ansible-doc -t role` shows them."""

import json
from dataclasses import Field, fields
from typing import Any

from allready.config import options
from allready.config.concerns import CONCERNS
from allready.config.request import Request
from allready.config.settings import PREFIX, Settings

_FOR_JOBS = "nodes node_names env runtime image network interface rdma ignore_ports device ignore_gpus timeout"
_FOR_LAUNCH = "keep_days cache_gb torch_index patience link_speed min_percent"


def _of(*commands: str) -> str:
    return " ".join(spec.name for command in commands for spec, _ in options.declared(Request, command))


# What each does, the variables that bear on it, and one of them as an example.
_ROLES: dict[str, tuple[str, str, str]] = {
    "provision": (
        "Set up drivers, torch, /etc/hosts, firewalls and accounts",
        " ".join(spec.name for spec in fields(Settings)),
        'torch: "2.13.0"',
    ),
    "check": ("Name what would break a job, and change nothing", f"{_of('check')} hosts {_FOR_JOBS}", "rpc: true"),
    "launch": (
        "Run the benchmark, or a script under torchrun",
        f"{_of('launch', 'bench', 'burn-in')} {_FOR_JOBS} {_FOR_LAUNCH}",
        "script: train.py",
    ),
    **{str(name): (part.purpose, part.settings, part.example) for name, part in CONCERNS.items()},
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
