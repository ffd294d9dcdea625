"""Random streets, fields and rooms as triangles. Metres; y is up, and the camera looks along z."""

import math
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

Array = NDArray[np.floating]
Point = tuple[float, float, float]
GROUND, WALL, PANE = range(3)  # the first paints; a pane glows and lets the light through


def _hull(points: list[Point]) -> Array:
    return np.array(points, np.float32)[ConvexHull(points).simplices]


_RING = [(math.cos(n * math.pi / 5), math.sin(n * math.pi / 5)) for n in range(10)]
CUBE = _hull([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
ROOF = _hull([(x, y, z * (1 - y)) for x in (-1, 1) for y, z in ((0, -1), (0, 1), (1, 0))])
POST = _hull([(x, y, z) for x, z in _RING for y in (-1, 1)])
BALL = _hull(
    [(x * r, y, z * r) for x, z in _RING for y, r in ((-0.8, 0.6), (-0.3, 0.95), (0.3, 0.95), (0.8, 0.6))]
    + [(0, -1, 0), (0, 1, 0)]
)


class World:
    def __init__(self, draw: Random) -> None:
        self.draw, self.paint = draw, PANE
        self.parts: list[tuple[Array, int]] = []
        self.at(0, 0, 0)
        self.add(CUBE, (0, -1, 0), (400, 1, 400), paint=GROUND)

    def at(self, x: float, z: float, turn: float, scale: float = 1) -> None:
        cos, sin = scale * math.cos(turn), scale * math.sin(turn)
        self._turn, self._shift = np.array([[cos, 0, -sin], [0, scale, 0], [sin, 0, cos]]), (x, 0, z)
        self.paint += 1

    def add(
        self, shape: Array, centre: Point, half: Point, lean: float = 0, paint: int | None = None
    ) -> None:
        points = shape * half
        points[..., 0] += lean * points[..., 1]
        self.paint += self.draw.random() < 0.3
        placed = (points + centre) @ self._turn + self._shift
        self.parts.append((placed.astype(np.float32), self.paint if paint is None else paint))

    def figure(self) -> None:
        u = self.draw.uniform
        for side in (-1, 1):
            self.add(POST, (side * u(0.08, 0.25), 0.42, u(-0.2, 0.2)), (0.08, 0.42, 0.08), -side * u(0, 0.4))
            self.add(BALL, (side * u(0.25, 0.4), 1.15, u(-0.2, 0.2)), (0.06, 0.35, 0.06), -side * u(0, 1))
        self.add(BALL, (0, 1.15, 0), (u(0.2, 0.3), 0.42, u(0.14, 0.25)))
        self.add(BALL, (0, 1.65, 0), (0.11, 0.14, 0.11))

    def legged(self) -> None:
        """An animal or a table."""
        u, body = self.draw.uniform, self.draw.choice((BALL, BALL, CUBE))
        long, wide, high, thick = u(0.3, 0.9), u(0.15, 0.4), u(0.3, 1), u(0.03, 0.1)
        for x, z in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            self.add(POST, (x * long * u(0.6, 0.8), high / 2, z * wide * 0.7), (thick, high / 2, thick))
        self.add(body, (0, high, 0), (long, u(0.05, 0.4), wide))
        self.add(body, (long, high + u(0, 0.5), 0), (u(0.05, 0.25), u(0.15, 0.5), wide * 0.6), u(0, 1))

    def car(self) -> None:
        u = self.draw.uniform
        long, high = u(1.4, 3), u(0.3, 0.8)
        for x, z in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            self.add(BALL, (x * long * 0.65, 0.35, z * 0.8), (0.35, 0.35, 0.15))
        self.add(CUBE, (0, 0.3 + high, 0), (long, high, 0.85))
        self.add(
            self.draw.choice((BALL, CUBE)), (u(-0.5, 0), 0.4 + 2 * high, 0), (long * 0.6, u(0.2, 0.6), 0.75)
        )

    def plant(self) -> None:
        u = self.draw.uniform
        high, spread = self.draw.choice((0, u(1, 5))), u(0.3, 1.2)
        spread += high / 4
        self.add(POST, (0, high / 2, 0), (girth := u(0.05, 0.3), high / 2 + 0.01, girth), u(-0.15, 0.15))
        noise = np.random.default_rng(self.draw.getrandbits(32))
        clumps = noise.normal(0, spread / 2.5, (8, 1, 1, 3)) + noise.normal(0, spread / 5, (8, 25, 1, 3))
        leaves = (clumps + noise.normal(0, spread * u(0.06, 0.16), (8, 25, 3, 3))).reshape(-1, 3, 3)
        self.paint += 1
        self.add(leaves, (0, high + spread / 2, 0), (1, u(0.6, 1.4), 1))

    def posts(self) -> None:
        """A pole, a fence or a colonnade."""
        u, count = self.draw.uniform, self.draw.choice((1, 1, 1, 4, 8))
        high, girth, gap = u(0.4, 2), u(0.03, 0.25), u(0.6, 2.5)
        for index in range(count):
            self.add(POST, (index * gap, high, 0), (girth, high, girth), paint=self.paint)
        self.add(CUBE, ((count - 1) * gap / 2, high * u(1.4, 2), 0), (count * gap / 2.2, u(0.03, 0.2), girth))

    def lump(self) -> None:
        half = self.draw.uniform(0.1, 0.7), self.draw.uniform(0.1, 0.9), self.draw.uniform(0.1, 0.7)
        self.add(self.draw.choice((BALL, POST, CUBE)), (0, half[1] * self.draw.uniform(0.4, 1), 0), half)

    def house(self) -> None:
        u = self.draw.uniform
        wide, high, deep = u(2, 8), u(1.5, 6), u(2, 5)
        self.add(CUBE, (0, high, 0), (wide, high, deep))
        self.add(ROOF, (0, 2 * high, 0), (wide + u(0, 0.7), u(0.2, 3), deep + u(0, 0.9)))
        self.paint += 1
        for _ in range(self.draw.randint(0, 4)):  # doors, ledges and balconies
            half = u(0.3, wide / 2), u(0.1, 1), deep + u(0.05, 1)
            self.add(CUBE, (u(-wide, wide) / 2, u(0, 1.8) * high, 0), half)

    def things(self, count: int, near: float, far: float, spread: float, indoors: bool = False) -> None:
        kinds = [self.figure, self.legged, self.lump, self.posts, self.plant, self.car][: 4 if indoors else 6]
        odds = [self.draw.random() ** 2 for _ in kinds]
        for _ in range(count):
            z = near * (far / near) ** self.draw.random()
            x = self.draw.uniform(-1, 1) * spread * z
            self.at(x, z, self.draw.uniform(0, math.tau), self.draw.uniform(0.6, 1.3))
            self.draw.choices(kinds, odds)[0]()


def outdoors(draw: Random, near: float, spread: float) -> World:
    """`near` is the nearest ground in view, and `spread` the half-width of the view at a metre."""
    world, u = World(draw), draw.uniform
    world.things(draw.randint(1, 4), near * 1.15, near * 2.2, spread * 0.8)
    world.things(draw.choice((0, 2, 6, 14)), near * 1.3, near * 7, spread * 1.5)
    street = draw.choice((0, u(-0.6, 0.6), u(0, 3)))
    for _ in range(draw.choice((0, 0, 1, 3, 6))):
        z = near + u(8, 40)
        world.at(u(-1.3, 1.3) * (spread * z + 4), z, street + draw.choice((0, math.pi / 2)))
        world.house()
    for _ in range(draw.choice((0, 4, 12))):  # woods and hills far off
        z = near + u(20, 80)
        world.at(u(-1.2, 1.2) * spread * z, z, u(0, 6), z / 15)
        world.plant() if draw.random() < 0.7 else world.add(BALL, (0, 0, 0), (u(2, 6), u(0.5, 3), 3))
    for _ in range(draw.choice((0, 1, 3))):  # kerbs and markings, which look like shadows
        world.at(u(-4, 4), near * u(1, 3), street + draw.choice((0, math.pi / 2)))
        world.add(CUBE, (0, 0, 0), (u(1, 30), draw.choice((0.004, 0.1)), u(0.05, 1.5)))
    return world


def room(draw: Random, near: float, spread: float) -> tuple[World, Array]:
    """With the corners of its window."""
    world, u = World(draw), draw.uniform
    half, high, turn = near * u(0.7, 1.1), u(2.6, 5), draw.choice((0, u(-0.8, 0.8)))
    lit = draw.choices(range(4), (4, 3, 1, 3))[0]
    world.things(draw.choice((0, 3, 6)), near * 1.1, near * 1.2 + half / 3, spread * 0.8, indoors=True)
    for side in range(4):
        world.at(0, half * 0.75, turn + side * math.pi / 2)
        far = half * 1.5
        world.add(CUBE, (0, 0, far + 0.1), (far, high, 0.1), paint=WALL)
        world.add(CUBE, (0, 0, far), (far, u(0.05, 0.2), 0.04))
        for _ in range(draw.randint(0, 3)):  # doors, pictures and shelves
            world.add(CUBE, (u(-far, far), u(0.3, 2), far), (u(0.2, 0.8), u(0.2, 1.1), u(0.03, 0.4)))
        if side == lit:
            x, y, wide, tall = (
                u(-0.7, 0.7) * far * draw.random(),
                u(0.25, 0.6) * high,
                u(0.4, 1.4),
                u(0.5, 1.2),
            )
            world.add(CUBE, (x, y, far - 0.42), (wide, tall, 0.001), paint=PANE)
            window = world.parts[-1][0].reshape(-1, 3)
            for bar in np.linspace(-wide, wide, draw.randint(2, 5)):
                world.add(CUBE, (x + bar, y, far - 0.44), (0.04, tall, 0.01), paint=world.paint)
    world.add(CUBE, (0, high + 0.1, 0), (2 * half, 0.1, 2 * half))
    return world, window
