import pytest
import torch

from magic_insert.compositing.depth import Depth
from magic_insert.compositing.geometry import Bounds, Extent

SCENE, HORIZON, FOCAL, EYE = Extent(400, 400), 150, 400, 1.6
ENCODINGS = {
    "disparity": lambda z: (1 / z) / (1 / z).max(),
    "inverted linear": lambda z: 1 - (z - z.min()) / (z.max() - z.min()),
    "metres": lambda z: z,
}


def row_of(distance):
    return HORIZON + FOCAL * EYE / distance


def metres(view, posts=()):
    """A floor that ends at a wall `view` away, and a post every 40 columns."""
    z = (FOCAL * EYE / (torch.arange(400.0) + 0.5 - HORIZON).clamp(min=1e-3)).clamp(max=view)
    z = z[:, None].repeat(1, 400)
    for index, distance in enumerate(posts):
        z[50 : round(row_of(distance)), 150 + 40 * index : 165 + 40 * index] = distance
    return z[None]


def read(picture):
    return Depth.of(picture, Bounds(150, 130, 250, round(row_of(4))), SCENE)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("view", "saved"), [(6, False), (30, False), (30, True), (1000, False)])
def test_a_nearer_post_hides_in_any_encoding_at_any_range(encoding, view, saved):
    picture = ENCODINGS[encoding](metres(view, (3.3, 4.0, 4.6)))
    hidden = read((picture * 255).round() / 255 if saved else picture).hides(SCENE.bounds)[0]
    assert hidden[60:310, 150:165].min() == 1
    assert hidden[:, :150].max() == hidden[:, 165:].max() == 0


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ground_that_slopes_sideways_hides_nothing(encoding):
    picture = ENCODINGS[encoding](metres(30) * torch.linspace(1.03, 0.97, 400))
    assert read(picture).hides(SCENE.bounds).max() == 0


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_point_stands_on_its_own_row(encoding):
    x, y = SCENE.bounds.centres()
    rows = read(ENCODINGS[encoding](metres(6, (4.6,)))).standing_rows(x, y)
    assert torch.equal(rows[270:, 20], y[270:, 0])
    assert (rows[60:240, 20] - row_of(6)).abs().max() < 4
    assert (rows[60:270, 157] - row_of(4.6)).abs().max() < 4


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_top_of_a_step_is_above_the_floor(encoding):
    z = metres(7)
    y = torch.arange(400.0)[:, None] + 0.5
    tread = (FOCAL * (EYE - 0.3) / (y - HORIZON).clamp(min=1e-3)).clamp(5, 7)
    z = torch.minimum(z, tread)
    rows = read(ENCODINGS[encoding](z)).standing_rows(*SCENE.bounds.centres())
    assert (rows[100:300, 20] - row_of(z[0, 100:300, 20])).abs().max() < 9
