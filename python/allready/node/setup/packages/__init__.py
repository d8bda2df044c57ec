"""System packages. Extra repositories exist only while we use them, so a node's own sources stay as they are."""

from __future__ import annotations

from . import apt, dnf
from .model import Order, Repositories, Supply


def supply(repositories: Repositories) -> Supply:
    return (apt.supply if repositories.manager == "apt" else dnf.supply)(repositories.sources)


def fulfil(repositories: Repositories, order: Order, dry: bool) -> tuple[list[str], list[str]]:
    """Returns what had to go, and what had to come."""
    manager = apt if repositories.manager == "apt" else dnf
    present = {package.name: package.version for package in manager.installed()}
    going = [name for name in order.remove if name in present]
    coming = [
        f"{n} {v or ''}".strip() for n, v in order.install.items() if n not in present or v not in (None, present[n])
    ]
    if (going or coming) and not dry:
        manager.fulfil(order, repositories.sources)
    return going, coming


def hold(repositories: Repositories, driver: str, dry: bool) -> list[str]:
    return (apt.hold if repositories.manager == "apt" else dnf.hold)(driver, dry)
