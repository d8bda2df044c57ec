"""Sends a node the wheels or the image that it lacks, always as a stream, and installs them."""

import tempfile
from pathlib import Path

from ansible import constants

from allready.node import environment, images, protocol
from allready.node.images import Export, Recipe
from allready.node.system import NodeError
from allready.plugins.remote import HOURS, NodeStep
from allready.provision.images import ImageStep
from allready.provision.node_steps import EnvironmentStep
from allready.transfer import project
from allready.wheels import cache

_FETCHED = str(Path(constants.DEFAULT_LOCAL_TMP, "image.tar"))


class ActionModule(NodeStep):
    def environment(self, wanted: EnvironmentStep) -> None:
        self.result.update(changed=True, diff=protocol.diff(environment.CURRENT, wanted.earlier_pins, wanted.pins))
        if self._task.check_mode or not wanted.installer:
            return
        wheels = [*wanted.wheels, wanted.installer]
        missing = self.call(HOURS, environment.missing_wheels, environment.ROOT, wheels)
        with self.inbox([str(cache.stored(wheel)) for wheel in wheels if wheel.file in missing]) as inbox:
            parts = (wanted.identity, wanted.python, wanted.wheels, wanted.installer, inbox)
            self.result["changed"] = self.call(HOURS, environment.build, environment.ROOT, *parts)

    def make_image(self, image: ImageStep) -> Export | None:
        """On the source node. Where other nodes need it, it comes to the controller."""
        if recipe := image.recipe:
            self.result.update(changed=True, diff=protocol.diff("image", [], (recipe.text or recipe.id).splitlines()))
        if self._task.check_mode:
            return None
        if recipe:
            self.call(HOURS, images.require_room_to_make, image.engine, recipe)
            with tempfile.TemporaryDirectory() as work, self.inbox(_ingredients(recipe, Path(work))) as inbox:
                self.call(HOURS, images.make, image.engine, recipe, inbox)
        made = self.call(HOURS, images.export, image.engine, bool(image.receivers))
        if image.receivers:
            self.download(made.path, _FETCHED)
        self.call(HOURS, images.tidy, image.engine)
        return made

    def receive_image(self, image: ImageStep, made: Export | None) -> None:
        self.result["changed"] = True
        if self._task.check_mode:
            return
        if not made:
            raise NodeError(f"{image.source} did not make the image.")
        if not self.call(HOURS, images.adopt_if_present, image.engine, made):
            with self.inbox([_FETCHED]) as inbox:
                self.call(HOURS, images.receive, image.engine, made, inbox)


def _ingredients(recipe: Recipe, work: Path) -> list[str]:
    if not recipe.context:
        return [str(cache.stored(wheel)) for wheel in recipe.wheels]
    return [str(project.pack(project.Project(Path(recipe.context), Path(recipe.context, recipe.file)), work))]
