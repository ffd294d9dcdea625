"""Drawn subjects on plain backdrops that have fooled a cut-out. Each gives the picture and its true alpha."""

import io
import math
import random
from functools import partial

import torch
from PIL import Image, ImageColor, ImageDraw, ImageOps

from magic_insert.compositing.images import from_pil

RED, GREEN = "#d01818", "#00b140"


def canvas(colour, size=(600, 600), mode="RGB"):
    image = Image.new(mode, size, colour)
    return image, ImageDraw.Draw(image)


def share_of(cutout, colour):
    """The share of a cut-out's solid pixels that have a colour."""
    solid = cutout.rgba[:3, cutout.rgba[3] > 0.5]
    wanted = torch.tensor(ImageColor.getrgb(colour))[:, None] / 255
    return float(((solid - wanted).abs().amax(0) < 0.12).float().mean())


def _on(backdrop, draw, quality=None, border=0):
    subject, pen = canvas((0, 0, 0, 0), mode="RGBA")
    draw(pen)
    picture = Image.alpha_composite(Image.new("RGBA", subject.size, backdrop), subject).convert("RGB")
    picture = ImageOps.expand(ImageOps.crop(picture, border), border, "#999")
    if quality:
        picture.save(buffer := io.BytesIO(), "jpeg", quality=quality)
        picture = Image.open(buffer)
    return from_pil(picture), from_pil(subject)[3]


def _bust(pen, shirt="#203050", left=-90):
    pen.ellipse((left, 400, 600 - left, 860), shirt)
    pen.rectangle((260, 300, 340, 420), "#d9a07e")
    pen.ellipse((200, 85, 400, 350), "#e0ac88")


def _arms_akimbo(pen):
    pen.ellipse((255, 40, 345, 140), RED)
    pen.ellipse((235, 125, 365, 400), RED)
    for side in (-1, 1):
        pen.line([(300 + 40 * side, 170), (300 + 130 * side, 255), (300 + 50 * side, 345)], RED, 32, "curve")
        pen.line([(300 + 25 * side, 360), (300 + 70 * side, 570)], RED, 46)


def _table(pen):
    for part in ((50, 150, 550, 190), (80, 190, 115, 475), (485, 190, 520, 475)):
        pen.rectangle(part, "#8a4a20")


def _labelled(pen, label):
    pen.rounded_rectangle((165, 100, 435, 500), 30, RED)
    getattr(pen, label)((195, 270, 405, 440), "white")
    pen.text((230, 325), "OATS", "black", font_size=56)


def _monitor(pen):
    pen.rectangle((75, 100, 525, 380), "#3080d0")
    pen.rectangle((280, 380, 320, 465), "#555")
    pen.rounded_rectangle((190, 460, 410, 480), 6, "#555")


DRAWINGS = {
    "bust": partial(_on, "#e8e8e8", _bust),
    "narrow bust in a pale shirt": partial(_on, "#808890", partial(_bust, shirt="#c8d0e0", left=70)),
    "green screen": partial(_on, GREEN, _arms_akimbo, quality=75),
    "blue screen": partial(_on, "#0047bb", _arms_akimbo, quality=85),
    "table": partial(_on, "white", _table),
    "cup": partial(
        _on, "white", lambda pen: pen.polygon([(125, 60), (475, 60), (420, 540), (180, 540)], RED)
    ),
    "thin border": partial(_on, "white", _table, border=1),
    "thick border": partial(_on, "white", _arms_akimbo, border=8),
    "square label": partial(_on, "white", partial(_labelled, label="rectangle")),
    "round label": partial(_on, "white", partial(_labelled, label="ellipse")),
    "stand": partial(_on, "white", _monitor),
}


def hairy(backdrop, colour):
    """A ball of strands that are each about a pixel wide."""
    (alpha, pen), draw = canvas(0, (1800, 1800), "L"), random.Random(0)
    pen.ellipse((560, 560, 1240, 1240), 255)
    for _ in range(450):
        angle, length = draw.uniform(0, 2 * math.pi), draw.uniform(400, 620)
        pen.line((900, 900, 900 + length * math.cos(angle), 900 + length * math.sin(angle)), 255, 3)
    alpha = alpha.reduce(3)
    picture = Image.composite(*(Image.new("RGB", alpha.size, each) for each in (colour, backdrop)), alpha)
    return from_pil(picture), from_pil(alpha)[0]
