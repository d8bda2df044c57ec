"""What one run is asked to do, and the nodes that this selects."""

import re
import shlex
from dataclasses import dataclass

from allready.config import sweeps, values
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

_STATES = ("waiting", "running", "succeeded", "failed", "stopped")
_REASON = values.matching(r"[^\x00-\x1f]{1,200}", "Give one line of up to 200 characters")


def _repositories(value: object) -> tuple[str, ...]:
    advice = "Give a name such as openai-community/gpt2 or datasets/ORG/NAME, with @REVISION if you wish"
    return tuple(
        map(values.matching(r"(datasets/)?\w[\w.-]*(/\w[\w.-]*)?(@\w[\w.-]*(/\w[\w.-]*)*)?", advice), words(value))
    )


def _states(value: object) -> tuple[str, ...]:
    return tuple(map(choice(*_STATES), words(value)))


def _minutes(value: object) -> float:
    if not re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,9}", str(value).strip()) or not 0 < float(str(value)) <= 1440:
        raise ValueError("Give a number of minutes up to 1440, such as 5 or 0.5")
    return float(str(value))


def _full_ids(value: object) -> tuple[str, ...]:
    if not all(map(FULL_ID.fullmatch, given := words(value))):
        raise ValueError("Give each job's whole id, as `allready clean` lists them")
    return given


# Sets of the commands that take an option.
_BENCH, _LAUNCH = "bench", "launch rerun"
_JOBS, _WITH_FILES = f"{_LAUNCH} bench", f"{_LAUNCH} shell"
_ALL_JOBS = f"{_WITH_FILES} bench burn-in"
_ON_SLURM = f"{_ALL_JOBS} plan provision check"
_FOR_A_SCRIPT = (
    *("detach", "max_restarts", "job_data", "job_packages", "job_requirements", "resume_job", "no_python"),
    *("per_node", "independent", "end_with_first", "time_limit", "with_project", "hf_repositories", "requeue"),
    *("notify_me", "sweep", "after_job"),
)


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
        "launch rerun shell bench",
        (),
        _numbers(1, 1024),
        "processes on every node, or on each",
        unset="one a GPU",
    )
    job_env: dict[str, str] | None = option(
        "--env NAME[=VALUE]",
        _ALL_JOBS,
        None,
        values.environment,
        "a variable for the job; a name alone passes on this shell's",
        repeats=True,
        secret=True,
    )
    env_files: tuple[str, ...] = option(
        "--env-file FILE", _ALL_JOBS, (), paths, "a file of such variables", repeats=True
    )
    from_files: tuple[str, ...] = argument("", "", (), words, "which of the variables those have given")
    script: str | None = argument("SCRIPT", "launch", None, text, "the script to run in place of the benchmark")
    script_args: tuple[str, ...] = argument("ARG", "launch", (), values.arguments, "its arguments, as a list")
    options_file: str | None = option("--file FILE", "launch", None, text, "a TOML file with options, script and args")
    rerun_job: str | None = argument("JOB", "rerun", None, _JOB, "the job whose code, packages and data to run again")
    hold_node: bool = argument("", "shell", False, values.flag, "in place of a script, hold one node for an editor")
    sweep: tuple[str, ...] = option(
        "--sweep NAME=A,B",
        _LAUNCH,
        (),
        sweeps.parse,
        "one run for each combination, with `{NAME}` in the arguments replaced",
        repeats=True,
    )
    after_job: str | None = option("--after JOB", _LAUNCH, None, _JOB, "start once this job has succeeded")
    script_is_module: bool = switch("-m --module", "launch", "the script names a module, as with `python -m`")
    no_python: bool = switch("--no-python", "launch", "the script is any program; a `.sh` file needs no such flag")
    per_node: bool = switch("--per-node", "launch", "run the command once on each node, where it starts its own ranks")
    independent: bool = switch("--independent", _LAUNCH, "the nodes are meant to work apart, each in its own world")
    end_with_first: bool = switch("--end-with-first", _LAUNCH, "the job is over when the first node's part ends")
    job_name: str | None = option("--name NAME", _WITH_FILES, None, _NAME, "a name that stands for the job's id")
    job_image: str | None = option(
        "--image IMAGE",
        "launch rerun shell bench",
        None,
        values.matching(r"[^\x00-\x20-][^\x00-\x1f]*", "Give a .sif file, or a name such as pytorch/pytorch:latest"),
        "run in this image: a `.sif` file here or on the nodes, or a registry's name",
    )
    job_data: tuple[str, ...] = option(
        "--data PATH", _WITH_FILES, (), paths, "a model or a data set, sent once and cached", repeats=True
    )
    job_packages: tuple[str, ...] = option(
        "--with REQUIREMENT", _WITH_FILES, (), values.job_requirements, "a package for this job", repeats=True
    )
    job_requirements: tuple[str, ...] = option(
        "--with-requirements FILE", _WITH_FILES, (), paths, "a requirements file for this job", repeats=True
    )
    with_project: bool = switch("--with-project", _WITH_FILES, "install the project and what it declares")
    job_torch: str | None = option(
        "--torch cluster|own",
        _WITH_FILES,
        None,
        choice("cluster", "own"),
        "if packages want another torch: pass over that, or give the job its own",
    )
    refresh: bool = switch("--refresh", _WITH_FILES, "choose the packages' versions anew, and pull the image again")
    hf_repositories: tuple[str, ...] = option(
        "--hf REPO",
        _WITH_FILES,
        (),
        _repositories,
        "a model of Hugging Face, or datasets/NAME, to load by name",
        repeats=True,
    )
    resume_job: str | None = option(
        "--resume JOB", _WITH_FILES, None, _JOB, "start with all that this earlier job wrote"
    )
    prefer: tuple[str, ...] = option(
        "--prefer NODE",
        "launch rerun shell fetch",
        (),
        words,
        "whose copy counts where files differ; `project` for your own",
        repeats=True,
    )
    without: tuple[str, ...] = option(
        "--without NODE",
        "launch rerun shell fetch",
        (),
        words,
        "go on without the files of this node, which is down",
        repeats=True,
    )
    project: str | None = option(
        "--project DIR", "launch shell", None, text, "what to send", unset="the script's repository"
    )
    shared: bool = switch("--shared", "launch shell", "send nothing: the project is on storage that all nodes mount")
    detach: bool = switch("--detach", _WITH_FILES, "return once the job has started")
    wait_for_gpus: bool = switch("--wait", _WITH_FILES, "wait until the GPUs are free")
    share_gpus: bool = switch("--share-gpus", "launch rerun shell bench", "run even on GPUs that someone else is using")
    max_restarts: int = option(
        "--max-restarts N", _LAUNCH, 0, whole(0, 1000), "restart after a failure or a reboot, up to N times"
    )
    rejoin_timeout: int = option(
        "--rejoin-timeout SECONDS", _LAUNCH, 600, whole(10, 10**6), "how long a restart waits for a lost node"
    )
    grace: int | None = option(
        "--grace SECONDS",
        "launch rerun stop",
        None,
        whole(0, 86400),
        "how long ranks may take to end after SIGTERM",
        unset="30",
    )
    stall_timeout: int | None = option(
        "--stall-timeout SECONDS", _LAUNCH, None, whole(5, 10**7), "end the job once it has been stuck for this long"
    )
    time_limit: str | None = option(
        "--time DURATION", _WITH_FILES, None, values.duration, "stop the job after so long, such as 90m or 2-12:00:00"
    )
    partition: str | None = option("--partition NAME", _ON_SLURM, None, values.partitions, "Slurm's partition")
    account: str | None = option("--account NAME", _ON_SLURM, None, values.slurm_name, "the account that Slurm charges")
    sbatch_options: tuple[str, ...] = option(
        "--sbatch OPTION",
        _ON_SLURM,
        (),
        values.sbatch_options,
        "an option for sbatch, such as `--mem=64G`",
        repeats=True,
    )
    job_modules: tuple[str, ...] = option(
        "--load MODULE",
        "launch rerun shell bench check",
        (),
        values.modules,
        "a module of the site's to load",
        repeats=True,
    )
    requeue: bool = switch("--requeue", _LAUNCH, "under Slurm, go on after the time limit or preemption")
    notify_me: bool = switch("--notify", _LAUNCH, "tell me when the job ends, or is stuck")
    no_watch: bool = switch("--no-watch", _LAUNCH, "do not watch the job for stuck and slow ranks")
    no_check: bool = switch("--no-check", "launch rerun bench undrain", "go on without trying the nodes first")
    accept_hardware: bool = switch(
        "--accept-hardware", "plan provision", "the GPUs, lanes and link speeds that the nodes have now are right"
    )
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
    trial_alert: bool = switch("--test", "alerts", "send a trial message to everyone in allready_alert_to")
    all_jobs: bool = switch("--all", "jobs", "also other users' jobs that run or wait")
    job_states: tuple[str, ...] = option(
        "--state STATE", "jobs", (), _states, f"only those that are {', '.join(_STATES)}", repeats=True
    )
    last_jobs: int | None = option("--last N", "jobs", None, whole(1), "only the newest N")
    drain_node: str | None = argument("NAME", "drain undrain", None, text, "the node")
    drain_reason: str | None = option("--reason TEXT", "drain", None, _REASON, "what the members are told")
    leaving_user: str | None = argument(
        "NAME", "remove", None, text, "refuse while this member has jobs or unfetched results"
    )
    assume_yes: bool = switch("--yes", "remove clean update plan provision", "go ahead without being asked")
    driver_version: str | None = option(
        "--driver VERSION",
        "update",
        None,
        values.matching(r"\d{3}(\.\d+){0,2}", "Give a branch such as 580, or a version such as 580.178.04"),
        "in place of the system's updates, move the driver to this branch or version",
    )
    since: str = option("--since WHEN", "usage report", "30d", values.moment, "a day such as 2026-09-01, or a time ago")
    unwanted_jobs: tuple[str, ...] = argument(
        "JOB", "clean", (), _full_ids, "jobs to delete though their results are not fetched"
    )
    job: str | None = argument("JOB", "logs inspect show stop fetch shell ssh-config forward", None, _JOB, "the job")
    more_jobs: tuple[str, ...] = argument(
        "JOB", "stop fetch show", (), lambda value: tuple(map(_JOB, words(value))), "further jobs"
    )
    my_jobs: bool = switch("--mine", "stop", "all of your jobs that run or wait")
    follow: bool = switch("-f --follow", "logs", "go on until the job ends")
    log_ranks: tuple[int, ...] = option("--rank R[,R...]", "logs", (), _numbers(0), "only these ranks", repeats=True)
    log_tail: int | None = option("--tail N", "logs", None, whole(0), "only the last N lines of each rank")
    as_toml: bool = switch("--toml", "show", "print the job's options as a file for `launch --file`")
    patterns: tuple[str, ...] = argument("PATTERN", "fetch", (), paths, "only these files or directories, with * and ?")
    jobs_or_patterns: tuple[str, ...] = argument("", "", (), paths, "what follows the first job on a command line")
    list_files: bool = switch("--list", "fetch", "show the files' names and sizes, and copy nothing")
    with_code: bool = switch("--code", "fetch", "also bring the code that ran, into allready-code/")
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
        if self.rerun_job and not self.script:
            return  # the rest is judged together with that job's own options
        if self.sweep and self.script:
            self._vet_the_sweep()
        if self.after_job and self.share_gpus:
            raise BadVariable("A job that follows another waits for its own GPUs.", "Leave out --share-gpus.")
        if not self.script and (given := [name for name in _FOR_A_SCRIPT if getattr(self, name)]):
            raise BadVariable(f"{given[0]} is for a script, not for the benchmark.", "Name a script, or leave it out.")
        if self.shared and (self.job_data or self.resume_job):
            raise BadVariable("With --shared, files stay where they are.", "Leave out --data and --resume.")
        if (self.without and not (self.resume_job or self.job)) or (
            self.prefer and not (self.resume_job or self.merge_nodes)
        ):
            fix = "--without goes with --resume or fetch, and --prefer with --resume or fetch --merge."
            raise BadVariable("There are no nodes' files to choose among.", fix)
        if self.my_jobs and self.job:
            raise BadVariable("--mine stands for all of your jobs.", "Leave it out, or name no job.")
        if self.no_python and self.script_is_module:
            raise BadVariable("A module needs Python.", "Leave out -m, or --no-python.")
        if self.wait_for_gpus and self.share_gpus:
            raise BadVariable("--wait is for a job that is to have its GPUs to itself.", "Leave out --share-gpus.")
        if self.burn_in and (self.script or self.share_gpus or self.nproc_per_node):
            raise BadVariable(
                "A burn-in has each device to itself.", "Leave out script, share_gpus and nproc_per_node."
            )
        if self.any_nodes and (self.nodes or len(self.nproc_per_node) > 1):
            fix = "Leave out --nodes, and give one count of processes for all nodes."
            raise BadVariable("With --any-nodes, it is not known beforehand which nodes are used.", fix)
        if self.stall_timeout and self.independent:
            raise BadVariable("Nodes that work apart are not judged to be stuck.", "Leave out stall_timeout.")
        if self.stall_timeout and (self.no_watch or not self.script):
            raise BadVariable("stall_timeout needs a script that is watched.", "Leave it out, or leave out no_watch.")

    def _vet_the_sweep(self) -> None:
        if unused := sweeps.unused(self.sweep, self.script_args):
            fix = f"Put {{{unused[0]}}} where the value belongs, as in: --{unused[0]} {{{unused[0]}}}"
            raise BadVariable(f"No argument of the script has {{{unused[0]}}}, so its runs would be alike.", fix)
        for name in ("per_node", "shared", "end_with_first", "stall_timeout"):
            if getattr(self, name):
                evidence = "Each run of a sweep is one process on one GPU, in a directory of its own."
                raise BadVariable(evidence, f"Leave out --{name.replace('_', '-')}.")

    @property
    def with_packages(self) -> bool:
        return bool(self.job_packages or self.job_requirements or self.with_project)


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
