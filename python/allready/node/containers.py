"""Running a command in a container that differs from the host only in its files."""

from __future__ import annotations

import contextlib
import glob
import grp
import hashlib
import json
import os
import pwd
import re
import resource
import shlex
import shutil
from dataclasses import dataclass, field

from . import local, system
from .firewall import job_ports
from .system import NodeError

CURRENT_TAG = "localhost/allready:current"
IMAGES = "/opt/allready/images"
# The job's unit is the cgroup. runc, which Podman takes where Docker has brought it, insists on one of its own.
_NO_CGROUP = ("--runtime=crun", "--cgroups=disabled")


@dataclass
class Container:
    engine: str
    image: str
    """Its id, so that a new image cannot take over in mid-job."""
    gpu_options: list[str] = field(default_factory=list)
    mounts: list[str] = field(default_factory=list)
    """Host directories, each seen at the same path inside."""
    read_only: list[str] = field(default_factory=list)


@dataclass
class Engine:
    version: str | None = None
    """None where it is not installed."""
    error: str | None = None
    image: str | None = None
    layers: str | None = None
    """Equal for the same image, even between engines that compute ids differently."""
    recipe: str | None = None
    """What allready made the image from."""
    lacks: list[str] = field(default_factory=list)
    """What it then found missing in it: `compiler`, `verbs`."""
    running: int = 0
    described: bool = False
    """NVIDIA's devices have a CDI description, and it names the loaded driver."""
    description: str | None = None
    """Where that belongs, if not where a new toolkit keeps it."""
    cdi: bool = False
    """And the engine reads it."""
    toolkit: bool = False
    nvidia_runtime: bool = False
    user_allowed: bool = True
    confined: bool = False
    lacks_crun: bool = False


def inspect(engine: str, reference: str | None, user: str) -> Engine:
    if not system.which(engine):
        return Engine(user_allowed=engine != "docker" or user == "root")
    if os.path.realpath(system.which(engine) or "").endswith("/snap"):
        return Engine("snap", "it comes from snap, whose confinement hides a job's files and the GPUs", confined=True)
    found = Engine(version=system.run(engine, "--version").out.strip(), toolkit=bool(system.which("nvidia-ctk")))
    found.user_allowed = engine != "docker" or user == "root" or user in _docker_users()
    descriptions = glob.glob("/etc/cdi/nvidia*") + glob.glob("/var/run/cdi/nvidia*")
    driver = system.read("/sys/module/nvidia/version")
    found.described = described = bool(descriptions) and all(driver in system.read(path) for path in descriptions)
    refreshed = not found.toolkit or any(
        os.path.exists(f"{top}/systemd/system/nvidia-cdi-refresh.service") for top in ("/etc", "/lib", "/usr/lib")
    )
    stale = [path for path in descriptions if driver not in system.read(path)]
    found.description = next(iter(stale), None if refreshed else "/etc/cdi/nvidia.yaml")
    record = system.read_json(f"{IMAGES}/{engine}.json")
    if reference and record.get("recipe") != f"image {reference}":
        record = {}
    found.lacks = record.get("lacks", [])
    if engine == "podman":
        found.cdi, found.lacks_crun = described, not system.which("crun")
        # Each user has a store of their own, which is filled from root's archive at first use.
        if record and os.geteuid() != 0:
            found.image, found.layers, found.recipe = record["id"], record["layers"], record["recipe"]
            return found
    else:
        done = system.run(*client(engine, "info", "--format", "{{json .}}"), seconds=30)
        info = json.loads(done.out) if done.out.startswith("{") else {}
        if done.status or info.get("ServerErrors"):
            found.error = " ".join(info.get("ServerErrors") or [done.message])[:400]
            return found
        found.running = info.get("ContainersRunning", 0)
        found.cdi = described and bool(info.get("CDISpecDirs"))
        found.nvidia_runtime = "nvidia" in (info.get("Runtimes") or {})
    found.image, found.layers = identify(engine, CURRENT_TAG if record else reference or CURRENT_TAG)
    # Podman's users load from the archive, so root's copy alone is not enough.
    if (
        record
        and record["layers"] == found.layers
        and (engine == "docker" or os.path.exists(f"{IMAGES}/podman-{found.layers}.tar"))
    ):
        found.recipe = record["recipe"]
    return found


def identify(engine: str, reference: str) -> tuple[str | None, str | None]:
    """An image's id, and a digest of its layers."""
    done = system.run(*client(engine, "image", "inspect", "--format", "{{.Id}} {{.RootFS.Layers}}", "--", reference))
    identity, _, layers = done.out.strip().partition(" ")
    return (None, None) if done.status else (identity, hashlib.sha256(layers.encode()).hexdigest()[:16])


def store(engine: str) -> str:
    """Where the engine keeps this user's images."""
    where = "{{.DockerRootDir}}" if engine == "docker" else "{{.Store.GraphRoot}}"
    return system.run(*client(engine, "info", "--format", where)).out.strip() or "/var/lib"


def ensure_image(container: Container) -> None:
    """Does now, with time to spare, what would otherwise delay a user's first container by minutes."""
    if container.engine != "podman":
        return
    if identify("podman", container.image)[0] is None:
        archive = f"{IMAGES}/podman-{system.read_json(f'{IMAGES}/podman.json').get('layers')}.tar"
        size = os.path.getsize(archive)
        system.require_room("your copy of the image", (store("podman"), 2 * size), ("/var/tmp", size))
        system.must(*client("podman", "load", "--quiet", "--input", archive), seconds=1800)
    copied = f"/run/user/{os.getuid()}/allready-image-{container.image[-16:]}"
    if os.getuid() and _has_subordinate_ids() and not os.path.exists(copied):
        # For the first container that keeps the user's id, Podman copies the whole image to change its owner.
        options = ["--userns=keep-id", "--network=none", *_NO_CGROUP, "--entrypoint="]
        created = system.must(*client("podman", "create", *options, container.image, "true"), seconds=1800)
        system.run(*client("podman", "rm", created.strip()))
        with contextlib.suppress(OSError):
            system.write(copied, b"", 0o600)


def command(container: Container, directory: str, inside: list[str], workdir: str | None = None) -> list[str]:
    user = pwd.getpwuid(os.getuid())
    options = ["--rm", "--init", "--network=host", "--uts=host", "--entrypoint=", f"--label={_label(directory)}"]
    options += [*_as_the_user(container.engine, user), f"--env=USER={user.pw_name}", f"--env=HOME={directory}"]
    options += [f"--workdir={workdir or directory}", f"--shm-size={shutil.disk_usage('/dev/shm').total}"]
    options += ["--security-opt=no-new-privileges", "--volume=/etc/hosts:/etc/hosts:ro", *container.gpu_options]
    options += [f"--volume={path}:{path}" for path in (directory, *container.mounts)]
    options += [f"--volume={path}:{path}:ro" for path in container.read_only]
    options += [f"--device={device}" for device in sorted(glob.glob("/dev/infiniband/*")) if not os.path.isdir(device)]
    # Asking for more than the node allows stops a container from starting at all.
    for name, kind in (("memlock", resource.RLIMIT_MEMLOCK), ("nofile", resource.RLIMIT_NOFILE)):
        options.append("--ulimit={0}={1}:{1}".format(name, resource.getrlimit(kind)[0]))
    if container.engine == "podman":
        # Relabelling the user's directories would be a change to them.
        options += [*_NO_CGROUP, "--security-opt=label=disable", "--log-driver=none"]
    else:
        options.append(f"--cgroup-parent={job_ports.docker_slice(user.pw_uid)}")
    return client(container.engine, "run", *options, container.image, *inside)


def _as_the_user(engine: str, user: pwd.struct_passwd) -> list[str]:
    """With their other groups, which often guard the data."""
    own = f"--user={user.pw_uid}:{user.pw_gid}"
    if engine == "docker" or not user.pw_uid:
        return [own, *(f"--group-add={gid}" for gid in os.getgrouplist(user.pw_name, user.pw_gid))]
    # With no further ids to map, the user is root inside, and still themselves outside.
    return [*([own, "--userns=keep-id"] if _has_subordinate_ids() else ["--user=0:0"]), "--group-add=keep-groups"]


def _has_subordinate_ids() -> bool:
    """Accounts from a directory service seldom have any."""
    own = (pwd.getpwuid(os.getuid()).pw_name, str(os.getuid()))
    listed = any(line.partition(":")[0] in own for line in system.read("/etc/subuid").splitlines())
    return listed or system.run("getsubids", own[0]).status == 0


def _rootless_podman_options() -> list[str]:
    if os.path.exists(os.path.expanduser("~/.config/containers/storage.conf")):
        return []  # the user has made arrangements
    # Its store needs extended attributes and changes of owner, which NFS does not give.
    options = [f"--root={local.directory('podman')}"] if local.home_is_shared() else []
    single = ["--storage-driver=overlay", "--storage-opt=overlay.ignore_chown_errors=true"]
    return options + ([] if _has_subordinate_ids() else single)


def run(container: Container, directory: str, inside: list[str]) -> None:
    try:
        done = system.run(*command(container, directory, inside), seconds=3600)
    finally:
        remove(container.engine, directory)
    if done.status:
        about_gpus = re.search("could not select device driver|CDI device|nvidia-container", done.message)
        raise NodeError(f"{container.engine} run: {done.message}", "container-gpus" if about_gpus else "refused")


def remove(engine: str, directory: str) -> None:
    """A container outlives its client, so it is ended by id."""
    found = system.run(*client(engine, "ps", "--all", "--quiet", f"--filter=label={_label(directory)}")).out.split()
    if found:
        system.run(*client(engine, "kill", *found))
        system.run(*client(engine, "rm", "--force", *found))


def client(engine: str, *arguments: str) -> list[str]:
    words = [engine, *(_rootless_podman_options() if engine == "podman" and os.getuid() else []), *arguments]
    # A group reaches only new logins, and the user's systemd is an old one.
    member = engine == "docker" and os.getuid() and pwd.getpwuid(os.getuid()).pw_name in _docker_users()
    if member and grp.getgrnam("docker").gr_gid not in os.getgroups():
        return ["sg", "docker", "-c", f"exec {shlex.join(words)}"]
    return words


def _docker_users() -> list[str]:
    try:
        return grp.getgrnam("docker").gr_mem
    except KeyError:
        return []


def _label(directory: str) -> str:
    return f"allready.owner={hashlib.sha256(os.fsencode(directory)).hexdigest()[:24]}"
