"""The playbooks speak of their variables. Someone who typed an option should read of that option."""

import re
from collections.abc import Collection
from dataclasses import replace

from allready.config import options
from allready.config.request import Request
from allready.model.findings import Finding

_TYPED = {spec.name: (typed.flags or [typed.placeholder])[-1] for spec, typed in options.declared(Request)}


def with_options(finding: Finding, extra_vars: Collection[str]) -> Finding:
    """A variable that the user gave with -e keeps its name, and so does what they wrote in quotes."""
    if finding.cause != "bad-input":
        return finding
    names = [name for name in _TYPED if _TYPED[name] and not any(name in given for given in extra_vars)]
    compound = "|".join(name for name in names if "_" in name)
    first, elsewhere = (
        f"^(?P<first>{'|'.join(names)})(?= cannot be )",
        rf"(?<![\w/=.-])(?P<any>{compound})(?![\w/=]|\.\w)",
    )
    pattern = "|".join(["'[^']*'", '"[^"]*"', first, elsewhere])

    def spelt(found: re.Match[str]) -> str:
        name = found["first"] or found["any"]
        return _TYPED[name] if name else found[0]

    return replace(finding, evidence=re.sub(pattern, spelt, finding.evidence), fix=re.sub(pattern, spelt, finding.fix))
