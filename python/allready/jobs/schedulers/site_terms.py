"""What a job asks of someone else's Slurm.

Sites route, rename and refuse jobs by rules that no user can read. So a partition or an account is sent only if the
user gave one, and whether the job is valid is for sbatch to say.
"""

import math
import re
from collections import Counter
from dataclasses import replace

from allready.config import values
from allready.config.request import Request
from allready.jobs.schedulers import sbatch
from allready.model.cluster import Cluster
from allready.model.errors import InputError, Refusal
from allready.model.findings import Finding
from allready.model.wording import counted
from allready.node.run.records import GRACE_SECONDS, Batch
from allready.node.run.slurm.commands import seconds_of
from allready.node.run.slurm.offers import Offers, Partition

_MOST_CPUS_A_GPU = 8
_LEAST_WORK_SECONDS = 30
_MIG_PROFILE = re.compile(r"\dg\.\d+gb")
_OUT_OF_SERVICE = ("down", "drain", "fail", "maint", "inval", "unknown", "future")


class Terms:
    def __init__(self, login: Cluster, request: Request, gres: str | None = None) -> None:
        """`gres` takes the place of the GPUs that allready would choose."""
        if not login.reached:
            raise Refusal(*login.down)
        self._settings = login.shared
        self._request = request
        self._offers = login.surveys[login.first].offers or Offers([])
        self._theirs = [*login.shared.slurm_options, *request.sbatch_options]
        self._nodes = request.nodes or request.any_nodes or 1
        self._processes = next(iter(request.nproc_per_node), None)
        self.named = request.partition or login.shared.slurm_partition
        known = self._offers.partitions
        names = self.named.split(",") if self.named else [each.name for each in known if each.is_default]
        self.place = ",".join(names)
        """The name under which provisioning remembers the nodes."""
        self._listed = [each for each in known if each.name in names]
        self.looked_at = self._offers.looked_at.get(self.place, [])
        self.gres = self._usual_gres() if gres is None else gres
        """The GPUs that the job asks for, such as gpu:a100; empty for none."""

    @property
    def was_narrowed(self) -> bool:
        return sbatch.chooses_nodes(self._theirs)

    def batch(self) -> Batch:
        """Asks for one task a node, which starts the ranks: a task for each GPU would hide its peers from NCCL."""
        request = self._request
        likely = self._likely(with_gpus=bool(self.gres))
        if self.named and len(self._listed) == 1 and self._listed[0].name == self.named:
            self._refuse_the_impossible(likely)
        options = [f"--partition={self.named}"] if self.named else []
        options += self._resources(likely)
        if account := request.account or self._settings.slurm_account:
            options.append(f"--account={account}")
        if request.time_limit:
            options.append(f"--time={self._minutes(likely)}")
        if request.notify_me:
            if not self._offers.sends_mail:
                raise InputError("Nobody could be told: this site's Slurm sends no mail.", "Leave out --notify.")
            options.append("--mail-type=END,FAIL")
        options += [*self._theirs, f"--nodes={self._nodes}", "--ntasks-per-node=1"]
        return Batch(
            sbatch.with_one_gres(options),
            self._nodes,
            self._processes,
            request.requeue,
            self._settings.network,
            self._settings.interface,
            uncounted_gpus=not (self.gres or likely.gpus) and self._settings.device != "cpu",
            modules=[*self._settings.site_modules, *request.job_modules],
        )

    def for_a_trial(self, nodes: int, minutes: float) -> Batch:
        """allready's own work takes few nodes, and not for long, so that Slurm can fit it in soon."""
        likely = self._likely(with_gpus=bool(self.gres))
        if not (self._request.nodes or self._request.any_nodes):
            self._nodes = max(1, min(nodes, likely.size, likely.most_nodes or nodes))
        batch = self.batch()
        limit = math.ceil(min(minutes, (seconds_of(likely.longest) or math.inf) / 60))
        return replace(batch, options=[*batch.options, f"--time={limit}"], holds=True)

    def to_look_at(self) -> list[str]:
        """Returns the GPUs that provisioning asks for, one after the other until Slurm takes the job."""
        if self._settings.device == "cpu" or sbatch.asks_for_gpus(self._theirs) or any(self.looked_at):
            return [self.gres]
        is_certain = bool(self._listed) and (bool(self.named) or _merged(self._listed).gpus != {})
        pool = _merged(self._listed) if is_certain else self._likely(with_gpus=True)
        if not pool.gpus:
            return [""]
        typed = [] if self.was_narrowed else [_commonest(pool)]
        return list(dict.fromkeys([*typed, "gpu", *([] if is_certain else [""])]))

    def is_provided_for(self) -> bool:
        """Tells whether the environment was chosen with the job's GPUs in mind."""
        seen = set(self.looked_at)
        if not self.gres or {None, self.gres} & seen:
            return True
        types = self._likely(with_gpus=True).gpus
        if self.gres != "gpu":
            return "gpu" in seen and len(types) == 1
        # Which types a constraint leaves is not known here.
        return any(seen) and (self.was_narrowed or all(f"gpu:{kind}" in seen for kind in types if kind))

    def _usual_gres(self) -> str:
        if sbatch.asks_for_gpus(self._theirs):
            return sbatch.gpus_asked_for(self._theirs, self._nodes)[0]
        if self._settings.device == "cpu":
            return ""
        if remembered := next(filter(None, reversed(self.looked_at)), ""):
            return "gpu" if self.was_narrowed else remembered
        if not self._listed and self.looked_at:  # Slurm gave none under this name
            return ""
        return "gpu" if self._likely(with_gpus=False).gpus else ""

    def _likely(self, with_gpus: bool) -> Partition:
        """Returns the nodes that the job may get. A site may send one that wants GPUs to another partition."""
        listed = _merged(self._listed)
        if self._listed and (self.named or listed.gpus or not with_gpus):
            return listed
        usable = [each for each in self._offers.partitions if not (each.closed or each.for_accounts)]
        return _merged([each for each in usable if each.gpus or not with_gpus])

    def _resources(self, likely: Partition) -> list[str]:
        """Returns a GPU for each process, and the GPUs' share of the CPUs. The user's own options outrank these."""
        processes = self._processes or 1
        options = []
        gpus = sbatch.gpus_asked_for(self._theirs, self._nodes)[1]
        if self.gres and not sbatch.asks_for_gpus(self._theirs):
            gpus = processes
            options.append(f"--gres={self.gres}:{gpus}")
        names = {word.partition("=")[0] for word in self._theirs}
        if names & {"--cpus-per-task", "--cpus-per-gpu"} or (gpus and likely.sets_cpus):
            return options
        kind = self.gres.partition(":")[2]
        having = [nodes for nodes in likely.nodes if (kind in nodes.gpus if kind else nodes.gpus)]
        share = min((nodes.cpus // sum(nodes.gpus.values()) for nodes in having), default=1)
        return [*options, f"--cpus-per-task={max(processes, gpus * max(1, min(share, _MOST_CPUS_A_GPU)))}"]

    def _refuse_the_impossible(self, partition: Partition) -> None:
        """Slurm's own words for these do not tell what to change."""
        if 0 < min(partition.size, partition.most_nodes or partition.size) < self._nodes and not self._has_a_quality:
            asked = counted(self._nodes, "node")
            raise self._refusal(f"{asked} were asked for, and the partition {partition.name} gives fewer.")
        most = max((sum(nodes.gpus.values()) for nodes in partition.nodes), default=0)
        if self.gres and not sbatch.asks_for_gpus(self._theirs) and 0 < most < (self._processes or 1):
            raise self._refusal(f"No node of the partition {partition.name} has {self._processes} GPUs.")
        longest = seconds_of(partition.longest) or math.inf
        if values.seconds_of(self._request.time_limit or "") > longest and not self._has_a_quality:
            allowed = f"The partition {partition.name} allows a job {partition.longest}."
            raise self._refusal(f"{allowed} With --requeue, it goes on after that.")

    @property
    def _has_a_quality(self) -> bool:
        """A quality of service may allow more than the partition."""
        return any(word.startswith("--qos") for word in self._theirs)

    def _minutes(self, likely: Partition) -> int:
        request = self._request
        minutes = sbatch.minutes(request, seconds_of(likely.longest))
        grace = GRACE_SECONDS if request.grace is None else request.grace
        if request.requeue and minutes * 60 < grace + _LEAST_WORK_SECONDS:
            raise InputError(f"The grace of {grace} s would take up each run.", "Raise --time, or lower --grace.")
        return minutes

    def _refusal(self, evidence: str) -> Refusal:
        return Refusal(Finding("slurm-refused", "error", [], evidence, self._offers.in_words()))


def described(batch: Batch) -> str:
    gpus = " ".join(word for word in batch.options if word.startswith(("--gres", "--gpus")))
    gpus = gpus or ("no GPUs that Slurm counts" if batch.uncounted_gpus else "no GPUs")
    option, _, name = batch.options[0].partition("=")
    where = f" of the partition {name}" if option == "--partition" else ""
    return f"{counted(batch.nodes, 'node')}{where}, with {gpus}"


def _merged(partitions: list[Partition]) -> Partition:
    """Returns one that has the nodes of all these, and the widest of their limits."""
    if len(partitions) == 1:
        return partitions[0]
    return Partition(
        "",
        longest=max((each.longest for each in partitions), key=lambda time: seconds_of(time) or math.inf, default=""),
        sets_cpus=all(each.sets_cpus for each in partitions),
        nodes=[nodes for each in partitions for nodes in each.nodes],
    )


def _commonest(partition: Partition) -> str:
    """Returns the whole GPU of which most are in service, so that a job waits least."""
    counts: Counter[str] = Counter()
    for nodes in partition.nodes:
        for kind, count in nodes.gpus.items():
            counts[kind] += 0 if nodes.state.startswith(_OUT_OF_SERVICE) else count * nodes.count
    best = max(counts, key=lambda kind: (not _MIG_PROFILE.search(kind), counts[kind]))
    return f"gpu:{best}" if best else "gpu"
