"""A job's variables that are not typed out: those of this shell, and those in files."""

import io
import os
import re
from dataclasses import replace

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from allready.config.request import Request
from allready.files import user_text
from allready.model.errors import InputError


def resolved(request: Request) -> Request:
    found: dict[str, str] = {}
    for file in request.env_files:
        lines = _lines(file)
        # python-dotenv would take a name alone for an empty value, also where a later line refers to it.
        found.update({line.key: _from_here(line.key) for line in lines if line.key and line.value is None})
        text = "".join(line.original.string for line in lines if line.value is not None)
        found.update({name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()})
    typed = request.job_env or {}
    return replace(request, job_env=found | typed, from_files=tuple(found.keys() - typed.keys())) if found else request


def _lines(file: str) -> list[Binding]:
    """Refuses those that python-dotenv would pass over."""
    for line in (lines := list(parse_stream(io.StringIO(user_text.exactly(file))))):
        if line.error or (line.key and not re.fullmatch(r"[A-Za-z_]\w*", line.key, re.ASCII)):
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise InputError(f"Line {number} of {file} sets no variable.", "Write it as NAME=VALUE.")
    return lines


def _from_here(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"{name} has no value, and is not set in this shell.", f"Give it one, or first: export {name}")
    return os.environ[name]
