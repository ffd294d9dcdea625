"""Fitting a workflow to one case."""

import copy
import io
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ..common.boxes import EDGES, box_like, edges_of, placement_in
from ..common.errors import MagicInsertError
from ..common.files import key_of
from ..common.picture_files import PictureFile, mask_in_file
from ..common.picture_reading import in_srgb
from .cases import Case
from .workflows import LOADERS, TRAINERS, Prompt, of_class, titled, upstream

PASTE, STITCH = "MagicInsertDeshadowPaste", "MagicInsertMureStitchMultiRef"
SELECT, SPOT = "MagicInsertSelectSubject", "MagicInsertSuggestPose"
PICTURE_SAVERS, LAYER_SAVER = ("SaveImage", "MagicInsertSavePicture"), "MagicInsertSaveLayers"
SAVERS = (*PICTURE_SAVERS, LAYER_SAVER, "PreviewImage", "MagicInsertScore")
PROMPT_TITLES = (
    "Subject prompt",
    "Restyle prompt",
    "Shadow prompt",
)  # the first that there is takes a case's
STYLE_TITLE = "Style prompt"
SEEDS = ("seed", "noise_seed")

Uploads = dict[str, Callable[[], bytes]]


class Pictures:
    """The names that pictures have in a server's input folder. A name changes with the content."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.scene, self.photos = cache(self._scene), cache(self._photos)

    def _scene(self, path: Path) -> Uploads:
        return {f"{self._folder}/{key_of(path.read_bytes())}{path.suffix.lower()}": path.read_bytes}

    def _photos(self, photos: tuple[PictureFile, ...]) -> Uploads:
        """A folder of the photos, each with its mask as alpha."""
        folder = f"{self._folder}/{key_of(*map(with_alpha, photos))}"
        return {f"{folder}/{n}.png": partial(with_alpha, photo) for n, photo in enumerate(photos)}


class CasePrompts:
    """A workflow without its savers, and where a case's values go in it."""

    def __init__(self, workflow: Prompt, pictures: Pictures) -> None:
        scene, subject = titled(workflow, "Scene") or titled(workflow, "Scenes"), titled(workflow, "Subject")
        self._references, saved = titled(workflow, "References"), of_class(workflow, *PICTURE_SAVERS)
        if not (scene and (subject or self._references) and saved):
            raise MagicInsertError(
                "The workflow needs a Load Picture titled Scene, one titled Subject or a Load Pictures "
                "titled References, and a Save Picture or Save Image."
            )
        self.workflow, self._bare, self._pictures = workflow, _without_savers(workflow), pictures
        self.scene, self.subject = scene, subject or "evaluation subject"
        self.result = workflow[saved[-1]]["inputs"]["images"]
        self.selections = [
            key for key in of_class(workflow, SELECT) if workflow[key]["inputs"]["image"][0] in self._sources
        ]
        # The nodes that place this subject, and not a second one. The last to act comes first.
        self.placers = [key for key in upstream(workflow, self.result[0]) if self._places(workflow[key])]
        trainers = of_class(workflow, *TRAINERS)  # they keep their seed, or each of a case's would train
        self.samplers = [
            k for k, node in workflow.items() if node["inputs"].keys() & SEEDS and k not in trainers
        ]
        self.encoder = next(filter(None, (titled(workflow, title) for title in PROMPT_TITLES)), None)

    def fitted(self, case: Case) -> tuple[Prompt, Uploads]:
        prompt = copy.deepcopy(self._bare)
        uploads = self._load(prompt, case)
        if noun := titled(prompt, "Noun"):
            _set(prompt[noun]["inputs"], {"value": case.noun})
        for node in prompt.values():
            if node["class_type"].startswith("MagicInsert"):
                _set(node["inputs"], {"name": case.subject, "noun": case.noun})
        for key in self.samplers if case.seed is not None else ():
            _set(prompt[key]["inputs"], dict.fromkeys(SEEDS, case.seed))
        for key in self.placers:
            _set(prompt[key]["inputs"], _placement(case, prompt[key]["inputs"]))
        for key in self.selections if case.picks else ():
            prompt[key]["inputs"]["picks"] = case.picks
        if case.prompt and self.encoder:
            prompt[self.encoder]["inputs"]["text"] = case.prompt.replace("[noun]", case.noun)
        if case.style and (style := titled(prompt, STYLE_TITLE)):
            prompt[style]["inputs"]["text"] = case.style
        return prompt, uploads

    @property
    def _sources(self) -> set[str | None]:
        return {self.subject, self._references}

    def _places(self, node: dict[str, Any]) -> bool:
        link = node["inputs"].get({PASTE: "subject", STITCH: "references"}.get(node["class_type"], ""))
        return node["class_type"] == SPOT or bool(
            link and self._sources & {*upstream(self.workflow, link[0])}
        )

    def _load(self, prompt: Prompt, case: Case) -> Uploads:
        photos, scene = self._pictures.photos(case.photos), self._pictures.scene(case.scene)
        first, (backdrop,) = next(iter(photos)), scene
        own = prompt[self.subject if self.subject in prompt else self.scene]["class_type"]
        prompt[self.subject] = {
            "class_type": own if own in LOADERS else LOADERS[0],
            "inputs": {"image": first},
        }
        if "image" not in prompt[self.scene]["inputs"]:  # it loads a folder of scenes
            prompt[self.scene] |= {"class_type": LOADERS[0], "inputs": {}}
        prompt[self.scene]["inputs"]["image"] = backdrop
        if self._references:
            prompt[self._references]["inputs"]["folder"] = first.rpartition("/")[0]
        return (photos if self._references else {first: photos[first]}) | scene


def with_alpha(photo: PictureFile) -> bytes:
    """The photo's file, with any mask file as its alpha."""
    if photo.mask is None:
        return photo.picture.read_bytes()
    picture, mask = (ImageOps.exif_transpose(Image.open(path)) for path in (photo.picture, photo.mask))
    picture = in_srgb(picture).convert("RGB")
    rgba = np.asarray(mask.convert("RGBA")) / 255
    alpha = (mask_in_file(rgba[..., :3], rgba[..., 3]) * 255).round().astype(np.uint8)
    picture.putalpha(Image.fromarray(alpha).resize(picture.size))
    picture.save(buffer := io.BytesIO(), "png", compress_level=1, icc_profile=None)
    return buffer.getvalue()


def _without_savers(workflow: Prompt) -> Prompt:
    """And without what only hangs on one, such as a preview of Score's text."""
    savers = set(of_class(workflow, *SAVERS))
    kept = of_class(workflow, *PICTURE_SAVERS, LAYER_SAVER)
    needed = {key for saver in kept for key in upstream(workflow, saver) if key != saver}
    return {
        k: node for k, node in workflow.items() if k in needed or savers.isdisjoint(upstream(workflow, k))
    }


def _placement(case: Case, widgets: dict[str, Any]) -> dict[str, Any]:
    """Both as a box and as feet and a size, since a node takes one or the other."""
    values = dict(case.placement)
    if case.box:
        values |= edges_of(case.box, ImageOps.exif_transpose(Image.open(case.scene)).size)
    if "left" in values:
        return placement_in([values[edge] for edge in EDGES], (1, 1)) | values
    box = [widgets.get(edge) for edge in EDGES]
    if values and all(isinstance(edge, int | float) for edge in box):
        return box_like([widgets[edge] for edge in EDGES], values) | values
    return values


def _set(inputs: dict[str, Any], values: dict[str, Any]) -> None:
    """Only widgets that the node has, and that are not wired."""
    inputs |= {name: value for name, value in values.items() if not isinstance(inputs.get(name, []), list)}
