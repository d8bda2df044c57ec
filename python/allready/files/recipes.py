"""What the cluster's image is made from: the pinned wheels, or the user's own Dockerfile or image."""

import hashlib
from pathlib import Path

import jinja2

from allready.files import paths, project
from allready.model.cluster import Cluster
from allready.model.errors import InputError
from allready.model.lock import Lock
from allready.node.facts import environment
from allready.node.setup import bytecode
from allready.node.setup.environments import Wheel
from allready.node.setup.images import Recipe
from allready.node.system import sha256


def from_wheels(cluster: Cluster, python: str, lock: Lock) -> Recipe:
    base = cluster.shared.image_base or f"docker.io/library/python:{python}-slim"
    source = paths.COLLECTION / "roles/containers/templates/Dockerfile.j2"
    template = jinja2.Template(source.read_text(), keep_trailing_newline=True)
    text = template.render(
        base=base,
        python=python,
        env=environment.CURRENT,
        never_imported=bytecode.NEVER_IMPORTED,
        installer=lock.installer or Wheel("uv.whl", "", 0),
        keep_uv=lock.installer in lock.wheels,
    )
    # A new proxy may bring the packages that the last build had to do without.
    proxy = cluster.shared.proxy
    wheels = [*lock.wheels, *filter(None, [lock.installer])]
    return Recipe(f"wheels {lock.identity(text + (proxy or ''))}", base=base, text=text, wheels=wheels, proxy=proxy)


def from_settings(cluster: Cluster) -> Recipe | None:
    """The user's own image or Dockerfile, if they gave one."""
    settings = cluster.shared
    if not settings.dockerfile:
        return Recipe(f"image {settings.image}", pull=settings.image) if settings.image else None
    file = Path(settings.dockerfile).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"There is no Dockerfile {file}.", "Correct allready_dockerfile.")
    digest = hashlib.sha256(file.name.encode())
    for path in sorted({file, *project.files(file.parent)}):
        digest.update(f"{path.relative_to(file.parent)} {sha256(str(path))}".encode(errors="replace"))
    return Recipe(f"dockerfile {digest.hexdigest()[:12]}", file=file.name, context=str(file.parent))
