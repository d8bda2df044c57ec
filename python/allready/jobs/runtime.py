"""Where a job's processes run on a node: in an environment or a container, and on which GPUs."""

import itertools

from allready.model.causes import described
from allready.model.cluster import Cluster
from allready.model.findings import Finding, merged
from allready.node.facts.engines import Engine
from allready.node.facts.gpu.smi import Card
from allready.node.run.containers import Container
from allready.readiness import environment_rules
from allready.stack.catalogue import numbers

OLDEST_TORCH = (2, 4)


def obstacles(cluster: Cluster) -> list[Finding]:
    """Why the reached nodes cannot run one job together, as far as their surveys show."""
    name = cluster.shared.runtime
    if name == "native":
        return environment_rules.environments(cluster)
    findings, images = [], {}
    for node in cluster.reached:
        engine = cluster.surveys[node].engine or Engine()
        fix = f"With allready_runtime={name} in the inventory: allready provision"
        if engine.error and "permission denied" in engine.error.lower():
            evidence = f"This user may not use Docker there: {engine.error}"
            fix = "Use podman, or have the user put in the docker group, which amounts to root."
        elif engine.error or not engine.version:
            evidence = f"{name} does not work there: {engine.error or 'it is not installed'}"
        elif not engine.image:
            evidence = f"{name} there lacks the cluster's image."
        else:
            images[node] = f"image {engine.layers}"
            continue
        findings.append(Finding("environment-missing", "error", [node], evidence, fix))
    return merged(findings) + environment_rules.skew(images, managed=True)


def too_old(versions: dict[str, str | None]) -> list[Finding]:
    fix = "Use an environment or image with torch 2.4 or later. `check` and `explain` take any."
    return merged(
        Finding(
            "no-matching-stack", "error", [node], f"It has torch {version}, and allready launches 2.4 or later.", fix
        )
        for node, version in versions.items()
        if version and numbers(version)[:2] < OLDEST_TORCH
    )


def python(cluster: Cluster, node: str) -> str:
    return "python3" if container(cluster, node) else cluster.surveys[node].environment.python or ""


def container(cluster: Cluster, node: str, mounts: tuple[str, ...] = ()) -> Container | None:
    engine = cluster.surveys[node].engine
    if cluster.shared.runtime == "native" or not engine or not engine.image:
        return None
    gpu_options = []
    if cluster.offered(node) and (engine.cdi or cluster.shared.runtime == "podman"):
        gpu_options = ["--device=nvidia.com/gpu=all"]
    elif cluster.offered(node):
        # Devices named here survive a reload of systemd; those that only --gpus adds do not.
        gpu_options = ["--gpus=all", *(f"--device={path}" for path in cluster.surveys[node].gpus.device_files)]
    return Container(cluster.shared.runtime, engine.image, gpu_options, list(mounts))


def visible_cards(cluster: Cluster, node: str, count: int) -> list[Card]:
    """Without those that the settings leave out and, where `count` are enough, those in use."""
    idle = cluster.idle_cards(node)
    return idle if len(idle) >= count else cluster.cards(node)


def cuda_names(cluster: Cluster, node: str, job_env: dict[str, str]) -> dict[str, str]:
    """What to call each card in CUDA_VISIBLE_DEVICES, by its UUID.

    Many programs expect numbers there. But CUDA's numbers are not nvidia-smi's beside a lost GPU or a split one.
    """
    reading = cluster.surveys[node].gpus.reading
    reordered = job_env.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID") != "PCI_BUS_ID"
    unsure = reordered or reading.failure == "lost" or any(card.mig for card in reading.cards)
    return {card.uuid: card.uuid if unsure else str(card.index) for card in reading.cards}


def gpu_variables(cluster: Cluster, node: str, count: int, job_env: dict[str, str] | None = None) -> dict[str, str]:
    reading, chosen = cluster.surveys[node].gpus.reading, visible_cards(cluster, node, count)
    # Left to itself CUDA numbers the fastest card first, where nvidia-smi goes by the bus.
    variables = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if reading.cards else {}
    if len(chosen) < len(reading.cards) or reading.failure == "lost":
        names = cuda_names(cluster, node, job_env or {})
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(names[card.uuid] for card in chosen)
    return variables


def _named(job_env: dict[str, str]) -> list[str]:
    """CUDA reads up to the first negative number."""
    words = job_env["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
    return list(itertools.takewhile(lambda word: not word.startswith("-"), words))


def _card_named(cluster: Cluster, node: str, word: str) -> Card | None:
    """By number, or by the start of a UUID. The user's word outranks allready_ignore_gpus."""
    cards = cluster.surveys[node].gpus.reading.cards
    return next((card for card in cards if word == str(card.index) or card.uuid.startswith(word)), None)


def named_cards(cluster: Cluster, node: str, job_env: dict[str, str]) -> list[Card] | None:
    """Those that the user's own CUDA_VISIBLE_DEVICES gives, in its order."""
    if "CUDA_VISIBLE_DEVICES" not in job_env:
        return None
    return list(filter(None, (_card_named(cluster, node, word) for word in dict.fromkeys(_named(job_env)))))


def job_cards(cluster: Cluster, node: str, job_env: dict[str, str]) -> list[Card]:
    """Those that a job may use."""
    named = named_cards(cluster, node, job_env)
    return cluster.cards(node) if named is None else named


def unknown_cards(cluster: Cluster, node: str, job_env: dict[str, str]) -> list[Finding]:
    """CUDA passes over the rest of the list from such a name, so the job would get fewer GPUs, or the CPU."""
    if "CUDA_VISIBLE_DEVICES" not in job_env or not (cards := cluster.offered(node)):
        return []
    unknown = [word for word in _named(job_env) if not (word.startswith("MIG-") or _card_named(cluster, node, word))]
    evidence = f"CUDA_VISIBLE_DEVICES names {', '.join(unknown)}, and it has no such GPU."
    fix = f"Name some of: {', '.join(str(card.index) for card in cards)}. For none, give it an empty value."
    return [Finding("gpu-count", "error", [node], evidence, fix)] if unknown else []


def busy_gpus(cluster: Cluster, node: str, count: int, among: list[Card] | None = None) -> list[Finding]:
    """Where fewer than `count` are idle."""
    survey, cards = (
        cluster.surveys[node],
        {card.uuid: card for card in (cluster.cards(node) if among is None else among)},
    )
    if len(cards.keys() - cluster.busy_uuids(node)) >= count:
        return []
    holders = {gpu: job for job in survey.notices if job.state == "running" for gpu in job.held if gpu in cards}
    processes = [process for process in survey.gpus.processes if process.gpu in cards and process.gpu not in holders]
    uses = [f"GPU {cards[gpu].index} is held by {job}" for gpu, job in holders.items()] + [
        f"GPU {cards[p.gpu].index} is in use by {p.user or 'someone'} ({p.program[:80]}, pid {p.pid})"
        for p in processes
    ]
    theirs = holders or any(process.user != survey.user for process in processes)
    evidence = "; ".join(uses[:16]) + "."
    return [Finding("gpu-busy", "error" if theirs else "warning", [node], evidence, described()["gpu-busy"].fix)]
