"""Reading what a real server has saved."""

import numpy as np
from PIL import Image


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"), int)


def picture_from(server, prompt):
    return pixels(server.saved(server.run(prompt))[0])
