"""What Docker and Podman have in common: a container that differs from the host only in its files."""

from __future__ import annotations

import abc
import glob
import hashlib
import os
import pwd
import resource
import shutil

from ... import system
from ...facts.engines import client
from ..inside import nvcc
from .engine import Engine


class OciEngine(Engine, abc.ABC):
    is_isolated = True

    @abc.abstractmethod
    def _options(self, user: pwd.struct_passwd) -> list[str]:
        """Returns this engine's own options, with which the container runs as the user."""

    def keep_temporary_files(self, path: str) -> None:
        os.mkdir(path)
        self._container.temporary = path

    def command(
        self, directory: str, inside: list[str], workdir: str | None = None, terminal: bool | None = None
    ) -> list[str]:
        container = self._container
        user = pwd.getpwuid(os.getuid())
        options = ["--rm", "--init", "--network=host", "--uts=host", "--entrypoint=", f"--label={_label(directory)}"]
        options += [*self._options(user), f"--env=USER={user.pw_name}", f"--env=HOME={directory}"]
        options += [f"--workdir={workdir or directory}", f"--shm-size={shutil.disk_usage('/dev/shm').total}"]
        options += ["--security-opt=no-new-privileges", "--volume=/etc/hosts:/etc/hosts:ro", *container.gpu_options]
        options += [f"--volume={path}:{path}" for path in (directory, *container.mounts)]
        options += [f"--volume={path}:{path}:ro" for path in container.read_only]
        toolkits = sorted(filter(os.path.isdir, glob.glob(nvcc.HOSTS_TOOLKITS)))
        options += [f"--volume={path}:{nvcc.IN_A_CONTAINER}/{os.path.basename(path)}:ro" for path in toolkits]
        options += [f"--volume={container.temporary}:{path}" for path in ("/tmp", "/var/tmp") if container.temporary]
        options += [
            f"--device={device}" for device in sorted(glob.glob("/dev/infiniband/*")) if not os.path.isdir(device)
        ]
        # Asking for more than the node allows stops a container from starting at all.
        for name, kind in (("memlock", resource.RLIMIT_MEMLOCK), ("nofile", resource.RLIMIT_NOFILE)):
            options.append("--ulimit={0}={1}:{1}".format(name, resource.getrlimit(kind)[0]))
        if terminal is not None:
            options += ["--interactive", f"--tty={str(terminal).lower()}", "--env=TERM"]
        return client(container.engine, "run", *options, container.image, *inside)

    def clean_up(self, directory: str) -> str:
        """A container outlives its client, so it is ended by id."""
        engine = self._container.engine
        listing = client(engine, "ps", "--quiet", f"--filter=label={_label(directory)}")
        done = system.run(*listing, "--all")
        if ids := done.out.split():
            # Either may fail just because the container has ended by itself, so what counts is whether one is left.
            system.run(*client(engine, "kill", *ids))
            removed = system.run(*client(engine, "rm", "--force", *ids))
            if (done := system.run(*listing)).out.split():
                return f"The job's container still runs: {removed.message}"
        return f"{engine} does not say whether the job's container has ended: {done.message}" if done.status else ""


def with_all_groups(user: pwd.struct_passwd) -> list[str]:
    """Returns the options for this user and their other groups, which often guard the data."""
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    return [f"--user={user.pw_uid}:{user.pw_gid}", *(f"--group-add={gid}" for gid in groups)]


def _label(directory: str) -> str:
    return f"allready.owner={hashlib.sha256(os.fsencode(directory)).hexdigest()[:24]}"
