import random

from magic_insert.common.boxes import edges_of, placement_in
from magic_insert.compositing.geometry import Bounds, Extent, Placement
from magic_insert.models.murestitch.stitch import box_at


def test_a_box_comes_back_from_its_widgets():
    draw = random.Random(0)
    for _ in range(300):
        scene = Extent(draw.randint(50, 8000), draw.randint(50, 8000))
        (left, right), (top, bottom) = (sorted(draw.sample(range(0, side, 45), 2)) for side in scene)
        box = Bounds(left, top, right, bottom)
        assert box_at(scene, **edges_of(box, scene)) == box
        assert Placement(**placement_in(box, scene)).frame(box.extent, scene) == box
