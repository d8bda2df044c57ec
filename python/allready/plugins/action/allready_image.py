"""Makes the image on its source node and fetches it, or sends it on to a node that lacks it. Always as a stream."""

import tempfile
from pathlib import Path
from typing import Any

from ansible import constants

from allready.model.codec import plain, typed
from allready.plugins.remote import NodeStep
from allready.plugins.step import ModuleFailed, Play
from allready.provision.images import ImageStep, Recipe
from allready.transfer import project
from allready.wheels import cache


class ActionModule(NodeStep):
    def step(self, play: Play) -> object:
        step = typed(self._task.args["image"], ImageStep)
        if self._task.check_mode:
            text = (step.recipe.text or step.recipe.id) if step.recipe and self._task.args["role"] == "source" else ""
            return {"changed": True, "diff": {"before": "", "after": text, "after_header": "image"}}

        def run(name: str, **arguments: object) -> Any:
            return self.module(play, "allready_image", step=name, engine=step.engine, **arguments)

        fetched = Path(constants.DEFAULT_LOCAL_TMP, "image.tar")
        if self._task.args["role"] == "receiver":
            image = play.variables["container_image_made"].get("image")
            if not image:
                raise ModuleFailed(f"{step.source} did not make the image.")
            if not run("adopt", subject=image).get("adopted"):
                with self.inbox([str(fetched)]) as inbox:
                    run("receive", subject=image, inbox=inbox)
            return {"changed": True}
        lacks = None
        if step.recipe:
            run("room", subject=step.recipe)
            with tempfile.TemporaryDirectory() as work:
                recipe, files = _ingredients(step.recipe, Path(work))
                with self.inbox(files) as inbox:
                    lacks = run("make", subject=recipe, inbox=inbox)["lacks"]
        image = run("export")["image"] if step.receivers or step.engine == "podman" else None
        if image and step.receivers:
            self._connection.fetch_file(image["path"], str(fetched))
        run("tidy")
        return {"changed": step.recipe is not None, "image": image, "lacks": lacks}


def _ingredients(recipe: Recipe, work: Path) -> tuple[Any, list[str]]:
    if not recipe.context:
        return plain(recipe), [str(cache.stored(wheel)) for wheel in recipe.wheels]
    packed = str(project.pack(project.Project(Path(recipe.context), Path(recipe.context, recipe.file)), work))
    return {**plain(recipe), "context": packed}, [packed]
