import io
import json
import random

import pytest
from PIL import Image

from magic_insert.common.errors import LimitError, PicksError
from magic_insert.compositing.geometry import Bounds, Extent
from magic_insert.compositing.images import from_pil
from magic_insert.models.selection.picks import Picks, fingerprint, parse, picks_for
from magic_insert.tools.comfyui import PACK
from pictures import figure, flattened


@pytest.mark.parametrize("text", ["", " \n", "{}", "[]", '{"add": [], "box": null}'])
def test_no_picks(text):
    assert not any(parse(text))


def test_a_box_may_be_given_from_any_corner_and_overshoot():
    (found,) = parse('{"box": [1.02, 0.9, 0.2, -0.01], "remove": [[0, 1]]}')
    assert found == Picks((0.2, 0, 1, 0.9), (), ((0, 1),))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'add': []}", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("3", "takes only"),
        ('{"points": []}', "takes only"),
        ('{"add": [0.5, 0.5]}', "2 numbers"),
        ('{"add": "middle"}', "list of points"),
        ('{"add": [[true, 0]]}', "2 numbers"),
        ('{"add": [[NaN, 0]]}', "from 0 to 1"),
        ('{"add": [[512, 300]]}', "not pixels"),
        ('{"box": [0.1, 0.1, 0.5]}', "4 numbers"),
        ('{"box": [0.1, 0.1, 0.1, 0.5]}', "no width"),
        ('{"picture": "cat.png"}', "damaged"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_is_named(text, message):
    with pytest.raises(PicksError, match=message):
        parse(text)


def test_too_many_points_are_refused():
    with pytest.raises(LimitError, match="limit is 64"):
        parse(json.dumps({"add": [[0.5, 0.5]] * 65}))


def test_picks_follow_their_picture_through_resizing_and_saving():
    image = Image.open(PACK / "samples/magic-insert-scene.jpg")
    image.resize((500, 333)).save(buffer := io.BytesIO(), "jpeg", quality=70)
    own, general = Picks(add=((0.1, 0.1),), picture=fingerprint(from_pil(image))), Picks(add=((0.9, 0.9),))
    assert picks_for(fingerprint(from_pil(Image.open(buffer))), [general, own]) == own
    mirrored = fingerprint(from_pil(image).flip(-1))
    assert (picks_for(mirrored, [own]), picks_for(mirrored, [own, general])) == (Picks(), general)


def test_two_poses_on_white_are_different_pictures():
    made_on = Picks(add=((0.5, 0.5),), picture=fingerprint(flattened(figure())))
    assert not picks_for(fingerprint(flattened(figure().flip(-1))), [made_on])


@pytest.mark.parametrize("seed", range(8))
def test_a_click_is_the_same_pixel_in_a_close_up(seed):
    draw, whole = random.Random(seed), Extent(700, 300)
    window = Bounds(
        draw.randint(0, 300), draw.randint(0, 100), draw.randint(400, 700), draw.randint(200, 300)
    )
    points = tuple((draw.random(), draw.random()) for _ in range(30))
    back = [
        (window.left + x * window.width, window.top + y * window.height)
        for x, y in Picks(add=points).inside(window, whole).add
    ]
    pixels = [(x * 700, y * 300) for x, y in points]
    inside = [
        (x, y) for x, y in pixels if window.left <= x <= window.right and window.top <= y <= window.bottom
    ]
    assert back == [pytest.approx(point) for point in inside]
