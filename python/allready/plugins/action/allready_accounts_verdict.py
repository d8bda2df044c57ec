"""Lists the declared members. After changes, it also names the nodes that missed them."""

from allready.model.findings import Finding, Outcome
from allready.plugins.step import Play, Step


class ActionModule(Step):
    def step(self, play: Play) -> object:
        members = next(iter(play.settings().values())).users
        applied = self._task.args["applied"]
        uids = play.shared("cluster_accounts", "uids", dict[str, int]) if applied else {}
        outcome = Outcome(play.shared("cluster_accounts", "down", list[Finding]) if applied else [])
        outcome.data["nodes"] = play.members
        outcome.data["users"] = [{**vars(member), "uid": uids.get(member.name, member.uid)} for member in members]
        for member in [] if applied else members:
            flags = [flag for flag in ("sudo", "docker", "removed") if getattr(member, flag)]
            outcome.summary.append(
                f"{member.name:<16} uid {member.uid or '?':<6} {len(member.keys)} key(s)  {' '.join(flags)}".strip()
            )
        return outcome
