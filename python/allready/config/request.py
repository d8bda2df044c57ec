"""What one run is asked to do, and the nodes that this selects."""

import re
import shlex
from dataclasses import dataclass

from allready.config import values
from allready.config.options import argument, as_typed, option, switch
from allready.config.schema import BadVariable
from allready.config.values import choice, paths, size, text, whole, words


def _numbers(least: int, most: int = 10**9) -> values.Parser:
    return lambda value: tuple(map(values.whole(least, most), values.words(value)))


COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast")
# For --prefer: the user's own files, as opposed to a node's.
PROJECT = "project"
FULL_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{4}")
_JOB = values.matching(r"\w[\w.-]{0,63}", "Give a job's id or its beginning, its name, or `last`")
_NAME = values.matching(
    r"(?!last$)[^\W\d][\w.-]{0,63}", "Give up to 64 letters, digits, dots and dashes, a letter first, and not `last`"
)

_REASON = values.matching(r"[^\x00-\x1f]{1,200}", "Give one line of up to 200 characters")


def _minutes(value: object) -> float:
    if not re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,9}", str(value).strip()) or not 0 < float(str(value)) <= 1440:
        raise ValueError("Give a number of minutes up to 1440, such as 5 or 0.5")
    return float(str(value))


# Sets of the commands that take an option.
_JOBS, _BENCH, _LAUNCH = "launch bench", "bench", "launch"
_ALL_JOBS = "launch bench burn-in"


@dataclass(frozen=True)
class Request:
    """Each field is a playbook's variable. An `option` is also a flag of those commands, with this text as its help.

    A role takes them with the prefix `allready_`. The playbooks also take them without, and then literally.
    """

    nodes: int | None = option("--nodes N", _JOBS, None, whole(1), "use the first N nodes that are not drained")
    any_nodes: int | None = option("--any-nodes N", _JOBS, None, whole(1), "use any N nodes that are free")
    node_names: tuple[str, ...] = option("--hosts A,B", _ALL_JOBS, (), words, "use these nodes, in this order")
    nproc_per_node: tuple[int, ...] = option(
        "--nproc-per-node P[,P...]",
        _JOBS,
        (),
        _numbers(1, 1024),
        "processes on every node, or on each",
        unset="one a GPU",
    )
    job_env: dict[str, str] | None = option(
        "--env K=V", _ALL_JOBS, None, values.environment, "a variable for the job", repeats=True, secret=True
    )
    script: str | None = argument("SCRIPT", _LAUNCH, None, text, "the script to run in place of the benchmark")
    script_args: tuple[str, ...] = argument("ARG", _LAUNCH, (), values.arguments, "its arguments, as a list")
    script_is_module: bool = switch("-m --module", _LAUNCH, "the script names a module, as with `python -m`")
    no_python: bool = switch("--no-python", _LAUNCH, "the script is any program; a `.sh` file needs no such flag")
    job_name: str | None = option("--name NAME", _LAUNCH, None, _NAME, "a name that stands for the job's id")
    job_data: tuple[str, ...] = option(
        "--data PATH", _LAUNCH, (), paths, "a model or a data set, sent once and cached", repeats=True
    )
    job_packages: tuple[str, ...] = option(
        "--with REQUIREMENT", _LAUNCH, (), values.requirements, "a package for this job", repeats=True
    )
    job_requirements: tuple[str, ...] = option(
        "--with-requirements FILE", _LAUNCH, (), paths, "a requirements file for this job", repeats=True
    )
    resume_job: str | None = option("--resume JOB", _LAUNCH, None, _JOB, "start with all that this earlier job wrote")
    prefer: tuple[str, ...] = option(
        "--prefer NODE",
        "launch fetch",
        (),
        words,
        "whose copy counts where files differ; `project` for your own",
        repeats=True,
    )
    without: tuple[str, ...] = option(
        "--without NODE", "launch fetch", (), words, "go on without the files of this node, which is down", repeats=True
    )
    project: str | None = option("--project DIR", _LAUNCH, None, text, "what to send", unset="the script's repository")
    shared: bool = switch("--shared", _LAUNCH, "send nothing: the project is on storage that all nodes mount")
    detach: bool = switch("--detach", _LAUNCH, "return once the job has started")
    wait_for_gpus: bool = switch("--wait", _LAUNCH, "wait until the GPUs are free")
    share_gpus: bool = switch("--share-gpus", _JOBS, "run even on GPUs that someone else is using")
    max_restarts: int = option(
        "--max-restarts N", _LAUNCH, 0, whole(0, 1000), "restart after a failure or a reboot, up to N times"
    )
    rejoin_timeout: int = option(
        "--rejoin-timeout SECONDS", _LAUNCH, 600, whole(10, 10**6), "how long a restart waits for a lost node"
    )
    grace: int | None = option(
        "--grace SECONDS",
        "launch stop",
        None,
        whole(0, 86400),
        "how long ranks may take to end after SIGTERM",
        unset="30",
    )
    stall_timeout: int | None = option(
        "--stall-timeout SECONDS", _LAUNCH, None, whole(5, 10**7), "end the job once it has been stuck for this long"
    )
    no_watch: bool = switch("--no-watch", _LAUNCH, "do not watch the job for stuck and slow ranks")
    no_check: bool = switch("--no-check", "launch bench undrain", "go on without trying the nodes first")
    network_only: bool = switch("--network", "check", "leave out torch and GPUs")
    all_pairs: bool = switch("--all-pairs", "check", "try every pair, even among more than 64 nodes")
    rpc: bool = switch("--rpc", "check", "also make an RPC round trip between all pairs")
    collective: str = option(
        "--collective NAME", _BENCH, "all-reduce", choice(*COLLECTIVES), f"what to measure: {', '.join(COLLECTIVES)}"
    )
    min_bytes: int | None = option("--min-bytes B", _BENCH, None, size, "the smallest message", unset="1K")
    max_bytes: int | None = option(
        "--max-bytes B", _BENCH, None, size, "the largest message", unset="until the bandwidth levels off"
    )
    factor: int | None = option("--factor F", _BENCH, None, whole(2, 1024), "from one size to the next", unset="4")
    iterations: int | None = option(
        "--iterations N", _BENCH, None, whole(1, 10**5), "timed calls for each size", unset="20, as time allows"
    )
    warmup: int | None = option("--warmup N", _BENCH, None, whole(0, 10**5), "untimed calls after the verified one")
    dtype: str = option(
        "--dtype TYPE", _BENCH, "float32", choice("float32", "float16", "bfloat16"), "float32, float16 or bfloat16"
    )
    seconds: int | None = option("--seconds S", _BENCH, None, whole(1, 86400), "the time to aim for", unset="20")
    pairs: bool = switch("--pairs", _BENCH, "measure every pair, even without a shortfall")
    accept: bool = switch("--accept", _BENCH, "make this run the baseline")
    burn_in: bool = argument("", "burn-in", False, values.flag, "load each device in place of the benchmark")
    burn_minutes: float = option("--minutes M", "burn-in", 5, _minutes, "for how long")
    metrics_file: str | None = option(
        "--metrics FILE", "check bench", None, text, "also write the result in Prometheus' text format"
    )
    all_jobs: bool = switch("--all", "jobs", "also other users' jobs that run or wait")
    drain_node: str | None = argument("NAME", "drain undrain", None, text, "the node")
    drain_reason: str | None = option("--reason TEXT", "drain", None, _REASON, "what the members are told")
    leaving_user: str | None = argument(
        "NAME", "remove", None, text, "refuse while this member has jobs or unfetched results"
    )
    assume_yes: bool = switch("--yes", "remove", "go on though jobs run, or results are not fetched")
    job: str | None = argument("JOB", "logs inspect stop fetch", None, _JOB, "the job")
    follow: bool = switch("-f --follow", "logs", "go on until the job ends")
    log_ranks: tuple[int, ...] = option("--rank R[,R...]", "logs", (), _numbers(0), "only these ranks", repeats=True)
    log_tail: int | None = option("--tail N", "logs", None, whole(0), "only the last N lines of each rank")
    merge_nodes: bool = switch("--merge", "fetch", "one tree, in place of one for each node")
    output: str | None = option(
        "-o --output PATH",
        "fetch report",
        None,
        text,
        "the directory to fill, by default the job's id; or the page to write",
    )

    def __post_init__(self) -> None:
        if self.min_bytes and self.max_bytes and self.min_bytes > self.max_bytes:
            raise BadVariable("The smallest message is larger than the largest.", "Lower min_bytes.")
        if (self.detach or self.max_restarts) and not self.script:
            raise BadVariable("Detaching and max_restarts are for scripts, not for the benchmark.", "Leave them out.")
        if (self.job_data or self.with_packages or self.resume_job or self.no_python) and not self.script:
            raise BadVariable("Data, packages and resuming are for scripts, not for the benchmark.", "Name a script.")
        if self.shared and (self.job_data or self.resume_job):
            raise BadVariable("With --shared, files stay where they are.", "Leave out --data and --resume.")
        if (self.without and not (self.resume_job or self.job)) or (
            self.prefer and not (self.resume_job or self.merge_nodes)
        ):
            fix = "--without goes with --resume or fetch, and --prefer with --resume or fetch --merge."
            raise BadVariable("There are no nodes' files to choose among.", fix)
        if self.no_python and self.script_is_module:
            raise BadVariable("A module needs Python.", "Leave out -m, or --no-python.")
        if self.wait_for_gpus and (self.share_gpus or not self.script):
            raise BadVariable("--wait is for a script that is to have its GPUs to itself.", "Leave out --share-gpus.")
        if self.burn_in and (self.script or self.share_gpus or self.nproc_per_node):
            raise BadVariable(
                "A burn-in has each device to itself.", "Leave out script, share_gpus and nproc_per_node."
            )
        if self.any_nodes and (self.nodes or len(self.nproc_per_node) > 1):
            fix = "Leave out --nodes, and give one count of processes for all nodes."
            raise BadVariable("With --any-nodes, it is not known beforehand which nodes are used.", fix)
        if self.stall_timeout and (self.no_watch or not self.script):
            raise BadVariable("stall_timeout needs a script that is watched.", "Leave it out, or leave out no_watch.")

    @property
    def with_packages(self) -> bool:
        return bool(self.job_packages or self.job_requirements)


def typed_again(request: Request, command: str) -> list[str]:
    """What follows `command` on a line that makes this request, quoted for a shell."""
    words = as_typed(request, command)
    return [*words, shlex.join([request.script, *request.script_args])] if request.script else words


def offered_nodes(request: Request, cluster: list[str], within_limit: list[str]) -> list[str]:
    if not cluster:
        raise BadVariable(
            "The inventory has no hosts in a group named `cluster`.",
            "List your machines under `cluster` (see inventory/hosts.yml.example), and name the file with -i.",
        )
    offered = [node for node in cluster if node in within_limit]
    if not offered:
        raise BadVariable("--limit leaves no host of the group `cluster`.", f"Name some of: {_listed(cluster)}.")
    for name in request.node_names:
        if name not in offered:
            raise BadVariable(f"{name!r} is not a node that this run may use.", f"Name some of: {_listed(offered)}.")
        if request.node_names.count(name) > 1:
            raise BadVariable(f"{name} is named twice.", "Name each node once.")
    return list(request.node_names) or offered


def select(request: Request, cluster: list[str], within_limit: list[str]) -> list[str]:
    """As far as the inventory alone tells. Drains and other jobs may change that."""
    offered, count = offered_nodes(request, cluster, within_limit), request.nodes or request.any_nodes
    if count and count > len(offered):
        raise BadVariable(
            f"{count} nodes were asked for, but there {'is' if len(offered) == 1 else 'are'} "
            f"only {len(offered)} ({_listed(offered)}).",
            f"Ask for {len(offered)} or fewer, or add machines to the group `cluster`.",
        )
    selected = offered[: request.nodes]
    if len(request.nproc_per_node) not in (0, 1, len(selected)):
        raise BadVariable(
            f"There are {len(request.nproc_per_node)} process counts for {len(selected)} nodes.",
            "Give one count for all nodes, or one for each.",
        )
    return selected


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
