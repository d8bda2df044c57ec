"""Where packages come from, by pip's own settings: the same for each of pip's commands, and for uv.

URLs can hold passwords, so they travel in the environment, never on a command line.
"""

import ast
import functools
import os
import ssl
import subprocess
import sys
import urllib.request
from urllib.parse import unquote, urlsplit

# Without -P, a pip.py that someone had left in the current directory would run in its place.
PIP = (sys.executable, "-P", "-m", "pip")
_FOR_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_NAMES = (*_FOR_UV, "find-links", "constraint", "trusted-host", "no-index")


@functools.cache
def settings() -> dict[str, list[str]]:
    printed = subprocess.run([*PIP, "config", "list"], capture_output=True, text=True).stdout
    listed = dict(line.split("=", 1) for line in printed.splitlines() if "=" in line)
    return {
        name: [os.path.expanduser(word) for word in ast.literal_eval(listed[f"{section}.{name}"]).split()]
        for section in ("global", "install", "download", ":env:")  # later ones win
        for name in _NAMES
        if f"{section}.{name}" in listed
    }


def for_pip(index: str | None) -> dict[str, str]:
    return {f"PIP_{name.upper().replace('-', '_')}": " ".join(words) for name, words in _with(index).items()}


def for_uv(index: str | None) -> dict[str, str]:
    own = _with(index)
    variables = {variable: " ".join(own[name]) for name, variable in _FOR_UV.items() if own.get(name)}
    variables.update({"UV_FIND_LINKS": ",".join(own["find-links"])} if own.get("find-links") else {})
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        variables.setdefault("SSL_CERT_FILE", bundle)
    # pip trusts the system's store, and uv only its own unless told. The variable has had two names.
    return {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1", **variables}


def uv_options() -> list[str]:
    options = [f"--{name}={value}" for name in ("constraint", "trusted-host") for value in settings().get(name, [])]
    offline = "".join(settings().get("no-index", [])).lower() in ("1", "true", "yes", "on")
    return ["--index-strategy=unsafe-best-match", *options, *(["--no-index"] if offline else [])]  # as pip chooses


def opener() -> urllib.request.OpenerDirector:
    """For a file that an index has named."""
    own, passwords = settings(), urllib.request.HTTPPasswordMgrWithDefaultRealm()
    for index in map(urlsplit, [*own.get("index-url", []), *own.get("extra-index-url", [])]):
        if index.username:
            place = f"{index.scheme}://{index.netloc.rpartition('@')[2]}/"
            passwords.add_password(None, place, unquote(index.username), unquote(index.password or ""))
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=for_uv(None).get("SSL_CERT_FILE"))),
        urllib.request.ProxyHandler(dict.fromkeys(("http", "https"), own["proxy"][0]) if own.get("proxy") else None),
        urllib.request.HTTPBasicAuthHandler(passwords),
    )


def _with(index: str | None) -> dict[str, list[str]]:
    return {**settings(), **({"extra-index-url": [*settings().get("extra-index-url", []), index]} if index else {})}
