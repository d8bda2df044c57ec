"""One sentence out of what Ansible prints when it stops of its own accord."""

import re

_COMPLAINT = re.compile(r"^\[(?:ERROR|WARNING)\]: (.*(?:\n(?!\[|Origin).+)*)", re.MULTILINE)
_UNPARSED = re.compile(r"Completely failed to parse inventory source (.+)")
_PLUGIN = re.compile(r"^Failed to parse inventory with '\w+' plugin: (?:Failed to parse inventory: )?")
_LIMIT = 700


def summary(printed: str) -> str:
    complaints = [" ".join(complaint.split()) for complaint in _COMPLAINT.findall(printed)]
    source = _UNPARSED.search(printed)
    # Each inventory plugin objects in turn. The first that took the file for its own has the reason.
    reasons = [_PLUGIN.sub("", c) for c in complaints if _PLUGIN.match(c) and "no root 'plugin' key" not in c]
    if not source or not reasons:
        return (" ".join(complaints[-3:]) or " ".join(printed.split()[-60:]))[:_LIMIT]
    reason = reasons[0].partition(" Failed to parse inventory with")[0]
    reason = re.sub(r"\"<class '[\w.]*?(List|Str|Int|Float)'>\"", lambda found: f"a {found[1].lower()}", reason)
    if "'utf-8' codec" in reason:
        reason = "Ansible reads only UTF-8. Save it again in that encoding."
    # Extra variables are first read while an inventory is, and Ansible then blames the inventory.
    if "<CLI option '-e'>" in printed or "failed at splitting arguments" in reason:
        return f"An -e option cannot be read: {reason}"[:_LIMIT]
    file, line = next(iter(re.findall(r"^Origin: (/.+?):(\d+)(?::\d+)?$", printed, re.MULTILINE)), (source[1], ""))
    return f"{file}{f', line {line},' if line else ''} cannot be read: {reason}"[:_LIMIT]
