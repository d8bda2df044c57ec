"""Ansible's usual output, with a failure as one line. Imports nothing of ours: any ansible-playbook may load it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.callback.default import CallbackModule as Default

DOCUMENTATION = """
name: plain
type: stdout
short_description: default output, with failures in one line
description: Shows the node and the reason, and does not repeat a verdict that was already printed.
extends_documentation_fragment:
  - default_callback
  - result_format_callback
"""


class CallbackModule(Default):
    CALLBACK_NAME = "allready.cluster.plain"

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._show("failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._show("unreachable", result)

    def _show(self, word: str, result: Any) -> None:
        data = result.result
        if data.get("reported"):
            return
        reason = " ".join(str(data[key]).strip() for key in ("msg", "stderr", "module_stderr") if data.get(key))
        self._display.display(f"{word}: [{self.host_label(result)}] {result.task.get_name()}: {reason}", color="red")
