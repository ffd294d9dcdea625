"""Drawn inputs, as ComfyUI passes them: IMAGE is (batch, height, width, channels), MASK has no channels."""

import torch
from PIL import Image, ImageDraw

from magic_insert.compositing.cutout import cut_out
from magic_insert.compositing.filters import quantize, resize
from magic_insert.compositing.geometry import Extent
from magic_insert.compositing.images import from_pil


def drawn(size, draw):
    """An anti-aliased RGBA picture. `draw` gets a pen whose canvas runs from 0 to 1000 down the height."""
    image = Image.new("RGBA", (1000 * size[0] // size[1], 1000))
    draw(ImageDraw.Draw(image))
    return from_pil(image.resize(size, Image.Resampling.LANCZOS))


def figure(side=256):
    """A red figure on two blue legs, with its right arm out."""

    def draw(pen):
        pen.ellipse((400, 80, 600, 280), "#e8a060")
        pen.rounded_rectangle((350, 260, 650, 620), 60, "#c83228")
        pen.rounded_rectangle((620, 300, 820, 370), 30, "#c83228")
        for left in (370, 530):
            pen.rounded_rectangle((left, 580, left + 100, 900), 20, "#284696")

    return drawn((side, side), draw)


def flattened(rgba, backdrop=1.0):
    return quantize(torch.lerp(torch.as_tensor(backdrop).float().expand_as(rgba[:3]), rgba[:3], rgba[3:]))


def batch(*pictures):
    return torch.stack(pictures).movedim(1, -1).contiguous()


def noise_scene(width=320, height=240, seed=0):
    """Not 8-bit, so that any rounding of the scene shows."""
    return torch.rand(1, height, width, 3, generator=torch.Generator().manual_seed(seed))


def textured(width=640, height=560):
    coarse = resize(noise_scene(40, 35)[0].permute(2, 0, 1), Extent(width, height), "bicubic")
    return (0.25 + 0.4 * batch(coarse) + 0.1 * noise_scene(width, height)).clamp(0, 1)


def flat_scene(colour=(0.6, 0.6, 0.6), width=400, height=400):
    return quantize(torch.tensor(colour).float()).expand(1, height, width, 3).contiguous()


def paste(subject=None, scene=None, **inputs):
    """Deshadow Paste's image, mask and composite."""
    from magic_insert.nodes.paste import DeshadowPaste

    subject = batch(figure()) if subject is None else subject
    return DeshadowPaste.execute(
        subject=subject, scene=flat_scene() if scene is None else scene, **inputs
    ).args


def alpha_in_frame(picture, *arguments):
    cutout, alpha = cut_out(picture, *arguments), torch.zeros(picture.shape[1:])
    cutout.bounds.crop(alpha).copy_(cutout.rgba[3])
    return alpha
