"""Findings about access to nodes and their environments."""

import re

from allready.model.causes import Cause
from allready.model.findings import Finding

_NO_NAME, _NO_SSHD, _DOWN = "its name does not resolve", "it refuses SSH connections", "it is down or cut off"
# What Ansible or ssh said, what it means, and what to do. The first match wins.
_ACCESS = (
    ("Incorrect sudo password", "the sudo password is wrong", "Give it again with -K."),
    (
        "vault secrets|Decryption failed",
        "its variables are in Ansible Vault",
        "Add --ask-vault-pass or --vault-password-file.",
    ),
    (
        "IDENTIFICATION HAS CHANGED",
        "its host key has changed",
        "If it was reinstalled: ssh-keygen -R HOST, then log in once.",
    ),
    ("Host key verification failed", "its host key is not known", "Log in to it once with ssh, and compare the key."),
    (
        "sudo.*password|password.*sudo|password is required",
        "sudo wants a password",
        "Add -K, or set ansible_become_password.",
    ),
    (
        "sudoers|not allowed to|sudo: (command )?not found|may not run sudo",
        "sudo is refused",
        "Provision as a user with sudo.",
    ),
    (
        r"Permission denied \(|Too many authentication|Invalid/incorrect password",
        "the login is refused",
        "Install your key (ssh-copy-id USER@HOST), and check ansible_user.",
    ),
    ("Could not resolve", _NO_NAME, "Correct the name, or set ansible_host to its address."),
    ("Connection refused", _NO_SSHD, "Start sshd there, or set ansible_port."),
    (
        "timed out|No route|unreachable|Timeout|closed by|reset by|Broken pipe|not responding",
        _DOWN,
        "Check its power, its cable and any firewall on the way.",
    ),
    ("interpreter.*not found|python.*not found|No python interpreters", "it has no Python", "Install python3 there."),
    (
        "deserialization failed|message too long|waiting for privilege escalation",
        "text from a login script garbles its answers",
        "In ~/.bashrc there, print only in interactive shells.",
    ),
    ("No space left", "its disk is full", "Free some space there."),
)


def no_access(node: str, message: str) -> Finding:
    lines = [line.strip() for line in message.splitlines() if line.strip() and not line.startswith("@")]
    said = re.sub(r"^(Task failed: )?(Failed to connect to the host via ssh:)?", "", " ".join(lines)).strip()[:300]
    for pattern, meaning, fix in _ACCESS:
        if re.search(pattern, message, re.IGNORECASE):
            cause: Cause = "disk-full" if "disk" in meaning else "ssh-access"
            return Finding(cause, "error", [node], f"{node} cannot be used: {meaning} ({said})", fix)
    return Finding("ssh-access", "error", [node], f"{node} cannot be used: {said}", "Try: ssh HOST python3 -V")


def means_dead(finding: Finding) -> bool:
    """Whether nothing answers there, as against a machine that answers and turns us away."""
    return finding.cause == "ssh-access" and any(meaning in finding.evidence for meaning in (_NO_NAME, _NO_SSHD, _DOWN))


def no_answer(node: str, message: str) -> Finding:
    """For a request of ours, which can also fail on a node that is well within reach."""
    if re.search(r"^The |is not on this node|^`podman|^\[Errno (?!28)", message):
        about_gpus = re.search(r"could not select device driver|CDI device|nvidia-container", message)
        fix = "allready provision" if about_gpus else "Correct that, and run it again."
        return Finding("container-gpu-access" if about_gpus else "task-failed", "error", [node], message.strip(), fix)
    return no_access(node, message)
