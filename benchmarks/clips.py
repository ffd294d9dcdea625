"""Slide, size change and flicker on clips that are made from real pictures, as `separate` and on `auto`."""

import argparse
import io
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from ..compositing.cutout import cut_out
from ..compositing.filters import resize, sample
from ..compositing.geometry import Bounds, Extent, Placement
from ..compositing.images import from_pil, to_pil
from ..compositing.paste import paste
from ..tools import pretrained
from ..tools.comfyui import import_comfyui
from ..tools.staged import overlap
from .common import SUBJECTPLOP, load

FRAMES, SIDE = 8, 640
NOISE = 0.012  # a deviation
DRIFT = 2.3  # pixels a frame
SWAY = 0.25  # the lean of a subject's top, in its heights
# A photo or a subject that sways in a scene, and the scene that it goes into. Tuning used others.
HELD_OUT = (
    ("cat/00.jpg", "brick"),
    ("monster_toy/00.jpg", "winter"),
    ("bear_plushie/00.jpg", "cartoon"),
    ("clown in forest", "street"),
    ("gnome in cave", "desert_oil"),
    ("clown in winter", "forest"),
)


class Clip(NamedTuple):
    frames: Tensor  # (count, 3, H, W)
    truth: Tensor | None  # (count, 1, H, W)
    lean: list[float]  # of each frame
    drift: float
    body: Bounds

    def steadied(self, index: int, picture: Tensor) -> Tensor:
        """A map over one frame, with the known motion undone."""
        return moved(picture, self.body, -self.lean[index], -self.drift * index)


def moved(picture: Tensor, body: Bounds, lean: float, drift: float) -> Tensor:
    """Shifted sideways, and with all above the middle of `body` leaning."""
    x, y = Extent.of(picture).bounds.centres()
    above = ((body.top + body.bottom) / 2 - y).clamp(min=0) * 2
    return sample(picture, x - drift - lean * above**2 / body.height, y, "bicubic", "border").clamp(0, 1)


def filmed(pictures: Iterator[Tensor]) -> Tensor:
    """With a camera's noise and compression."""
    generator, frames = torch.Generator().manual_seed(0), []
    for picture in pictures:
        noisy = picture + NOISE * torch.randn(picture.shape, generator=generator)
        to_pil(noisy.clamp(0, 1)).save(buffer := io.BytesIO(), "jpeg", quality=85)
        frames.append(from_pil(Image.open(buffer)))
    return torch.stack(frames)


def small(path: Path) -> Tensor:
    picture = load(path)[:3]
    return resize(picture, Extent.of(picture).within(SIDE))


def drifting(picture: Tensor) -> Clip:
    body = Extent.of(picture).bounds
    frames = filmed(moved(picture, body, 0, DRIFT * index) for index in range(FRAMES))
    return Clip(frames, None, [0] * FRAMES, DRIFT, body)


def clip_of(data: Path, name: str) -> Clip:
    if " in " not in name:
        return drifting(small(data / "dreambooth" / name))
    subject, place = name.split(" in ")
    scene = small(data / f"subjectplop/scenes/{place}.jpg")
    pasted = paste(
        cut_out(load(data / f"subjectplop/subjects/{subject}.png")), scene, Placement(0.5, 0.93, 0.6)
    )
    body, leans = pasted.subject_bounds, [SWAY * math.sin(index / 3) for index in range(FRAMES)]
    layers = torch.stack(
        [moved(torch.cat([pasted.render(), pasted.mask()]), body, each, 0) for each in leans]
    )
    frames = filmed(
        moved(scene, body, 0, DRIFT * index).lerp(layer[:3], layer[3:]) for index, layer in enumerate(layers)
    )
    return Clip(frames, layers[:, 3:], leans, 0, body)


def changes(maps: list[Tensor], area: Any) -> float:
    """The largest change between two frames, over an area."""
    return float(torch.stack(maps).diff(dim=0).abs().mean(1).sum((1, 2)).max() / area)


def measure(clip: Clip, scene: Tensor, batch: str) -> dict[str, float]:
    from ..nodes.effects import CastShadow, Harmonize
    from ..nodes.paste import DeshadowPaste
    from ..nodes.select import SelectSubject

    frames, start = clip.frames.movedim(1, -1), time.perf_counter()
    masks = SelectSubject.execute(image=[frames], batch=[batch]).args[0][0]
    steadied = [clip.steadied(*each) for each in enumerate(masks[:, None])]
    found = {"Selection: seconds a frame": (time.perf_counter() - start) / FRAMES}
    found["Selection: worst change, % of its area"] = 100 * changes(steadied, steadied[0].sum())
    if clip.truth is not None:
        found["Selection: overlap with the truth"] = mean(map(overlap, masks[:, None], clip.truth))

    pasted = DeshadowPaste.execute(subject=frames, mask=masks, scene=scene.movedim(1, -1), batch=batch).args[
        2
    ]
    feet, scales = [], []
    for index, each in enumerate(pasted):
        box, frame = each.cutout.bounds, each.placement.frame(each.cutout.bounds.extent, each.extent)
        scales.append(frame.height / box.height)
        x, y = (clip.body.left + clip.body.right) / 2 + clip.drift * index, clip.body.bottom
        # Less the move that the camera made, which is kept.
        x = frame.left + (x - box.left) * scales[-1] - (batch != "separate") * clip.drift * index * scales[0]
        feet.append((x, frame.top + (y - box.top) * scales[-1]))
    found["Slide, pixels"] = max(math.dist(a, b) for a in feet for b in feet)
    found["Size change, %"] = 100 * (1 - min(scales) / max(scales))

    graded = Harmonize.execute(composite=pasted).args[1]
    lit = CastShadow.execute(composite=graded).args[1]
    gains = [
        (each.visible_subject.pixels[:3] * each.visible_subject.pixels[3:]).sum((1, 2), keepdim=True)
        / (plain.whole_subject.pixels[:3] * plain.whole_subject.pixels[3:]).sum((1, 2), keepdim=True)
        for each, plain in zip(lit, pasted, strict=True)
    ]
    found["Light on the subject: worst change, %"] = 100 * changes(gains, 1)
    shadows = torch.stack([(1 - each.shadow.pixels).sum() for each in lit])
    found["Shadow's darkness: worst change, %"] = 100 * float(shadows.diff().abs().max() / shadows.mean())
    turns = torch.tensor([each.sun.direction for each in lit]).float().diff()
    found["Light's direction: worst change, degrees"] = float(((turns + 180) % 360 - 180).abs().max())
    return found


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SUBJECTPLOP.parent, help="holds the data sets")
    arguments = parser.parse_args()
    import_comfyui("--cpu")
    pretrained.register()
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, place in HELD_OUT:
        scene = drifting(small(arguments.data / f"subjectplop/scenes/{place}.jpg")).frames
        for batch in ("separate", "auto"):
            found = measure(clip_of(arguments.data, name), scene, batch)
            print(name, batch, *(f"{value:.3f}" for value in found.values()), flush=True)
            for label, value in found.items():
                rows[label][batch].append(value)
    print("\n| Mean (highest) | `separate` | `auto` |\n|---|---|---|")
    for label, row in rows.items():
        print(f"| {label} |", *(f"{mean(each):.2f} ({max(each):.2f}) |" for each in row.values()))


if __name__ == "__main__":
    main()
