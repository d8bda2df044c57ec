"""A job's variables that are not typed out: those of this shell, and those in files."""

import io
import os
import re
from dataclasses import replace

from dotenv.parser import parse_stream

from allready.config.request import Request
from allready.files import user_text
from allready.model.errors import InputError


def resolved(request: Request) -> Request:
    found: dict[str, str] = {}
    for file in request.env_files:
        for line in parse_stream(io.StringIO(user_text.read(file))):
            if line.error or (line.key and not re.fullmatch(r"[A-Za-z_]\w*", line.key, re.ASCII)):
                number = (
                    line.original.line
                    + len(line.original.string.partition(line.original.string.strip()[:1])[0].split("\n"))
                    - 1
                )
                raise InputError(f"Line {number} of {file} sets no variable.", "Write it as NAME=VALUE.")
            if line.key:
                found[line.key] = _from_here(line.key) if line.value is None else line.value
    typed = request.job_env or {}
    return replace(request, job_env=found | typed, from_files=tuple(found.keys() - typed.keys())) if found else request


def _from_here(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"{name} has no value, and is not set in this shell.", f"Give it one, or first: export {name}")
    return os.environ[name]
