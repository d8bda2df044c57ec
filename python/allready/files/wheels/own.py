"""allready itself as a wheel, from whatever form it runs in here, for a login node."""

import base64
import functools
import hashlib
import importlib.metadata
import io
import os
import zipfile

from allready import __version__
from allready.files import paths
from allready.node.setup.environments import Wheel


def requirements() -> list[str]:
    return [line for line in importlib.metadata.requires("allready") or [] if "extra ==" not in line]


@functools.cache
def wheel() -> tuple[Wheel, bytes]:
    """The same bytes for the same source."""
    files, about = {}, f"allready-{__version__}.dist-info"
    for top in (paths.PACKAGE, paths.COLLECTION):
        for parent, directories, names in os.walk(top, followlinks=True):
            directories[:] = [name for name in directories if name != "__pycache__"]
            for path in (os.path.join(parent, name) for name in names if not name.startswith(".")):
                with open(path, "rb") as file:
                    files[os.path.relpath(path, paths.PACKAGE.parent)] = file.read()
    needs = "".join(f"Requires-Dist: {line}\n" for line in requirements())
    files[f"{about}/METADATA"] = f"Metadata-Version: 2.1\nName: allready\nVersion: {__version__}\n{needs}".encode()
    files[f"{about}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: allready\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{about}/entry_points.txt"] = b"[console_scripts]\nallready = allready.cli:main\n"
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in sorted(files.items()))
    files[f"{about}/RECORD"] = f"{record}{about}/RECORD,,\n".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), data)
    data = buffer.getvalue()
    return Wheel(f"allready-{__version__}-py3-none-any.whl", hashlib.sha256(data).hexdigest(), len(data)), data


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
