"""Starts this node's part of the job, and returns at once: no task may wait for a peer that Ansible has not reached."""

import contextlib

from ansible.errors import AnsibleError

from allready.plugins.remote import NoAnswer, NodeStep
from allready.plugins.step import Play


class ActionModule(NodeStep):
    def step(self, play: Play) -> object:
        plan = play.variables["cluster_plan"]
        job = plan["jobs"][play.node]
        # A user's first container may have to load the image.
        patience = 3700 if job["container"] else 300
        try:
            with self.inbox([plan["project"]]) if plan["project"] else contextlib.nullcontext() as inbox:
                sent = inbox and f"{inbox}/{plan['project'].rpartition('/')[2]}"
                arguments = {"archive": None, "job": job, "project": sent, "keep_days": plan["keep_days"]}
                started = self.call(play, "jobs.control:start", patience, **arguments)
        except (NoAnswer, AnsibleError) as error:
            return {"error": str(error)}
        if play.request.detach and not started["kept"]:
            return {"error": "The user's systemd did not take the job. Try there: systemctl --user status"}
        return {"changed": True}
