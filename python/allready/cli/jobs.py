"""Commands that run things on the cluster, and look after what runs."""

from typing import Annotated

import typer

from allready.cli.target import Metrics, Target, on_cluster, option
from allready.model.errors import InputError
from allready.model.findings import Outcome

app = typer.Typer()


# Numbers arrive as text, so that one parser judges them for the commands and the playbooks alike.
Nodes = Annotated[str | None, option("N", "Use the first N nodes that are not drained.")]
AnyNodes = Annotated[str | None, option("N", "Use any N nodes that are free.")]
Hosts = Annotated[str | None, option("A,B", "Use these nodes, in this order.")]
PerNode = Annotated[str | None, option("P[,P...]", "Processes on every node, or on each. Default: one a GPU.")]
Env = Annotated[list[str] | None, option("K=V", "A variable for the job.")]
NoCheck = Annotated[bool, typer.Option("--no-check", help="Skip the probes that refuse a job that would hang.")]
ShareGpus = Annotated[bool, typer.Option("--share-gpus", help="Run even on GPUs that someone else is using.")]
Grace = Annotated[str | None, option("SECONDS", "How long ranks may take to end after SIGTERM. Default: 30.")]
Prefer = Annotated[list[str] | None, option("NODE", "Whose copy counts where files differ; `project` for your own.")]
Without = Annotated[list[str] | None, option("NODE", "Go on without the files of this node, which is down.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="Its id or the start of it, its name, or `last`.")]


@app.command(epilog="Example: allready bench --nodes 2 --max-bytes 64M")
@on_cluster
def bench(
    target: Target,
    nodes: Nodes = None,
    any_nodes: AnyNodes = None,
    hosts: Hosts = None,
    nproc_per_node: PerNode = None,
    env: Env = None,
    collective: Annotated[
        str | None, option("NAME", "all-reduce (the default), all-gather, reduce-scatter, all-to-all or broadcast.")
    ] = None,
    min_bytes: Annotated[str | None, option("B", "The smallest message. Default: 1K.")] = None,
    max_bytes: Annotated[str | None, option("B", "The largest. Default: until the bandwidth levels off.")] = None,
    factor: Annotated[str | None, option("F", "From one size to the next. Default: 4.")] = None,
    iterations: Annotated[str | None, option("N", "Timed calls a size. Default: 20, as time allows.")] = None,
    warmup: Annotated[str | None, option("N", "Untimed calls after the verified one.")] = None,
    dtype: Annotated[str | None, option("TYPE", "float32, float16 or bfloat16.")] = None,
    seconds: Annotated[str | None, option("S", "The time to aim for. Default: 20.")] = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Measure every pair, even without a shortfall.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Make this run the baseline.")] = False,
    metrics: Metrics = None,
    no_check: NoCheck = False,
    share_gpus: ShareGpus = False,
) -> Outcome:
    """Run an all-reduce, verify every element, and say whether the speed is good."""
    variables = _placement(nodes, hosts, nproc_per_node, env, no_check, share_gpus)
    variables.update(min_bytes=min_bytes, max_bytes=max_bytes, factor=factor, iterations=iterations, warmup=warmup)
    variables.update(dtype=dtype, seconds=seconds, pairs=pairs, accept=accept)
    variables.update(any_nodes=any_nodes, metrics_file=metrics, collective=collective)
    return target.play("launch", variables).outcome


@app.command("burn-in", epilog="Example: allready burn-in --hosts gpu5 --minutes 20")
@on_cluster
def burn_in(
    target: Target,
    minutes: Annotated[str | None, option("M", "For how long. Default: 5.")] = None,
    hosts: Hosts = None,
    env: Env = None,
) -> Outcome:
    """Load every device, and accept or reject each node."""
    variables = _placement(None, hosts, None, env, no_check=False, share_gpus=False)
    return target.play("launch", {**variables, "burn_in": True, "burn_minutes": minutes}).outcome


@app.command(
    context_settings={"allow_interspersed_args": False}, epilog="Example: allready launch --nodes 2 train.py --lr 3e-4"
)
@on_cluster
def launch(
    target: Target,
    command: Annotated[list[str], typer.Argument(metavar="SCRIPT [ARG]...", help="All after SCRIPT is the script's.")],
    nodes: Nodes = None,
    any_nodes: AnyNodes = None,
    hosts: Hosts = None,
    nproc_per_node: PerNode = None,
    env: Env = None,
    module: Annotated[bool, typer.Option("-m", "--module", help="SCRIPT names a module.")] = False,
    no_python: Annotated[bool, typer.Option("--no-python", help="SCRIPT is any program or command.")] = False,
    name: Annotated[str | None, option("NAME", "A name that stands for the job's id.", "--name")] = None,
    data: Annotated[list[str] | None, option("PATH", "A model or data set, sent once and cached.")] = None,
    packages: Annotated[list[str] | None, option("REQUIREMENT", "A package for this job.", "--with")] = None,
    with_requirements: Annotated[list[str] | None, option("FILE", "Packages for this job.")] = None,
    resume: Annotated[str | None, option("JOB", "Start with all that JOB wrote, on every node.")] = None,
    prefer: Prefer = None,
    without: Without = None,
    project: Annotated[str | None, option("DIR", "What to send. Default: the script's repository.")] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Send nothing: all nodes mount this directory.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the job has started.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the GPUs are free.")] = False,
    max_restarts: Annotated[str | None, option("N", "Restart after a failure or a reboot, up to N times.")] = None,
    rejoin_timeout: Annotated[
        str | None, option("SECONDS", "How long a restart waits for a node. Default: 600.")
    ] = None,
    grace: Grace = None,
    stall_timeout: Annotated[str | None, option("SECONDS", "End the job once it is stuck for this long.")] = None,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Do not watch for stuck and slow ranks.")] = False,
    no_check: NoCheck = False,
    share_gpus: ShareGpus = False,
) -> Outcome:
    """Run a script under torchrun."""
    variables = _placement(nodes, hosts, nproc_per_node, env, no_check, share_gpus)
    variables.update(script=command[0], script_args=command[1:], script_is_module=module, project=project)
    variables.update(shared=shared, detach=detach, max_restarts=max_restarts, grace=grace)
    variables.update(stall_timeout=stall_timeout, no_watch=no_watch, rejoin_timeout=rejoin_timeout)
    variables.update(no_python=no_python, job_name=name, resume_job=resume, job_data=data)
    variables.update(job_packages=packages, job_requirements=with_requirements)
    variables.update(any_nodes=any_nodes, wait_for_gpus=wait, prefer=_joined(prefer), without=_joined(without))
    return target.play("launch", variables).outcome


@app.command(epilog="Example: allready jobs")
@on_cluster
def jobs(
    target: Target,
    everyone: Annotated[bool, typer.Option("--all", help="Also other users' that run or wait.")] = False,
) -> Outcome:
    """List your jobs, or everyone's."""
    return target.play("jobs", {"all_jobs": everyone}).outcome


@app.command(epilog="Example: allready logs -f 20261225-101500-a1b2")
@on_cluster
def logs(
    target: Target,
    job: JobId,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on until the job ends.")] = False,
    rank: Annotated[list[str] | None, option("R[,R...]", "Only these ranks.")] = None,
    tail: Annotated[str | None, option("N", "Only the last N lines of each rank.")] = None,
) -> Outcome:
    """Print a job's output and, if it failed, why."""
    return target.play("logs", {"job": job, "follow": follow, "log_ranks": _joined(rank), "log_tail": tail}).outcome


@app.command(epilog="Example: allready inspect 20261225-101500-a1b2")
@on_cluster
def inspect(target: Target, job: JobId) -> Outcome:
    """Show each rank's state and line, and name one that is stuck or slow."""
    return target.play("inspect", {"job": job}).outcome


@app.command(epilog="Example: allready stop 20261225-101500-a1b2")
@on_cluster
def stop(
    target: Target,
    job: JobId,
    grace: Grace = None,
) -> Outcome:
    """Stop a job on all its nodes."""
    return target.play("stop", {"job": job, "grace": grace}).outcome


@app.command(epilog="Example: allready fetch 20261225-101500-a1b2 -o results")
@on_cluster
def fetch(
    target: Target,
    job: JobId,
    output: Annotated[str | None, option("DIR", "Default: the job's id.", "-o", "--output")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="One tree, in place of one for each node.")] = False,
    prefer: Prefer = None,
    without: Without = None,
) -> Outcome:
    """Copy a job's logs, and the files that it wrote, to this machine."""
    choices = {"prefer": _joined(prefer), "without": _joined(without)}
    return target.play("fetch", {"job": job, "output": output, "merge_nodes": merge, **choices}).outcome


def _joined(given: list[str] | None) -> str | None:
    """Such an option may be repeated, or hold a list."""
    return ",".join(given) if given else None


def _placement(
    nodes: str | None, hosts: str | None, per_node: str | None, env: list[str] | None, no_check: bool, share_gpus: bool
) -> dict[str, object]:
    for assignment in env or []:
        if "=" not in assignment:
            raise InputError(f"--env {assignment} gives no value.", "Write it as --env NAME=VALUE.")
    job_env = dict(assignment.split("=", 1) for assignment in env) if env else None
    return {
        "nodes": nodes,
        "node_names": hosts,
        "nproc_per_node": per_node,
        "job_env": job_env,
        "no_check": no_check,
        "share_gpus": share_gpus,
    }
