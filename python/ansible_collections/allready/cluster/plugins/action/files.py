"""Writes files that allready owns whole, in one visit; in none where the survey saw them as they should be."""

import base64
import hashlib

from allready.ansible.remote import NodeStep
from allready.files import archive
from allready.node.setup import files
from allready.node.setup.files import File


class ActionModule(NodeStep):
    def act(self, content: dict[str, str], surveyed: dict[str, File], program: str = "") -> None:
        """`content` is by path; an empty text stands for no file. `program` is a path for allready's own node code."""
        wanted = {path: text.encode() for path, text in content.items() if text}
        wanted.update({program: archive.build()} if program else {})
        outdated = {
            path: base64.b64encode(data).decode()
            for path, data in wanted.items()
            if surveyed.get(path) != File(hashlib.sha256(data).hexdigest())
            or (path == program and files.COMPILED not in surveyed)
        }
        diffs = self.call(120, files.install, outdated, self._task.check_mode) if outdated else []
        self.result.update(changed=bool(diffs), diff=diffs)
