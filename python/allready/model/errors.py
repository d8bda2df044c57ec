"""The two ways in which allready says no."""

from allready.model.findings import Finding


class Refusal(Exception):
    """The cluster, or this machine, stands in the way. Exit status 1."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.evidence for finding in findings))
        self.findings = list(findings)


class InputError(Refusal):
    """The call or its input is at fault. Exit status 2."""

    def __init__(self, evidence: str, fix: str) -> None:
        super().__init__(Finding("bad-input", "error", [], evidence, fix))
