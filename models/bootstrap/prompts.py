"""Prompts that draw out a clear subject with a shadow or a reflection, in many styles."""

import random
from itertools import cycle, islice

SUBJECTS = (
    "a fox", "a wind-up robot", "a wizard", "a wooden chair", "a penguin", "a knight in armour", "a teapot",
    "a small dragon", "a potted cactus", "an astronaut", "a tabby cat", "a treasure chest", "a scooter",
    "a snowman", "a flamingo", "a toy car", "a child in a raincoat", "a stone statue", "a bear cub",
    "a lantern", "a tortoise", "a dancer", "a barrel",
)  # fmt: skip
STYLES = (
    "oil painting", "watercolour", "flat cartoon with bold outlines", "anime film still", "pixel art",
    "clay animation", "ink wash painting", "stylised 3D render", "woodblock print", "comic book panel",
    "gouache storybook illustration", "low-poly render", "pencil sketch", "paper cut-out", "pastel drawing",
    "neon concept art", "impressionist painting",
)  # fmt: skip
LIGHTING = (
    "on pale sand, with a crisp shadow from a low sun on the left",
    "on a paved square, with a crisp shadow from the sun on the right",
    "on a polished floor that mirrors it",
    "on a wet street at night, reflected in the ground",
    "on smooth snow, with a long blue shadow",
    "on a lawn under an overcast sky, with a soft shadow beneath it",
    "on wooden boards, lit from behind so that its shadow falls forwards",
    "on a frozen lake that reflects it",
    "on a dirt road at noon, with a short dark shadow",
    "on a tiled floor, with a soft shadow from a window",
    "on a stage under one spotlight, with a sharp shadow",
)


def pair_prompts(count: int, seed: int, style: str = "") -> list[str]:
    """The lists have prime lengths, so no mix repeats, and a longer run starts as a shorter one does."""
    draw = random.Random(seed)
    columns = (cycle(draw.sample(each, len(each))) for each in (STYLES, SUBJECTS, LIGHTING))
    return [
        f"{style.strip() or look} of {subject} standing alone {ground}. "
        "The whole figure is in view, in the middle distance, with open ground around it."
        for look, subject, ground in islice(zip(*columns, strict=False), count)
    ]
