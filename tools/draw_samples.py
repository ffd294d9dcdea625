"""Draw the sample pictures, the README's picture and the workflows' thumbnails."""

import torch

from ..compositing.cutout import cut_out
from ..compositing.filters import quantize, resize
from ..compositing.geometry import Extent, Placement
from ..compositing.harmonize import harmonize
from ..compositing.images import to_pil
from ..compositing.lighting import estimate_light
from ..compositing.paste import paste
from ..compositing.shadow import cast_shadow
from .comfyui import PACK
from .sample_scene import draw_scene
from .sample_subject import draw_subject

if __name__ == "__main__":
    subject, scene = quantize(draw_subject()), quantize(draw_scene())
    to_pil(subject).save(PACK / "samples" / "magic-insert-subject.png", optimize=True)
    to_pil(scene).save(PACK / "samples" / "magic-insert-scene.jpg", quality=92, subsampling=0)

    result = cast_shadow(
        harmonize(paste(cut_out(subject), scene, Placement())), estimate_light(scene).light()
    ).render()
    inputs = torch.cat(
        [resize(subject, Extent(528, 528)), torch.ones(3, 16, 528), resize(scene, Extent(528, 352))], 1
    )
    banner = torch.cat([inputs, torch.ones(3, 896, 16), result], 2)
    to_pil(banner).save(PACK / "docs" / "instant.jpg", quality=88)
    to_pil(resize(result[:, :, 224:1120], Extent(448, 448))).save(
        PACK / "workflows" / "instant.jpg", quality=88
    )
    # These two show their inputs: a result would need pretrained weights.
    pair = torch.cat(
        [resize(subject[:, :, 205:850], Extent(282, 448)), resize(scene[:, :, 900:1232], Extent(166, 448))], 2
    )
    for name, picture in (("magic-insert", pair), ("magic-insert-repose", pair.flip(-1))):
        to_pil(picture).save(PACK / "workflows" / f"{name}.jpg", quality=88)
