"""A composite as a Photoshop file, which Krita, GIMP, Affinity and Photopea open too."""

from pathlib import Path

from ..common.errors import LimitError
from ..common.files import atomic
from .composite import Composite
from .images import to_pil

MAX_SIDE = 30_000  # the format's own limit


def save_psd(composite: Composite, path: Path) -> None:
    from psd_tools import PSDImage
    from psd_tools.constants import BlendMode

    if max(composite.extent) > MAX_SIDE:
        raise LimitError(
            f"The scene is {composite.extent}; a PSD file holds at most {MAX_SIDE} pixels a side."
        )

    class Document(PSDImage):
        def is_updated(self) -> bool:
            """Keeps `save` from blending the preview again from the layers: 20 s and 5 GB at 8K."""
            return False

    document = Document.frompil(to_pil(composite.render()).convert("RGBA"))
    for name, mode, layer in composite.stack():
        left, top = layer.bounds[:2]
        document.create_pixel_layer(to_pil(layer.pixels), name, top, left, blend_mode=BlendMode[mode.upper()])
    with atomic(path) as partial, partial.open("wb") as file:
        document.save(file)
