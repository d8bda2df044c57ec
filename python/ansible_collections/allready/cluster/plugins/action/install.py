"""Installs the wheels or the image that a node lacks. Each comes in three steps: what is lacking, sending, using."""

from dataclasses import replace
from pathlib import Path

from ansible import constants

from allready.ansible.remote import HOURS, NodeStep
from allready.ansible.step import PerNode
from allready.files import paths, project
from allready.files.shipment import Blob, Shipment, Waybill, dispatch
from allready.model.lock import EnvironmentStep
from allready.node.facts import environment
from allready.node.rpc import protocol
from allready.node.setup import environments, images, login
from allready.node.setup.environments import Wheel
from allready.node.setup.images import Export
from allready.node.system import NodeError, sha256
from allready.provision.images import ImageStep
from allready.provision.plan import Plan

Lacking = dict[str, Blob]
_CONTEXT, _FETCHED = (Path(constants.DEFAULT_LOCAL_TMP, name) for name in ("context.tar", "image.tar"))


class ActionModule(NodeStep):
    def lacking_wheels(self, wanted: EnvironmentStep, root: str = environment.ROOT) -> Lacking:
        if self._task.check_mode or not wanted.installer:
            return {}
        wheels = [*wanted.wheels, wanted.installer]
        missing = self.call(HOURS, environments.missing_wheels, root, wheels)
        return _blobs([wheel for wheel in wheels if wheel.file in missing])

    def lacking_ingredients(self, image: ImageStep) -> Lacking:
        if self._task.check_mode or not (recipe := image.recipe):
            return {}
        self.call(HOURS, images.require_room_to_make, image.engine, recipe)
        if not recipe.context:
            return _blobs(recipe.wheels)
        project.pack(Path(recipe.context), Path(recipe.context, recipe.file), _CONTEXT)
        return {sha256(str(_CONTEXT)) or "": Blob(_CONTEXT.stat().st_size, str(_CONTEXT))}

    def lacking_image(self, image: ImageStep, made: Export | None) -> Lacking:
        if not made or self.call(HOURS, images.adopt_if_present, image.engine, made):
            return {}
        return {made.sha256: Blob(made.size, made.path, None if made.path == str(_FETCHED) else image.source)}

    def dispatch(self, what: str, lacking: PerNode[Lacking], plan: Plan) -> Waybill | None:
        own = {node: blobs for node, blobs in lacking.values.items() if blobs and node in plan.nodes}
        blobs = {digest: blob for blobs in own.values() for digest, blob in blobs.items()}
        shipment = Shipment(what, "inbox", blobs, {node: list(blobs) for node, blobs in own.items()}, plan.addresses)
        return dispatch(shipment, Path(constants.DEFAULT_LOCAL_TMP)) if blobs else None

    def environment(self, wanted: EnvironmentStep, depots: PerNode[str]) -> None:
        self.result.update(changed=True, diff=protocol.diff(environment.CURRENT, wanted.earlier_pins, wanted.pins))
        if wanted.installer and not self._task.check_mode:
            parts = (wanted.identity, wanted.python, wanted.wheels, wanted.installer, depots.of(self.node, ""))
            self.result["changed"] = self.call(HOURS, environments.build, environment.ROOT, *parts)

    def controller(self, wanted: EnvironmentStep, depots: PerNode[str]) -> None:
        self.result.update(changed=True, diff=protocol.diff(login.ROOT, [], ["allready", *wanted.pins]))
        if wanted.installer and not self._task.check_mode:
            parts = (wanted.identity, wanted.python, wanted.wheels, wanted.installer, depots.of(self.node, ""))
            self.call(HOURS, environments.build, login.ROOT, *parts, with_torch=False)
            self.call(60, login.link)

    def no_controller(self) -> None:
        self.result["changed"] = True
        if not self._task.check_mode:
            self.call(600, login.remove)

    def member_keys(self, uids: dict[str, int]) -> None:
        self.result["changed"] = True
        self.call(600, login.keep_keys, uids)

    def make_image(self, image: ImageStep, planned: list[str], depots: PerNode[str]) -> Export | None:
        """On the source node. If this run leaves that one out, the image comes to the controller."""
        if recipe := image.recipe:
            self.result.update(changed=True, diff=protocol.diff("image", [], (recipe.text or recipe.id).splitlines()))
        if self._task.check_mode:
            return None
        if recipe:
            context = sha256(str(_CONTEXT)) if recipe.context else None
            self.call(HOURS, images.make, image.engine, recipe, depots.of(image.source, ""), context)
        made = self.call(HOURS, images.export, image.engine, bool(image.receivers))
        if image.receivers and image.source not in set(planned) & set(self.variables["ansible_play_hosts"]):
            self.download(made.path, str(_FETCHED))
            return replace(made, path=str(_FETCHED))
        return made

    def receive_image(self, image: ImageStep, made: Export | None, lacking: Lacking, depots: PerNode[str]) -> None:
        self.result["changed"] = True
        if not made and not self._task.check_mode:
            raise NodeError(f"{image.source} did not make the image.")
        if made and lacking:
            self.call(HOURS, images.receive, image.engine, made, depots.of(self.node, ""))

    def tidy_image(self, image: ImageStep) -> None:
        if not self._task.check_mode:
            self.call(HOURS, images.tidy, image.engine)


def _blobs(wheels: list[Wheel]) -> Lacking:
    return {wheel.sha256: Blob(wheel.size, str(paths.stored(wheel))) for wheel in wheels}
