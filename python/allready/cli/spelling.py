"""The playbooks speak of their variables. Someone who typed an option should read of that option."""

import re
from collections.abc import Collection
from dataclasses import fields, replace

from allready.config.request import Request
from allready.model.findings import Finding

# The others are spelt as their variables are.
_OPTIONS = {
    "node_names": "--hosts",
    "job_env": "--env",
    "script": "The script",
    "script_args": "The script's arguments",
    "script_is_module": "-m",
    "job_name": "--name",
    "job_data": "--data",
    "job_packages": "--with",
    "job_requirements": "--with-requirements",
    "resume_job": "--resume",
    "wait_for_gpus": "--wait",
    "network_only": "--network",
    "burn_minutes": "--minutes",
    "metrics_file": "--metrics",
    "drain_node": "The node",
    "drain_reason": "--reason",
    "job": "The job",
    "log_ranks": "--rank",
    "log_tail": "--tail",
}


def with_options(finding: Finding, extra_vars: Collection[str]) -> Finding:
    """A variable that the user gave with -e keeps its name, and so does what they wrote in quotes."""
    if finding.cause != "bad-input":
        return finding
    names = [spec.name for spec in fields(Request) if not any(spec.name in given for given in extra_vars)]
    compound = "|".join(name for name in names if "_" in name)
    first, elsewhere = (
        f"^(?P<first>{'|'.join(names)})(?= cannot be )",
        rf"(?<![\w/=.-])(?P<any>{compound})(?![\w/=]|\.\w)",
    )
    pattern = "|".join(["'[^']*'", '"[^"]*"', first, elsewhere])

    def spelt(found: re.Match[str]) -> str:
        name = found["first"] or found["any"]
        return _OPTIONS.get(name, f"--{name.replace('_', '-')}") if name else found[0]

    return replace(finding, evidence=re.sub(pattern, spelt, finding.evidence), fix=re.sub(pattern, spelt, finding.fix))
