"""What one run is asked to do, and the nodes that this selects."""

import re
from dataclasses import dataclass

from allready.config import values
from allready.config.schema import BadVariable, variable


def _counts(value: object) -> tuple[int, ...]:
    return tuple(map(values.whole(1, 1024), values.words(value if isinstance(value, list) else str(value))))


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


def _ranks(value: object) -> tuple[int, ...]:
    return tuple(map(values.whole(0), values.words(value if isinstance(value, list) else str(value))))


@dataclass(frozen=True)
class Request:
    """A role takes these with the prefix `allready_`. The playbooks also take them without, and then literally."""

    nodes: int | None = variable(None, values.whole(1), "use the first N nodes that are not drained")
    any_nodes: int | None = variable(None, values.whole(1), "use any N nodes that are free")
    node_names: tuple[str, ...] = variable((), values.words, "use these nodes, in this order")
    nproc_per_node: tuple[int, ...] = variable((), _counts, "processes: one count for all nodes, or one for each")
    job_env: dict[str, str] | None = variable(None, values.environment, "variables for the job")
    script: str | None = variable(None, values.text, "the script to run in place of the benchmark")
    script_args: tuple[str, ...] = variable((), values.arguments, "its arguments, as a list")
    project: str | None = variable(None, values.text, "the directory to send with the script")
    script_is_module: bool = variable(False, values.flag, "`script` names a module, as with `python -m`")
    no_python: bool = variable(False, values.flag, "`script` is any program; a `.sh` file needs no such flag")
    job_name: str | None = variable(None, _NAME, "a name that stands for the job's id")
    job_data: tuple[str, ...] = variable((), values.paths, "models and data sets to send once, and cache")
    job_packages: tuple[str, ...] = variable((), values.requirements, "packages for this job, over the cluster's torch")
    job_requirements: tuple[str, ...] = variable((), values.paths, "requirements files for this job")
    resume_job: str | None = variable(None, _JOB, "start with all that this earlier job wrote")
    prefer: tuple[str, ...] = variable(
        (), values.words, "resume, merged fetch: whose copies count; nodes, or `project`"
    )
    without: tuple[str, ...] = variable((), values.words, "resume, fetch: go on without these nodes' files")
    shared: bool = variable(False, values.flag, "send nothing: the project is on storage that all nodes mount")
    detach: bool = variable(False, values.flag, "return once the job has started")
    max_restarts: int = variable(0, values.whole(0, 1000), "restart all ranks after a failure, up to this often")
    rejoin_timeout: int = variable(600, values.whole(10, 10**6), "seconds that a restart waits for a lost node")
    grace: int | None = variable(
        None, values.whole(0, 86400), "launch, stop: seconds from a rank's SIGTERM to its SIGKILL", unset="30"
    )
    stall_timeout: int | None = variable(
        None, values.whole(5, 10**7), "end the job once it has been stuck for this many seconds", unset="never"
    )
    no_watch: bool = variable(False, values.flag, "do not watch the job for stuck and slow ranks")
    wait_for_gpus: bool = variable(False, values.flag, "wait until the GPUs are free")
    share_gpus: bool = variable(False, values.flag, "run even on GPUs that someone else is using")
    no_check: bool = variable(False, values.flag, "skip the probes before a job")
    network_only: bool = variable(False, values.flag, "check, provision: leave out torch and GPUs")
    all_pairs: bool = variable(False, values.flag, "check: try every pair, even among more than 64 nodes")
    rpc: bool = variable(False, values.flag, "check: also make an RPC round trip between all pairs")
    collective: str = variable("all-reduce", values.choice(*COLLECTIVES), "benchmark: what to measure")
    min_bytes: int | None = variable(None, values.size, "benchmark: the smallest message")
    max_bytes: int | None = variable(None, values.size, "benchmark: the largest message")
    factor: int | None = variable(None, values.whole(2, 1024), "benchmark: from one size to the next")
    iterations: int | None = variable(None, values.whole(1, 10**5), "benchmark: timed calls for each size")
    warmup: int | None = variable(None, values.whole(0, 10**5), "benchmark: further untimed calls for each size")
    dtype: str = variable("float32", values.choice("float32", "float16", "bfloat16"), "benchmark: the element type")
    seconds: int | None = variable(None, values.whole(1, 86400), "benchmark: the time to aim for")
    pairs: bool = variable(False, values.flag, "benchmark: measure every pair, even without a shortfall")
    accept: bool = variable(False, values.flag, "benchmark: make this run the baseline")
    burn_in: bool = variable(False, values.flag, "load each device in place of the benchmark, and accept or reject it")
    burn_minutes: float = variable(5, _minutes, "burn-in: for how long")
    metrics_file: str | None = variable(None, values.text, "check, benchmark: also write Prometheus' text format")
    all_jobs: bool = variable(False, values.flag, "jobs: also other users' that run or wait")
    drain_node: str | None = variable(None, values.text, "drain, undrain: the node")
    drain_reason: str | None = variable(None, _REASON, "drain: what the members are told")
    leaving_user: str | None = variable(
        None, values.text, "users: refuse while this member has jobs or unfetched results"
    )
    assume_yes: bool = variable(False, values.flag, "remove, users: go on though jobs run or results are unfetched")
    job: str | None = variable(None, _JOB, "logs, inspect, stop, fetch: the job")
    follow: bool = variable(False, values.flag, "logs: go on until the job ends")
    log_ranks: tuple[int, ...] = variable((), _ranks, "logs: only these ranks")
    log_tail: int | None = variable(None, values.whole(0), "logs: only the last lines of each rank")
    merge_nodes: bool = variable(False, values.flag, "fetch: one tree in place of one a node")
    output: str | None = variable(None, values.text, "fetch: the directory to fill; report: the file to write")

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
