"""A composite as a Photoshop file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageCms

from ..common.errors import LimitError
from ..common.files import atomic
from .composite import Composite
from .document import Sheet, groups
from .images import to_pil
from .layer import Layer

MAX_SIDE = 30_000  # the format's own limit
MAX_NAME = 100  # characters, within the format's 255


def save_psd(composite: Composite, path: Path, check: Callable[[], object] = lambda: None) -> None:
    """`check` is called between layers. If it raises, no file is left."""
    from psd_tools import PSDImage
    from psd_tools.api.layers import Group, PixelLayer
    from psd_tools.constants import BlendMode, Resource
    from psd_tools.psd.image_resources import ImageResource

    if max(composite.extent) > MAX_SIDE:
        raise LimitError(
            f"The scene is {composite.extent}; a PSD file holds at most {MAX_SIDE} pixels a side."
        )

    class Document(PSDImage):
        def is_updated(self) -> bool:
            """Keeps `save` from blending the preview again from the layers: 20 s and 5 GB at 8K."""
            return False

        @property
        def pil_mode(self) -> str:
            """Its layers have transparency, though its preview needs none."""
            return "RGBA"

    def add(parent: Any, sheet: Sheet, image: Image.Image | None = None) -> None:
        check()
        left, top = sheet.layer.bounds[:2]
        layer = PixelLayer.frompil(image or to_pil(sheet.layer.pixels), parent, sheet.name, top, left)
        layer.blend_mode, layer.visible = BlendMode[sheet.mode.upper()], sheet.visible
        layer.clipping = sheet.clipped
        if sheet.mask is not None:
            layer.create_mask(to_pil(sheet.mask), 0, 0)

    def folder(parent: Any, name: str, mode: BlendMode) -> Any:
        group = Group.new(parent)
        group.name, group.blend_mode = name[:MAX_NAME], mode
        return group

    scene, changed = to_pil(composite.scene), composite.changed_bounds
    preview = scene.copy()
    if not changed.empty:
        preview.paste(to_pil(composite.render(changed)), changed[:2])
    document = Document.frompil(preview)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    document.image_resources[Resource.ICC_PROFILE] = ImageResource(key=Resource.ICC_PROFILE, data=profile)
    add(document, Sheet("Scene", "normal", Layer(composite.extent.bounds, composite.scene, 0)), scene)
    for group in groups(composite):
        outer = folder(document, group.name, BlendMode.PASS_THROUGH)
        for sheet in group.effects:
            add(outer, sheet)
        # A group of its own, since some programs clip a layer to all that is beneath it in its group.
        figure = folder(outer, "Figure", BlendMode.NORMAL)
        for sheet in group.figure:
            add(figure, sheet)
    check()
    with atomic(path) as partial, partial.open("wb") as file:
        document.save(file)
