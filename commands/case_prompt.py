"""Fitting a workflow to one case of a data set, and adding Score to it."""

import copy
import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ..common.boxes import edges_of, placement_in
from ..common.errors import MagicInsertError
from ..common.files import key_of
from ..common.picture_files import PictureFile, mask_in_file
from ..common.picture_reading import in_srgb
from .client import Client
from .datasets import Case, note_for
from .workflows import Prompt, titled, upstream

FOLDER = "magic-insert-evaluation"
SCORE, RESULT = "evaluation score", "evaluation result"
PASTE, STITCH = "MagicInsertDeshadowPaste", "MagicInsertMureStitchMultiRef"
SELECT = "MagicInsertSelectSubject"
SPOT = "MagicInsertSuggestPose"
PICTURE_SAVERS = ("SaveImage", "MagicInsertSavePicture")
SAVERS = (*PICTURE_SAVERS, "PreviewImage", "MagicInsertSaveLayers", "MagicInsertScore")


class CasePrompts:
    def __init__(self, workflow: Prompt, client: Client, dino: str) -> None:
        if not all(isinstance(node, dict) and "class_type" in node for node in workflow.values()):
            raise MagicInsertError("That workflow is not in the API's format. In ComfyUI, use Export (API).")
        self._scene, self._subject, self._references = (
            titled(workflow, t) for t in ("Scene", "Subject", "References")
        )
        saved = [n["inputs"]["images"] for n in workflow.values() if n["class_type"] in PICTURE_SAVERS]
        if not (self._scene and (self._subject or self._references) and saved):
            raise MagicInsertError(
                "The workflow needs a Load Image titled Scene, "
                "a Load Image titled Subject or a Load Pictures "
                "titled References, and a Save Image."
            )
        self._workflow = {key: node for key, node in workflow.items() if node["class_type"] not in SAVERS}
        self._result, self._client, self._dino = saved[-1], client, dino
        self._photos, self._picture = cache(self._upload_photos), cache(self._upload)

    def prompt(self, case: Case) -> Prompt:
        prompt = copy.deepcopy(self._workflow)
        folder, first = self._photos(case.photos)
        subject = self._subject or "evaluation subject"
        prompt[subject] = {"class_type": "MagicInsertLoadPicture", "inputs": {"image": first}}
        prompt[self._scene or ""]["inputs"]["image"] = self._picture(case.scene)
        if self._references:
            prompt[self._references]["inputs"]["folder"] = folder
        if noun := titled(prompt, "Noun"):
            _set(prompt[noun]["inputs"], {"value": case.noun})
        for node in prompt.values():
            if node["class_type"].startswith("MagicInsert"):
                _set(node["inputs"], {"name": case.subject, "noun": case.noun})
        placers = self._placers(prompt)
        for key in placers:
            _set(prompt[key]["inputs"], _place(case))
        selections = [
            [key, 0]
            for key, node in prompt.items()
            if node["class_type"] == SELECT and node["inputs"]["image"] == [subject, 0]
        ]
        scored = {
            "image": self._result,
            "subject": [subject, 0],
            "subject_mask": selections[0] if selections else [subject, 1],
            "scene": [self._scene, 0],
            "description": f"a {case.noun}",
            "detailed_description": note_for(case.photos[0].picture),
            "style_description": note_for(case.scene),
            "dino": self._dino,
        }
        scored |= {"mask": [placers[0], 1]} if placers else {}
        return prompt | {
            SCORE: {"class_type": "MagicInsertScore", "inputs": scored},
            RESULT: {"class_type": "PreviewImage", "inputs": {"images": self._result}},
        }

    def _placers(self, prompt: Prompt) -> list[str]:
        """The nodes that place the data set's subject, and not a second one. The last to act comes first."""

        def places(node: dict[str, Any]) -> bool:
            link = node["inputs"].get({PASTE: "subject", STITCH: "references"}.get(node["class_type"], ""))
            sources = set(upstream(prompt, link[0])) if link else set()
            return node["class_type"] == SPOT or bool(sources & {self._subject, self._references})

        return [key for key in upstream(prompt, self._result[0]) if places(prompt[key])]

    def _upload(self, path: Path) -> str:
        content = path.read_bytes()
        return self._client.upload(content, FOLDER, key_of(content) + path.suffix.lower())

    def _upload_photos(self, photos: tuple[PictureFile, ...]) -> tuple[str, str]:
        """A folder of the photos, each with its mask as alpha, and the first of them."""
        contents = [with_alpha(photo) for photo in photos]
        folder = f"{FOLDER}/{key_of(*contents)}"
        names = [self._client.upload(each, folder, f"{n}.png") for n, each in enumerate(contents)]
        return folder, names[0]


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


def _place(case: Case) -> dict[str, Any]:
    if case.box is None:
        return {}
    size = ImageOps.exif_transpose(Image.open(case.scene)).size
    return edges_of(case.box, size) | placement_in(case.box, size)


def _set(inputs: dict[str, Any], values: dict[str, Any]) -> None:
    """Only widgets that the node has, and that are not wired."""
    inputs |= {name: value for name, value in values.items() if not isinstance(inputs.get(name, []), list)}
