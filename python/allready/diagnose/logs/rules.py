"""Typed access to log_rules.toml."""

import functools
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from allready.model.causes import Cause


@dataclass(frozen=True)
class Rule:
    causes: list[Cause]
    weight: int
    match: list[str]
    transient: bool = False
    beside: list[str] = field(default_factory=list)
    fix: str = ""


@dataclass(frozen=True)
class Proof:
    rules_out: list[Cause]
    match: list[str]


@dataclass(frozen=True)
class LogRules:
    wrappers: list[str]
    success: list[str]
    proofs: list[Proof]
    rules: list[Rule]


@functools.cache
def log_rules() -> LogRules:
    return msgspec.convert(tomllib.loads(Path(__file__).with_name("log_rules.toml").read_text()), LogRules)
