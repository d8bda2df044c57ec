"""A job's variables that are not typed out: those of this shell, and those in files."""

import io
import os
import re
from dataclasses import replace

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from allready.config.request import Request
from allready.files import user_text
from allready.model.errors import InputError


def resolved(request: Request) -> Request:
    found: dict[str, str] = {}
    for file in request.env_files:
        text = user_text.exactly(file)
        _refuse_other_lines(file, text)
        values = dotenv_values(stream=io.StringIO(text))
        found.update({name: _from_here(name) if value is None else value for name, value in values.items()})
    typed = request.job_env or {}
    return replace(request, job_env=found | typed, from_files=tuple(found.keys() - typed.keys())) if found else request


def _refuse_other_lines(file: str, text: str) -> None:
    """python-dotenv would pass over them."""
    for line in parse_stream(io.StringIO(text)):
        if line.error or (line.key and not re.fullmatch(r"[A-Za-z_]\w*", line.key, re.ASCII)):
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise InputError(f"Line {number} of {file} sets no variable.", "Write it as NAME=VALUE.")


def _from_here(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"{name} has no value, and is not set in this shell.", f"Give it one, or first: export {name}")
    return os.environ[name]
